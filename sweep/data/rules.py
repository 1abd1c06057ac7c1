"""How a dataset is read: the user's choices, and what counts as an image or as a split's name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from sweep.store.records import READING

FIRST_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")
IMAGE_SUFFIXES = (*FIRST_IMAGE_SUFFIXES, ".avif", ".heic", ".heif", ".jp2", ".mpo", ".dng")
SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
FURTHER_NAMES = {"train": ("trn", "训练集"), "val": ("validate", "eval", "dev", "验证集"), "test": ("测试集",)}
# What may stand beside a split's name, as in `train_set` or `obj_Validation_data`. `pressure_test` names no split.
FILLERS = re.compile(r"dataset|data|set|images?|imgs?|labels?|annotations?|split|obj|[\W\d_]")


@dataclass(frozen=True)
class Rules:
    skip_bad: bool = False
    keep_copies: bool = False
    reading: int = READING

    @property
    def is_first_reading(self) -> bool:
        """That of format 1's releases, faults and all, by which their sweeps are finished as they began."""
        return self.reading == 1

    @property
    def image_suffixes(self) -> tuple[str, ...]:
        return FIRST_IMAGE_SUFFIXES if self.is_first_reading else IMAGE_SUFFIXES

    def split_named_by(self, words: Iterable[str]) -> str | None:
        """The split that the first telling word names: `Valid` and `val2017` both mean val."""
        for word in words:
            bare = word.lower().rstrip("0123456789") if self.is_first_reading else FILLERS.sub("", word.lower())
            for split, names in SPLIT_NAMES.items():
                if bare in names or (bare in FURTHER_NAMES[split] and not self.is_first_reading):
                    return split
        return None
