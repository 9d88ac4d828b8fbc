"""The shipped tracker's model card, from its measured scores."""

from collections.abc import Mapping, Sequence

from clmsm_lib.config import Adapters
from clmsm_lib.report.results import Result
from clmsm_lib.report.tables import markdown, score_label

_CARD = """# The default tracker

The one-pass tracker that `clmsm track` uses: heads and rank-{adapters.rank} adapters over `{adapters.base}`,
which downloads by name. `clmsm retrain default` makes it again. These weights are from the first seed.

## Data and terms

It was trained for {budget}.

- ProPara's training split was labelled by crowd workers for AI2, and is under Apache-2.0.
- The model-labelled procedures were written for this package, and are under its MIT licence.
- deepset's `roberta-base-squad2` is under CC BY 4.0. It was tuned on SQuAD 2.0 (CC BY-SA 4.0).

No R2VQ recipe was used.

## Scores

From {seeds}, with 95% intervals, given the gold entities. Decoding settings were chosen on dev. The
model-labelled sets follow the same rules of labelling as their training splits, so they flatter the tracker.

{scores}
Document F1 of these weights alone, on test splits: {own}.

## Confidences

A confidence is the chance that an event's step, kind and new place are all right. Its two parameters are
fitted on the three dev splits together. The error is the expected calibration error over ten bins.

{calibrations}
## Limits

- It reads English. A place is a phrase of the text, of up to five words, or else unknown.
- It seeks a place within ten steps of an entity's arrival or departure. It learnt from short procedures.
- Published recipes, which leave vessels unnamed, are its weak spot: see R2VQ above.
- Contents do not always move with their vessel.
- A step gives only the state at its end, and an entity is in one place at a time.
- Nothing that it says is fit for decisions about safety.
"""


def card(
    adapters: Adapters,
    results: Sequence[Result],
    first_seed: Mapping[str, float],
    calibrations: Mapping[str, Mapping[str, float]],
) -> str:
    shown = ("f1", "macro", "location_accuracy")
    scores = (
        {
            "Data": f"{each.data}, {each.split}",
            **{score_label(name): format(each.scores[name]) for name in shown if name in each.scores},
        }
        for each in results
    )
    titles = {
        "events": "Events",
        "accuracy": "Share right",
        "confidence": "Mean confidence",
        "error": "Error",
    }
    rows = (
        {"Data": name, **{title: str(own[key]) for key, title in titles.items()}}
        for name, own in calibrations.items()
    )
    seeds = len(results[0].seeds)
    return _CARD.format(
        adapters=adapters,
        budget=results[0].budget,
        seeds=f"{seeds} seed{'s' * (seeds > 1)}",
        scores=markdown(scores),
        own=", ".join(f"{name} {score:.1f}" for name, score in first_seed.items()),
        calibrations=markdown(rows),
    )
