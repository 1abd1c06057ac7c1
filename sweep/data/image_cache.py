"""Decoded, resized images in memory that all workers and their loaders share."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sweep.base import machine
from sweep.base.children import shared_memory
from sweep.base.errors import SweepError
from sweep.data.dataset import Dataset, Split

MEMORY_SHARE = 0.5


class SplitImages:
    """A split's images with the long side at `imgsz`, resized as Ultralytics does.

    The first images, as many as fit the budget, are kept once any process has read them.
    """

    def __init__(self, split: Split, imgsz: int, budget: int) -> None:
        self.split = split
        scale = imgsz / split.sizes.max(1, keepdims=True)
        self.sizes = np.minimum(np.ceil(split.sizes * scale), imgsz).astype(np.int64)
        # The block starts with one byte for each image, which says whether it is filled in.
        self._offsets = len(split) + np.concatenate([[0], np.cumsum(self.sizes.prod(1) * 3)])
        self._kept = max(int(np.searchsorted(self._offsets, budget, side="right")) - 1, 0)
        self.bytes = int(self._offsets[self._kept]) if self._kept else 0
        self._arena = shared_memory(self.bytes) if self._kept else None

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        if self._arena is None or index >= self._kept:
            return self._read(index)
        block = np.frombuffer(self._arena.buffer, np.uint8)
        width, height = self.sizes[index]
        pixels = block[self._offsets[index] : self._offsets[index + 1]].reshape(height, width, 3)
        if not block[index]:
            pixels[:] = self._read(index)  # two processes may both do this, and write the same bytes
            block[index] = 1
        pixels.flags.writeable = False
        return pixels

    def _read(self, index: int) -> NDArray[np.uint8]:
        from sweep.data.pixels import read_image, resize

        file = self.split.files[index]
        pixels, sha256 = read_image(file)
        if sha256 != self.split.digests[index].tobytes():
            raise SweepError(f"{file} has changed since the sweep was planned")
        return resize(pixels, *self.sizes[index].tolist())


def cache_budget(reserved: int) -> int:
    """`reserved` is the memory that the workers will need for themselves."""
    return int(MEMORY_SHARE * max(machine.free_memory() - reserved, 0))


class ImageCache:
    def __init__(self, dataset: Dataset, sizes: Iterable[int], budget: int) -> None:
        self.dataset = dataset
        self._images = {}
        for imgsz in sorted(set(sizes)):
            for name in ("val", "train"):
                images = self._images[name, imgsz] = SplitImages(dataset.splits[name], imgsz, budget)
                budget -= images.bytes

    @property
    def bytes(self) -> int:
        return sum(images.bytes for images in self._images.values())

    def images(self, split: str, imgsz: int) -> SplitImages:
        return self._images.get((split, imgsz)) or SplitImages(self.dataset.splits[split], imgsz, 0)
