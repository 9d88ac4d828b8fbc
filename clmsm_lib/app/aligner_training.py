"""The stages that train and score the aligner behind `align`."""

from pathlib import Path

from clmsm_lib.app.words import MARKED_FILE, marked_examples
from clmsm_lib.pipeline.cache import Input, NamedModel, Source, Stage
from clmsm_lib.pipeline.stages.alignment import frozen_encoder, recipe_pairs
from clmsm_lib.storage import write_json

SCORES = "scores.json"

_MARKED = Source("marked actions", MARKED_FILE)


def matcher(source: Source, encoder: Input, epochs: int, seed: int) -> Stage:
    """An aligner and its action finder, trained on all of ARA and stored for `align`."""

    def build(folder: Path) -> None:
        from clmsm_lib.app.matching import save_matcher, train_matcher

        marked = [graph for graphs in marked_examples().values() for graph in graphs]
        trained = train_matcher(
            frozen_encoder(encoder.path, True), recipe_pairs(source), marked, epochs, seed
        )
        is_published = isinstance(encoder, NamedModel) and not Path(encoder.name).expanduser().is_dir()
        save_matcher(trained, folder, encoder.name if is_published else None, source.label)

    return Stage("aligner", build, {"epochs": epochs, "seed": seed}, (source, encoder, _MARKED), ("app",))


def matcher_scores(source: Source, encoder: Input, epochs: int) -> Stage:
    """How the action finder and the aligner fare together, on dishes and texts that they never saw."""

    def build(folder: Path) -> None:
        from clmsm_lib.app.matching import cross_validate

        write_json(
            folder / SCORES, cross_validate(frozen_encoder(encoder.path, True), recipe_pairs(source), epochs)
        )

    return Stage("aligner-scores", build, {"epochs": epochs}, (source, encoder, _MARKED), ("app",))
