"""The one form of a dataset that training and scoring know."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sweep.store.records import Audit, SplitCounts

SMALL_AREA, LARGE_AREA = 32**2, 96**2
MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Split:
    """Images in the order of their content's hash, so that no file name can change a result."""

    files: NDArray[np.object_]
    digests: NDArray[np.uint8]  # (images, 32): SHA-256 of each file
    sizes: NDArray[np.int64]  # (images, 2): width and height, after EXIF rotation
    image: NDArray[np.int64]  # for each box, rising: the index of its image
    classes: NDArray[np.int64]
    boxes: NDArray[np.float64]  # x1, y1, x2, y2 in the original image's pixels
    areas: NDArray[np.float64]
    crowd: NDArray[np.bool_]  # regions that scoring ignores and training leaves out

    def __len__(self) -> int:
        return len(self.files)

    def only(self, kept: NDArray[np.bool_]) -> "Split":
        """With these of its images."""
        rows = kept[self.image]
        image = (np.cumsum(kept, dtype=np.int64) - 1)[self.image[rows]]
        by_image = {name: getattr(self, name)[kept] for name in ("files", "digests", "sizes")}
        by_box = {name: getattr(self, name)[rows] for name in ("classes", "boxes", "areas", "crowd")}
        return Split(**by_image, image=image, **by_box)

    def counts(self, classes: int) -> SplitCounts:
        objects = ~self.crowd
        per_image = np.bincount(self.image[objects], minlength=len(self))
        size = np.digitize(self.areas, (SMALL_AREA, LARGE_AREA))
        return SplitCounts(
            images=len(self),
            background=int((per_image == 0).sum()),
            by_class=np.bincount(self.classes[objects], minlength=classes).tolist(),
            by_size=np.bincount(size, minlength=3).tolist(),
            crowd_by_size=np.bincount(size[self.crowd], minlength=3).tolist(),
            most_in_one_image=int(per_image.max(initial=0)),
        )

    def fingerprint(self) -> str:
        content = hashlib.sha256()
        for column in (self.digests, self.image, self.classes, self.boxes, self.areas, self.crowd):
            content.update(column.tobytes())
        return content.hexdigest()


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Split]  # train, val, and test if there is one
    audit: Audit

    @property
    def names(self) -> tuple[str, ...]:
        return self.audit.names
