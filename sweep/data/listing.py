"""What a format's reader hands over: labels as the files state them, not yet checked against the images."""

import operator
import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from sweep.base.files import read_text
from sweep.store.sweep_folder import SweepStore

MAX_LIST_MB = 512
CLASSES_FILE = "classes.txt"
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")
SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}

# A box is a row of these. AREA is NaN unless the file gives one. PLACE is a line, an id or an ordinal.
CLASS, X1, Y1, X2, Y2, AREA, CROWD, PLACE = range(8)
Row = tuple[float, float, float, float, float, float, float, float]


@dataclass(slots=True)
class Entry:
    image: str
    label_file: str
    rows: list[Row] = field(default_factory=list)
    stated_size: tuple[float, float] | None = None
    problems: tuple[str, ...] = ()


@dataclass
class Listing:
    names: list[str]
    splits: dict[str, list[Entry]]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Source:
    """A located dataset. While no file in `inputs` changes, `read` need not be called again."""

    format: str
    inputs: list[str]
    read: Callable[[], Listing]


def class_name(text: object) -> str:
    """Labels typed on different systems spell an accent in two ways, and must not become two classes."""
    return unicodedata.normalize("NFC", str(text)).strip()


def place(entry: Entry, number: float) -> str:
    joint = {".json": ": annotation ", ".xml": ": object "}.get(Path(entry.label_file).suffix.lower(), ":")
    return f"{entry.label_file}{joint}{int(number)}"


def is_in_fractions(entry: Entry) -> bool:
    """YOLO's text files give fractions of the image. The other formats give pixels."""
    return entry.label_file[-4:].lower() == ".txt"


def walk(folder: Path | str, suffixes: tuple[str, ...]) -> list[str]:
    """Files below a folder, through links, without hidden ones, what macOS adds to an archive, or a sweep's own."""
    found: list[str] = []
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or SweepStore(Path(parent)).exists:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__MACOSX")
        prefix = os.path.join(parent, "")
        found += [prefix + name for name in files if name[0] != "." and name.lower().endswith(suffixes)]
    return sorted(found)


def split_named_by(words: Iterable[str]) -> str | None:
    """The split that the first telling word names: `valid` and `val2017` both mean val."""
    for word in words:
        for split, spellings in SPLIT_NAMES.items():
            if word.lower().rstrip("0123456789") in spellings:
                return split
    return None


def by_split_folder(root: Path, files: Iterable[str]) -> dict[str, list[str]]:
    """Each file in the split that one of its folders names, or else in train."""
    splits: dict[str, list[str]] = {}
    for file in files:
        splits.setdefault(split_named_by(Path(file).relative_to(root).parts[:-1]) or "train", []).append(file)
    return splits


def read_list(file: Path, limit_mb: int = MAX_LIST_MB) -> list[str]:
    """A text file with one image or class on each line."""
    return [*filter(None, map(str.strip, read_text(file, limit_mb).splitlines()))]


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """How many parts two paths begin with in common."""
    return len(list(takewhile(bool, map(operator.eq, first, second))))


class ImageFinder:
    """Finds the image that an annotation means, although its tool wrote a bare name or another machine's path."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = walk(root, IMAGE_SUFFIXES)
        self._by_stem: dict[str, list[str]] = {}
        for file in self.files:
            self._by_stem.setdefault(os.path.splitext(os.path.basename(file))[0], []).append(file)

    def find(self, stated: str, label_file: str, split: str | None) -> list[str]:
        """The best matches: exactly one, unless the image is missing or ambiguous."""
        parts = stated.replace("\\", "/").split("/")
        stem = os.path.splitext(parts[-1])[0] if parts[-1].lower().endswith(IMAGE_SUFFIXES) else parts[-1]
        candidates = self._by_stem.get(stem, [])
        if len(candidates) < 2:
            return candidates

        def closeness(file: str) -> tuple[int, bool, int]:
            own = Path(file).relative_to(self.root).parts
            return (
                _shared(own[::-1], parts[::-1]),
                split is not None and split_named_by(own[-2::-1]) == split,
                _shared(Path(file).parts, Path(label_file).parts),
            )

        best = max(map(closeness, candidates))
        return [file for file in candidates if closeness(file) == best]

    def entry(self, stated: str, label_file: str, split: str | None) -> Entry:
        matches = self.find(stated, label_file, split)
        if len(matches) == 1:
            return Entry(matches[0], label_file)
        cause = f"could be {' or '.join(matches[:2])}" if matches else f"is not under {self.root}"
        return Entry(stated, label_file, problems=(f"{label_file}: the image {stated} {cause}",))
