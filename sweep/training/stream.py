"""Batches from Ultralytics' augmentation, as a pure function of the seed and the step."""

import random
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from ultralytics.cfg import get_cfg
from ultralytics.data.augment import Albumentations
from ultralytics.data.dataset import YOLODataset

from sweep.config.recipe import AUGMENTATION_KEYS, STRIDE, Recipe
from sweep.config.spec import RunSpec
from sweep.data.image_cache import SplitImages
from sweep.training.device import Compute
from sweep.training.first_edition import warp_as_before
from sweep.training.loaders import HostBatch, Loaders
from sweep.training.targets import pad_targets

TARGET_KEYS = ("batch_idx", "cls", "bboxes")
ORDER, SAMPLE, SIZE, MODEL = range(4)  # what a random number is drawn for


def seed_for(*position: int) -> int:
    return int(np.random.SeedSequence(position).generate_state(1)[0])


@dataclass(frozen=True)
class Batch:
    images: Tensor
    targets: Tensor  # as `pad_targets` gives them
    # In validation, for each image: its index in the split, and the scale and padding that it was given.
    origins: list[tuple[int, Any]]


class Samples(YOLODataset):
    """The stock dataset, fed from a Split, so that it neither scans nor writes the user's files."""

    def __init__(
        self,
        images: SplitImages,
        recipe: Recipe,
        *,
        train: bool,
        names: Sequence[str] = (),
        stride: int = STRIDE,
        batch: int = 0,
    ) -> None:
        """Classes whose `names` differ only in left and right trade places in a mirrored image."""
        self.images, self._edition = images, recipe.edition
        self.hyp = get_cfg(overrides={key: getattr(recipe, key) for key in AUGMENTATION_KEYS})
        super().__init__(
            img_path="",
            data={"names": names if recipe.edition > 1 else ()},
            imgsz=recipe.imgsz,
            hyp=self.hyp,
            augment=train,
            rect=not train,
            batch_size=batch or (recipe.batch if train else 2 * recipe.batch),
            stride=stride,
            cache="ram",  # tells Mosaic to draw partners from the whole set, not from recently loaded images
        )

    def check_cache_ram(self) -> bool:
        return False

    def get_img_files(self, _path: str) -> list[str]:
        return list(self.images.split.files)

    def get_labels(self) -> list[dict[str, Any]]:
        split = self.images.split
        image, boxes = split.image[~split.crowd], split.boxes[~split.crowd]
        centred = np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
        fractions = (centred / np.tile(split.sizes, 2)[image]).astype(np.float32)
        classes = split.classes[~split.crowd, None].astype(np.float32)
        bounds = np.searchsorted(image, np.arange(len(split) + 1))
        return [
            {
                "im_file": index,  # the one key that every transform hands on
                "shape": (height, width),
                "cls": classes[bounds[index] : bounds[index + 1]],
                "bboxes": fractions[bounds[index] : bounds[index + 1]],
                "segments": [],
                "normalized": True,
                "bbox_format": "xywh",
            }
            for index, (width, height) in enumerate(split.sizes.tolist())
        ]

    def load_image(self, position: int) -> tuple[np.ndarray, tuple[int, int], tuple[int, ...]]:
        index = self.labels[position]["im_file"]
        width, height = self.images.split.sizes[index].tolist()
        pixels = self.images[index]
        return pixels, (height, width), pixels.shape[:2]

    def build_transforms(self, hyp: Any) -> Any:
        transforms = super().build_transforms(hyp)
        # The stock pipeline adds blur and more if albumentations happens to be installed, which no run id would show.
        transforms.transforms = [step for step in transforms.transforms if not isinstance(step, Albumentations)]
        if self._edition == 1:
            warp_as_before(transforms)
        return transforms


