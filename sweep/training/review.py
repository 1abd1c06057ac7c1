"""A last pass of a run's best weights over validation, for the records that a paper's table and figures need.

It is made as `yolo val` makes it, and matched and scored by Ultralytics' own code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from ultralytics.engine.validator import BaseValidator
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.metrics import ConfusionMatrix, ap_per_class, box_iou
from ultralytics.utils.ops import scale_boxes, xywh2xyxy

from sweep.base.errors import SweepError, describe
from sweep.base.files import write_atomically
from sweep.base.machine import versions
from sweep.config.spec import Run, RunSpec
from sweep.data.dataset import Split
from sweep.data.image_cache import SplitImages
from sweep.data.pixels import encode
from sweep.models.loading import load_detector
from sweep.planning.job import Job
from sweep.store.records import CURVE_POINTS, SHOWN_CONFIDENCE, Review, Sample, Views
from sweep.store.run_folder import RunFolder
from sweep.store.sweep_folder import SweepStore
from sweep.training import measure
from sweep.training.device import Compute, resolve_devices
from sweep.training.heat import heat_map
from sweep.training.stream import Batch, ValidationStream
from sweep.training.suppress import detections_in, found_on_device

STOCK_BATCH, CONFUSION_IOU = 16, 0.5  # those of `yolo val`; the batch decides how images are padded
THRESHOLDS = SimpleNamespace(iouv=torch.linspace(0.5, 0.95, 10))
SAMPLES, HEAT_MAPS, SAMPLE_SIDE, MOST_BOXES = 16, 3, 416, 150


@dataclass(frozen=True)
class _Matched:
    """One image. Boxes are in the pixels of its batch."""

    found: Tensor  # rows of box, confidence, class
    truth: Tensor  # rows of box, class
    hits: NDArray[np.bool_]  # for each detection and IoU threshold
    shape: torch.Size
    ratio_pad: Any


def review(model: DetectionModel, folder: RunFolder, val: SplitImages, compute: Compute, store: SweepStore) -> None:
    """`model` is fused for inference."""
    spec, split, classes = folder.run.spec, val.split, len(model.names)
    images = _match(model, spec, val, compute)
    matrix = ConfusionMatrix(names=dict.fromkeys(range(classes), ""))
    for image in images.values():
        found = {"bboxes": image.found[:, :4], "conf": image.found[:, 4], "cls": image.found[:, 5]}
        labels = {"bboxes": image.truth[:, :4], "cls": image.truth[:, 4]}
        matrix.process_batch(found, labels, SHOWN_CONFIDENCE, CONFUSION_IOU)
    rows, truth = (
        torch.cat([getattr(image, part) for image in images.values()]).numpy() for part in ("found", "truth")
    )
    hits = np.concatenate([image.hits for image in images.values()])
    _, _, precision, recall, _, ap, present, *_, recalls, curves = ap_per_class(hits, *rows[:, 4:].T, truth[:, 4])
    grid = np.linspace(0, 1, CURVE_POINTS)
    chosen = np.unique(split.image[~split.crowd])[:SAMPLES].tolist()
    views = Views(
        curves={
            index: np.interp(grid, recalls, curve).round(3).tolist()
            for index, curve in zip(present.tolist(), curves, strict=True)
        },
        confusion=[(*cell, int(matrix.matrix[*cell])) for cell in np.argwhere(matrix.matrix).tolist()],
        samples=[_sample(index, images[index], split) for index in chosen],
        heat={index: heat_map(model, measure.stretched(model, val, index, compute)) for index in chosen[:HEAT_MAPS]},
        confusion_iou=CONFUSION_IOU,
    )
    _write_samples(split, [*chosen, *range(min(len(split), measure.SAMPLE_IMAGES))], store, spec.dataset)
    scores = {"map": ap.mean(), "map50": ap[:, 0].mean(), "precision": precision.mean(), "recall": recall.mean()}
    megabytes = round(folder.weights("best").stat().st_size / 1e6, 2)
    folder.write_review(Review(**scores, megabytes=megabytes, ultralytics=versions()["ultralytics"]), views)


@torch.no_grad()
def _match(model: DetectionModel, spec: RunSpec, val: SplitImages, compute: Compute) -> dict[int, _Matched]:
    recipe, images = spec.recipe, {}
    max_det = max(recipe.max_det, val.split.counts(len(model.names)).most_in_one_image)
    model.set_head_attr(max_det=max_det, agnostic_nms=recipe.agnostic_nms)
    for batch in ValidationStream(val, spec, compute, workers=0, batch=STOCK_BATCH):
        compute.seed(spec.seed)
        candidates = found_on_device(model(batch.images)[0], recipe, end2end=model.end2end)
        for (index, ratio_pad), rows, truth in zip(batch.origins, candidates, _truths(batch), strict=True):
            found = torch.from_numpy(detections_in(rows, recipe, max_det))
            overlaps = box_iou(truth[:, :4], found[:, :4])
            hits = BaseValidator.match_predictions(THRESHOLDS, found[:, 5], truth[:, 4], overlaps).numpy()
            images[index] = _Matched(found, truth, hits, batch.images.shape[2:], ratio_pad)
    return images


def _truths(batch: Batch) -> list[Tensor]:
    targets, (height, width) = batch.targets.cpu(), batch.images.shape[2:]
    targets = targets[targets[:, 4] > 0]
    rows = torch.column_stack([xywh2xyxy(targets[:, 2:]) * torch.tensor([width, height] * 2), targets[:, 1]])
    return [rows[targets[:, 0] == image] for image in range(len(batch.images))]


def _sample(index: int, image: _Matched, split: Split) -> Sample:
    size, is_shown = split.sizes[index], image.found[:, 4].numpy() > SHOWN_CONFIDENCE
    found, is_right = image.found.numpy()[is_shown], image.hits[is_shown, 0]

    def boxes(rows: NDArray[np.float32]) -> list[Any]:
        corners = scale_boxes(image.shape, rows[:, :4].astype(np.float64), size[::-1], image.ratio_pad).round()
        return np.column_stack([corners, rows[:, -1]]).astype(int)[:MOST_BOXES].tolist()

    return Sample(
        image=index,
        size=size.tolist(),
        truth=boxes(image.truth.numpy()),
        right=boxes(found[is_right]),
        wrong=boxes(found[~is_right]),
        errors=len(image.truth) + len(found) - 2 * int(is_right.sum()),
    )


def _write_samples(split: Split, indices: list[int], store: SweepStore, fingerprint: str) -> None:
    """Small copies of the images in the figures, so that a report needs no dataset."""
    images = SplitImages(split, SAMPLE_SIDE, 0)
    for index in indices:
        if not (file := store.sample_file(fingerprint, index)).exists():
            write_atomically(file, encode(images[index], ".jpg"))


def review_weights(job: Job, runs: Sequence[Run], request: str) -> list[str]:
    """Of finished runs whose records are missing or outdated. Returns why any could not be made."""
    device, store, notes = resolve_devices(request if torch.cuda.is_available() else "cpu")[0], SweepStore(job.out), []
    compute = Compute.start(device, deterministic=True)
    for folder in store.folders(runs):
        spec = folder.run.spec
        val = SplitImages(job.dataset_of(spec).splits["val"], spec.recipe.imgsz, 0)
        try:
            model = load_detector(folder.weights("best"))
        except SweepError as error:
            notes.append(f"{folder.run.label}: precision and recall stay n/a. {describe(error)}")
            continue
        model.end2end = not spec.recipe.nms
        compute.place(fused := measure.for_inference(model))
        review(fused, folder, val, compute, store)
    return notes
