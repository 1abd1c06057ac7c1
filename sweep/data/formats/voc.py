"""Pascal VOC: an XML file for each image, with or without `ImageSets`."""

import math
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from sweep.base.errors import InputError
from sweep.base.files import read_bytes
from sweep.base.phrases import first_few
from sweep.data.listing import (
    CLASSES_FILE,
    SPLIT_NAMES,
    Entry,
    ImageFinder,
    Listing,
    Source,
    by_split_folder,
    class_name,
    place,
    read_list,
    walk,
)

MAX_XML_MB = 16
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def locate(path: Path) -> Source:
    """`path` is the dataset's folder, its `Annotations` folder, or one of its XML files."""
    root = path if path.is_dir() else path.parent
    root = root.parent if root.name.lower() == "annotations" else root
    files, finder = walk(root, (".xml",)), ImageFinder(root)
    lists, order = _image_sets(root), root / CLASSES_FILE

    def read() -> Listing:
        notes = []
        members = _listed(lists, files) if lists else by_split_folder(root, files)
        unlisted = len(set(files).difference(*members.values()))
        if unlisted:
            notes.append(f"XML files that no list in ImageSets names, left out: {unlisted}.")
        classes: dict[str, int] = {}
        splits = {split: [_entry(file, split, finder, classes) for file in found] for split, found in members.items()}
        entries = [entry for found in splits.values() for entry in found]
        if unlabelled := len(set(finder.files) - {entry.image for entry in entries}):
            notes.append(f"Images without an XML file in use, left out: {unlabelled}.")
        names = _in_order(classes, order) if order.is_file() else sorted(classes)
        rank = {classes[name]: index for index, name in enumerate(names) if name in classes}
        for entry in entries:
            entry.rows = [(rank[int(row[0])], *row[1:]) for row in entry.rows]
        return Listing(names, splits, notes)

    return Source("Pascal VOC", [*files, *finder.files, *map(str, [order, *lists.values()])], read)


def _in_order(classes: Iterable[str], file: Path) -> list[str]:
    names = list(dict.fromkeys(map(class_name, read_list(file, MAX_XML_MB))))
    if missing := sorted(set(classes).difference(names)):
        raise InputError(f"{file}: the XML files also use {first_few(missing, 10)}. Add each, on a line of its own.")
    return names


def _image_sets(root: Path) -> dict[str, Path]:
    folders = [*root.glob("ImageSets"), *root.glob("*/ImageSets"), *root.glob("*/*/ImageSets")]
    if len(folders) > 1:
        raise InputError(f"{root} holds several VOC sets. Give one: {', '.join(str(f.parent) for f in folders)}.")
    found = {file.stem: file for folder in folders for file in (*folder.glob("*.txt"), *folder.glob("Main/*.txt"))}
    lists = {split: found[name] for split, names in SPLIT_NAMES.items() for name in names if name in found}
    if "trainval" in found and not {"train", "val"} <= lists.keys():
        lists["train"] = found["trainval"]
    return lists if "train" in lists else {}


def _listed(lists: dict[str, Path], files: list[str]) -> dict[str, list[str]]:
    by_stem: dict[str, list[str]] = {}
    for file in files:
        by_stem.setdefault(Path(file).stem, []).append(file)
    members: dict[str, list[str]] = {}
    for split, path in lists.items():
        for line in read_list(path):
            name = Path(line.replace("\\", "/"))
            found = by_stem.get(name.name) or by_stem.get(name.stem, [])
            found = [file for file in found if Path(file).match(f"{name}.xml")] or found
            if len(found) > 1:
                raise InputError(f"{path}: {line} could be {found[0]} or {found[1]}")
            members.setdefault(split, []).extend(found or [str(path.parents[2] / "Annotations" / f"{line}.xml")])
    return members


def _entry(file: str, split: str, finder: ImageFinder, classes: dict[str, int]) -> Entry:
    try:
        tree = ElementTree.fromstring(read_bytes(file, MAX_XML_MB))
    except InputError as error:
        return Entry(file, file, problems=(str(error),))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        return Entry(file, file, problems=(f"{file}: not readable as UTF-8 XML: {error}",))
    # Files get renamed in pairs, and <filename> then goes stale, so the XML file's own name comes first.
    stem = Path(file).stem
    stated = stem if finder.find(stem, file, split) else (tree.findtext("filename") or stem).strip()
    entry = finder.entry(stated, file, split)
    width, height = (_number(tree.findtext(f"size/{side}")) for side in ("width", "height"))
    entry.stated_size = (width, height) if width > 0 and height > 0 else None
    for number, item in enumerate(tree.iterfind("object"), 1):
        name = class_name(item.findtext("name") or "")
        x1, y1, x2, y2 = (_number(item.findtext(f"bndbox/{corner}")) for corner in CORNERS)
        if name and math.isfinite(x1 + y1 + x2 + y2):
            ignored = _number(item.findtext("difficult")) == 1  # VOC's protocol neither rewards nor punishes these
            entry.rows.append((classes.setdefault(name, len(classes)), x1, y1, x2, y2, math.nan, ignored, number))
        else:
            entry.problems += (f"{place(entry, number)}: needs a name, and a bndbox with {', '.join(CORNERS)}",)
    return entry


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan
