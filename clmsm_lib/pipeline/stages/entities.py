"""The shipped entity proposer, and how many of the labelled entities it finds."""

from collections.abc import Callable, Sequence
from pathlib import Path

from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.default import IDIOMATIC, PLAIN
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.stages.propara import benchmark
from clmsm_lib.procedure import Grid, Procedure, aliases
from clmsm_lib.storage import write_text
from clmsm_lib.tracking.text import keys_of

_CARD = """# The entity proposer

`clmsm track` asks it for the entities when none are given. It scores each phrase of up to five words, from
the lowest {settings.layers} layers of `{settings.base}`. `clmsm retrain entities` makes it again.

## Data and terms

The training splits of {data} and of this package's model-labelled procedures: the entities that have an
event. The terms are those of [the tracker](../tracker/MODEL_CARD.md).

## Scores

A proposal is right if it equals one of an entity's names, or if either ends with the other. One seed; the
threshold was chosen on the dev splits.

| Data | Precision | Recall |
|---|---|---|
{rows}
## Limits

- It proposes only phrases of the steps, and may list two names of one thing apart.
- ProPara lists only some of what changes, so precision there is understated.
"""


def proposer(run: Run) -> Stage:
    data, settings = benchmark(run), run.settings.best.entities

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.proposal import save_proposer, train_proposer

        grids = [grid for each in (data, PLAIN, IDIOMATIC) for grid in each.grids("train")]
        model = train_proposer(grids, settings, run.settings.speed, folder)
        scores = {
            f"{data.label}, dev": found(model, data.grids("dev")),
            **{
                f"{each.label}, {split}": found(model, each.grids(split))
                for each in (PLAIN, IDIOMATIC)
                for split in ("dev", "test")
            },
        }
        save_proposer(model, folder, {"scores": scores})
        rows = "".join(f"| {name} | {own['precision']} | {own['recall']} |\n" for name, own in scores.items())
        write_text(folder / "MODEL_CARD.md", _CARD.format(settings=settings, data=data.label, rows=rows))

    inputs = named_encoder(settings.base), data.source, PLAIN.part("train"), IDIOMATIC.part("train")
    return Stage("entity-proposer", build, {"proposal": settings}, inputs)


def found(propose: Callable[[Procedure], Sequence[str]], grids: Sequence[Grid]) -> dict[str, float]:
    """Precision and recall in percent, against the entities that have an event."""
    right, recalled = [], []
    for grid in grids:
        wanted, proposed = [track.name for track in grid.tracks if track.events], propose(grid.procedure)
        right += [any(_names(name, entity) for entity in wanted) for name in proposed]
        recalled += [any(_names(name, entity) for name in proposed) for entity in wanted]
    return {
        name: round(100 * sum(own) / len(own), 1)
        for name, own in (("precision", right), ("recall", recalled))
    }


def _names(phrase: str, entity: str) -> bool:
    keys = keys_of(phrase)
    return any(keys[-len(other) :] == other[-len(keys) :] for other in map(keys_of, aliases(entity)))
