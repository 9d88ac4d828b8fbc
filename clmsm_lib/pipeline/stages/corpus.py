"""The corpus, its tokens and its triplets; and the encoders that read them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from clmsm_lib.config import TINY, CorpusSettings, TripletSettings
from clmsm_lib.corpus.build import read_sources, write_corpus
from clmsm_lib.corpus.names import read_roots, read_vectors, write_roots, write_vectors
from clmsm_lib.corpus.store import Corpus, write_tokens
from clmsm_lib.corpus.triplets import check_positives, dishes_in, mine, write_triplets
from clmsm_lib.data.ara import ara_procedures
from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.data.cooking import read_koala, read_npn, read_r2vq
from clmsm_lib.data.curd import read_curd
from clmsm_lib.data.records import Record
from clmsm_lib.data.sample import sample_processes, sample_recipes
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import SAMPLE, Input, NamedModel, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.procedure import Procedure
from clmsm_lib.storage import digest_of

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


def named_encoder(name: str) -> Input:
    return Stage("tiny-encoder", _write_tiny, inputs=(SAMPLE,)) if name == TINY else NamedModel(name)


def _write_tiny(folder: Path) -> None:
    from clmsm_lib.training.tiny import write_tiny_encoder

    procedures = [*(grid.procedure for grid in sample_processes("train")), *sample_recipes(300)]
    write_tiny_encoder((text for p in procedures for text in (p.title, *p.ingredients, *p.steps)), folder)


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
    return Stage("corpus", build, {**key, "sources": labels}, (*origins, *benchmarks))


def own_corpus(paths: Sequence[Path], procedures: Sequence[Procedure], settings: CorpusSettings) -> Stage:
    """A user's files and procedures. Every dish is kept, whatever `unpaired_share` says."""
    settings = settings.model_copy(update={"unpaired_share": 1.0})
    streams = [*read_sources(paths, settings.steps_field), *[("procedures", procedures)] * bool(procedures)]
    given = {"names": [path.name for path in paths], "procedures": digest_of([*map(asdict, procedures)])}
    return Stage(
        "own-corpus",
        lambda folder: write_corpus(streams, folder, settings),
        {**settings.model_dump(exclude={"sources", "sample_recipes"}), **given},
        tuple(Source(path.name, path) for path in paths),
    )


def tokens_of(corpus: Input, encoder: Input) -> Stage:
    def build(folder: Path) -> None:
        from clmsm_lib.training.encoders import load_tokenizer

        write_tokens(Corpus(corpus.path), load_tokenizer(encoder.path), folder)

    return Stage("tokens", build, inputs=(corpus, encoder))


def name_stages(corpus: Input, settings: TripletSettings) -> tuple[Stage, Stage]:
    """The dish names' noun roots and vectors, which outlast a change to the other triplet settings."""
    encoder = named_encoder(settings.name_encoder)

    def names() -> list[str]:
        dishes = dishes_in(Corpus(corpus.path))
        if settings.same_dish == 1 or not dishes.names:
            check_positives(dishes)  # before any model is loaded
        return dishes.names

    return (
        Stage("name-roots", lambda folder: write_roots(names(), folder), {}, (corpus,)),
        Stage(
            "name-vectors", lambda folder: write_vectors(names(), encoder.path, folder), {}, (corpus, encoder)
        ),
    )


def triplets_of(corpus: Input, settings: TripletSettings) -> Stage:
    roots, vectors = name_stages(corpus, settings)

    def build(folder: Path) -> None:
        stored = Corpus(corpus.path)
        mined, summary = mine(dishes_in(stored), read_vectors(vectors.path), read_roots(roots.path), settings)
        write_triplets(mined, {**summary, "corpus": stored.summary["digest"]}, folder)

    return Stage("triplets", build, settings.model_dump(exclude={"name_encoder"}), (corpus, roots, vectors))
