"""A model's raw outputs, and the boxes that they stand for."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from ultralytics.nn.tasks import DetectionModel

from sweep.models.anchors import Anchors

Outputs = dict[str, Any]


def head_outputs(model: DetectionModel, images: Tensor, precision: torch.dtype) -> Outputs:
    """The head's raw outputs in fp32, in training or not: bfloat16 is too coarse to decode boxes in."""
    head = model.model[-1]
    was_training, head.training = head.training, True  # only the head's own flag, which skips its decoding
    try:
        with torch.autocast(images.device.type, precision, enabled=precision != torch.float32, cache_enabled=False):
            outputs = model(images)
    finally:
        head.training = was_training
    for branch in outputs.values() if "one2many" in outputs else [outputs]:
        # Only the shapes of the feature maps are used from here on.
        branch["feats"] = [images.new_empty((len(images), 0, *feature.shape[2:])) for feature in branch["feats"]]
    return tree_map(Tensor.float, outputs)


def decode(model: DetectionModel, outputs: Outputs, strides: tuple[float, ...]) -> Tensor:
    """What the model returns in inference."""
    head = model.model[-1]
    branch = outputs["one2one"] if head.end2end else outputs.get("one2many", outputs)
    # The head would make its own anchors for each new shape, and wait for the device several times.
    anchors = Anchors.of(branch["feats"], strides)
    head.anchors, head.strides, head.shape = anchors.centres, anchors.strides, branch["feats"][0].shape[2:]
    predictions = head._inference(branch)
    return head.postprocess(predictions.permute(0, 2, 1)) if head.end2end else predictions


def has_two_heads(model: DetectionModel) -> bool:
    """The second needs no NMS."""
    return getattr(model.model[-1], "one2one_cv2", None) is not None
