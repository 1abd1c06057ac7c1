"""COCO JSON: the official layout, Roboflow's, and a labelling tool's single file."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from sweep.base.errors import InputError, describe
from sweep.base.files import read_json
from sweep.data.finding import HEAD_BYTES, ImageFinder, head
from sweep.data.formats import foreign
from sweep.data.formats.labelme import is_labelme
from sweep.data.listing import Entry, Listing, Row, Source, class_name, number_in
from sweep.data.rules import SPLIT_NAMES, Rules

MAX_JSON_MB = 4096
SINGLE_VALUES = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "width", "height", "name", "file_name"}
OTHER_TASKS = ("captions", "person_keypoints", "image_info", "stuff", "panoptic")


@dataclass(frozen=True)
class _File:
    path: Path
    names: dict[Any, str]  # by category id, rising
    unused_parents: set[str]
    images: list[dict[str, Any]]
    annotations: list[dict[str, Any]]


def _annotation_files(root: Path, rules: Rules) -> list[Path]:
    """The JSON files that name a split, or else those that may hold a whole set."""
    found = sorted({*root.glob("*.json"), *root.glob("*/*.json"), *root.glob("annotations/*/*.json")})
    found = [file for file in found if not file.name.startswith((".", *OTHER_TASKS)) and _is_coco(file, rules)]
    return [file for file in found if _split_of(file, rules)] or found


def locate(path: Path, rules: Rules) -> Source | None:
    """`path` is the dataset's folder, or one of its JSON files."""
    if path.is_file() and (path.suffix.lower() != ".json" or _is_of_another_format(path, head(path))):
        return None
    if path.is_dir() and not _annotation_files(path, rules):
        return None
    split_of, root = partial(_split_of, rules=rules), path if path.is_dir() else path.parent
    if root.name.lower() == "annotations" or (path.is_file() and rules.split_named_by([root.name])):
        root = root.parent
    files = [path] if path.is_file() and not split_of(path) else _annotation_files(root, rules)
    if path.is_file():  # the file that the user names stands for its split, whatever else lies there
        files = [path, *(file for file in files if split_of(file) != split_of(path))]
    by_split: dict[str, Path] = {}
    for file in files:
        other = by_split.setdefault(split_of(file) or "train", file)
        if other != file:
            raise InputError(f"{root}: both {other} and {file} could be the same split. Move one of them away.")
    finder = ImageFinder(root, rules)

    def read() -> Listing:
        counted = Counter[str]()
        loaded = {split: _load(by_split[split], counted, rules) for split in SPLIT_NAMES if split in by_split}
        for first, second in combinations(loaded.values(), 2):
            _refuse_renamed(first, second)
        # Roboflow adds a parent category that has no boxes. Files agree on names more surely than on ids.
        names = list(
            dict.fromkeys(n for file in loaded.values() for n in file.names.values() if n not in file.unused_parents)
        )
        splits = {
            split: _entries(file, names, partial(finder.entry, label_file=str(file.path), split=split))
            for split, file in loaded.items()
        }
        return Listing(names, splits, counted=counted)

    return Source("COCO", [root], [*map(str, files), *finder.files], read)


def use_official_ground_truth(listing: Listing, path: Path, rules: Rules) -> None:
    """Score Ultralytics' copy of COCO against the JSON beside its labels, which has the areas and crowd regions."""
    file = _load(path, listing.counted, rules)
    theirs = list(file.names.values())
    names = listing.names if set(theirs) <= set(listing.names) else theirs
    official = {os.path.basename(e.image): e for e in _entries(file, names, lambda stated: Entry(stated, str(path)))}
    val = listing.splits["val"]
    if len(names) != len(listing.names) or any(os.path.basename(entry.image) not in official for entry in val):
        listing.notes.append(f"{path.name} is not used: its classes or images are not those of the val split.")
        return
    listing.also_used |= {entry.label_file for entry in val}
    for index, entry in enumerate(val):
        val[index] = official[os.path.basename(entry.image)]
        val[index].image = entry.image
    listing.notes.append(f"Validation is scored against {path.name}, with its areas and crowd regions.")


def _refuse_renamed(first: _File, second: _File) -> None:
    """One id under two names, each unknown to the other file, is either one class or two."""
    mine, theirs = set(first.names.values()), set(second.names.values())
    for category, name in first.names.items():
        other = second.names.get(category, name)
        if name not in theirs | first.unused_parents and other not in mine | second.unused_parents and other != name:
            raise InputError(
                f"category {category} is {name} in {first.path}, but {other} in {second.path}. "
                "Give it one name, or list both classes in both files."
            )


def _split_of(file: Path, rules: Rules) -> str | None:
    return rules.split_named_by([*re.split(r"[\W_]+", file.stem), file.parent.name])


