"""Frozen, validated settings. The defaults are `quick`; `profiles/*.toml` say how the others differ."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from clmsm_lib.data.files import read_text
from clmsm_lib.errors import InputError


class Section(BaseModel):
    """Frozen settings in which an unknown key is an error. The defaults are the `quick` profile."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)


AnySection = TypeVar("AnySection", bound=Section)
Variant = Literal["recipes-continued", "clmsm", "cl", "msm", "cascade", "random-span", "easy"]
VARIANTS = {
    "untouched": "untouched",
    "recipes": "RECIPES",
    "recipes-continued": "continued MLM",
    "clmsm": "CLMSM",
    "cl": "CL",
    "msm": "MSM",
    "cascade": "CAS.",
    "random-span": "RS",
    "easy": "EASY",
}
"""What tables call each variant."""


class Speed(Section):
    """What changes time and memory, and results only by rounding. No stage's key holds these."""

    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`auto` is bf16 on a GPU that has it, and otherwise fp16 with loss scaling. On a CPU it is bf16 if the
    CPU has it and an encoder of base width is trained, and otherwise fp32."""
    compile: bool = False
    micro_batch_tokens: PositiveInt = 8192
    """The most tokens in one forward pass. An update adds up as many passes as it needs."""
    checkpoint_seconds: NonNegativeFloat = 120
    jobs: NonNegativeInt = 0
    """Stages and notebooks that `clmsm run` works on at once, sharing the cores; 0 to choose for itself."""
    processes: PositiveInt = 1
    """Pre-training processes on each machine, one for each GPU."""
    launcher: str = ""
    """For several machines: what to run in place of `torchrun --standalone`."""


class Rates(Section):
    """The learning rates of AdamW. They rise at first, and then fall linearly to zero."""

    learning_rate: PositiveFloat = 1e-4
    head_learning_rate: NonNegativeFloat = 0
    """For the layers that start from random weights; 0 for `learning_rate`."""
    warmup: float = Field(default=0.0, ge=0, lt=1)
    """The share of updates over which the rate rises."""


class AdamW(Rates):
    weight_decay: NonNegativeFloat = 0.01


class Optimiser(AdamW):
    """All that the paper varies about an optimiser."""

    kind: Literal["adamw", "sgd"] = "adamw"
    halve_every_epochs: NonNegativeInt = 0
    """0 decays the rate linearly to zero instead."""
    clip: NonNegativeFloat = 1.0
    """The largest gradient norm; 0 for no limit."""


class PretrainingOptimiser(Optimiser):
    learning_rate: NonNegativeFloat = 0
    """0 chooses it by the encoder's width: 3e-4 for BERT-tiny, and the paper's 5e-5 at base size."""


class PretrainingSettings(Section):
    mlm_head: Literal["own", "untied"] = "own"
    """`untied` predicts through a new linear layer, as the authors' script does."""
    predicted_tokens: NonNegativeInt = 3000
    """Predict only this many of the corpus's commonest tokens, and train only their vectors; 0 for all."""
    dropout: bool = True
    """False turns off all dropout. A small encoder that reads a recipe once or twice needs none."""
    attention_dropout: bool = False
    max_tokens: int = Field(default=512, ge=16)
    """Longer recipes are cut at a step boundary."""
    triplets_per_update: PositiveInt = 4
    head_updates: NonNegativeInt = 40
    """Updates of the MLM head alone, for an encoder that ships without one."""
    mlm_updates: NonNegativeInt = 200
    """Updates of plain MLM, which give the RECIPES encoder; 0 for one epoch."""
    updates: NonNegativeInt = 500
    """Updates of CLMSM, or of another variant; 0 for one epoch."""
    alpha: NonNegativeFloat = 0.05
    margin: PositiveFloat = 1.0
    optimiser: PretrainingOptimiser = PretrainingOptimiser(head_learning_rate=2e-3, warmup=0.05)
    rate_factors: dict[Variant | Literal["recipes"], PositiveFloat] = Field(default_factory=dict)
    """What the optimiser's rate is multiplied by, for each variant that is named."""
    snapshots: NonNegativeInt = 0
    """Also keep the encoder after a third of its updates, after a ninth, and so on, this many times."""
    held_out_triplets: PositiveInt = 300
    seed: NonNegativeInt = 0

    def rate_factor(self, variant: Any) -> float:
        return self.rate_factors.get(variant, 1)


