"""ONNX through Ultralytics' exporter, checked against the model before anyone gets it."""

import warnings
from dataclasses import astuple
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox

from sweep.base.errors import InputError, SweepError, describe
from sweep.config.recipe import round_up_to_stride
from sweep.data.dataset import Split
from sweep.data.pixels import read_image
from sweep.models.loading import load_weights, plainly_named
from sweep.planning.job import OnnxSettings

CHECK_IMAGES = 4
# The largest differences that pass, without and with --half: in scores, and in boxes as a share of the image's side.
TOLERANCES = {False: (1e-3, 1e-3), True: (0.05, 0.02)}
TOP_DETECTIONS = 20


def to_onnx(weights: Path, val: Split, settings: OnnxSettings) -> tuple[bytes, str]:
    """The file's content, and a sentence on how it was checked."""
    imgsz, opset, dynamic, half, nms, stride = astuple(settings)
    imgsz = round_up_to_stride(imgsz, stride)
    with plainly_named(weights) as copy, warnings.catch_warnings(action="ignore"):  # the exporter writes beside it
        options = {"imgsz": imgsz, "opset": opset, "dynamic": dynamic, "quantize": 16 if half else None}
        try:
            model = YOLO(copy)
            options["max_det"] = model.model.model[-1].max_det  # the exporter has a larger default of its own
            exported = model.export(format="onnx", simplify=False, device="cpu", nms=None if nms else False, **options)
            content = Path(exported).read_bytes()
            session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise (InputError if opset else SweepError)(f"the ONNX export failed: {describe(error)}") from None
    shapes = [(1, imgsz, imgsz)] * CHECK_IMAGES + ([(2, imgsz + stride, imgsz + 3 * stride)] if dynamic else [])
    scores, boxes = largest_differences(session, weights, val, shapes, nms)
    found = f"scores differ by at most {scores:.1e}, and boxes by {boxes * imgsz:.1e} px"
    if not (scores <= TOLERANCES[half][0] and boxes <= TOLERANCES[half][1]):
        raise SweepError(f"the ONNX file does not match the model ({found}), so it was not written")
    return content, f"Checked against the model on {min(len(val), len(shapes))} validation images: {found}."


@torch.no_grad()
def largest_differences(
    session: onnxruntime.InferenceSession, weights: Path, val: Split, shapes: list[tuple[int, int, int]], nms: bool
) -> tuple[float, float]:
    model = load_weights(weights, "export")
    model.end2end = not nms
    (entry,) = session.get_inputs()
    differences = []
    for index, (batch, height, width) in enumerate(shapes):
        pixels = LetterBox((height, width))(image=read_image(val.files[index % len(val)])[0])
        images = np.repeat(pixels[None, ..., ::-1].transpose(0, 3, 1, 2), batch, 0).astype(np.float32) / 255
        ours = model(torch.from_numpy(images))[0].numpy()
        fed = images.astype(np.float16 if "float16" in entry.type else np.float32)
        theirs = session.run(None, {entry.name: fed})[0]
        scores, boxes = _compare_raw(ours, theirs) if nms else _compare_ranked(ours[0], theirs[0])
        differences.append((scores, boxes / max(height, width)))
    largest = np.max(differences, 0)
    return float(largest[0]), float(largest[1])


def _compare_raw(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> tuple[float, float]:
    difference = abs(ours - theirs)
    return float(difference[:, 4:].max()), float(difference[:, :4].max())


def _compare_ranked(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> tuple[float, float]:
    """The NMS-free head sorts its detections, and rounding may swap near ties, so each seeks its nearest box."""
    distances = abs(ours[:TOP_DETECTIONS, None, :4] - theirs[None, :, :4]).max(2)
    return float(abs(ours[:TOP_DETECTIONS, 4] - theirs[:TOP_DETECTIONS, 4]).max()), float(distances.min(1).max())
