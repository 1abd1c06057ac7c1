"""What a variant changes in its baseline, as a spec holds it."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from sweep.base.record import Record
from sweep.config.families import MODEL_NAME, size_in
from sweep.config.recipe import LATER_KEYS, STRIDE, Recipe, Start

# A recipe that an earlier release has stored lacks the later keys.
StoredRecipe = Annotated[
    Recipe, BeforeValidator(lambda train: LATER_KEYS | train if isinstance(train, dict) else train)
]


class Network(Record):
    """A model's YAML at one size."""

    family: str  # a bundled one's name, or the stem of a user's file
    size: str  # empty if it has only one
    model_file: str | None = None  # the SHA-256 of a user's file
    stride: int = STRIDE  # its coarsest, of which an image's sides are multiples

    @property
    def model(self) -> str:
        if not self.model_file and (parts := MODEL_NAME.fullmatch(self.family)):
            return parts["generation"] + self.size + parts["suffix"]
        return self.family if self.size == size_in(self.family) else f"{self.family}-{self.size}".rstrip("-")


class Insert(Record):
    """A module after each of some layers."""

    kind: Literal["insert"] = "insert"
    attention: str  # built-in ones' names, or file.py:Class with the constants of its call
    module: str | None  # the SHA-256 of a user's source and call
    ratio: int | None
    placement: str
    layers: tuple[int, ...]
    start: Start

    @property
    def name(self) -> str:
        ratio = f"-r{self.ratio}" if self.ratio else ""
        placement = f"-{self.placement}" if self.placement != "all" else ""
        return re.sub(r"[^\w.+=-]+", "-", self.attention.split(".py:")[-1]).strip("-")[:60] + ratio + placement


class Replace(Record):
    """Another class in place of some layers."""

    kind: Literal["replace"] = "replace"
    old: str
    new: str  # as a model's YAML names it, or file.py:Class
    module: str | None
    layers: tuple[int, ...]


class Remodel(Record):
    """Another model's YAML."""

    kind: Literal["remodel"] = "remodel"
    network: Network


class Retrain(Record):
    """Another recipe."""

    kind: Literal["retrain"] = "retrain"
    train: StoredRecipe


Change = Insert | Replace | Remodel | Retrain


def hashed(record: Record) -> dict[str, Any]:
    """What enters an id: a later key of a recipe does so only where it departs from what earlier releases did."""
    content = record.model_dump(mode="json")
    if isinstance(record, Recipe):
        return {key: value for key, value in content.items() if key not in LATER_KEYS or value != LATER_KEYS[key]}
    return content | {"train": hashed(record.train)} if isinstance(record, Retrain) else content
