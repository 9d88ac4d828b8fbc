"""The corpus, its tokens and its triplets."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from clmsm_lib.config import CorpusSettings, TripletSettings
from clmsm_lib.corpus.build import build_corpus, read_sources
from clmsm_lib.corpus.names import read_roots, read_vectors, write_roots, write_vectors
from clmsm_lib.corpus.store import Corpus, write_tokens
from clmsm_lib.corpus.triplets import export_triplets, mine, paired_dishes, read_triplets, write_triplets
from clmsm_lib.data.ara import ara_procedures
from clmsm_lib.data.catalog import CATALOG, PARSER, PARSER_VERSION
from clmsm_lib.data.cooking import read_koala, read_npn, read_r2vq
from clmsm_lib.data.records import Record
from clmsm_lib.data.sample import sample_recipes
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.procedure import Procedure

CORPORA = {
    "recipes": "recipe archive",
    "recipe1m": "Recipe1M+",
    "recipenlg": "RecipeNLG",
    "foodcom": "Food.com",
    "storyboarding": "Storyboarding",
}
"""The data sets that `corpus.sources` can name, and what tables call them."""
_HELD_BACK = ("dev", "test")
_BENCHMARKS: dict[str, tuple[str, Callable[[Path], list[Procedure]]]] = {
    "ara": ("ARA", ara_procedures),
    "r2vq": ("R2VQ", lambda folder: [grid.procedure for grid in read_r2vq(folder)]),
    "npn": (
        "NPN-Cooking",
        lambda folder: [
            grid.procedure
            for name, grids in read_npn(folder).splits.items()
            if name in _HELD_BACK
            for grid in grids
        ],
    ),
    "npn-koala": (
        "NPN-Cooking (KOALA)",
        lambda folder: [grid.procedure for split in _HELD_BACK for grid in read_koala(folder, split)],
    ),
}


def sources(run: Run) -> list[Source]:
    """What the corpus is read from. The sample stands in only when no source at all is at hand."""
    named = [
        run.source(name) if name in CORPORA else _own_source(name) for name in run.settings.corpus.sources
    ]
    return [source for source in named if not source.is_sample] or named[:1]


def _own_source(name: str) -> Source:
    path = Path(name).expanduser()
    if not path.exists():
        raise InputError(
            f"corpus.sources names {name}, which does not exist. Give a path, or one of {', '.join(CORPORA)}."
        )
    return Source(path.resolve().name, path)


def corpus_label(run: Run) -> str:
    """What to call the corpus in a table or a figure."""
    return ", ".join(map(_label, sources(run)))


def _label(source: Source) -> str:
    return source.label(CORPORA.get(source.name, source.name))


def _benchmarks(run: Run) -> list[Source]:
    """Those that can be downloaded are asked for now, so that the corpus does not change when they arrive."""
    found = (
        run.source(name) if CATALOG[name].downloads else run.optional_source(name) for name in _BENCHMARKS
    )
    return [source for source in found if source and not source.is_sample]


def corpus(run: Run) -> Stage:
    settings, origins = run.settings.corpus, sources(run)
    is_sample = origins[0].is_sample
    benchmarks = [] if is_sample else _benchmarks(run)

    def build(folder: Path) -> None:
        streams: list[Iterable[Record]] = (
            [sample_recipes(settings.sample_recipes)]
            if is_sample
            else [
                records
                for _, records in read_sources([source.path for source in origins], settings.steps_field)
            ]
        )
        kept_out = {_BENCHMARKS[each.name][0]: _BENCHMARKS[each.name][1](each.path) for each in benchmarks}
        build_corpus(list(zip(map(_label, origins), streams, strict=True)), folder, settings, kept_out)

    key = settings.model_dump(exclude={"sources"} if is_sample else {"sources", "sample_recipes"})
    return Stage("corpus", build, {**key, "sources": list(map(_label, origins))}, (*origins, *benchmarks))


def tokens(run: Run, encoder: Input) -> Stage:
    return tokens_of(corpus(run), encoder)


def tokens_of(recipes: Input, encoder: Input) -> Stage:
    def build(folder: Path) -> None:
        from clmsm_lib.training.encoders import load_tokenizer

        write_tokens(Corpus(recipes.path), load_tokenizer(encoder.path), folder)

    return Stage("tokens", build, inputs=(recipes, encoder))


def name_stages(recipes: Input, settings: TripletSettings) -> tuple[Stage, Stage]:
    """The dish names' noun roots and vectors, which outlast a change to the other triplet settings."""
    encoder = named_encoder(settings.name_encoder)

    def names() -> list[str]:
        return paired_dishes(Corpus(recipes.path)).names

    parser = {"parser": f"{PARSER} {PARSER_VERSION}"}
    return (
        Stage("name-roots", lambda folder: write_roots(names(), folder), parser, (recipes,), version=2),
        Stage(
            "name-vectors",
            lambda folder: write_vectors(names(), encoder.path, folder),
            {},
            (recipes, encoder),
        ),
    )


def triplets(run: Run) -> Stage:
    return triplets_of(corpus(run), run.settings.triplets)


def triplets_of(recipes: Input, settings: TripletSettings) -> Stage:
    return Stage(
        "triplets",
        lambda folder: _mine_into(folder, recipes, settings),
        settings.model_dump(exclude={"name_encoder"}),
        (recipes, *name_stages(recipes, settings)),
    )


def _mine_into(folder: Path, recipes: Input, settings: TripletSettings) -> dict[str, Any]:
    stored, (roots, vectors) = Corpus(recipes.path), name_stages(recipes, settings)
    mined, summary = mine(paired_dishes(stored), read_vectors(vectors.path), read_roots(roots.path), settings)
    summary["corpus"] = stored.summary["digest"]
    write_triplets(mined, summary, folder)
    return summary


def stored_corpus(folder: Path) -> Source:
    """A folder that `clmsm corpus` made, as the input of `tokens_of` and `triplets_of`."""
    return Source("corpus", Corpus(folder).folder)


def corpus_from_files(paths: Sequence[Path], folder: Path, settings: CorpusSettings) -> dict[str, Any]:
    """Fill `folder` for `clmsm corpus`. Every dish is kept, whatever `unpaired_share` says."""
    return build_corpus(
        read_sources(paths, settings.steps_field), folder, settings.model_copy(update={"unpaired_share": 1.0})
    )


def triplets_from_corpus(
    corpus_folder: Path, folder: Path, settings: TripletSettings, easy: bool = False
) -> dict[str, Any]:
    """Fill `folder` for `clmsm triplets`. Both kinds are stored; `triplets.jsonl` lists the chosen one."""
    summary = _mine_into(folder, stored_corpus(corpus_folder), settings)
    mined = read_triplets(folder)
    export_triplets(Corpus(corpus_folder), mined.easy if easy else mined.hard, folder / "triplets.jsonl")
    return {"kind": "easy" if easy else "hard", **summary}


def plan_corpus(run: Run) -> list[Stage]:
    return [corpus(run), tokens(run, named_encoder(run.settings.encoder))]


def plan_triplets(run: Run) -> list[Stage]:
    return [triplets(run)]
