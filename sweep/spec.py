"""What a run is: its spec, and the id and label that follow from it."""

from functools import cached_property
from typing import Any, Literal, get_args

from sweep.files import digest
from sweep.recipe import STREAM_KEYS, Recipe, Record

Family = Literal["yolo11", "yolov8", "yolo26"]
Size = Literal["n", "s", "m", "l", "x"]
Placement = Literal["all", "early", "deep", "sppf"]

BASELINE = "none"
ATTENTIONS = ("ca", "ca-paper", "se", "cbam", "ca+se")
SIZES: tuple[Size, ...] = get_args(Size)
# The three families number these backbone layers alike.
PLACEMENT_LAYERS: dict[Placement, tuple[int, ...]] = {
    "all": (2, 4, 6, 8),
    "early": (2, 4, 6),
    "deep": (6, 8),
    "sppf": (9,),
}
AXES = ("family", "size", "attention", "ratio", "placement", "seed")


class RunSpec(Record):
    """Everything that decides a run's result, and nothing else: no path, device or time.

    Files appear as the SHA-256 of their content: `dataset`, `module` and `train.pretrained`.
    """

    family: Family
    size: Size
    attention: str
    ratio: int | None
    placement: Placement | None
    seed: int
    module: str | None
    dataset: str
    train: Recipe

    @cached_property
    def run_id(self) -> str:
        return digest(self.model_dump(mode="json"))[:12]

    @property
    def model(self) -> str:
        return self.family + self.size

    @property
    def variant(self) -> str:
        """The attention in short: `baseline`, `ca-r8`, `se-r16-deep`, `MyGate`."""
        if self.attention == BASELINE:
            return "baseline"
        ratio = f"-r{self.ratio}" if self.ratio else ""
        placement = f"-{self.placement}" if self.placement != "all" else ""
        return self.attention.rpartition(":")[2] + ratio + placement

    @property
    def cohort(self) -> tuple[Any, ...]:
        """Equal for runs that see the very same batches."""
        return (self.seed, *(getattr(self.train, key) for key in STREAM_KEYS))

    def settings(self) -> dict[str, Any]:
        """The spec as one flat mapping, with the keys of a config."""
        flat = self.model_dump(mode="json")
        return flat | {f"train.{key}": value for key, value in flat.pop("train").items()}


class Run(Record):
    """A spec's place in a grid."""

    spec: RunSpec
    extra_axes: dict[str, str] = {}  # the `train` keys that the grid varies, as text

    @property
    def run_id(self) -> str:
        return self.spec.run_id

    @property
    def _suffix(self) -> str:
        return "".join(f"-{key}={value}" for key, value in self.extra_axes.items())

    @property
    def group(self) -> str:
        """Names the runs that share a baseline."""
        return self.spec.model + self._suffix

    @property
    def variant_label(self) -> str:
        return f"{self.spec.model}-{self.spec.variant}{self._suffix}"

    @property
    def label(self) -> str:
        return f"{self.variant_label}-s{self.spec.seed}"

    def axes(self) -> dict[str, Any]:
        typed = self.spec.train.model_dump(mode="json", include=set(self.extra_axes) - {"pretrained"})
        extra = {key: typed.get(key, text) for key, text in self.extra_axes.items()}
        return {axis: getattr(self.spec, axis) for axis in AXES} | extra
