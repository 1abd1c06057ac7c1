"""CVAT for images 1.1: one XML file for a task or a project."""

import math
import re
from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element

from sweep.base.files import read_xml
from sweep.data.finding import ImageFinder, head
from sweep.data.formats import foreign
from sweep.data.formats.class_lists import NamedClasses
from sweep.data.listing import Corners, Listing, Source, Splits, around, number_in
from sweep.data.rules import Rules

MAX_XML_MB = 1024
WITH_AREA = ("box", "polygon", "ellipse", "mask")


def locate(path: Path, rules: Rules) -> Source | None:
    root = path if path.is_dir() else path.parent
    found = [path] if path.is_file() else sorted({*root.glob("*annotations*.xml"), *root.glob("*/annotations.xml")})
    if not found and len(lone := [*root.glob("*.xml")]) <= len(("train", "val", "test")):
        found = sorted(lone)
    files = [file for file in found if file.suffix.lower() == ".xml" and re.search(rb"<annotations[\s>]", head(file))]
    if not files:
        return None
    finder = ImageFinder(root, rules)

    def read() -> Listing:
        classes, counted, declared = NamedClasses(), Counter[str](), []
        splits: Splits = {}
        for file in files:
            tree = read_xml(file, MAX_XML_MB)
            if tree.find("track") is not None:
                raise foreign.refusal(file, "CVAT for video")
            labels = tree.iterfind("meta/*/labels/label")
            declared += [label.findtext("name") or "" for label in labels if _may_have_area(label)]
            usual_subset = tree.findtext("meta/*/subset") or ""
            for image in tree.iterfind("image"):
                subset, name = image.get("subset") or usual_subset, image.get("name", "")
                words = [subset, *file.relative_to(root).with_suffix("").parts, *Path(name).parts[:-1]]
                split = rules.split_named_by(words) or "train"
                entry = finder.entry(f"{subset}/{name}".lstrip("/"), str(file), split)
                entry.state_size(image.get("width"), image.get("height"))
                splits.setdefault(split, []).append(entry)
                for number, shape in enumerate(image, 1):
                    if shape.tag not in WITH_AREA:
                        counted["Tags, points, lines and cuboids, which are no boxes, left out"] += 1
                        continue
                    try:
                        entry.rows.append((classes.number(shape.get("label")), *_box(shape), math.nan, 0, number))
                    except ValueError as error:
                        entry.problems += (f"{file}: {name}: {shape.tag} {number}: {error}",)
        return classes.renumbered(Listing(classes.after(filter(None, declared)), splits, counted=counted))

    return Source("CVAT", [root], [*map(str, files), *finder.files], read)


def _may_have_area(label: Element) -> bool:
    return (label.findtext("type") or "any") in ("any", "rectangle", "bbox", *WITH_AREA)


def _box(shape: Element) -> Corners:
    """The upright box around it."""

    def numbers(*keys: str) -> list[float]:
        return [number_in(shape.get(key)) for key in keys]

    if shape.tag == "polygon":
        values = [*map(number_in, re.split("[;,]", shape.get("points", "")))]
        return around(values[::2], values[1::2])
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return around([left, left + width], [top, top + height])
    angle = math.radians(number_in(shape.get("rotation", 0)))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "ellipse":
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        across, down = math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos)
    else:
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        x, y, a, b = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
        across, down = a * cos + b * sin, a * sin + b * cos
    return around([x - across, x + across], [y - down, y + down])
