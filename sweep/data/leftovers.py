"""Files that look like an image or a label, and that a reader has not used. Each is counted, or is a fault."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from sweep.base.phrases import counted, first_few
from sweep.data.finding import head, loosely, walk
from sweep.data.formats.class_lists import CLASS_LISTS
from sweep.data.formats.yolo_labels import holds_boxes
from sweep.data.listing import Entry, Listing
from sweep.data.rules import IMAGE_SUFFIXES, Rules

UNREAD_SUFFIXES = (
    ".gif",
    ".pgm",
    ".ppm",
    ".pnm",
    ".pfm",
    ".jxl",
    ".j2k",
    ".tga",
    ".exr",
    ".dcm",
    ".raw",
    ".cr2",
    ".nef",
)
LABEL_SUFFIXES = (".txt", ".xml", ".json")
OBJECTS = re.compile(rb'<(object|box)[\s>]|"(shapes|annotations|images)"\s*:\s*\[\s*\{')


def account_for_leftovers(listing: Listing, folders: Sequence[Path], rules: Rules) -> list[str]:
    """Adds notes to the listing, and problems to its entries. Returns the paths whose change would alter those."""
    files = [file for folder in folders for file in walk(folder, IMAGE_SUFFIXES + UNREAD_SUFFIXES + LABEL_SUFFIXES)]
    entries = listing.entries
    used = {entry.image for entry in entries} | {entry.label_file for entry in entries} | listing.also_used
    left = [file for file in files if file not in used and os.path.basename(file) not in CLASS_LISTS]
    images = [file for file in left if not file.lower().endswith(LABEL_SUFFIXES)]
    others = [file for file in left if file.lower().endswith(LABEL_SUFFIXES)]
    stems = {_stem(file) for file in [*images, *(entry.image for entry in entries)]} if others else set()
    labels = [file for file in others if _stem(file) in stems or _holds_objects(file)]
    if labels and not rules.is_first_reading:
        _blame_for_false_background(listing, labels, images, rules)
    unread = [file for file in images if not file.lower().endswith(rules.image_suffixes)]
    kinds = {
        "Images of a kind that is not read": unread,
        "Images that no split or annotation names": sorted(set(images).difference(unread)),
        "Label files that belong to no image in use, or to one that has another": labels,
    }
    for kind, found in kinds.items():
        if found:
            listing.notes.append(f"{kind}, left out: {counted([*map(os.path.basename, found)])}.")
    return [*map(str, folders), *{os.path.dirname(file) for file in files}, *others]


def _stem(file: str) -> str:
    return loosely(file.rpartition(os.sep)[2].rpartition(".")[0])


def _holds_objects(file: str) -> bool:
    return holds_boxes(file) if file.lower().endswith(".txt") else bool(OBJECTS.search(head(file)))


def _blame_for_false_background(listing: Listing, labels: list[str], left_images: list[str], rules: Rules) -> None:
    """An image without a label file is background, unless a label that may be its own lies unused."""

    @cache
    def split_of(folder: str) -> str | None:
        return rules.split_named_by(Path(folder).parts[:-4:-1])

    def may_belong(label: str, image: str) -> bool:
        one, other = (split_of(os.path.dirname(file)) for file in (label, image))
        return one == other or None in (one, other)

    bare = [entry for entry in listing.entries if not entry.label_file]
    by_stem: dict[str, list[Entry]] = {}
    for entry in [*listing.entries, *(Entry(image, image) for image in left_images)] if bare else ():
        by_stem.setdefault(_stem(entry.image), []).append(entry)
    orphans: dict[str | None, list[str]] = {}
    for label in labels if bare else ():
        owners = [entry for entry in by_stem.get(_stem(label), []) if may_belong(label, entry.image)]
        if all(not entry.label_file for entry in owners) and _holds_objects(label):
            for entry in owners:
                entry.problems += (
                    f"{entry.image} would count as background, since {label} is not where or what YOLO's label would "
                    "be. Move or convert it, or give the image an empty label file.",
                )
            if not owners and label.lower().endswith(".txt"):
                orphans.setdefault(split_of(os.path.dirname(label)), []).append(label)
    for found in orphans.values():
        suspects = [entry for entry in bare if may_belong(found[0], entry.image)]
        problem = (
            f"labels without an image: {first_few(found, 10)}. They may be those of the images without a label, which "
            f"would count as background: {first_few([entry.image for entry in suspects], 10)}. "
            "Give each pair one name, or delete those labels."
        )
        for entry in suspects:
            entry.problems += (problem,)
