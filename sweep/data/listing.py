"""What a format's reader hands over: labels as the files state them, not yet checked against the images."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweep.data.rules import Rules

# A box is a row of these. AREA is NaN unless the file gives one. PLACE is a line, an id or an ordinal.
CLASS, X1, Y1, X2, Y2, AREA, CROWD, PLACE = range(8)
Row = tuple[float, float, float, float, float, float, float, float]
Corners = tuple[float, float, float, float]


@dataclass(slots=True)
class Entry:
    image: str
    label_file: str  # empty for an image that counts as background because it has none
    rows: list[Row] = field(default_factory=list)
    stated_size: tuple[float, float] | None = None
    problems: tuple[str, ...] = ()

    def state_size(self, width: object, height: object) -> None:
        """Tools write 0, or nothing, for a size that they do not know."""
        size = number_in(width), number_in(height)
        self.stated_size = size if size[0] > 0 and size[1] > 0 else None


Splits = dict[str, list[Entry]]


@dataclass
class Listing:
    names: list[str]
    splits: Splits
    notes: list[str] = field(default_factory=list)
    counted: Counter[str] = field(default_factory=Counter)  # slips that were mended, and shapes that were left out
    also_used: set[str] = field(default_factory=set)  # label files that no entry names

    @property
    def entries(self) -> list[Entry]:
        return [entry for entries in self.splits.values() for entry in entries]


@dataclass(frozen=True)
class Source:
    """A located dataset. While no file in `inputs` changes, `read` need not be called again."""

    format: str
    folders: list[Path]  # every image and label in these must be accounted for
    inputs: list[str]
    read: Callable[[], Listing]


# Given a file or a folder, a reader returns the dataset there, or None if that is not of its format.
Reader = Callable[[Path, Rules], Source | None]


def class_name(text: object) -> str:
    """Labels typed on different systems spell an accent in two ways, and must not become two classes."""
    return unicodedata.normalize("NFC", str(text)).strip()


def number_in(value: Any) -> float:
    """NaN if it is none."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def place(entry: Entry, number: float) -> str:
    joint = {".json": ": annotation ", ".xml": ": object "}.get(Path(entry.label_file).suffix.lower(), ":")
    return f"{entry.label_file}{joint}{int(number)}"


def is_in_fractions(entry: Entry) -> bool:
    """YOLO's text files give fractions of the image. The other formats give pixels."""
    return entry.label_file[-4:].lower() == ".txt"


def around(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    if not math.isfinite(sum(xs) + sum(ys)):
        raise ValueError("a coordinate is not a finite number")
    return min(xs), min(ys), max(xs), max(ys)
