"""Ultralytics' layout: a YAML file that names the splits and the classes."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweep.base.errors import InputError
from sweep.base.yamlfile import read_yaml
from sweep.config.families import YAML_SUFFIXES
from sweep.data.dataset import MAX_CLASSES
from sweep.data.finding import inside
from sweep.data.formats import coco
from sweep.data.formats.class_lists import agreed, check_order
from sweep.data.formats.split_paths import images_of, resolve
from sweep.data.formats.yolo_labels import IMAGE_FOLDERS, LABEL_FOLDERS, Paired, numbered
from sweep.data.listing import Listing, Source
from sweep.data.rules import SPLIT_NAMES, Rules


def locate(path: Path, rules: Rules) -> Source | None:
    yamls = [file for file in inside(path) or [path] if file.suffix.lower() in YAML_SUFFIXES and file.is_file()]
    if path.is_dir():
        usual = [file for file in yamls if file.stem in ("data", "dataset")]
        yamls = usual or [file for file in yamls if "train" in _stated_splits(read_yaml(file), rules)]
    if len(yamls) > 1:
        raise InputError(f"{path} holds {' and '.join(file.name for file in yamls)}. Give the one that you mean.")
    return _source(yamls[0], rules) if yamls else None


def _stated_splits(content: dict[str, Any], rules: Rules) -> dict[str, list[str]]:
    """A sweep's config has a `train` too, but as a section."""
    splits: dict[str, list[str]] = {}
    usual = [name for names in SPLIT_NAMES.values() for name in names]
    for key in usual if rules.is_first_reading else [*usual, *content]:
        if (split := rules.split_named_by([key])) and (value := content.get(key)) and isinstance(value, str | list):
            splits.setdefault(split, [*map(str, value)] if isinstance(value, list) else [value])
    return splits


def _source(file: Path, rules: Rules) -> Source:
    content = read_yaml(file)
    if "kpt_shape" in content:  # its label lines would pass for polygons
        raise InputError(f"{file}: kpt_shape marks a pose dataset, and ca-sweep trains on boxes or polygons")
    if (bands := content.get("channels") or "3") not in ("1", "3") and not rules.is_first_reading:
        raise InputError(
            f"{file}: channels is {bands}, and ca-sweep does not train on multispectral images. "
            "Save up to three of the bands as ordinary images, and remove that key."
        )
    names = _names(content if rules.is_first_reading else content | _as_text(file), file)
    notes: list[str] = []
    images: dict[str, list[str]] = {}
    official = None
    for split, items in _stated_splits(content, rules).items():
        for item in items:
            if path := resolve(item, str(content.get("path") or ""), file.parent):
                images.setdefault(split, []).extend(images_of(path, file.parent, rules))
                official = _official_beside(path) if split == "val" else official
            # Roboflow names all three splits, whether or not the export holds them.
            elif split == "test" or (split == "val" and "roboflow" in content):
                notes.append(f"The {split} split that {file.name} names ({item}) is not there.")
            else:
                raise InputError(f"{file}: {split}: {item} was not found, under `path` or beside this file")
    if "train" not in images:
        raise InputError(f"{file}: no `train` key, so this is not a dataset's YAML file")
    paired = Paired(images, rules)
    if paired.class_lists:
        agreed(paired.class_lists)
        check_order(names, file, paired.class_lists)
    source = paired.source(names, _folders(images, file.parent, rules), [file, *filter(None, [official])])

    def read() -> Listing:
        listing = source.read()
        listing.notes += notes
        if official:
            coco.use_official_ground_truth(listing, official, rules)
        return listing

    return replace(source, read=read)


def _official_beside(val: Path) -> Path | None:
    files = (folder / "annotations" / f"instances_{val.stem}.json" for folder in val.parents[:2])
    return next(filter(Path.is_file, files), None)


def _folders(images: dict[str, list[str]], here: Path, rules: Rules) -> list[Path]:
    """Those of images, labels and splits. The set's own folder may be a whole project's, or a home."""

    def belongs(path: Path) -> bool:
        is_usual = path.name.lower() in (*IMAGE_FOLDERS, *LABEL_FOLDERS, "annotations")
        return path.is_dir() and not here.is_relative_to(path) and (is_usual or bool(rules.split_named_by([path.name])))

    found = set()
    for folder in map(Path, {os.path.dirname(image) for files in images.values() for image in files}):
        top = next(filter(belongs, [folder, *folder.parents[:2]]), folder)
        top = top.parent if belongs(top) and belongs(top.parent) else top
        found |= {top, *(filter(belongs, inside(top.parent)) if belongs(top) else ())}
    return sorted(folder for folder in found if found.isdisjoint(folder.parents))


def _as_text(file: Path) -> dict[str, Any]:
    """A class may be called `Null`."""
    names = read_yaml(file, nulls=False).get("names")
    return {"names": names} if isinstance(names, list | dict) else {}


def _names(content: dict[str, Any], file: Path) -> list[str]:
    names, count = content.get("names"), content.get("nc")
    if count is not None and not (str(count).isdecimal() and 0 < int(count) <= MAX_CLASSES):
        raise InputError(f"{file}: nc must be a number of classes from 1 to {MAX_CLASSES:,} (got {count})")
    if names is None and count is not None:
        names = numbered(int(count))
    if isinstance(names, dict):
        if set(names) != {str(index) for index in range(len(names))}:
            raise InputError(f"{file}: the keys of names must run from 0 to {len(names) - 1} without a gap")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not names or any(isinstance(name, list | dict) for name in names):
        raise InputError(f"{file}: names must list the classes, such as `names: [scratch, dent]`")
    if count is not None and int(count) != len(names):
        raise InputError(f"{file}: nc is {count}, but names lists {len(names)} classes")
    return ["null" if name is None else name for name in names]
