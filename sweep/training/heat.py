"""Where in an image a detector finds its evidence."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from ultralytics.nn.tasks import DetectionModel

SIDE = 32  # cells along the longer side


def heat_map(model: DetectionModel, image: Tensor) -> list[list[int]]:
    """LayerCAM (Jiang et al., 2021) on the maps that feed the head, in percent of its peak.

    What is explained is the sum of each position's best class score, squared so that the background adds little.
    """
    head, features = model.model[-1], []
    with head.register_forward_pre_hook(lambda _, given: features.extend(given[0])), torch.no_grad():
        model(image)
    size = [max(round(SIDE * side / max(image.shape[2:])), 1) for side in image.shape[2:]]
    total = torch.zeros(size)
    for classify, feature in zip(head.one2one_cv3 if head.end2end else head.cv3, features, strict=True):
        with torch.enable_grad():
            feature = feature.clone().requires_grad_()
            (gradient,) = torch.autograd.grad(classify(feature).sigmoid().amax(1).square().sum(), feature)
        evidence = (gradient.relu() * feature.detach()).sum(1, keepdim=True).relu().cpu()
        total += interpolate(evidence, size, mode="bilinear", antialias=True)[0, 0]
    return (100 * total / total.max()).nan_to_num().round().int().tolist()
