"""From a reader's listing to a Dataset: bad files refused, splits kept apart, and everything counted."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence

from sweep.base.errors import InputError
from sweep.base.files import digest
from sweep.base.phrases import first_few
from sweep.data.boxes import build_split, find_problems
from sweep.data.dataset import MAX_CLASSES, Dataset
from sweep.data.listing import SPLIT_NAMES, Entry, Listing
from sweep.data.scan import Facts
from sweep.store.records import COCO_DETECTIONS, Audit, SplitCounts

VAL_SHARE = 0.2
FEW_BOXES = 30
MAX_PROBLEMS_SHOWN = 200
MAX_NAMED = 10

Splits = dict[str, list[Entry]]


def drop_unlabelled_test(listing: Listing) -> None:
    """Done before the scan: COCO's test images are many, often not downloaded, and of no use without labels."""
    test = listing.splits.get("test")
    if test is not None and not any(entry.rows or entry.problems for entry in test):
        del listing.splits["test"]
        listing.notes.append("The test split has no labels and is not used.")


def audit(listing: Listing, facts: Mapping[str, Facts | str], *, path: str, format: str, skip_bad: bool) -> Dataset:
    if len(listing.names) > MAX_CLASSES:
        raise InputError(f"{path}: {len(listing.names):,} classes, and the limit is {MAX_CLASSES:,}")
    notes = list(listing.notes)
    entries = _without_bad(listing.splits, facts, notes, path=path, skip_bad=skip_bad)
    if not entries.get("train"):
        raise InputError(f"{path}: found no training images")
    if not entries.get("val"):
        entries["train"], entries["val"] = _split_off_val(entries["train"], notes, path)
    entries["train"] = _without_leaks(entries, facts, notes, path)
    mended: Counter[str] = Counter()
    splits = {name: build_split(entries[name], facts, mended) for name in SPLIT_NAMES if name in entries}
    counts = {name: split.counts(len(listing.names)) for name, split in splits.items()}
    for name in ("train", "val"):
        if not any(counts[name].by_class):
            hint = " For .../images/a.jpg the label file is .../labels/a.txt." if format == "YOLO" else ""
            raise InputError(f"{path}: no labels at all in the {name} split (such as {splits[name].files[0]}).{hint}")
    if "test" in counts and not any(counts["test"].by_class):
        del splits["test"], counts["test"]
    notes += [f"{what}: {count}." for what, count in mended.items() if count]
    unseen = zip(listing.names, counts["train"].by_class, counts["val"].by_class, strict=True)
    if untrained := [name for name, in_train, in_val in unseen if in_val and not in_train]:
        notes.append(f"Classes that are in val but never in train, and so score 0: {_named(untrained)}.")
    notes += _too_few(counts["val"], listing.names)
    fingerprint = digest([listing.names, {name: split.fingerprint() for name, split in splits.items()}])
    record = Audit(
        fingerprint=fingerprint, format=format, names=tuple(listing.names), splits=counts, notes=tuple(notes)
    )
    return Dataset(splits, record)


def _without_bad(
    splits: Splits, facts: Mapping[str, Facts | str], notes: list[str], *, path: str, skip_bad: bool
) -> Splits:
    everything = [entry for entries in splits.values() for entry in entries]
    find_problems(everything, facts)
    bad = [entry for entry in everything if entry.problems]
    if bad and not skip_bad:
        problems = list(dict.fromkeys(problem for entry in bad for problem in entry.problems))
        more = [f"... and {len(problems) - MAX_PROBLEMS_SHOWN:,} more"] if len(problems) > MAX_PROBLEMS_SHOWN else []
        lines = "\n  ".join(problems[:MAX_PROBLEMS_SHOWN] + more)
        raise InputError(
            f"{path}: the dataset has faults:\n  {lines}\n"
            f"Mend them, or pass --skip-bad to leave out the images concerned ({len(bad):,})."
        )
    for name, entries in splits.items():
        if skipped := [os.path.basename(entry.image) for entry in entries if entry.problems]:
            if len(skipped) == len(entries) and name != "test":
                raise InputError(f"{path}: every {name} image has a fault, such as {entries[0].problems[0]}")
            notes.append(f"Images of {name} with faults, left out by --skip-bad: {_named(skipped)}.")
    return {name: [entry for entry in entries if not entry.problems] for name, entries in splits.items()}


def _photo(entry: Entry) -> str:
    """Roboflow names each augmented copy of a photo `<photo>.rf.<hash>.jpg`."""
    return entry.image.rpartition(os.sep)[2].partition(".rf.")[0]


def _split_off_val(entries: list[Entry], notes: list[str], path: str) -> tuple[list[Entry], list[Entry]]:
    photos = sorted(set(map(_photo, entries)), key=digest)
    if len(photos) < 2:
        raise InputError(f"{path}: one photo cannot be split into training and validation")
    held = set(photos[: max(round(len(photos) * VAL_SHARE), 1)])
    notes.append(
        f"The data has no validation split, so {VAL_SHARE:.0%} of the training photos serve as one. They are chosen "
        "by a hash of the file name, alike for every seed, with Roboflow's copies of a photo kept together."
    )
    return [e for e in entries if _photo(e) not in held], [e for e in entries if _photo(e) in held]


def _without_leaks(splits: Splits, facts: Mapping[str, Facts | str], notes: list[str], path: str) -> list[Entry]:
    held = splits["val"] + splits.get("test", [])
    hashes = {facts[entry.image][0] for entry in held}
    train = [entry for entry in splits["train"] if facts[entry.image][0] not in hashes]
    if not train:
        raise InputError(
            f"{path}: every training image is also in validation or test, so nothing is left to train on. "
            "Name separate images as val, or name no val at all and a fifth of train is set aside for it."
        )
    if leaked := [os.path.basename(e.image) for e in splits["train"] if facts[e.image][0] in hashes]:
        notes.append(f"Training images that are byte for byte also in val or test, left out: {_named(leaked)}.")
    in_train = {_photo(entry) for entry in train if ".rf." in entry.image}
    if copies := sorted(in_train.intersection(map(_photo, held))):
        notes.append(
            f"Photos that likely have copies both in train and in val or test, which flatters scores: {_named(copies)}."
        )
    in_val = {facts[entry.image][0] for entry in splits["val"]}
    if shared := sum(facts[entry.image][0] in in_val for entry in splits.get("test", [])):
        notes.append(f"Test images that are also in val, so that the test score is not independent: {shared}.")
    return train


def _too_few(val: SplitCounts, names: Sequence[str]) -> list[str]:
    notes = []
    sizes = ("small", "medium", "large")
    for kind, labels, counts in (("Sizes", sizes, val.scored_by_size), ("Classes", names, val.by_class)):
        if few := [f"{label}: {count}" for label, count in zip(labels, counts, strict=True) if count < FEW_BOXES]:
            notes.append(f"{kind} with under {FEW_BOXES} validation boxes, too few to judge by: {_named(few)}.")
    if val.detection_limit != COCO_DETECTIONS:
        notes.append(
            f"One validation image holds {val.most_in_one_image} objects, so scoring takes up to "
            f"{val.detection_limit} detections in place of COCO's {COCO_DETECTIONS}."
        )
    return notes


def _named(items: Sequence[str]) -> str:
    return f"{len(items)} ({first_few(items, MAX_NAMED)})"
