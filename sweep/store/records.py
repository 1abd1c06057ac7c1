"""What a sweep's folder stores. A change to these records is a change to the folder's format."""

from itertools import chain, count, islice
from typing import Any, Literal

from sweep.base.record import Record
from sweep.config.metrics import METRICS
from sweep.config.recipe import Start
from sweep.config.spec import Run, RunSpec

FORMAT = 2
LOSSES = ("box", "cls", "dfl")
EPOCH_COLUMNS = (
    "epoch",
    *(f"{split}_{loss}" for split in ("train", "val") for loss in LOSSES),
    *METRICS,
    "lr",
    "seconds",
)
READING = 2  # rises when some dataset is read otherwise than before
COCO_DETECTIONS = 100
GATE_IMAGES = 16  # validation images behind `Result.gates`
LATENCY_PASSES = 25  # at most, behind `Result.latency_ms`
CURVE_POINTS, SHOWN_CONFIDENCE = 101, 0.25  # of `Views`

Box = tuple[int, int, int, int, int]  # corners in pixels, and the class
State = Literal["pending", "running", "interrupted", "failed", "done"]


class SplitCounts(Record):
    images: int
    background: int
    by_class: tuple[int, ...]
    by_size: tuple[int, int, int]  # small, medium, large
    crowd_by_size: tuple[int, int, int]  # those of `by_size` that scoring ignores; `by_class` is without them
    most_in_one_image: int

    @property
    def scored_by_size(self) -> list[int]:
        return [boxes - crowd for boxes, crowd in zip(self.by_size, self.crowd_by_size, strict=True)]

    @property
    def detection_limit(self) -> int:
        """COCO's limit, unless the ground truth itself exceeds it."""
        return COCO_DETECTIONS if self.most_in_one_image <= COCO_DETECTIONS else 2 * self.most_in_one_image


class Audit(Record):
    fingerprint: str
    format: str
    names: tuple[str, ...]
    splits: dict[str, SplitCounts]
    notes: tuple[str, ...]
    reading: int = 1  # the rules that it was read by
    cautions: tuple[str, ...] = ()  # what bears on the scores, and so stands beside them


class Settling(Record):
    """The rounds of one baseline's group. Gains are in points."""

    gain: float
    tuned_to: float  # the first that was sought
    seeds: tuple[int, ...]  # in their order. After them come the lowest that are free
    first_round: int  # its seeds
    looks_by_hand: tuple[int, ...]
    least: dict[str, int] = {}  # by variant: its seeds, where more than the first round's were asked for by hand

    def first_seeds(self, number: int) -> list[int]:
        taken = set(self.seeds)
        return [*islice(chain(self.seeds, (seed for seed in count() if seed not in taken)), number)]


class Manifest(Record):
    """`sweep.json`."""

    format: int = FORMAT
    config: dict[str, Any]
    dataset: Audit
    further_datasets: tuple[Audit, ...] = ()
    claims: dict[str, Any] | None
    versions: dict[str, str]
    hardware: str
    runs: tuple[Run, ...]  # all that the tables cover
    aside: tuple[str, ...] = ()  # the ids of those that an earlier grid has trained, and that the config leaves out
    default_start: Start = "identity"  # of gates trained from scratch, where a config names none
    # What was chosen after results existed: the metrics that verdicts rested on before, and the ids of later variants.
    earlier_metrics: tuple[str, ...] = ()
    added_later: tuple[str, ...] = ()
    # By `variant_id`: the counts of seeds that a variant was looked at with before, and a baseline's rounds.
    looks: dict[str, tuple[int, ...]] = {}
    settling: dict[str, Settling] = {}

    @property
    def metric(self) -> str:
        return self.config.get("metric", "map")

    @property
    def datasets(self) -> tuple[Audit, ...]:
        return self.dataset, *self.further_datasets

    def data_of(self, spec: RunSpec) -> Audit:
        return next(audit for audit in self.datasets if audit.fingerprint == spec.dataset)

    @property
    def asked(self) -> list[Run]:
        aside = set(self.aside)
        return [run for run in self.runs if run.run_id not in aside]


class Spent(Record):
    """`spent.json`, which a budget is held against."""

    seconds: float


class Profile(Record):
    """What the hardware decides, and what changes a result's last bits."""

    device: Literal["cpu", "cuda"]
    name: str
    mixed_precision: Literal["fp16", "bf16", "fp32"]  # what `amp: true` means here
    channels_last: bool
    threads: int
    fused: bool = False  # whether a GPU trains with the fused kernels


class Environment(Record):
    """One set of circumstances under which a run has trained."""

    profile: Profile
    step: Literal["eager", "graphed"]
    versions: dict[str, str]
    why_eager: str | None = None  # on a GPU
    why_inexact: str | None = None


class ClassScore(Record):
    ap: float
    ap50: float
    precision: float
    recall: float


class Scores(Record):
    """None stands for a size or a class without objects."""

    map: float
    map50: float
    map75: float
    ap_s: float | None
    ap_m: float | None
    ap_l: float | None
    classes: tuple[ClassScore | None, ...]


class GateStats(Record):
    layer: int
    mean: float
    spread: float
    effect: float | None = None  # the norm of what it changes, as a share of its input's
    fade: float | None = None  # the learned factor of a module that is faded in


class Result(Record):
    """`result.json`. Its presence is what makes a run done."""

    params: int
    gflops: float
    best_epoch: int
    best: Scores
    map_last: float
    test: Scores | None
    weights_sha256: str
    optimizer: str
    lr0: float
    latency_ms: float
    seconds: float
    gates: tuple[GateStats, ...]
    environments: tuple[Environment, ...]
    fresh_share: float | None = None  # of its parameters: those that did not start as its baseline's
    loaded_share: float | None = None  # of its baseline's parameters: those that came from pretrained weights
    has_two_heads: bool | None = None
    yardstick_ms: float | None = None  # of a fixed piece of work, timed beside `latency_ms`


class GateMaps(Record):
    """`gates.json`: by layer, for each sample image, the gate's mean over channels on a coarse grid."""

    layers: dict[int, list[list[list[float]]]]


class Review(Record):
    """`review.json`: what `yolo val` gives for the best weights, and their file's size."""

    map: float
    map50: float
    precision: float
    recall: float
    megabytes: float
    ultralytics: str = "8.4.190"  # its releases differ in how they sum up a precision-recall curve


class Sample(Record):
    """A validation image, and what a run detects in it."""

    image: int
    size: tuple[int, int]
    truth: tuple[Box, ...]
    right: tuple[Box, ...]
    wrong: tuple[Box, ...]
    errors: int  # wrong boxes and missed objects


class Views(Record):
    """`views.json`: what figures show of the best weights."""

    curves: dict[int, list[float]]  # by class with objects: the precision at IoU 0.5, at evenly spaced recalls
    confusion: list[tuple[int, int, int]]  # predicted, true and count, where the last class is the background
    samples: tuple[Sample, ...]
    heat: dict[int, list[list[int]]]  # by image
    confusion_iou: float = 0.45


class Progress(Record):
    """`progress.json`: a worker's latest word on a run. It serves displays, never results."""

    step: int
    steps: int
    images_per_second: float | None = None
    seconds_left: float | None = None
    why_eager: str | None = None
