"""Training images that are copies of held-out ones. Each function says so for every image of `train`."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from itertools import compress, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.base import machine
from sweep.data.dataset import MAX_CLASSES, Split
from sweep.data.scan import Facts

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Turn = tuple[bool, bool, bool]  # swap the axes, then mirror left to right, then top to bottom

TURNS: list[Turn] = [(a, b, c) for a, b, c in product((False, True), repeat=3)]
CELLS = 4  # along each side of an image, whose mean greys the scan keeps
CANDIDATES = 3  # the nearest that each training image is compared with
# How far a copy may differ: a cell in grey levels, and a box's edge as a share of the image and of the box.
CELL_SLACK, EDGE_SLACK, OWN_EDGE_SLACK = 12, 0.02, 0.2
# And once both are blurred: in grey levels on average and at the worst place, beyond what resizing shifts, in pixels.
MEAN_SLACK, WORST_SLACK, SHIFT = 1.2, 14.0, 0.7
COMPARED_SIDE, BLUR = 512, 1.5
KEPT_BLURRED = 256  # held-out images, of up to a megabyte each


def photo_of(file: str) -> str:
    """Roboflow names each augmented copy of a photo `<photo>.rf.<hash>.jpg`."""
    return file.rpartition(os.sep)[2].partition(".rf.")[0]


def same_bytes(train: Split, held: Sequence[Split]) -> Flags:
    digests = {digest.tobytes() for split in held for digest in split.digests}
    return np.array([digest.tobytes() in digests for digest in train.digests], bool)


def same_photo(train: Split, held: Sequence[Split]) -> Flags:
    photos = {photo_of(file) for split in held for file in split.files}
    return np.array([".rf." in file and photo_of(file) in photos for file in train.files], bool)


def same_content(train: Split, held: Sequence[Split], facts: Mapping[str, Facts | str], known: Flags) -> Flags:
    """Saved again, resized, mirrored or turned, among those not `known` to be copies.

    Good parts all look alike, so an image without boxes is never one.
    """
    found, mine = np.zeros(len(train), bool), _Images(train, facts)
    asked = mine.with_boxes[~known[mine.with_boxes]]
    for split in held:
        found[_copies_among(asked, mine, _Images(split, facts))] = True
    return found


def _copies_among(asked: NDArray[np.int64], mine: "_Images", theirs: "_Images") -> list[int]:
    """A tree finds the few that each could be a copy of, and only those are decoded."""
    from scipy.spatial import KDTree

    tree = KDTree(np.concatenate([theirs.features(turn)[theirs.with_boxes] for turn in TURNS]))
    nearest = tree.query(mine.features(TURNS[0])[asked], CANDIDATES, eps=1, p=np.inf, distance_upper_bound=2)[1]

    held_out = lru_cache(KEPT_BLURRED)(_blurred)

    def is_copy(index: int, candidates: NDArray[np.int64]) -> bool:
        turns, places = np.divmod(candidates[candidates < tree.n], len(theirs.with_boxes))
        own = cache(partial(_blurred, mine.split.files[index], TURNS[0]))
        for other, turn in zip(theirs.with_boxes[places], map(TURNS.__getitem__, turns), strict=True):
            if _same_boxes(mine, index, theirs, other, turn):
                size = _compared_size(mine.split.sizes[index], theirs.split.sizes[other], turn)
                if _same_pixels(own(size), held_out(theirs.split.files[other], turn, size)):
                    return True
        return False

    # In the order of their nearest, since neighbours share their candidates.
    order = np.argsort(nearest[:, 0])[: (nearest[:, 0] < tree.n).sum()]
    indices, nearest = asked[order], nearest[order]
    with ThreadPoolExecutor(machine.cores()) as pool:
        return [*compress(indices, pool.map(is_copy, indices, nearest))]


class _Images:
    def __init__(self, split: Split, facts: Mapping[str, Facts | str]) -> None:
        self.split, self.with_boxes = split, np.unique(split.image)
        self.fractions = split.boxes / np.tile(split.sizes, 2)[split.image]
        self.starts = np.searchsorted(split.image, np.arange(len(split) + 1))
        cells = b"".join(found[3] for file in split.files if isinstance(found := facts[file], tuple))
        self._cells = np.frombuffer(cells, np.uint8).reshape(-1, CELLS, CELLS)

    def features(self, turn: Turn) -> Floats:
        """For each image: its classes, its mean box and its cells, scaled so that a copy's lie within 1."""
        split = self.split
        weights = 1000 * (1 + np.random.RandomState(0).rand(MAX_CLASSES))
        columns = [weights[split.classes], *_turned_boxes(self.fractions, turn).T / EDGE_SLACK]
        sums = np.column_stack([np.bincount(split.image, column, len(split)) for column in columns]).astype(float)
        sums[:, 1:] /= np.diff(self.starts).clip(1)[:, None]
        cells = _turned_pixels(self._cells.transpose(1, 2, 0), turn).reshape(CELLS**2, -1).T
        return np.column_stack([sums, cells / CELL_SLACK])

    def boxes(self, index: int) -> tuple[NDArray[np.int64], Floats]:
        rows = slice(*self.starts[index : index + 2])
        return self.split.classes[rows], self.fractions[rows]


