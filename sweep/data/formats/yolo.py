"""Ultralytics' layout: `data.yaml`, and a text file of boxes or polygons for each image."""

import math
import os
from pathlib import Path, PurePosixPath
from typing import Any

from sweep.base.errors import InputError
from sweep.base.files import read_text
from sweep.base.yamlfile import read_yaml
from sweep.data.dataset import MAX_CLASSES
from sweep.data.formats import coco
from sweep.data.listing import (
    IMAGE_SUFFIXES,
    SPLIT_NAMES,
    Entry,
    Listing,
    Row,
    Source,
    by_split_folder,
    place,
    read_list,
    walk,
)

MAX_LABEL_MB = 16
LARGEST_FRACTION = 2.0  # past this, a coordinate is not a fraction that slipped over the edge


def locate(file: Path) -> Source:
    content = read_yaml(file)
    if "kpt_shape" in content:  # its label lines would pass for polygons
        raise InputError(f"{file}: kpt_shape marks a pose dataset, and ca-sweep trains on boxes or polygons")
    names = _names(content, file)
    notes: list[str] = []
    images: dict[str, list[str]] = {}
    official = None
    for split, spellings in SPLIT_NAMES.items():
        stated: Any = next((content[key] for key in spellings if content.get(key)), [])
        for item in stated if isinstance(stated, list) else [stated]:
            path = _resolve(str(item), str(content.get("path") or ""), file.parent)
            if path:
                images.setdefault(split, []).extend(_images(path, file.parent))
                if split == "val":
                    official = path.parent / "annotations" / f"instances_{path.stem}.json"
                    official = official if path.is_file() else path.parent.parent / "annotations" / official.name
            # Roboflow names all three splits, whether or not the export holds them.
            elif split == "test" or (split == "val" and "roboflow" in content):
                notes.append(f"The {split} split that {file.name} names ({item}) is not there.")
            else:
                raise InputError(f"{file}: {split}: {item} was not found, under `path` or beside this file")
    if "train" not in images:
        raise InputError(f"{file}: no `train` key, so this is not a dataset's YAML file")
    return _source(file, names, images, notes, official if official and official.is_file() else None)


def locate_bare(classes_file: Path, root: Path) -> Source:
    """A labelling tool's export: images and labels, with `classes.txt` in place of a YAML file."""
    names = read_list(classes_file, MAX_LABEL_MB)
    return _source(classes_file, names, by_split_folder(root, walk(root, IMAGE_SUFFIXES)), [], None)


def has_labels(root: Path) -> bool:
    return any(map(_LabelFinder().find, walk(root, IMAGE_SUFFIXES)))


def _source(
    file: Path, names: list[str], images: dict[str, list[str]], notes: list[str], official: Path | None
) -> Source:
    labels = _LabelFinder()
    pairs = {split: {image: labels.find(image) for image in files} for split, files in images.items()}
    inputs = [str(file), *([str(official)] if official else [])]
    for split, found in pairs.items():
        inputs += [split, *found, *filter(None, found.values())]

    def read() -> Listing:
        splits = {
            split: [_entry(image, label, len(names)) for image, label in found.items()]
            for split, found in pairs.items()
        }
        listing = Listing(names, splits, list(notes))
        if official:
            coco.use_official_ground_truth(listing, official)
        return listing

    return Source("YOLO", inputs, read)


def _names(content: dict[str, Any], file: Path) -> list[str]:
    names, count = content.get("names"), content.get("nc")
    if count is not None and not (str(count).isdecimal() and 0 < int(count) <= MAX_CLASSES):
        raise InputError(f"{file}: nc must be a number of classes from 1 to {MAX_CLASSES:,} (got {count})")
    if names is None and count is not None:
        names = [f"class_{index}" for index in range(int(count))]
    if isinstance(names, dict):
        if set(names) != {str(index) for index in range(len(names))}:
            raise InputError(f"{file}: the keys of names must run from 0 to {len(names) - 1} without a gap")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not names or any(isinstance(name, list | dict) for name in names):
        raise InputError(f"{file}: names must list the classes, such as `names: [scratch, dent]`")
    if count is not None and int(count) != len(names):
        raise InputError(f"{file}: nc is {count}, but names lists {len(names)} classes")
    return ["null" if name is None else name for name in names]


def _resolve(item: str, root: str, here: Path) -> Path | None:
    """The first reading of a split's path that exists. The working directory plays no part."""
    item, root = (os.path.expanduser(text.replace("\\", "/")) for text in (item, root))
    parts = [part for part in PurePosixPath(item).parts if part not in ("..", "/")]
    # Roboflow writes ../train/images for a folder beside the file, and a neighbouring export must not win.
    beside = [here.joinpath(*parts)] if item.startswith("../") and not root else []
    candidates = [*beside, here / root / item, here / item, here / Path(root).name / item]
    if item.startswith(("/", "../")) or ":" in item[:2]:
        tails = (parts[start:] for start in range(len(parts)))
        candidates += [here.joinpath(*tail) for tail in tails if tail != ["images"]]
    return next((Path(os.path.normpath(path)) for path in candidates if os.path.exists(path)), None)


def _images(path: Path, here: Path) -> list[str]:
    if path.is_dir():
        return walk(path, IMAGE_SUFFIXES)
    if path.suffix.lower() != ".txt":
        raise InputError(f"{path}: a split must be a folder of images, or a .txt file that lists them")
    folders: dict[str, Path] = {}
    images = []
    for line in read_list(path):
        folder, _, name = line.replace("\\", "/").rpartition("/")
        if folder not in folders:
            moved = here / Path(folder).name
            found = _resolve(folder, "", path.parent) or _resolve(folder, "", here)
            folders[folder] = found or (moved if moved.is_dir() else path.parent / folder)
        images.append(f"{folders[folder]}{os.sep}{name}")
    return images


class _LabelFinder:
    """An image's label file lies in the twin of its folder under `labels`, or else beside it."""

    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, str]] = {}

    def find(self, image: str) -> str | None:
        folder, _, name = image.rpartition(os.sep)
        if folder not in self._by_folder:
            self._by_folder[folder] = self._labels_in(Path(folder)) | self._labels_in(self._twin(Path(folder)))
        return self._by_folder[folder].get(name.rpartition(".")[0])

    @staticmethod
    def _twin(folder: Path) -> Path:
        parts = folder.parts
        for index in reversed(range(len(parts))):
            if parts[index].lower() in ("images", "jpegimages"):
                twins = [Path(*parts[:index], name, *parts[index + 1 :]) for name in ("labels", "Labels")]
                return next(filter(Path.is_dir, twins), folder)
        return folder

    @staticmethod
    def _labels_in(folder: Path) -> dict[str, str]:
        names = os.listdir(folder) if folder.is_dir() else []
        return {name[:-4]: f"{folder}{os.sep}{name}" for name in names if name[-4:].lower() == ".txt"}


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
    if len(values) == 4:
        x, y, width, height = values
        x1, y1, x2, y2 = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        x1, y1, x2, y2 = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise ValueError(f"expected `class x y width height` or a polygon, found {len(words)} values")
    if not math.isfinite(sum(values)):
        raise ValueError("a coordinate is not a finite number")
    if max(values) > LARGEST_FRACTION:
        raise ValueError(f"{max(values):g} looks like pixels, but YOLO labels are fractions of the image, 0 to 1")
    return category, x1, y1, x2, y2, math.nan, 0, line
