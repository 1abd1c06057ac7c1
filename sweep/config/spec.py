"""What a run is: a baseline, the changes made to it, and the id that follows from them."""

import re
from pathlib import Path
from typing import Any

from sweep.base.files import digest
from sweep.base.record import Record
from sweep.config.attentions import BASELINE
from sweep.config.changes import Change, Insert, Network, Remodel, Replace, Retrain, StoredRecipe, hashed
from sweep.config.families import BACKBONE, MODEL_NAME
from sweep.config.recipe import STREAM_KEYS, Recipe

AXES = ("family", "size", "attention", "ratio", "placement", "seed")
VARIANT_AXES = ("gate_init", "module")  # further axes along which variants share their baseline


class RunSpec(Network):
    """Everything that decides a run's result, and nothing else: no path, device or time.

    Its fields are the baseline's. What the run itself builds and trains by are `network` and `recipe`.
    Files appear as the SHA-256 of their content. Two runs are the same run if their specs are equal.
    """

    seed: int
    dataset: str
    train: StoredRecipe
    changes: tuple[Change, ...] = ()

    def of_kind[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [change for change in self.changes if isinstance(change, kind)]

    @property
    def base_network(self) -> Network:
        return Network(family=self.family, size=self.size, model_file=self.model_file, stride=self.stride)

    @property
    def network(self) -> Network:
        return changes[0].network if (changes := self.of_kind(Remodel)) else self.base_network

    @property
    def recipe(self) -> Recipe:
        return changes[0].train if (changes := self.of_kind(Retrain)) else self.train

    @property
    def inserts(self) -> list[Insert]:
        return self.of_kind(Insert)

    @property
    def modules(self) -> list[str]:
        """The users' ones."""
        return [change.module for change in self.changes if isinstance(change, Insert | Replace) and change.module]

    @property
    def is_continued(self) -> bool:
        """Its model is a weights file's, gates and all."""
        return self.model_file == self.train.pretrained

    @property
    def is_another_generation(self) -> bool:
        """Its network is of another YOLO than its baseline's, as far as their names tell."""
        ours, theirs = (MODEL_NAME.fullmatch(network.family) for network in (self.network, self))
        return bool(ours and theirs and ours["generation"] != theirs["generation"])

    @property
    def variant(self) -> str:
        """The inserted modules in short: `baseline`, `ca-r8`, `se-r16-deep`, `MyGate`."""
        return "+".join(insert.name for insert in self.inserts) or ("changed" if self.changes else "baseline")

    @property
    def insert(self) -> Insert | None:
        """The one that the grid's axes describe."""
        return next(iter(self.inserts), None)

    @property
    def ratio(self) -> int | None:
        return self.insert.ratio if self.insert else None

    @property
    def series(self) -> tuple[Change, ...]:
        """Equal for changes that differ only in the ratio."""
        return tuple(c.model_copy(update={"ratio": None}) if isinstance(c, Insert) else c for c in self.changes)

    @property
    def group(self) -> tuple[Any, ...]:
        """Equal for runs that share a baseline, whatever their seed."""
        return self.dataset, self.family, self.size, self.model_file, self.train

    @property
    def cohort(self) -> tuple[Any, ...]:
        """Equal for runs that see the very same batches."""
        recipe = self.recipe
        return (self.dataset, self.seed, self.network.stride, *(getattr(recipe, key) for key in STREAM_KEYS))

    def axes(self) -> dict[str, Any]:
        plain = {"attention": BASELINE, "ratio": None, "placement": None}
        values = vars(self) | (vars(self.insert) if self.insert else plain)
        return {axis: values[axis] for axis in AXES}

    def settings(self) -> dict[str, Any]:
        """The spec as one flat mapping, with the keys of a config."""
        train = self.recipe.model_dump(mode="json") | {"gate_init": self.insert.start if self.insert else None}
        files = {"dataset": self.dataset, "module": self.modules, "model_file": self.network.model_file}
        return self.axes() | files | {f"train.{key}": value for key, value in train.items()}

    def new_id(self) -> str:
        """The hash of format 1's spec, and of whatever that could not say, so that released ids stay valid."""
        insert = self.insert
        train = hashed(self.train)
        train["gate_init"] = insert.start if insert else "identity" if self.train.pretrained else "random"
        content = self.axes() | {"module": insert.module if insert else None, "dataset": self.dataset, "train": train}
        if self.changes and not (insert and len(self.changes) == 1 and insert.layers == BACKBONE.get(insert.placement)):
            content["changes"] = [*map(hashed, self.changes)]
        if self.model_file:
            content["model_file"] = self.model_file
        return digest(content)[:12]

    def variant_id(self) -> str:
        """Equal for runs that differ only in the seed."""
        return self.model_copy(update={"seed": 0}).new_id()


class Run(Record):
    """A spec, the id under which it is stored, and its place in a grid."""

    run_id: str
    spec: RunSpec
    extra_axes: dict[str, str] = {}  # the dataset and the `train` keys, where the grid varies them, as text
    ticks: dict[str, str] = {}  # of a row: the names of its config's `changes`, by a hash of what each one does

    def _suffix(self, *keys: str) -> str:
        return "".join(f"-{key}={self.extra_axes[key]}" for key in keys if key in self.extra_axes)

    @property
    def _variant(self) -> str:
        return "further" if self.spec.is_continued else "+".join(self.ticks.values()) or self.spec.variant

    @property
    def group_label(self) -> str:
        return self.spec.model + self._suffix(*(key for key in self.extra_axes if key not in VARIANT_AXES))

    @property
    def name(self) -> str:
        """Of the variant within its group."""
        return self._variant + self._suffix(*VARIANT_AXES)

    @property
    def variant_label(self) -> str:
        return f"{self.spec.model}-{self._variant}{self._suffix(*self.extra_axes)}"

    @property
    def label(self) -> str:
        return f"{self.variant_label}-s{self.spec.seed}"

    def axes(self) -> dict[str, Any]:
        typed = self.spec.train.model_dump(mode="json", include=set(self.extra_axes) - {"pretrained"})
        ticks = {"changes": "+".join(self.ticks.values())} if self.ticks else {}
        return self.spec.axes() | {key: typed.get(key, text) for key, text in self.extra_axes.items()} | ticks


def axis_text(value: Any) -> str:
    if isinstance(value, tuple):
        return "-".join(map(axis_text, value)) or "none"
    text = Path(value).stem if isinstance(value, str) else str(value).lower().removesuffix(".0")
    return re.sub(r"[^\w.+-]", "", text)
