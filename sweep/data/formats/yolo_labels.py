"""A text file of boxes or polygons for each image, which all of YOLO's layouts share."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from sweep.base.errors import InputError
from sweep.base.files import read_text
from sweep.data.dataset import MAX_CLASSES
from sweep.data.finding import head, inside, loosely
from sweep.data.formats.class_lists import CLASS_LISTS
from sweep.data.listing import Entry, Listing, Row, Source, around, place
from sweep.data.rules import Rules

MAX_LABEL_MB = 16
LARGEST_FRACTION = 2.0  # past this, a coordinate is not a fraction that slipped over the edge
A_BOX = re.compile(rb"[\d.]+([ \t]+[-+\d.eE]+){4,}\s*(\n|\Z)")
IMAGE_FOLDERS, LABEL_FOLDERS = ("images", "jpegimages"), ("labels", "label")


def holds_boxes(file: str) -> bool:
    return bool(A_BOX.match(head(file)))


def twin(folder: Path) -> Path:
    """`labels/train` for `images/train`, or the folder itself if there is no such place."""
    parts = folder.parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in IMAGE_FOLDERS:
            parent = Path(*parts[:index])
            names = ["labels", *(path.name for path in inside(parent) if path.name.lower() in LABEL_FOLDERS)]
            return next(filter(Path.is_dir, (parent.joinpath(name, *parts[index + 1 :]) for name in names)), folder)
    return folder


class Labels:
    """An image's label file lies in the twin of its folder, or else beside it."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._by_stem: dict[str, dict[str, str]] = {}
        self._by_loose_stem: dict[str, dict[str, str]] = {}
        self.class_lists: list[Path] = []  # that lie among the labels
        self.rivals: dict[str, str] = {}  # by label file: a second one, beside the image
        self.matched_loosely: set[str] = set()

    def find(self, image: str) -> str | None:
        folder, _, name = image.rpartition(os.sep)
        if folder not in self._by_stem:
            beside = self._labels_in(Path(folder))
            apart = self._labels_in(other) if (other := twin(Path(folder))) != Path(folder) else {}
            self._by_stem[folder] = beside | apart
            self.rivals |= {apart[stem]: beside[stem] for stem in apart.keys() & beside.keys()}
        stem = name.rpartition(".")[0]
        return self._by_stem[folder].get(stem) or self._find_loosely(folder, stem)

    def _find_loosely(self, folder: str, stem: str) -> str | None:
        """Among the labels that no image has by its exact name."""
        if folder not in self._by_loose_stem:
            names = os.listdir(folder) if os.path.isdir(folder) and not self._rules.is_first_reading else []
            taken = {name.rpartition(".")[0] for name in names if name.lower().endswith(self._rules.image_suffixes)}
            free = self._by_stem[folder].items() if names else ()
            self._by_loose_stem[folder] = {loosely(own): file for own, file in sorted(free) if own not in taken}
        if found := self._by_loose_stem[folder].get(loosely(stem)):
            self.matched_loosely.add(found)
        return found

    def _labels_in(self, folder: Path) -> dict[str, str]:
        names = os.listdir(folder) if folder.is_dir() else []
        self.class_lists += [folder / name for name in CLASS_LISTS if name in names]
        return {name[:-4]: f"{folder}{os.sep}{name}" for name in names if name[-4:].lower() == ".txt"}


class Paired:
    """Each split's images, with their label files."""

    def __init__(self, images: dict[str, list[str]], rules: Rules) -> None:
        self._labels, self._rules = Labels(rules), rules
        self._pairs = {split: {image: self._labels.find(image) for image in files} for split, files in images.items()}
        self.class_lists = [] if rules.is_first_reading else self._labels.class_lists

    @property
    def label_files(self) -> list[str]:
        return [label for pairs in self._pairs.values() for label in pairs.values() if label]

    def source(self, names: list[str] | None, folders: list[Path], described_by: Iterable[Path]) -> Source:
        """Without names, classes are called by their numbers."""
        inputs = [*map(str, [*described_by, *self.class_lists]), *self._labels.rivals.values(), *self.label_files]
        for split, pairs in self._pairs.items():
            inputs += [split, *pairs]
        return Source("YOLO", folders, inputs, lambda: self._read(names))

    def _read(self, names: list[str] | None) -> Listing:
        classes = MAX_CLASSES if names is None else len(names)
        splits = {split: [_entry(*pair, classes) for pair in pairs.items()] for split, pairs in self._pairs.items()}
        listing = Listing(names or [], splits)
        rivals = {} if self._rules.is_first_reading else self._labels.rivals
        for entry in listing.entries if rivals else ():
            rival = rivals.get(entry.label_file)
            if rival and holds_boxes(rival) and _boxes(_entry(entry.image, rival, classes)) != _boxes(entry):
                entry.problems += (f"{entry.label_file} and {rival} label {entry.image} differently. Keep one.",)
        if names is None:
            highest = max((row[0] for entry in listing.entries for row in entry.rows), default=0)
            listing.names = numbered(int(highest) + 1)
            listing.notes.append("No file names the classes, so they go by their numbers. A classes.txt names them.")
        listing.counted = Counter(
            {"Label files whose name is their image's in another spelling, used": len(self._labels.matched_loosely)}
        )
        return listing


def numbered(count: int) -> list[str]:
    return [f"class_{index}" for index in range(count)]


def _boxes(entry: Entry) -> set[tuple[float, ...]]:
    return {tuple(round(value, 4) for value in row[:5]) for row in entry.rows}


def _entry(image: str, label_file: str | None, classes: int) -> Entry:
    entry = Entry(image, label_file or "")
    try:
        lines = read_text(label_file, MAX_LABEL_MB).splitlines() if label_file else []
    except InputError as error:
        entry.problems = (str(error),)
        return entry
    for number, line in enumerate(lines, 1):
        try:
            if words := line.split():
                entry.rows.append(_row(words, number, classes))
        except ValueError as error:
            entry.problems += (f"{place(entry, number)}: {error}",)
    return entry


def _row(words: list[str], line: int, classes: int) -> Row:
    try:
        category, *values = map(float, words)
    except ValueError:
        raise ValueError(f"expected numbers with spaces between them, found `{' '.join(words)[:60]}`") from None
    if not (category.is_integer() and 0 <= category < classes):
        raise ValueError(f"class {words[0]} is not among the {classes} names (0 to {classes - 1})")
    if not math.isfinite(sum(values)):
        raise ValueError("a coordinate is not a finite number")
    if len(values) == 4:
        x, y, width, height = values
        x1, y1, x2, y2 = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        x1, y1, x2, y2 = around(values[::2], values[1::2])
    else:
        raise ValueError(f"expected `class x y width height` or a polygon, found {len(words)} values")
    if max(values) > LARGEST_FRACTION:
        raise ValueError(f"{max(values):g} looks like pixels, but YOLO labels are fractions of the image, 0 to 1")
    return category, x1, y1, x2, y2, math.nan, 0, line
