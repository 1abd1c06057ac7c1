"""A config as typed values, and where the bundled ones lie."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from sweep.base.record import Record
from sweep.config.attentions import BASELINE, AttentionName
from sweep.config.families import FamilyName, Placement, Size
from sweep.config.metrics import METRICS
from sweep.config.recipe import Lowered, Recipe, Settings, WordAsBool

DEMO = "demo"
ATTENTION_AXES = ("attention", "ratio", "placement")  # `changes` stands in their place
HOURS = {"d": 24, "h": 1, "m": 1 / 60, "s": 1 / 3600}
MIN_GAIN = 0.1  # points; less is a fraction that was meant as points, or would take thousands of seeds
ROW_PATTERNS = ("all", "single", "cumulative", "leave-one-out")

Text = Annotated[str, Field(min_length=1)]
OneLine = Annotated[str, Field(pattern=r"^[^\r\n]+$")]
Ratio = Annotated[int, Field(ge=1, le=4096)]


def _fit_for_labels(names: dict[str, Any]) -> dict[str, Any]:
    for name in names:
        if not re.fullmatch(r"\w[\w.-]{0,39}", name) or name.lower() in ("baseline", *ROW_PATTERNS):
            raise ValueError(
                f"{name} cannot be a name in labels. Take up to 40 letters, digits, _, . and -, "
                f"and none of: baseline, {', '.join(ROW_PATTERNS)}"
            )
    return names


class Grid(Record):
    family: tuple[FamilyName, ...] = ("yolo11",)
    size: tuple[Annotated[Size, Lowered], ...] = ("n",)
    attention: tuple[AttentionName, ...] = ("ca",)
    ratio: tuple[Ratio, ...] = (4, 8, 16, 32)
    placement: tuple[Placement, ...] = ("all",)
    seed: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = (0, 1, 2)

    @field_validator("*")
    @classmethod
    def _each_once(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(values))


class Tick(Record):
    """One entry of `changes`: a column of the table with ticks."""

    attention: AttentionName | None = None
    ratio: Ratio | None = None
    placement: Placement | None = None
    replace: dict[Text, Text] = {}
    family: FamilyName | None = None
    train: dict[str, Any] = {}

    @field_validator("train")
    @classmethod
    def _typed(cls, train: dict[str, Any]) -> dict[str, Any]:
        recipe = Recipe(**train)
        return {key: getattr(recipe, key) for key in train}

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.attention == BASELINE or not (self.attention or self.replace or self.family or self.train):
            raise ValueError("it changes nothing: give it an attention, replace, family or train")
        if (self.ratio and not self.attention) or (self.placement and not (self.attention or self.replace)):
            raise ValueError("a ratio needs an attention, and a placement needs an attention or replace")
        return self


class Loading(Record):
    """The `train` keys that change the speed and never the result."""

    workers: Annotated[int, Field(ge=0, le=256)] | None = None
    cache: Annotated[bool | Literal["ram"], WordAsBool] = True


class Slurm(Record):
    partition: OneLine | None = None
    account: OneLine | None = None
    time: int = Field(24 * 60, ge=1)  # minutes
    gres: OneLine | None = None
    cpus: Annotated[int, Field(ge=1)] | None = None
    memory: OneLine | None = None
    jobs: int = Field(64, ge=1)
    setup: Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = ()
    options: dict[Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")], Annotated[bool | OneLine, WordAsBool]] = {}

    @field_validator("time", mode="before")
    @classmethod
    def _minutes(cls, value: Any) -> Any:
        minutes = slurm_minutes(str(value))
        if minutes is None:
            raise ValueError("must be a time limit as sbatch takes it, such as 90, 4:00:00 or 2-00:00:00")
        return math.ceil(minutes)


def slurm_minutes(text: str) -> float | None:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return (int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))) / 60


def _no_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _hours(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text, number = value.lower().replace(" ", ""), r"(\d+\.?\d*|\.\d+)"
    part = number + r"(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
    if not re.fullmatch(f"{number}|({part})+", text):
        raise ValueError("must be a length of time, such as 12h, 90m or 2d")
    return sum(float(count) * HOURS[unit[0]] for count, unit in re.findall(part, text)) if text[-1].isalpha() else text


def _gain(points: float) -> float:
    if not MIN_GAIN <= points <= 100:
        raise ValueError(f"must be a gain in points, from {MIN_GAIN} to 100. A gain from 45.0 to 46.0 is 1")
    return points


class Config(Record):
    data: Text | Annotated[dict[str, Text], AfterValidator(_fit_for_labels)]  # several go by their names
    grid: Grid = Grid()
    changes: Annotated[dict[str, Tick], AfterValidator(_fit_for_labels)] = {}
    rows: tuple[Text, ...] = ("all",)
    weights: Text | None = Field(None, alias="from")  # a model to train further
    axes: dict[str, tuple[Any, ...]] = {}  # the `train` keys that stand in `grid`
    train: Settings = Settings()
    loading: Loading = Loading()
    metric: Annotated[str, AfterValidator(METRICS.known)] = "map"
    settle: Annotated[float, BeforeValidator(_no_switch), AfterValidator(_gain)] | None = None
    budget: Annotated[float, BeforeValidator(_no_switch), BeforeValidator(_hours), Field(gt=0)] | None = None
    skip_bad: bool = False
    keep_copies: bool = False
    reading: Annotated[int, Field(ge=1, le=2)] | None = Field(None, exclude=True)  # the audit records it
    claims: Text | None = None
    device: str = "auto"
    backend: Literal["local", "slurm"] = "local"
    slurm: Slurm = Slurm()
    tensorboard: bool = False
    checkpoint_minutes: float = Field(10.0, gt=0)
    notices: tuple[str, ...] = Field((), exclude=True)  # on how it was read

    @field_validator("device", mode="before")
    @classmethod
    def _device(cls, value: Any) -> str:
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        text = re.sub(r"\s|cuda:", "", text.lower())
        if not re.fullmatch(r"auto|cpu|\d+(,\d+)*", text):
            raise ValueError("must be auto, cpu, or GPU numbers such as 0 or 0,1")
        return ",".join(dict.fromkeys(text.split(",")))

    @property
    def datasets(self) -> dict[str, str]:
        """Paths by name. A sweep's only dataset needs no name."""
        return self.data if isinstance(self.data, dict) else {"": self.data}

    def slots(self, here: int) -> int:
        """How many shares train at once, if this machine has `here` devices."""
        return self.slurm.jobs if self.backend == "slurm" else here

    def unused_axes(self) -> tuple[str, ...]:
        return ("family", "size", *ATTENTION_AXES) if self.weights else ATTENTION_AXES if self.changes else ()

    def as_written(self) -> dict[str, Any]:
        """The mapping of a YAML file that gives this config."""
        raw = self.model_dump(mode="json", by_alias=True, exclude={"changes", "rows"})
        raw["grid"] |= raw.pop("axes")
        if self.changes:
            raw |= self.model_dump(mode="json", include={"changes", "rows"}, exclude_defaults=True)
        for axis in self.unused_axes():
            del raw["grid"][axis]
        raw["train"] = {key: value for key, value in raw["train"].items() if key not in self.axes} | raw.pop("loading")
        return raw


def bundled_dir() -> Path:
    """`configs/` lies inside an installed package, and beside the package in a checkout."""
    package = Path(__file__).parent.parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def bundled_configs() -> list[str]:
    return sorted(path.stem for path in bundled_dir().glob("*.yaml"))
