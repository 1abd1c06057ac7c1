"""Which reader takes a path."""

from pathlib import Path

from sweep.base.errors import InputError
from sweep.data.finding import inside
from sweep.data.formats import coco, cvat, darknet, foreign, labelme, voc, yolo, yolo_folders
from sweep.data.listing import Reader, Source
from sweep.data.rules import IMAGE_SUFFIXES, Rules

KNOWN = "YOLO, COCO JSON, Pascal VOC XML, CVAT's XML and labelme's JSON"


def locate(path: Path, rules: Rules) -> Source:
    if not path.exists():
        raise InputError(f"{path}: no such dataset. Give its YAML or JSON file, or its folder, with --data.")
    if source := _first_that_takes(path, rules):
        return source
    foreign.refuse_by_name(path)
    cause = "found no labelled images in this folder" if path.is_dir() else "not a dataset"
    raise InputError(f"{path}: {cause}. ca-sweep reads {KNOWN}: give the set's folder, or the file that describes it.")


def _first_that_takes(path: Path, rules: Rules) -> Source | None:
    """A file that describes the set comes before labels that merely lie there."""
    readers: list[Reader] = [
        *(yolo.locate, darknet.locate, coco.locate, cvat.locate, yolo_folders.locate_by_class_list),
        *(_within_outer_folder, voc.locate, labelme.locate, yolo_folders.locate),
    ]
    if rules.is_first_reading:
        readers = [reader for reader in readers if reader not in (darknet.locate, cvat.locate)]
    return next(filter(None, (reader(path, rules) for reader in readers)), None)


def _within_outer_folder(path: Path, rules: Rules) -> Source | None:
    """As an archive unpacks."""
    content = inside(path)
    inner = [found for found in content if found.is_dir()]
    if len(inner) != 1 or any(found.suffix.lower() in (".xml", *IMAGE_SUFFIXES) for found in content):
        return None
    return _first_that_takes(inner[0], rules)
