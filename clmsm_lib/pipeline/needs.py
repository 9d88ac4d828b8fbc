"""What the notebooks need, which `--dry-run` prints: their data, and roughly how much training."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from clmsm_lib.config import Settings, TrackingTask, assignments
from clmsm_lib.data import catalog
from clmsm_lib.pipeline.run import Run

_CORPUS = "corpus"
DATA_OF = {
    "01_corpus": (_CORPUS,),
    "02_triplets": (_CORPUS,),
    "03_pretrain": (_CORPUS,),
    "04_squad": (_CORPUS, "squad", "propara"),
    "05_propara": (_CORPUS, "squad", "propara"),
    "06_npn_cooking": (_CORPUS, "squad", "r2vq", "curd"),
    "10_attention": (_CORPUS, "squad", "propara", "r2vq"),
    "09_case_study": (_CORPUS, "squad", "propara"),
    "07_ara": (_CORPUS, "ara"),
    "08_ablations": (_CORPUS, "propara", "ara", "curd"),
    "11_llm_baselines": ("propara",),
    "12_analogical_qa": ("propara", "nltk_data"),
}
"""The notebooks that run side by side. Those that share the fewest stages with the first ones come last."""
_KEPT_OUT_OF_THE_CORPUS = ("ara", "curd", "r2vq")
_PAPER_RECIPES, _TOKENS_A_RECIPE = 2_537_065, 220
_SQUAD_QUESTIONS, _TOKENS_A_QUESTION = 130_319, 170
_TOKENS_AN_EPOCH = {"one-pass": 35_000, "tslm": 1_013_000}  # on ProPara; the recipes are counted alike
_LAYER_WEIGHTS = {"h-128": 0.4e6, "minilm": 10.6e6, "distil": 42.5e6, "large": 302e6, "": 85e6}  # by name
_ASSUMED_FLOPS = {"two CPU cores": 80e9, "one V100": 10e12, "one H100": 150e12}


def data_sets(run: Run, notebooks: Sequence[Path]) -> list[str]:
    """The names in the catalog of what these notebooks read. The report reads the study."""
    chosen = ["08_ablations" if each.stem == "13_report" else each.stem for each in notebooks]
    names = [name for notebook in chosen for name in DATA_OF.get(notebook, ())]
    if _CORPUS in names:
        names = [*run.settings.corpus.sources, *_KEPT_OUT_OF_THE_CORPUS, *names]
    return [name for name in dict.fromkeys(names) if name in catalog.CATALOG]


def describe(run: Run, notebooks: Sequence[Path]) -> Iterator[str]:
    """The lines of `--dry-run`: the notebooks, the settings, the missing data and an estimate."""
    yield f"{run}\n\nNotebooks: {', '.join(each.stem for each in notebooks)}\n\nSettings:"
    yield from (f"  {line}" for line in assignments(run.settings.model_dump(mode="json")))

    uses_sample = run.settings.data == "sample"
    missing = [name for name in data_sets(run, notebooks) if not (uses_sample or catalog.find(name))]
    yield "\nMissing data:" if missing else "\nMissing data: none"
    for name in missing:
        origin = catalog.CATALOG[name].origin or "It will be downloaded"
        yield f"  {name}: {origin}; it belongs in {catalog.expected_folder(name)}"
    if not (uses_sample or catalog.find("npn")):
        yield "  (optional) npn: without it, R2VQ stands in for NPN-Cooking. See `clmsm data status`."

    tokens = _training_tokens(run.settings)
    weights = next(count for part, count in _LAYER_WEIGHTS.items() if part in run.settings.encoder.lower())
    flops = 6 * weights * sum(tokens.values())
    yield f"\nTraining this encoder in all the notebooks, with an empty cache: about {flops:.2g} FLOP."
    yield from (f"  {part}: about {count:.2g} tokens" for part, count in tokens.items())
    yield "The times are estimated, and not measured:"
    for hardware, rate in _ASSUMED_FLOPS.items():
        yield f"  {hardware}, assuming {rate / 1e12:g} TFLOP/s: {flops / rate / 3600:,.1f} hours"


def _training_tokens(settings: Settings) -> dict[str, int]:
    own, squad, study = settings.pretraining, settings.squad, settings.ablations

    def pretraining(updates: int, recipes_an_epoch: int) -> int:
        return (3 * own.triplets_per_update * updates or recipes_an_epoch) * _TOKENS_A_RECIPE

    def tracking(task: TrackingTask) -> int:
        """TSLM trains from both encoders."""
        kinds = ["tslm", *{"tslm", *task.trackers}]
        return len(settings.seeds) * sum(task.of(kind).epochs * _TOKENS_AN_EPOCH[kind] for kind in kinds)

    questions = squad.questions or _SQUAD_QUESTIONS
    tokens = {
        "plain MLM": pretraining(own.mlm_updates, _PAPER_RECIPES),
        "CLMSM": pretraining(own.updates, 3 * _PAPER_RECIPES),
        "SQuAD, from both encoders": 2 * questions * squad.epochs * _TOKENS_A_QUESTION,
        "tracking": tracking(settings.propara) + tracking(settings.cooking),
    }
    if not study.encoder:  # or else the study is not of this encoder
        variants = len(study.variants) * len(study.seeds or settings.seeds)
        updates = study.updates or own.updates
        tokens["the study's variants"] = variants * pretraining(updates, 3 * _PAPER_RECIPES)
    return tokens