class CorpusSettings(Section):
    sources: tuple[str, ...] = Field(default=("recipes",), min_length=1)
    """Data sets from `clmsm data status`, or paths of your own files and folders."""
    steps_field: str = ""
    """The field or column that holds a record's steps, or its whole text, under an unusual name."""
    min_steps: PositiveInt = 4
    split_every_step: bool = False
    """Split every step into sentences, not only a method that is one block of text."""
    unpaired_share: float = Field(default=0.1, ge=0, le=1)
    """The share of dishes with a single recipe to keep. They serve only as negatives and for MLM."""
    sample_recipes: PositiveInt = 2000
    """How many recipes to generate when the built-in sample stands in."""


class TripletSettings(Section):
    name_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    same_dish: float = Field(default=1.0, gt=0, le=1)
    """Titles whose embeddings have at least this cosine count as one dish; 1 for equal titles only."""
    negatives: Literal["auto", "same-root", "nearest"] = "auto"
    """`same-root` is the paper's rule. `nearest` takes a near name whatever its head noun, and `auto` does
    so only where the paper's rule leaves too few triplets."""
    held_out_share: float = Field(default=0.1, gt=0, lt=1)
    """The share of dishes that pre-training never sees."""
    seed: NonNegativeInt = 0


TrackerKind = Literal["one-pass", "tslm"]


class SquadSettings(Section):
    questions: NonNegativeInt = 2000
    """Training questions; 0 for all."""
    dev_questions: NonNegativeInt = 200
    threshold_questions: NonNegativeInt = 500
    """Further dev questions, on which the threshold for answering is chosen; 0 for a threshold of zero."""
    epochs: PositiveInt = 1
    windows_per_update: PositiveInt = 4
    max_tokens: int = Field(default=384, ge=32)
    attention_dropout: bool = False
    optimiser: AdamW = AdamW(learning_rate=3e-4, head_learning_rate=2e-3, warmup=0.1)


class TrackerSettings(Section):
    epochs: PositiveInt = 4
    optimiser: Rates = Rates(learning_rate=1e-4, head_learning_rate=1e-3, warmup=0.1)
    trained: Literal["all", "layers", "head"] = "layers"
    """`layers` leaves the word embeddings as they are, and `head` the whole encoder."""
    max_labels: NonNegativeInt = 0
    """Train on the first procedures that hold this many labelled cells; 0 for all."""


class OnePassSettings(TrackerSettings):
    procedures_per_update: PositiveInt = 1


class TslmSettings(TrackerSettings):
    epochs: PositiveInt = 2
    optimiser: Optimiser = Optimiser(learning_rate=1e-4, head_learning_rate=1e-3, warmup=0.02)
    attention_dropout: bool = False
    keep_best: bool = False
    """Keep the epoch that scores best on dev, instead of the last."""
    mixed_questions: NonNegativeInt = 8
    """Questions in an update, from different procedures; 0 to group them as `update` says."""
    update: Literal["entity", "paragraph", "step"] = "entity"
    """Whose questions an update holds. The authors take a paragraph's on ProPara, and a step's on recipes."""
    validation: Literal["metric", "accuracy"] = "metric"
    """What scores an epoch: the data's metric, or the authors' sum of status and location accuracy."""
    time_scale: PositiveFloat = 0.06
    """The standard deviation from which the time embedding starts."""


class TrackingTask(Section):
    trackers: tuple[TrackerKind, ...] = Field(default=("one-pass",), min_length=1)
    """The first is the one that `finetune` trains by default. The notebooks train TSLM, and these too."""
    one_pass: OnePassSettings
    tslm: TslmSettings = TslmSettings()

    def of(self, kind: TrackerKind) -> TrackerSettings:
        return self.tslm if kind == "tslm" else self.one_pass


class ProParaSettings(TrackingTask):
    one_pass: OnePassSettings = OnePassSettings(
        epochs=5,
        procedures_per_update=4,
        optimiser=Rates(learning_rate=2e-4, head_learning_rate=2e-3, warmup=0.1),
    )
    extra_encoders: tuple[str, ...] = ()
    """Further encoders on which to pre-train RECIPES and CLMSM and to track."""


class CookingSettings(TrackingTask):
    one_pass: OnePassSettings = OnePassSettings(epochs=4, trained="head")
    folds: int = Field(default=5, ge=2)
    """For R2VQ or the sample, which have no splits of their own."""


