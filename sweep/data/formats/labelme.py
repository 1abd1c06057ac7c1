"""labelme's and X-AnyLabeling's JSON: a file for each image."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

from sweep.base.errors import InputError
from sweep.base.files import read_json
from sweep.data.finding import ImageFinder, by_split_folder, head, walk, without_suffix
from sweep.data.formats.class_lists import CLASSES_FILE, NamedClasses
from sweep.data.listing import Corners, Entry, Listing, Source, around, place
from sweep.data.rules import Rules

MAX_JSON_MB = 256  # it may hold its image
WITHOUT_AREA = ("point", "points", "line", "linestrip")


def is_labelme(start: bytes) -> bool:
    return bool(re.search(rb'"(shapes|imagePath|imageData)"\s*:', start))


def locate(path: Path, rules: Rules) -> Source | None:
    if path.is_file() and not is_labelme(head(path)):
        return None
    root = path if path.is_dir() else path.parent
    files = walk(root, (".json",))
    if not any(is_labelme(head(file)) for file in files):
        return None
    finder = ImageFinder(root, rules)

    def read() -> Listing:
        # By name too, so that a damaged file is an error and not an image without labels.
        stems = {without_suffix(Path(image).name) for image in finder.files}
        labels = [file for file in files if Path(file).stem in stems or is_labelme(head(file))]
        classes, counted = NamedClasses(), Counter[str]()
        splits = {
            split: [_entry(file, split, finder, classes, counted) for file in found]
            for split, found in by_split_folder(root, labels, rules).items()
        }
        return classes.renumbered(Listing(classes.listed_in(root / CLASSES_FILE), splits, counted=counted))

    return Source("labelme", [root], [*files, *finder.files, str(root / CLASSES_FILE)], read)


def _entry(file: str, split: str, finder: ImageFinder, classes: NamedClasses, counted: Counter[str]) -> Entry:
    try:
        content = read_json(file, MAX_JSON_MB)
    except InputError as error:
        return Entry(file, file, problems=(str(error),))
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        return Entry(file, file, problems=(f"{file}: not labelme's JSON, since it has no list of shapes",))
    entry = finder.entry_of(file, content.get("imagePath"), split)
    entry.state_size(content.get("imageWidth"), content.get("imageHeight"))
    objects: dict[object, tuple[Any, ...]] = {}
    for number, shape in enumerate(content["shapes"], 1):
        try:
            kind = shape.get("shape_type") or "polygon"
            if kind in WITHOUT_AREA:
                counted["Points and lines, which enclose nothing, left out"] += 1
                continue
            # Polygons of one group and label are the parts of one object.
            is_part = kind == "polygon" and shape.get("group_id") is not None
            key, box = (shape["label"], shape["group_id"]) if is_part else number, _box(kind, shape["points"])
            corners = [*box, *(objects[key][1:5] if key in objects else ())]
            box = around(corners[::2], corners[1::2])
            objects[key] = classes.number(shape["label"]), *box, math.nan, shape.get("difficult") is True, number
        except (AttributeError, KeyError, TypeError, ValueError):
            entry.problems += (f"{place(entry, number)}: a shape needs a label, and two or more points as [x, y]",)
    entry.rows = [*objects.values()]
    return entry


def _box(kind: str, points: list[Any]) -> Corners:
    first, second, *_ = corners = [(float(x), float(y)) for x, y in points]
    if kind == "circle":
        (x, y), radius = first, math.dist(first, second)
        return x - radius, y - radius, x + radius, y + radius
    return around(*zip(*corners, strict=True))
