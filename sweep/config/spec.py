"""What a run is: a baseline, the changes made to it, and the id that follows from them."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from sweep.base.files import digest
from sweep.base.record import Record
from sweep.config.attentions import BASELINE
from sweep.config.families import BACKBONE, FamilyName, Placement, Size
from sweep.config.recipe import LATER_KEYS, STREAM_KEYS, Recipe, Start

AXES = ("family", "size", "attention", "ratio", "placement", "seed")
VARIANT_AXES = ("gate_init", "module")  # further axes along which variants share their baseline


class Insert(Record):
    """A change: a module after each of some layers."""

    kind: Literal["insert"] = "insert"
    attention: str  # a built-in one's name, or file.py:Class
    module: str | None  # the SHA-256 of a user's source
    ratio: int | None
    placement: Placement
    layers: tuple[int, ...]
    start: Start

    @property
    def name(self) -> str:
        ratio = f"-r{self.ratio}" if self.ratio else ""
        placement = f"-{self.placement}" if self.placement != "all" else ""
        return self.attention.rpartition(":")[2] + ratio + placement


class RunSpec(Record):
    """Everything that decides a run's result, and nothing else: no path, device or time.

    Files appear as the SHA-256 of their content. Two runs are the same run if their specs are equal.
    """

    family: FamilyName
    size: Size
    seed: int
    dataset: str
    train: Recipe
    changes: tuple[Insert, ...] = ()

    @field_validator("train", mode="before")
    @classmethod
    def _as_it_was_trained(cls, train: Any) -> Any:
        return LATER_KEYS | train if isinstance(train, dict) else train

    @property
    def model(self) -> str:
        return self.family + self.size

    @property
    def variant(self) -> str:
        """The changes in short: `baseline`, `ca-r8`, `se-r16-deep`, `MyGate`."""
        return "+".join(change.name for change in self.changes) or "baseline"

    @property
    def insert(self) -> Insert | None:
        """The one that the grid's axes describe."""
        return self.changes[0] if self.changes else None

    @property
    def ratio(self) -> int | None:
        return self.insert.ratio if self.insert else None

    @property
    def series(self) -> tuple[Insert, ...]:
        """Equal for changes that differ only in the ratio."""
        return tuple(change.model_copy(update={"ratio": None}) for change in self.changes)

    @property
    def group(self) -> tuple[Any, ...]:
        """Equal for runs that share a baseline, whatever their seed."""
        return self.dataset, self.family, self.size, self.train

    @property
    def cohort(self) -> tuple[Any, ...]:
        """Equal for runs that see the very same batches."""
        return (self.dataset, self.seed, *(getattr(self.train, key) for key in STREAM_KEYS))

    def axes(self) -> dict[str, Any]:
        plain = {"attention": BASELINE, "ratio": None, "placement": None}
        values = vars(self) | (vars(self.insert) if self.insert else plain)
        return {axis: values[axis] for axis in AXES}

    def settings(self) -> dict[str, Any]:
        """The spec as one flat mapping, with the keys of a config."""
        train = self.train.model_dump(mode="json") | {"gate_init": self.insert.start if self.insert else None}
        files = {"dataset": self.dataset, "module": self.insert.module if self.insert else None}
        return self.axes() | files | {f"train.{key}": value for key, value in train.items()}

    def new_id(self) -> str:
        """The hash of format 1's spec, and of whatever that could not say, so that released ids stay valid."""
        train = self.train.model_dump(mode="json")
        train = {key: value for key, value in train.items() if key not in LATER_KEYS or value != LATER_KEYS[key]}
        insert = self.insert
        train["gate_init"] = insert.start if insert else "identity" if self.train.pretrained else "random"
        hashed = self.axes() | {"module": insert.module if insert else None, "dataset": self.dataset, "train": train}
        if len(self.changes) > 1 or (insert and insert.layers != BACKBONE[insert.placement]):
            hashed["changes"] = [change.model_dump(mode="json") for change in self.changes]
        return digest(hashed)[:12]


class Run(Record):
    """A spec, the id under which it is stored, and its place in a grid."""

    run_id: str
    spec: RunSpec
    extra_axes: dict[str, str] = {}  # the `train` keys that the grid varies, as text

    def _suffix(self, *keys: str) -> str:
        return "".join(f"-{key}={self.extra_axes[key]}" for key in keys if key in self.extra_axes)

    @property
    def group_label(self) -> str:
        return self.spec.model + self._suffix(*(key for key in self.extra_axes if key not in VARIANT_AXES))

    @property
    def name(self) -> str:
        """Of the variant within its group."""
        return self.spec.variant + self._suffix(*VARIANT_AXES)

    @property
    def variant_label(self) -> str:
        return f"{self.spec.model}-{self.spec.variant}{self._suffix(*self.extra_axes)}"

    @property
    def label(self) -> str:
        return f"{self.variant_label}-s{self.spec.seed}"

    def axes(self) -> dict[str, Any]:
        typed = self.spec.train.model_dump(mode="json", include=set(self.extra_axes) - {"pretrained"})
        return self.spec.axes() | {key: typed.get(key, text) for key, text in self.extra_axes.items()}


def axis_text(value: Any) -> str:
    if isinstance(value, tuple):
        return "-".join(map(axis_text, value)) or "none"
    text = Path(value).stem if isinstance(value, str) else str(value).lower().removesuffix(".0")
    return re.sub(r"[^\w.+-]", "", text)