def _is_of_another_format(file: Path, start: bytes) -> bool:
    return is_labelme(start) or bool(foreign.format_of(file, start))


def _is_coco(file: Path, rules: Rules) -> bool:
    """By name too, so that a damaged file is an error and not a missing split."""
    if _is_of_another_format(file, start := head(file)):
        return False
    if file.name.startswith(("instances", "_annotations")) or rules.split_named_by([file.stem]):
        return True
    # Label Studio's notes.json has categories alone. A long list of them may fill the head.
    keys = b"images|annotations|licenses" + (b"|categories" if file.stat().st_size > HEAD_BYTES else b"")
    return bool(re.search(rb'"(%b)"\s*:\s*\[' % keys, start))


def _load(path: Path, counted: Counter[str], rules: Rules) -> _File:
    # Outlines are most of a file's memory, and boxes do not need them.
    content = read_json(path, MAX_JSON_MB, object_hook=_without_outline)
    try:
        annotations = content.get("annotations") or []
        if not rules.is_first_reading:
            _mend_slips(content, annotations, counted)
        categories = sorted(content["categories"], key=lambda category: category["id"])
        used = {annotation["category_id"] for annotation in annotations}
        parents = {class_name(c.get("supercategory")) for c in categories if c.get("supercategory") != c["name"]}
        unused_parents = parents - {class_name(category["name"]) for category in categories if category["id"] in used}
        names = {category["id"]: class_name(category["name"]) for category in categories}
        images = [image | {"file_name": str(image["file_name"]), "id": str(image["id"])} for image in content["images"]]
    except KeyError as error:
        raise InputError(f"{path}: not COCO annotations: the key {error} is missing") from None
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path}: not COCO annotations ({describe(error)})") from None
    for category in categories if not rules.is_first_reading else ():
        if (name := class_name(category["name"])) != names[category["id"]]:
            raise InputError(f"{path}: category {category['id']} is both {name} and {names[category['id']]}")
    return _File(path, names, unused_parents, images, annotations)


def _mend_slips(content: dict[str, Any], annotations: list[dict[str, Any]], counted: Counter[str]) -> None:
    """Those of home-made converters that can mean only one thing."""
    for item in (*content["categories"], *content["images"], *annotations):
        for key in SINGLE_VALUES & item.keys():
            if type(value := item[key]) is list and len(value) == 1:
                item[key] = value[0]
                counted["Values wrapped in a list, unwrapped"] += 1
    if len({type(category["id"]) for category in content["categories"]}) > 1:
        for category in content["categories"]:
            category["id"] = int(number) if (number := number_in(category["id"])).is_integer() else category["id"]
    for key, owners in (("category_id", content["categories"]), ("image_id", content["images"])):
        ids = {owner["id"]: type(owner["id"]) for owner in owners}
        by_number = {number_in(known): known for known in ids}
        for annotation in annotations:
            if ids.get(given := annotation.get(key)) is not type(given) and number_in(given) in by_number:
                annotation[key] = by_number[number_in(given)]
                counted["Ids written once as text or a fraction and once as a whole number, matched"] += 1


def _without_outline(item: dict[str, Any]) -> dict[str, Any]:
    item.pop("segmentation", None)
    return item


def _entries(file: _File, names: list[str], make_entry: Callable[[str], Entry]) -> list[Entry]:
    index = {name: number for number, name in enumerate(names)}
    classes = {category: index[name] for category, name in file.names.items() if name in index}
    entries: dict[str, Entry] = {}
    for image in file.images:
        if image["id"] in entries:
            raise InputError(f"{file.path}: two images have the id {image['id']}")
        entry = entries[image["id"]] = make_entry(image["file_name"])
        entry.state_size(image.get("width"), image.get("height"))
    for ordinal, annotation in enumerate(file.annotations, 1):
        number = annotation["id"] if isinstance(annotation.get("id"), int) else ordinal
        owner = entries.get(str(annotation.get("image_id")))
        if owner is None:
            raise InputError(
                f"{file.path}: annotation {number}: image_id {annotation.get('image_id')} is not in images"
            )
        try:
            owner.rows.append(_row(annotation, classes, number))
        except ValueError as error:
            owner.problems += (f"{file.path}: annotation {number}: {error}",)
    return list(entries.values())


def _row(annotation: dict[str, Any], classes: dict[Any, int], number: int) -> Row:
    if annotation["category_id"] not in classes:
        raise ValueError(f"category_id {annotation['category_id']} is not in categories")
    try:
        x, y, width, height = map(float, annotation["bbox"])
        area, crowd = float(annotation.get("area") or math.nan), int(annotation.get("iscrowd") or 0)
    except (KeyError, TypeError, ValueError):
        raise ValueError("bbox must be [x, y, width, height], and area and iscrowd must be numbers") from None
    return classes[annotation["category_id"]], x, y, x + width, y + height, area, crowd, number