class _TrainingBatches:
    """Indexed by the step, counted over the whole run."""

    def __init__(self, images: SplitImages, names: Sequence[str], recipe: Recipe, seed: int) -> None:
        self.recipe, self.seed = recipe, seed
        self.with_mosaic = Samples(images, recipe, train=True, names=names)
        self.without_mosaic = copy(self.with_mosaic)
        self.without_mosaic.close_mosaic(copy(self.with_mosaic.hyp))
        self.per_epoch = recipe.steps_per_epoch(len(self.with_mosaic))
        self.pixel_bytes = min(recipe.batch, len(self.with_mosaic)) * 3 * recipe.imgsz**2

    def __len__(self) -> int:
        return self.per_epoch * self.recipe.epochs

    def __getitem__(self, step: int) -> HostBatch:
        epoch, position = divmod(step, self.per_epoch)
        samples = self.with_mosaic if epoch < self.recipe.epochs - self.recipe.close_mosaic else self.without_mosaic
        # RandomState, because NumPy keeps its numbers the same from release to release.
        order = np.random.RandomState(seed_for(self.seed, ORDER, epoch)).permutation(len(samples))
        items = []
        for index in order[position * self.recipe.batch :][: self.recipe.batch].tolist():
            seed = seed_for(self.seed, SAMPLE, epoch, index)
            random.seed(seed)
            np.random.seed(seed)
            items.append(samples[index])
        return _collate(items, [])


class _ValidationBatches:
    def __init__(self, images: SplitImages, recipe: Recipe, stride: int, batch: int) -> None:
        self.samples = Samples(images, recipe, train=False, stride=stride, batch=batch)
        self.pixel_bytes = int((np.bincount(self.samples.batch) * 3 * self.samples.batch_shapes.prod(1)).max())

    def __len__(self) -> int:
        return len(self.samples.batch_shapes)

    def __getitem__(self, number: int) -> HostBatch:
        items = [self.samples[index] for index in np.flatnonzero(self.samples.batch == number)]
        return _collate(items, [(item["im_file"], item["ratio_pad"]) for item in items])


def _collate(items: list[dict[str, Any]], origins: list[tuple[int, Any]]) -> HostBatch:
    stock = YOLODataset.collate_fn([{key: item[key] for key in ("img", *TARGET_KEYS)} for item in items])
    targets = pad_targets(stock["batch_idx"], stock["cls"], stock["bboxes"], len(items))
    return HostBatch(stock["img"], targets, origins)


def _to_device(batch: HostBatch, compute: Compute, size: int | None = None) -> Batch:
    images = compute.as_input(batch.pixels)
    if size and size != images.shape[-1]:
        images = torch.nn.functional.interpolate(images, size=(size, size), mode="bilinear", align_corners=False)
    return Batch(images, batch.targets.to(compute.device, non_blocking=True), batch.origins)


class TrainingStream:
    def __init__(
        self, images: SplitImages, names: Sequence[str], spec: RunSpec, compute: Compute, workers: int
    ) -> None:
        self._loaders = Loaders(_TrainingBatches(images, names, spec.recipe, spec.seed), workers, pin=compute.is_cuda)
        self._sizes = spec.recipe.training_sizes(spec.network.stride) if spec.recipe.multi_scale else []
        self._seed, self._compute = spec.seed, compute

    def batch(self, step: int) -> Batch:
        """Any step's batch. Loaders work ahead, across epochs, while the steps come in order."""
        size = self._sizes[seed_for(self._seed, SIZE, step) % len(self._sizes)] if self._sizes else None
        return _to_device(self._loaders.get(step), self._compute, size)


class ValidationStream:
    def __init__(self, images: SplitImages, spec: RunSpec, compute: Compute, workers: int, batch: int = 0) -> None:
        """By default, a batch is twice the size of one in training."""
        batches = _ValidationBatches(images, spec.recipe, spec.network.stride, batch)
        self.split, self._compute, self._count = images.split, compute, len(batches)
        self._loaders = Loaders(batches, workers, pin=compute.is_cuda)

    def __iter__(self) -> Iterator[Batch]:
        return (_to_device(self._loaders.get(number), self._compute) for number in range(self._count))