class AblationSettings(Section):
    """Of the study, which puts every variant through the same measures."""

    encoder: str = ""
    """Empty for the profile's own."""
    seeds: tuple[NonNegativeInt, ...] = ()
    """Each pre-trains every variant anew. Empty for the profile's own."""
    variants: tuple[Variant, ...] = get_args(Variant)
    """Compared with the untouched encoder, RECIPES and CLMSM, which are always there."""
    rates: tuple[PositiveFloat, ...] = Field(default=(1e-4,), min_length=1)
    """Learning rates. Every variant trains at the first, and CLMSM and continued MLM at all of them."""
    recipes_rate: PositiveFloat = 3e-4
    """The learning rate of RECIPES, from which all the variants start."""
    head_updates: NonNegativeInt = 0
    """Updates of a missing MLM head; 0 for `pretraining.head_updates`."""
    mlm_updates: NonNegativeInt = 0
    """Updates of RECIPES; 0 for `pretraining.mlm_updates`."""
    updates: NonNegativeInt = 40
    """Pre-training updates of each variant; 0 for `pretraining.updates`."""
    held_out_triplets: NonNegativeInt = 60
    """Triplets to probe with; 0 for `pretraining.held_out_triplets`."""
    most_folds: int = Field(default=2, ge=2)
    """A limit on `cooking.folds`, which is the number of folds on ProPara too."""
    max_labels: NonNegativeInt = 2000
    """Trackers train on the first procedures that hold this many labelled cells; 0 for all."""
    frozen_epochs: NonNegativeInt = 0
    """Epochs of a one-pass head over frozen features; 0 to fine-tune."""
    aligner_epochs: PositiveInt = 2
    as_the_paper: bool = False
    """Use the profile's own aligner, and its trackers after the SQuAD stage, on the paper's test splits."""


Aligner = Literal["pairwise", "base", "extended"]


class AlignmentSettings(Section):
    encoder: str = ""
    """The encoder that pre-training starts from for this task; empty for the profile's own."""
    aligner: Aligner = "pairwise"
    """The aligner that compares the pre-training variants."""
    paper_aligners: tuple[Aligner, ...] = ()
    """The paper's aligners to run as well."""
    paper_variants: tuple[Literal["recipes", "clmsm"], ...] = ("recipes", "clmsm")
    """The encoders that `paper_aligners` run on."""
    paper_seeds: NonNegativeInt = 0
    """How many of the seeds `paper_aligners` run with; 0 for all."""
    best_encoder: str = ""
    """The published encoder under our best aligner, which runs only if one is named."""
    paper_epochs: PositiveInt = 40
    paper_rate: PositiveFloat = 1e-4
    pairwise_epochs: PositiveInt = 10


KEY_VARIABLE = "CLMSM_LLM_API_KEY"
"""The only place that an endpoint's key is read from. Settings are printed and stored, so they hold none."""


class LlmSettings(Section):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A transformers model, or the name that `endpoint` knows. `tiny` is a random model for tests."""
    endpoint: str = ""
    """The base address of an OpenAI-compatible service; empty to run `model` here."""
    shots: tuple[PositiveInt, ...] = Field(default=(1, 3), min_length=1)
    paragraphs: NonNegativeInt = 3
    """How many test paragraphs to ask about; 0 for all."""
    tokens_per_entity: PositiveInt = 40
    """The longest reply is this many tokens for each entity asked about."""
    timeout_seconds: PositiveFloat = 60
    retries: NonNegativeInt = 4

    @field_validator("endpoint")
    @classmethod
    def _is_a_bare_address(cls, endpoint: str) -> str:
        parts = urlsplit(endpoint)
        if endpoint and (parts.scheme not in ("http", "https") or not parts.hostname):
            raise ValueError("give an address that starts with http:// or https://")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError(f"give the address without a user or a query, and put the key in {KEY_VARIABLE}")
        return endpoint.rstrip("/")


class MatchingWeights(Section):
    """The three criteria by which target forms are paired with a sentence's forms."""

    ontology: PositiveFloat = 10.0
    overlap: NonNegativeFloat = 1.0
    conflicts: NonNegativeFloat = 0.001


class Ranking(Section):
    """A case's gain over no change is its score, less the threshold of its kind and of each of its places."""

    correlation_weight: NonNegativeFloat = 10.0
    """The paper's λ."""
    smoothing: PositiveFloat = 4.0
    """How many observations a sense's parents count for."""
    create_threshold: float = 3.0
    move_threshold: float = 4.5
    destroy_threshold: float = 4.0
    place_threshold: float = 2.5