def _turned_boxes(boxes: Floats, turn: Turn) -> Floats:
    boxes = boxes[:, [1, 0, 3, 2]] if turn[0] else boxes.copy()
    for axis in np.flatnonzero(turn[1:]):
        boxes[:, [axis, axis + 2]] = 1 - boxes[:, [axis + 2, axis]]
    return boxes


def _turned_pixels[T: np.generic](pixels: NDArray[T], turn: Turn) -> NDArray[T]:
    return (pixels.swapaxes(0, 1) if turn[0] else pixels)[:: -1 if turn[2] else 1, :: -1 if turn[1] else 1]


def _same_boxes(mine: _Images, index: int, theirs: _Images, other: int, turn: Turn) -> bool:
    (classes, boxes), (other_classes, other_boxes) = mine.boxes(index), theirs.boxes(other)
    a_pixel = 1 / min(*mine.split.sizes[index], *theirs.split.sizes[other])
    slack = np.tile(OWN_EDGE_SLACK * (boxes[:, 2:] - boxes[:, :2]), 2).clip(a_pixel, max(EDGE_SLACK, a_pixel))
    is_near = (abs(boxes[:, None] - _turned_boxes(other_boxes, turn)) <= slack[:, None]).all(2)
    agree = is_near & (classes[:, None] == other_classes)
    return bool(agree.any(0).all() and agree.any(1).all())


def _compared_size(first: NDArray[np.int64], second: NDArray[np.int64], turn: Turn) -> tuple[int, ...]:
    size = np.minimum(first, second[::-1] if turn[0] else second)
    return tuple(np.ceil(size * min(COMPARED_SIDE / size.max(), 1)).astype(int).tolist())


def _blurred(file: str, turn: Turn, size: tuple[int, ...]) -> NDArray[Any]:
    from sweep.data.pixels import cv2, read_image

    grey = np.ascontiguousarray(_turned_pixels(cv2.cvtColor(read_image(file)[0], cv2.COLOR_BGR2GRAY), turn))
    return cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA).astype(np.float32), (0, 0), BLUR)


def _same_pixels(one: NDArray[Any], other: NDArray[Any]) -> bool:
    gap, padded = abs(one - other), np.pad(one, 1, "edge")

    def shifted(part: NDArray[Any]) -> NDArray[Any]:
        return SHIFT * np.hypot(*np.gradient(part))[1:-1, 1:-1]

    y, x = np.unravel_index(gap.argmax(), gap.shape)
    if gap[y, x] - shifted(padded[y : y + 3, x : x + 3]).item() > WORST_SLACK:  # which settles most pairs
        return False
    gap = (gap - shifted(padded)).clip(0)
    return bool(gap.mean() <= MEAN_SLACK and gap.max() <= WORST_SLACK)
