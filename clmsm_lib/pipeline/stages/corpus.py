"""From procedures to a corpus, its tokens and its triplets."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

from clmsm_lib.config import CorpusSettings, TripletSettings
from clmsm_lib.corpus.build import read_sources, write_corpus
from clmsm_lib.corpus.names import read_roots, read_vectors, write_roots, write_vectors
from clmsm_lib.corpus.store import Corpus, write_tokens
from clmsm_lib.corpus.triplet_list import TRIPLET_LIST, as_listed, write_list
from clmsm_lib.corpus.triplets import (
    FEW_TRIPLETS,
    WAYS_OUT,
    Dishes,
    check_positives,
    dishes_in,
    mine,
    read_triplets,
    write_triplets,
)
from clmsm_lib.data.ara import ara_procedures
from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.data.cooking import read_koala, read_npn, read_r2vq
from clmsm_lib.data.curd import read_curd
from clmsm_lib.data.records import Record
from clmsm_lib.data.sample import sample_recipes
from clmsm_lib.errors import InputError
from clmsm_lib.guest import keeping_random_states
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.systems import PathLike, named_paths
from clmsm_lib.procedure import Procedure
from clmsm_lib.progress import note
from clmsm_lib.storage import (
    MANIFEST,
    digest_of,
    digest_of_path,
    manifest_of,
    output_folder,
    read_versioned,
)

CORPORA = ("recipes", "recipe1m", "recipenlg", "foodcom", "storyboarding")
"""The data sets that `corpus.sources` can name."""
_HELD_BACK = ("dev", "test")
_BENCHMARKS: dict[str, Callable[[Path], list[Procedure]]] = {
    "ara": ara_procedures,
    "curd": lambda folder: [each.grid.procedure for each in read_curd(folder)],
    "r2vq": lambda folder: [grid.procedure for grid in read_r2vq(folder)],
    "npn": lambda folder: [
        grid.procedure for name, own in read_npn(folder).splits.items() if name in _HELD_BACK for grid in own
    ],
    "npn-koala": lambda folder: [
        grid.procedure for split in _HELD_BACK for grid in read_koala(folder, split)
    ],
}


@keeping_random_states()
def build_corpus(
    sources: PathLike | Iterable[PathLike | Procedure] | None = None,
    *,
    out: PathLike | None = None,
    run: Run | None = None,
) -> Input:
    """Clean files, folders or procedures into a corpus; by default, the profile's `corpus.sources`.

    `Corpus(corpus.path)` reads its recipes, and `corpus.read()` says what was kept and what was dropped.
    """
    run = run or Run.open()
    if sources is None:
        stage = profile_corpus(run)
        paths = [Path(name) for name in run.settings.corpus.sources if name not in CORPORA]
    else:
        given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
        paths = [Path(each).expanduser() for each in given if not isinstance(each, Procedure)]
        stage = _own_corpus(
            paths, [each for each in given if isinstance(each, Procedure)], run.settings.corpus
        )
    if out is None:
        return stage.finish()
    with output_folder(Path(out), "corpus", paths) as folder:
        stage.build(folder)  # a corpus is large, so the cache gets no second copy
    return Source("corpus", Path(out))


def sources(run: Run) -> list[Source]:
    """What the profile's corpus is read from. The sample stands in only when no source at all is at hand."""
    names = run.settings.corpus.sources
    named = [run.source(name) if name in CORPORA else _own_source(name) for name in names]
    return [source for source in named if not source.is_sample] or named[:1]


def _own_source(name: str) -> Source:
    path = Path(name).expanduser()
    if not path.exists():
        raise InputError(
            f"corpus.sources names {name}, which does not exist. Give a path, or one of {', '.join(CORPORA)}."
        )
    return Source(path.resolve().name, path)


def records_of(source: Source, run: Run) -> Iterable[Record]:
    """The raw records of one of the profile's sources."""
    if source.is_sample:
        return sample_recipes(run.settings.corpus.sample_recipes)
    paths = [each.path for each in sources(run)]  # what is skipped in one can depend on the others
    return read_sources(paths, run.settings.corpus.steps_field)[paths.index(source.path)][1]


def profile_corpus(run: Run) -> Stage:
    """Benchmarks that can be downloaded are asked for now, so that the corpus stays when they arrive."""
    settings, origins = run.settings.corpus, sources(run)
    is_sample, labels = origins[0].is_sample, [source.label for source in origins]
    found = (
        run.source(name) if CATALOG[name].downloads else run.optional_source(name) for name in _BENCHMARKS
    )
    benchmarks = [] if is_sample else [source for source in found if source and not source.is_sample]

    def build(folder: Path) -> None:
        streams = [records_of(source, run) for source in origins]
        kept_out = {each.label: _BENCHMARKS[each.name](each.path) for each in benchmarks}
        write_corpus(list(zip(labels, streams, strict=True)), folder, settings, kept_out)

    key = settings.model_dump(exclude={"sources"} if is_sample else {"sources", "sample_recipes"})
    return Stage(
        "corpus", build, {**key, "sources": labels}, (*origins, *benchmarks), ("corpus.build", "data")
    )