class CommonSense(Section):
    """The paper's six constraints, then two rules of our own. A penalty of 0 turns its constraint off."""

    inertia: bool = True
    collocation: bool = True
    existence: bool = True
    absence: bool = True
    presence_penalty: NonNegativeFloat = 1.0
    re_existence_penalty: NonNegativeFloat = 4.0
    earlier_locations: bool = True
    containers: bool = True


class AnalogySettings(Section):
    folds: int = Field(default=5, ge=2)
    matching: MatchingWeights = MatchingWeights()
    ranking: Ranking = Ranking()
    common_sense: CommonSense = CommonSense()


PROFILES = ("smoke", "quick", "cpu", "gpu", "paper")
TINY = "tiny"
"""In place of a model's name: a small random model whose tokenizer is trained on the built-in sample."""


class Settings(Section):
    name: str = Field(default="quick", pattern=r"^\w[\w. -]*$")
    """Names the folder under `outputs/`."""
    data: Literal["public", "public-or-sample", "sample"] = "public-or-sample"
    encoder: str = "google/bert_uncased_L-2_H-128_A-2"
    seeds: tuple[NonNegativeInt, ...] = Field(default=(0,), min_length=1)
    """One fine-tuning run for each."""
    speed: Speed = Speed()
    corpus: CorpusSettings = CorpusSettings()
    triplets: TripletSettings = TripletSettings()
    pretraining: PretrainingSettings = PretrainingSettings()
    squad: SquadSettings = SquadSettings()
    propara: ProParaSettings = ProParaSettings()
    best: dict[str, Any] = Field(default_factory=dict)
    """Changes to the settings of `track` and its models, which `app/settings.py` defines and checks."""
    cooking: CookingSettings = CookingSettings()
    alignment: AlignmentSettings = AlignmentSettings()
    ablations: AblationSettings = AblationSettings()
    llm: LlmSettings = LlmSettings()
    analogy: AnalogySettings = AnalogySettings()


def load_settings(profile: str | None = None, overrides: Sequence[str] = ()) -> Settings:
    """Read a profile or a user's TOML file, then apply `key=value` overrides.

    A file starts from the profile that its `extends` key names, or from `quick`.
    """
    profile = profile or os.environ.get("CLMSM_PROFILE") or "quick"
    return overridden(merged(Settings().model_dump(), _read_profile(profile)), overrides, profile)


def overridden(values: Mapping[str, Any], overrides: Sequence[str], profile: str) -> Settings:
    for override in overrides:
        values = merged(values, _parse_override(override))
    return validated(Settings, values, profile)


def validated(
    kind: type[AnySection], values: Mapping[str, Any], profile: str, prefix: str = ""
) -> AnySection:
    """The settings that `values` give, or an error that names each bad key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = (
            f"{prefix}{'.'.join(map(str, problem['loc']))}: "
            + ("there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise InputError(f"In {profile}, {'; '.join(problems)}. `clmsm settings` lists them all.") from None


def assignments(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Nested settings as lines of TOML."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from assignments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {json.dumps(value, ensure_ascii=False)}"


def _read_profile(profile: str) -> dict[str, Any]:
    built_in = profile in PROFILES
    path = Path(__file__).parent / "profiles" / f"{profile}.toml" if built_in else Path(profile)
    if not path.is_file():
        raise InputError(
            f"There is no profile {profile!r}. Choose from {', '.join(PROFILES)}, or a TOML file."
        )
    try:
        values = {"name": path.stem, **tomllib.loads(read_text(path))}
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Correct that line; use straight quotes."
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be read. Flatten it.") from None
    if built_in:
        return values
    if (parent := values.pop("extends", "quick")) not in PROFILES:
        raise InputError(f"{path} extends {parent!r}. Choose from {', '.join(PROFILES)}.")
    return merged(_read_profile(parent), values)


def parse_assignment(override: str) -> tuple[str, Any]:
    """The key and the value of `key=value`. The value is read as TOML, or else as plain text."""
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"{override!r} has no value. Write key=value, as in pretraining.updates=500.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text.strip()


def _parse_override(override: str) -> dict[str, Any]:
    key, value = parse_assignment(override)
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        values[key] = merged(base[key], value) if both_tables else value
    return values
