"""Pascal VOC: an XML file for each image, with or without `ImageSets`."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from sweep.base.errors import InputError
from sweep.base.files import read_xml
from sweep.data.finding import ImageFinder, by_split_folder, head, read_list, walk
from sweep.data.formats import foreign
from sweep.data.formats.class_lists import CLASSES_FILE, NamedClasses
from sweep.data.listing import Entry, Listing, Source, class_name, number_in, place
from sweep.data.rules import SPLIT_NAMES, Rules

MAX_XML_MB = 16
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def is_voc(start: bytes) -> bool:
    return bool(re.search(rb"<(annotation|bndbox)[\s>]", start.replace(b"\0", b"")))


def locate(path: Path, rules: Rules) -> Source | None:
    """`path` is the dataset's folder, its `Annotations` folder, or one of its XML files."""
    if path.is_file() and path.suffix.lower() != ".xml":
        return None
    root = path if path.is_dir() else path.parent
    root = root.parent if root.name.lower() == "annotations" else root
    files = walk(root, (".xml",))
    if not any(is_voc(start := head(file)) and not foreign.format_of(file, start) for file in files):
        return None
    finder, lists, order = ImageFinder(root, rules), _image_sets(root, rules), root / CLASSES_FILE

    def read() -> Listing:
        members = _listed(lists, files) if lists else by_split_folder(root, files, rules)
        if "train" not in members and lists:
            members["train"] = sorted(set(files).difference(*members.values()))
        classes = NamedClasses()
        splits = {split: [_entry(file, split, finder, classes) for file in found] for split, found in members.items()}
        return classes.renumbered(Listing(classes.listed_in(order), splits))

    return Source("Pascal VOC", [root], [*files, *finder.files, *map(str, [order, *lists.values()])], read)


def _image_sets(root: Path, rules: Rules) -> dict[str, Path]:
    folders = [*root.glob("ImageSets"), *root.glob("*/ImageSets"), *root.glob("*/*/ImageSets")]
    if len(folders) > 1:
        raise InputError(f"{root} holds several VOC sets. Give one: {', '.join(str(f.parent) for f in folders)}.")
    found = {file.stem: file for folder in folders for file in (*folder.glob("*.txt"), *folder.glob("Main/*.txt"))}
    lists = {split: found[name] for split, names in SPLIT_NAMES.items() for name in names if name in found}
    if not rules.is_first_reading:
        lists = {split: found[name] for name in sorted(found) if (split := rules.split_named_by([name]))} | lists
        found = {name.lower(): file for name, file in found.items()} | found
    if "trainval" in found and not {"train", "val"} <= lists.keys():
        lists["train"] = found["trainval"]
    return lists if "train" in lists or ("val" in lists and not rules.is_first_reading) else {}


def _listed(lists: dict[str, Path], files: Iterable[str]) -> dict[str, list[str]]:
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


def _entry(file: str, split: str, finder: ImageFinder, classes: NamedClasses) -> Entry:
    try:
        tree = read_xml(file, MAX_XML_MB)
    except InputError as error:
        return Entry(file, file, problems=(str(error),))
    entry = finder.entry_of(file, tree.findtext("filename"), split)
    entry.state_size(tree.findtext("size/width"), tree.findtext("size/height"))
    for number, item in enumerate(tree.iterfind("object"), 1):
        name = class_name(item.findtext("name") or "")
        x1, y1, x2, y2 = (number_in(item.findtext(f"bndbox/{corner}")) for corner in CORNERS)
        if name and math.isfinite(x1 + y1 + x2 + y2):
            ignored = number_in(item.findtext("difficult")) == 1  # VOC's protocol neither rewards nor punishes these
            entry.rows.append((classes.number(name), x1, y1, x2, y2, math.nan, ignored, number))
        else:
            entry.problems += (f"{place(entry, number)}: needs a name, and a bndbox with {', '.join(CORNERS)}",)
    return entry
