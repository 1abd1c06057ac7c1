"""A file of claimed figures, which the report sets beside what was measured."""

import math
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, field_validator, model_validator

from sweep.base.record import Record
from sweep.base.yamlfile import explain, read_yaml
from sweep.config.metrics import METRICS
from sweep.config.recipe import Settings
from sweep.config.schema import bundled_dir

# What a check can measure besides the metrics.
UNITS = {"params": "parameters (M)", "gflops": "GFLOPs", "latency": "latency (ms)", "gate_spread": "gate spread"}


class Check(Record):
    """One figure, or one difference, and the range in which the claim puts it."""

    measure: str
    of: str
    minus: str | None = None
    train: dict[str, Any] = {}  # recipe values that the runs must have
    minus_train: dict[str, Any] = {}
    epochs: tuple[int, int] | None = None  # compare `of` at the first with `minus` at the second
    claimed: float | None = None
    within: float = 0.5
    above: float | None = None
    below: float | None = None

    @field_validator("measure")
    @classmethod
    def _known(cls, measure: str) -> str:
        if measure not in (*METRICS, *UNITS):
            raise ValueError(f"must be one of {', '.join([*METRICS, *UNITS])}")
        return measure

    @field_validator("train", "minus_train")
    @classmethod
    def _typed(cls, values: dict[str, Any]) -> dict[str, Any]:
        return Settings(**values).model_dump(mode="json", include=set(values))

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if sum(value is not None for value in (self.claimed, self.above, self.below)) != 1:
            raise ValueError("a check needs exactly one of claimed, above and below")
        if self.epochs and not (self.minus and self.measure in METRICS and min(self.epochs) > 0):
            raise ValueError("epochs count from 1, and need an AP as the measure, and minus")
        return self

    @property
    def range(self) -> tuple[float, float]:
        if self.claimed is not None:
            return self.claimed - self.within, self.claimed + self.within
        return -math.inf if self.above is None else self.above, math.inf if self.below is None else self.below


class Claim(Record):
    text: str
    model: str = "yolo11s"
    classes: int | None = None  # the claim holds only for data with this many classes
    checks: tuple[Check, ...] = ()


class Claims(Record):
    source: str
    claims: tuple[Claim, ...]


def load_claims(name: str) -> Claims:
    """`name` is a file's path, or the name of a bundled one."""
    path = Path(name) if Path(name).suffix else bundled_dir() / "claims" / f"{name}.yaml"
    try:
        return Claims(**read_yaml(path))
    except ValidationError as error:
        raise explain(error, lambda keys: f"{path}: {'.'.join(keys)}") from None
