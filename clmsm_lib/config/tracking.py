"""Settings of the SQuAD stage, the trackers and the ablations."""

from typing import Literal, get_args

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from clmsm_lib.config.section import Section
from clmsm_lib.config.training import Optimiser, Variant

TrackerKind = Literal["one-pass", "tslm"]


class SquadSettings(Section):
    questions: NonNegativeInt = 500
    """Training questions; 0 for all."""
    dev_questions: NonNegativeInt = 200
    epochs: PositiveInt = 1
    windows_per_update: PositiveInt = 4
    max_tokens: int = Field(default=384, ge=32)
    overlap: NonNegativeInt = 128
    """The tokens that neighbouring windows share."""
    max_answer_tokens: PositiveInt = 30
    attention_dropout: bool = False
    optimiser: Optimiser = Optimiser(learning_rate=1e-4, head_learning_rate=2e-3, warmup=0.1)


class TrackerSettings(Section):
    epochs: PositiveInt = 4
    optimiser: Optimiser = Optimiser(learning_rate=1e-4, head_learning_rate=1e-3, warmup=0.1)
    trained: Literal["all", "layers", "head"] = "layers"
    """`layers` leaves the word embeddings as they are, and `head` the whole encoder."""
    attention_dropout: bool = False
    keep_best: bool = False
    """Keep the epoch that scores best on dev, instead of the last."""
    max_labels: NonNegativeInt = 0
    """Train on the first procedures that hold this many labelled cells; 0 for all."""


class OnePassSettings(TrackerSettings):
    procedures_per_update: PositiveInt = 1


class TslmSettings(TrackerSettings):
    epochs: PositiveInt = 2
    optimiser: Optimiser = Optimiser(learning_rate=1e-4, head_learning_rate=1e-3, warmup=0.02)
    mixed_questions: NonNegativeInt = 8
    """Questions in an update, from different procedures; 0 for one entity's states, as the authors train."""
    time_scale: PositiveFloat = 0.06
    """The standard deviation from which the time embedding starts."""


class Decoding(Section):
    """How a one-pass tracker's scores become a grid. The first two are added to log-scores."""

    move_bonus: float = 0
    unknown_penalty: float = 0
    slope: float = 1
    """With `intercept`, turns the log-odds of an event into those of its confidence."""
    intercept: float = 0


class Adapters(Section):
    base: str = "deepset/roberta-base-squad2"
    """A BERT or RoBERTa model."""
    rank: PositiveInt = 16
    frozen_layers: NonNegativeInt = 3
    """The lowest layers get no adapters, which saves their backward pass."""


class Course(Section):
    """Training on ProPara, with its workers' answers, and on model-labelled procedures."""

    epochs: PositiveInt = 3
    propara_passes: PositiveInt = 2
    """In each epoch."""
    labelled_passes: NonNegativeInt = 1
    """Over the model-labelled procedures, in each epoch."""
    optimiser: Optimiser = Optimiser(learning_rate=3.5e-4, head_learning_rate=7e-4, warmup=0.06)


class Member(Course):
    """A one-pass tracker with adapters, which is one of the best system's members."""

    adapters: Adapters = Adapters()


class ProposalSettings(Section):
    base: str = Adapters().base
    layers: PositiveInt = 5
    epochs: PositiveInt = 4
    optimiser: Optimiser = Optimiser(learning_rate=1.5e-3, warmup=0.05)
    threshold: float = -1
    """The log-odds above which a phrase is proposed."""


class Ensemble(Section):
    default_seeds: PositiveInt = 3
    """Members that are trained as `best.default` says."""
    large: Member = Member(
        adapters=Adapters(base="FacebookAI/roberta-large", frozen_layers=9),
        labelled_passes=0,
        optimiser=Optimiser(learning_rate=3e-4, head_learning_rate=7e-4, warmup=0.06),
    )
    draws: PositiveInt = 96
    """Grids that are drawn from each member."""


class BestSettings(Section):
    """Of `clmsm retrain`, and of `clmsm finetune FILE`."""

    default: Member = Member()
    idiomatic: Course = Course(
        epochs=1,
        propara_passes=1,
        labelled_passes=2,
        optimiser=Optimiser(learning_rate=2.5e-4, head_learning_rate=7e-4, warmup=0.05),
    )
    """How the shipped tracker then goes on, with the procedures in the idiom of published text."""
    decoding: Decoding = Decoding(move_bonus=0.5, unknown_penalty=1)
    entities: ProposalSettings = ProposalSettings()
    ensemble: Ensemble = Ensemble()
    own_data: TrackerSettings = TrackerSettings(
        epochs=8, optimiser=Optimiser(learning_rate=1e-4, head_learning_rate=5e-4, warmup=0.1)
    )
    """For `clmsm finetune FILE`."""


class TrackingTask(Section):
    trackers: tuple[TrackerKind, ...] = Field(default=("one-pass",), min_length=1)
    """Each is trained from the CLMSM encoder. The first also serves every comparison of encoders."""
    one_pass: OnePassSettings
    tslm: TslmSettings = TslmSettings()

    def of(self, kind: TrackerKind) -> TrackerSettings:
        return self.tslm if kind == "tslm" else self.one_pass


class ProParaSettings(TrackingTask):
    one_pass: OnePassSettings = OnePassSettings(
        epochs=5,
        procedures_per_update=4,
        optimiser=Optimiser(learning_rate=2e-4, head_learning_rate=2e-3, warmup=0.1),
    )
    extra_encoders: tuple[str, ...] = ()
    """Further encoders on which to pre-train RECIPES and CLMSM and to track."""


class CookingSettings(TrackingTask):
    one_pass: OnePassSettings = OnePassSettings(epochs=4, trained="head")
    folds: int = Field(default=5, ge=2)
    """For R2VQ or the sample, which have no splits of their own."""


class AblationSettings(Section):
    variants: tuple[Variant, ...] = get_args(Variant)
    """Compared with the untouched encoder, RECIPES and CLMSM, which are always there."""
    updates: NonNegativeInt = 8
    """Pre-training updates of each variant; 0 for `pretraining.updates`."""
    held_out_triplets: NonNegativeInt = 40
    """0 for `pretraining.held_out_triplets`."""
    most_folds: int = Field(default=3, ge=2)
    """A limit on `cooking.folds`."""
    frozen_epochs: NonNegativeInt = 1
    """Epochs of a one-pass head over frozen features, with no SQuAD stage; 0 to fine-tune as usual."""
