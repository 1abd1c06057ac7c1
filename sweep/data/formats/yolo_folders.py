"""YOLO's labels with no YAML file, as LabelImg and Label Studio save them."""

import os
from pathlib import Path

from sweep.data.finding import by_split_folder, head, inside, walk
from sweep.data.formats.class_lists import CLASS_LISTS, CLASSES_FILE, agreed, class_list
from sweep.data.formats.split_paths import images_of
from sweep.data.formats.yolo_labels import Paired, holds_boxes
from sweep.data.listing import Source
from sweep.data.rules import IMAGE_SUFFIXES, Rules


def locate_by_class_list(root: Path, rules: Rules) -> Source | None:
    """With a list at a usual place, which is surer than labels of another format that lie there too."""
    usual = [file for place in ("", "labels/", "labels/*/") for file in root.glob(place + CLASSES_FILE)]
    return locate(root, rules, usual[0]) if usual else None


def locate(root: Path, rules: Rules, first_list: Path | None = None) -> Source | None:
    images = by_split_folder(root, walk(root, rules.image_suffixes), rules)
    lists = _lists(root, rules) if len(images) == 1 and not rules.is_first_reading else {}
    paired = Paired({split: images_of(file, root, rules) for split, file in lists.items()} or images, rules)
    if not any(map(holds_boxes, paired.label_files)):
        return None
    if first_list and rules.is_first_reading:
        return paired.source(class_list(first_list), [root], [first_list])
    files = [Path(file) for file in walk(root, CLASS_LISTS) if os.path.basename(file) in CLASS_LISTS]
    names = agreed(files) if files else None
    names = class_list(first_list) if first_list and first_list.parent == root else names
    return paired.source(names, [root], [*files, *lists.values()])


def _lists(root: Path, rules: Rules) -> dict[str, Path]:
    """`train.txt` and the like, if they list images."""
    named = {split: file for file in inside(root) if (split := rules.split_named_by([file.name.removesuffix(".txt")]))}
    firsts = {split: head(file).partition(b"\n")[0].decode("latin-1").strip() for split, file in named.items()}
    lists = {split: named[split] for split, line in firsts.items() if line.lower().endswith(IMAGE_SUFFIXES)}
    return lists if {"train", "val"} <= lists.keys() else {}
