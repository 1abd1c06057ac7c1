"""What Ultralytics did otherwise up to 8.4.255, for the sweeps that began with it."""

import math
import random
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from ultralytics.data.augment import Compose, RandomPerspective

MAX_ASPECT = 100


def ema_decay(updates: int) -> float:
    return 0.9999 * (1 - math.exp(-updates / 2000))


def warp_as_before(pipeline: Compose) -> None:
    for step in pipeline.transforms:
        if isinstance(step, Compose):
            warp_as_before(step)
        elif isinstance(step, RandomPerspective):
            step.__class__ = _Warp  # in place, since mixup and cutmix hold the same object


class _Warp(RandomPerspective):
    """Every image is resampled, from the centre of its first pixel, and very thin boxes are dropped."""

    _PIXEL_CENTER = _PIXEL_CENTER_INV = np.eye(3)

    def _compute_affine_matrix(self, image: NDArray[np.uint8], size: tuple[int, int]) -> tuple[NDArray[Any], float]:
        """The order of the draws is part of the edition."""

        def around(middle: float, spread: float) -> float:
            return random.uniform(middle - spread, middle + spread)

        centring, tilting, turning, shearing, shifting = np.tile(np.eye(3, dtype=np.float32), (5, 1, 1))
        centring[:2, 2] = [-side / 2 for side in image.shape[1::-1]]
        tilting[2, :2] = [around(0, self.perspective) for _ in range(2)]
        angle = around(0, self.degrees)
        zoom = random.uniform(*self.scale) if isinstance(self.scale, tuple | list) else around(1, self.scale)
        turning[:2] = cv2.getRotationMatrix2D((0, 0), angle, zoom)
        shearing[[0, 1], [1, 0]] = [math.tan(math.radians(around(0, self.shear))) for _ in range(2)]
        shifting[:2, 2] = [around(0.5, self.translate) * side for side in size]
        return shifting @ shearing @ turning @ tilting @ centring, zoom

    @staticmethod
    def box_candidates(box1: NDArray[np.float32], box2: NDArray[np.float32], **limits: float) -> NDArray[np.bool_]:
        sides = box2[2:] - box2[:2]
        return RandomPerspective.box_candidates(box1, box2, **limits) & (sides.max(0) < MAX_ASPECT * sides.min(0))
