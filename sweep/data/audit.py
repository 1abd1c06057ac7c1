"""From a reader's listing to a Dataset: bad files refused, splits kept apart, and everything counted."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from sweep.base.errors import InputError
from sweep.base.files import digest
from sweep.base.phrases import counted
from sweep.data.boxes import build_split, find_problems
from sweep.data.copies import photo_of, same_bytes, same_content, same_photo
from sweep.data.dataset import MAX_CLASSES, Dataset, Split
from sweep.data.listing import AREA, PLACE, Entry, Listing, Splits
from sweep.data.rules import SPLIT_NAMES, Rules
from sweep.data.scan import Facts
from sweep.store.records import COCO_DETECTIONS, Audit, SplitCounts

VAL_SHARE = 0.2
FEW_BOXES = 30
MAX_PROBLEMS_SHOWN = 200


def drop_unlabelled_test(listing: Listing) -> None:
    """Done before the scan: COCO's test images are many, often not downloaded, and of no use without labels."""
    test = listing.splits.get("test")
    if test is not None and not any(entry.rows or entry.problems for entry in test):
        del listing.splits["test"]
        listing.notes.append("The test split has no labels and is not used.")


def audit(listing: Listing, facts: Mapping[str, Facts | str], *, path: str, format: str, rules: Rules) -> Dataset:
    if len(listing.names) > MAX_CLASSES:
        raise InputError(f"{path}: {len(listing.names):,} classes, and the limit is {MAX_CLASSES:,}")
    notes, mended = list(listing.notes), listing.counted.copy()
    find_problems(listing.entries, facts, mended, rules)
    entries = listing.splits if rules.is_first_reading else _each_image_once(listing.splits, mended)
    entries = _without_bad(entries, notes, path=path, skip_bad=rules.skip_bad)
    if not entries.get("train"):
        raise InputError(f"{path}: found no training images")
    if not entries.get("val"):
        entries["train"], entries["val"] = _split_off_val(entries["train"], notes, path)
    splits = {name: build_split(entries[name], facts, mended) for name in SPLIT_NAMES if name in entries}
    cautions: list[str] = []
    splits["train"] = _without_copies(splits, facts, notes, cautions, path=path, rules=rules)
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
        notes.append(f"Classes that are in val but never in train, and so score 0: {counted(untrained)}.")
    notes += _too_few(counts["val"], listing.names)
    fingerprint = digest([listing.names, {name: split.fingerprint() for name, split in splits.items()}])
    record = Audit(
        fingerprint=fingerprint,
        format=format,
        names=tuple(listing.names),
        splits=counts,
        notes=tuple(notes),
        reading=rules.reading,
        cautions=tuple(cautions),
    )
    return Dataset(splits, record)


def _each_image_once(splits: Splits, mended: Counter[str]) -> Splits:
    """A list may repeat an image, to train on it more often. Two annotations of it must agree."""

    def boxes(entry: Entry) -> set[tuple[float, ...]]:
        return {row[:AREA] for row in entry.rows}

    kept: Splits = {name: [] for name in splits}
    for name, entries in splits.items():
        firsts: dict[str, Entry] = {}
        for entry in entries:
            first = firsts.setdefault(entry.image, entry)
            if first is entry or entry.problems:
                kept[name].append(entry)
            elif boxes(first) != boxes(entry):
                files = " and ".join(dict.fromkeys([first.label_file, entry.label_file]))
                first.problems += (f"{entry.image} has two annotations that differ, in {files}. Keep one.",)
            elif first.label_file == entry.label_file and [r[PLACE] for r in first.rows] == [
                r[PLACE] for r in entry.rows
            ]:
                kept[name].append(entry)
            else:
                mended["Images that are annotated twice and alike, used once"] += 1
    return kept


def _without_bad(splits: Splits, notes: list[str], *, path: str, skip_bad: bool) -> Splits:
    bad = [entry for entries in splits.values() for entry in entries if entry.problems]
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
            notes.append(f"Images of {name} with faults, left out by --skip-bad: {counted(skipped)}.")
    return {name: [entry for entry in entries if not entry.problems] for name, entries in splits.items()}


def _split_off_val(entries: list[Entry], notes: list[str], path: str) -> tuple[list[Entry], list[Entry]]:
    photos = sorted({photo_of(entry.image) for entry in entries}, key=digest)
    if len(photos) < 2:
        raise InputError(f"{path}: one photo cannot be split into training and validation")
    held = set(photos[: max(round(len(photos) * VAL_SHARE), 1)])
    notes.append(
        f"The data has no validation split, so {VAL_SHARE:.0%} of the training photos serve as one. They are chosen "
        "by a hash of the file name, alike for every seed, with Roboflow's copies of a photo kept together."
    )
    return [e for e in entries if photo_of(e.image) not in held], [e for e in entries if photo_of(e.image) in held]


def _without_copies(
    splits: dict[str, Split],
    facts: Mapping[str, Facts | str],
    notes: list[str],
    cautions: list[str],
    *,
    path: str,
    rules: Rules,
) -> Split:
    train, held = splits["train"], [splits[name] for name in ("val", "test") if name in splits]
    kinds = {"that are byte for byte also in val or test": same_bytes(train, held)}
    if not rules.is_first_reading:
        kinds["that the export names as made from a photo in val or test"] = same_photo(train, held)
        known = np.logical_or(*kinds.values())
        kinds["whose pixels and boxes are those of one in val or test"] = same_content(train, held, facts, known)
    is_copy = np.zeros(len(train), bool)
    for kind, found in kinds.items():
        if names := [os.path.basename(file) for file in train.files[found & ~is_copy]]:
            notes.append(f"Training images {kind}, {'kept' if rules.keep_copies else 'left out'}: {counted(names)}.")
        is_copy |= found
    if is_copy.all():
        raise InputError(
            f"{path}: every training image is also in validation or test, so nothing is left to train on. "
            "Name separate images as val, or name no val at all and a fifth of train is set aside for it."
        )
    if rules.keep_copies and is_copy.any():
        cautions.append(
            f"{is_copy.sum():,} of {len(train):,} training images are copies of validation or test images, and "
            "keep_copies keeps them. That raises every score."
        )
    if shared := sum(same_bytes(test, held[:1]).sum() for test in held[1:]):
        notes.append(f"Test images that are also in val, so that the test score is not independent: {shared}.")
    return train if rules.keep_copies else train.only(~is_copy)


def _too_few(val: SplitCounts, names: Sequence[str]) -> list[str]:
    notes = []
    sizes = ("small", "medium", "large")
    for kind, labels, counts in (("Sizes", sizes, val.scored_by_size), ("Classes", names, val.by_class)):
        if few := [f"{label}: {count}" for label, count in zip(labels, counts, strict=True) if count < FEW_BOXES]:
            notes.append(f"{kind} with under {FEW_BOXES} validation boxes, too few to judge by: {counted(few)}.")
    if val.detection_limit != COCO_DETECTIONS:
        notes.append(
            f"One validation image holds {val.most_in_one_image} objects, so scoring takes up to "
            f"{val.detection_limit} detections in place of COCO's {COCO_DETECTIONS}."
        )
    return notes
