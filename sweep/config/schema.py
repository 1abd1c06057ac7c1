"""A config as typed values, and where the bundled ones lie."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from sweep.base.record import Record
from sweep.config.attentions import ATTENTIONS, BASELINE
from sweep.config.families import FamilyName, Placement, Size
from sweep.config.metrics import METRICS
from sweep.config.recipe import Settings, WordAsBool

DEMO = "demo"
USER_MODULE = re.compile(r"(?P<file>.+\.py):(?P<name>[^\W\d]\w*)")

Text = Annotated[str, Field(min_length=1)]
OneLine = Annotated[str, Field(pattern=r"^[^\r\n]+$")]
Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Grid(Record):
    family: tuple[FamilyName, ...] = ("yolo11",)
    size: tuple[Annotated[Size, Lowered], ...] = ("n",)
    attention: tuple[str, ...] = ("ca",)
    ratio: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = (4, 8, 16, 32)
    placement: tuple[Annotated[Placement, Lowered], ...] = ("all",)
    seed: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = (0, 1, 2)

    @field_validator("*")
    @classmethod
    def _each_once(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(values))

    @field_validator("attention", mode="before")
    @classmethod
    def _known_attention(cls, values: Any) -> list[str]:
        names = [name if USER_MODULE.fullmatch(name) else name.lower() for name in map(str, values)]
        if not all(name in (*ATTENTIONS, BASELINE) or USER_MODULE.fullmatch(name) for name in names):
            raise ValueError(f"must be {', '.join(ATTENTIONS)} or file.py:ClassName")
        return names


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


class Config(Record):
    data: Text
    grid: Grid = Grid()
    axes: dict[str, tuple[Any, ...]] = {}  # the `train` keys that stand in `grid`
    train: Settings = Settings()
    loading: Loading = Loading()
    metric: Annotated[str, AfterValidator(METRICS.known)] = "map"
    skip_bad: bool = False
    claims: Text | None = None
    device: str = "auto"
    backend: Literal["local", "slurm"] = "local"
    slurm: Slurm = Slurm()
    checkpoint_minutes: float = Field(10.0, gt=0)

    @field_validator("device", mode="before")
    @classmethod
    def _device(cls, value: Any) -> str:
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        text = re.sub(r"\s|cuda:", "", text.lower())
        if not re.fullmatch(r"auto|cpu|\d+(,\d+)*", text):
            raise ValueError("must be auto, cpu, or GPU numbers such as 0 or 0,1")
        return ",".join(dict.fromkeys(text.split(",")))

    def slots(self, here: int) -> int:
        """How many shares train at once, if this machine has `here` devices."""
        return self.slurm.jobs if self.backend == "slurm" else here

    def as_written(self) -> dict[str, Any]:
        """The mapping of a YAML file that gives this config."""
        raw = self.model_dump(mode="json")
        raw["grid"] |= raw.pop("axes")
        raw["train"] = {key: value for key, value in raw["train"].items() if key not in self.axes} | raw.pop("loading")
        return raw


def bundled_dir() -> Path:
    """`configs/` lies inside an installed package, and beside the package in a checkout."""
    package = Path(__file__).parent.parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def bundled_configs() -> list[str]:
    return sorted(path.stem for path in bundled_dir().glob("*.yaml"))
