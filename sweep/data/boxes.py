"""Labels checked against their images: what has one sensible reading is mended, and the rest is named."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from sweep.data.dataset import Split
from sweep.data.listing import AREA, CLASS, CROWD, PLACE, X1, Y2, Entry, is_in_fractions, place
from sweep.data.rules import Rules
from sweep.data.scan import Facts

MAX_OVERHANG = 0.25  # of the image's side; a box that sticks out further is not a slip of the mouse
# Pixels. Formats round differently, and this much is below any label's own precision.
DECIMALS = 3


def find_problems(entries: list[Entry], facts: Mapping[str, Facts | str], mended: Counter[str], rules: Rules) -> None:
    """Add to each entry what is wrong with its image, or with its boxes on that image."""
    slip = 0 if rules.is_first_reading else 1
    for entry in entries:
        found = facts.get(entry.image)
        if isinstance(found, str):
            entry.problems += (found,)
        elif found:
            _, width, height, _, flaw = found
            # A blank frame among good ones is as flat as they come, and does no harm.
            if flaw and entry.rows and not rules.is_first_reading:
                entry.problems += (f"{entry.image}: {flaw}",)
            if entry.stated_size and entry.stated_size != (width, height):
                x, y = entry.stated_size
                if abs(x - width) <= slip and abs(y - height) <= slip:
                    mended["Images whose stated size is one pixel off, used as they are"] += 1
                    continue
                cause = "rotated by EXIF" if (y, x) == (width, height) else "resized"
                entry.problems += (
                    f"{entry.label_file}: gives {entry.image} as {x:g}×{y:g}, but it is {width}×{height}. "
                    f"If it was {cause} after labelling, its boxes no longer fit.",
                )
    readable = [entry for entry in entries if isinstance(facts.get(entry.image), tuple)]
    rows, image, limits = _in_pixels(readable, _sizes(readable, facts))
    boxes = rows[:, X1 : Y2 + 1]
    inverted = np.logical_or(~np.isfinite(boxes).all(1), (boxes[:, 2:] < boxes[:, :2]).any(1))
    outside = ((boxes < -MAX_OVERHANG * limits) | (boxes > (1 + MAX_OVERHANG) * limits)).any(1)
    for index in np.flatnonzero(inverted | outside):
        entry = readable[image[index]]
        cause = "has a negative or undefined width or height" if inverted[index] else "lies far outside its image"
        entry.problems += (f"{place(entry, rows[index, PLACE])}: the box {cause}",)


def build_split(entries: list[Entry], facts: Mapping[str, Facts | str], mended: Counter[str]) -> Split:
    """`entries` have no problems. What is mended is counted in `mended`."""
    entries = sorted(entries, key=lambda entry: (facts[entry.image][0], [row[:AREA] for row in entry.rows]))
    sizes = _sizes(entries, facts)
    rows, image, limits = _in_pixels(entries, sizes)
    stated = rows[:, X1 : Y2 + 1]
    boxes = stated.clip(0, limits) + 0.0  # adding zero turns -0.0, which hashes differently, into 0.0
    box_areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    solid = np.flatnonzero(box_areas > 0)
    # This also sorts each image's boxes, so the order of lines in a label file cannot change a result.
    identity = np.column_stack([image, rows[:, CLASS], rows[:, CROWD], boxes])[solid]
    order = np.lexsort(identity.T[::-1])
    keep = solid[order[np.diff(identity[order], axis=0, prepend=-1).any(1)]]
    mended["Boxes a little over the image's edge, clipped"] += int((abs(boxes - stated)[keep] > 0.01).any(1).sum())
    mended["Boxes of zero area, dropped"] += len(rows) - len(solid)
    mended["Boxes listed twice, kept once"] += len(solid) - len(keep)
    digests = b"".join(found[0] for entry in entries if isinstance(found := facts[entry.image], tuple))
    return Split(
        files=np.array([entry.image for entry in entries], object),
        digests=np.frombuffer(digests, np.uint8).reshape(-1, 32),
        sizes=sizes,
        image=image[keep],
        classes=rows[keep, CLASS].astype(np.int64),
        boxes=boxes[keep],
        areas=np.where(rows[:, AREA] > 0, rows[:, AREA], box_areas)[keep],
        crowd=rows[keep, CROWD] != 0,
    )


def _sizes(entries: list[Entry], facts: Mapping[str, Facts | str]) -> NDArray[np.int64]:
    return np.array([facts[entry.image][1:3] for entry in entries], np.int64).reshape(-1, 2)


def _in_pixels(
    entries: list[Entry], sizes: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """All rows, the index of each row's image, and that image's width, height, width, height."""
    rows = np.array([row for entry in entries for row in entry.rows], np.float64).reshape(-1, PLACE + 1)
    image = np.repeat(np.arange(len(entries)), np.array([len(entry.rows) for entry in entries], np.int64))
    limits = np.tile(sizes, 2)[image]
    fractions = np.array([is_in_fractions(entry) for entry in entries], bool)[image]
    rows[:, X1 : Y2 + 1] = (rows[:, X1 : Y2 + 1] * np.where(fractions[:, None], limits, 1)).round(DECIMALS)
    return rows, image, limits
