"""From a path to an audited Dataset, whatever the format."""

import hashlib
import marshal
from pathlib import Path

from sweep.base.errors import InputError
from sweep.base.files import cache_dir, digest
from sweep.base.yamlfile import read_yaml
from sweep.config.schema import DEMO
from sweep.data.audit import audit, drop_unlabelled_test
from sweep.data.dataset import Dataset
from sweep.data.demo import demo_yaml
from sweep.data.formats import coco, voc, yolo
from sweep.data.listing import CLASSES_FILE, Source, walk
from sweep.data.scan import OnProgress, recall, remember, scan_images, stamp

YAML_SUFFIXES = (".yaml", ".yml")


def open_dataset(data: str, *, skip_bad: bool = False, on_progress: OnProgress = lambda done, total: None) -> Dataset:
    path = demo_yaml() if data == DEMO else Path(data).absolute()
    source = _locate(path)
    # The readers' own files count as inputs, so that a new release never trusts an old one's reading.
    inputs = [*source.inputs, *sorted(map(str, Path(__file__).parent.rglob("*.py")))]
    stamps = [stamp(file) for file in inputs]
    signature = hashlib.sha256(marshal.dumps((inputs, stamps, skip_bad), 2)).digest()
    cache = cache_dir() / "scans" / digest(str(path))[:24]
    known = recall(cache / "dataset.pickle")
    if known and known[0] == signature:
        return known[1]
    listing = source.read()
    drop_unlabelled_test(listing)
    stamped = dict(zip(inputs, stamps, strict=True))
    images = (entry for entries in listing.splits.values() for entry in entries)
    to_scan = {e.image: stamped[e.image] for e in images if e.image in stamped and e.image != e.label_file}
    facts = scan_images(to_scan, cache / "images.pickle", on_progress)
    dataset = audit(listing, facts, path=str(path), format=source.format, skip_bad=skip_bad)
    remember(cache / "dataset.pickle", (signature, dataset))
    return dataset


def _locate(path: Path) -> Source:
    if not path.exists():
        raise InputError(f"{path}: no such dataset. Give its YAML or JSON file, or its folder, with --data.")
    if path.is_dir():
        return _locate_in_folder(path)
    readers = dict.fromkeys(YAML_SUFFIXES, yolo.locate) | {".json": coco.locate, ".xml": voc.locate}
    if path.suffix.lower() not in readers:
        raise InputError(f"{path}: not a dataset. Give a YOLO .yaml, a COCO .json, a VOC .xml, or the set's folder.")
    return readers[path.suffix.lower()](path)


def _describes_data(file: Path) -> bool:
    """Not a sweep's config, whose `train` is a section, nor a model's."""
    return isinstance(read_yaml(file).get("train"), str | list)


def _locate_in_folder(folder: Path) -> Source:
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    yamls = [file for file in files if file.suffix.lower() in YAML_SUFFIXES]
    usual = [file for file in yamls if file.stem in ("data", "dataset")]
    yamls = usual or [file for file in yamls if _describes_data(file)]
    if len(yamls) > 1:
        raise InputError(f"{folder} holds {' and '.join(file.name for file in yamls)}. Give the one that you mean.")
    if yamls:
        return yolo.locate(yamls[0])
    inner = [file for file in files if file.is_dir() and file.name != "__MACOSX"]
    if coco.annotation_files(folder):
        return coco.locate(folder)
    classes = [file for place in ("", "labels/", "labels/*/") for file in folder.glob(place + CLASSES_FILE)]
    if classes and (yolo.has_labels(folder) or not walk(folder, (".xml",))):
        return yolo.locate_bare(classes[0], folder)
    if len(inner) == 1 and not any(file.suffix.lower() == ".xml" for file in files):  # an archive's outer folder
        return _locate_in_folder(inner[0])
    if walk(folder, (".xml",)):
        return voc.locate(folder)
    raise InputError(f"{folder}: found no data.yaml, classes.txt, COCO JSON or VOC XML in this folder")