def _own_corpus(paths: Sequence[Path], procedures: Sequence[Procedure], settings: CorpusSettings) -> Stage:
    """A user's files and procedures. Every dish is kept, whatever `unpaired_share` says."""
    settings = settings.changed(unpaired_share=1.0)
    streams: list[tuple[str, Iterable[Record]]] = [*read_sources(paths, settings.steps_field)]
    if procedures:
        streams.append(("procedures", procedures))
    if not streams:
        raise InputError("There is nothing to build a corpus from. Name a file, a folder or procedures.")
    given = {"names": [path.name for path in paths], "procedures": digest_of([*map(asdict, procedures)])}
    return Stage(
        "own-corpus",
        lambda folder: write_corpus(streams, folder, settings),
        {**settings.model_dump(exclude={"sources", "sample_recipes"}), **given},
        tuple(Source(path.name, path) for path in paths),
        ("corpus.build", "data"),
    )


def corpus_of(given: PathLike | None, run: Run) -> Input:
    """What `build_corpus` gave, a corpus's folder, or by default the profile's corpus."""
    if given is None:
        return profile_corpus(run)
    return given if isinstance(given, Stage) else Source("corpus", Corpus(Path(given)).folder)


def tokens_of(corpus: Input, encoder: Input) -> Stage:
    def build(folder: Path) -> None:
        from clmsm_lib.training.encoders import load_tokenizer

        write_tokens(Corpus(corpus.path), load_tokenizer(encoder.path), folder)

    return Stage("tokens", build, inputs=(corpus, encoder), code=("corpus.store", "training.encoders"))


@keeping_random_states()
def mine_triplets(
    corpus: PathLike | None = None, *, out: PathLike | None = None, easy: bool = False, run: Run | None = None
) -> Input:
    """Mine hard and easy triplets, and hold out some dishes. `read_triplets(triplets.path)` reads them.

    `out` also gets `triplets.jsonl`, which lists the hard ones by title, or the `easy` ones. If you edit
    that list, pre-training on the folder uses it.
    """
    run = run or Run.open()
    stored = corpus_of(corpus, run)
    mined: Input = _mined(stored, run.settings.triplets)
    if out is not None:
        inputs = named_paths(corpus, run.settings.triplets.name_encoder)
        with output_folder(Path(out), "triplet set", inputs) as folder:
            _export(mined, Corpus(stored.path), easy, folder, Path(out))
        mined = Source("triplets", Path(out))
    if (count := mined.read()["triplets"]) < FEW_TRIPLETS:
        note(f"The corpus gives only {count} triplets, which is too few to learn much from. {WAYS_OUT}")
    return mined


def _export(mined: Input, corpus: Corpus, easy: bool, folder: Path, out: Path) -> None:
    """Fill `folder`, which is about to replace `out`."""
    triplets = read_triplets(mined.path)
    write_list(corpus, triplets.easy if easy else triplets.hard, folder / TRIPLET_LIST)
    listed = digest_of_path(folder / TRIPLET_LIST)
    write_triplets(triplets, {**mined.read(), "listed": listed}, folder)
    earlier = out / TRIPLET_LIST
    if earlier.exists() and digest_of_path(earlier) not in (listed, manifest_of(out).get("listed")):
        raise InputError(f"{earlier} is not as clmsm wrote it. Move it away, or choose another --out.")


def _mined(corpus: Input, settings: TripletSettings) -> Stage:
    """The names' noun roots and vectors are stages of their own, which outlast a change to `settings`."""
    encoder, code = named_encoder(settings.name_encoder), ("corpus.names", "corpus.triplets")

    @cache
    def dishes() -> Dishes:
        found = dishes_in(Corpus(corpus.path))
        if settings.same_dish == 1 or not found.names:
            check_positives(found)  # before any model is loaded
        return found

    roots = Stage("name-roots", lambda folder: write_roots(dishes().names, folder), {}, (corpus,), code)
    vectors = Stage(
        "name-vectors",
        lambda folder: write_vectors(dishes().names, encoder.path, folder),
        inputs=(corpus, encoder),
        code=code,
    )

    def build(folder: Path) -> None:
        mined, summary = mine(dishes(), read_vectors(vectors.path), read_roots(roots.path), settings)
        write_triplets(mined, {**summary, "corpus": corpus.read()["digest"]}, folder)

    used = settings.model_dump(exclude={"name_encoder"})
    return Stage("triplets", build, used, (corpus, roots, vectors), code)


def triplets_of(given: PathLike, corpus: Input) -> Input:
    """What `mine_triplets` gave, or a folder of triplets, with any edits to its list."""
    summary = read_versioned(Path(given) / MANIFEST, "triplet set", 1)
    if summary.get("corpus") != corpus.read()["digest"]:
        raise InputError("These triplets were mined from another corpus. Mine them again, from this one.")
    stored = given if isinstance(given, Stage) else Source("triplets", Path(given))
    if not (stored.path / TRIPLET_LIST).exists():
        return stored

    def build(folder: Path) -> None:
        listed = as_listed(Corpus(corpus.path), stored.path)
        counts = {"triplets": len(listed.hard), "held_out": len(listed.held_out)}
        write_triplets(listed, {**summary, **counts}, folder)

    return Stage("listed-triplets", build, inputs=(corpus, stored), code=("corpus.triplet_list",))
