"""Ultralytics' detection loss, for YOLOv8, YOLO11 and YOLO26, with static shapes and no read on the host.

It is taken over every anchor, and the background has weight 0 in the two box terms.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from ultralytics.nn.tasks import DetectionModel

from sweep.config.recipe import Recipe
from sweep.models.anchors import Anchors
from sweep.models.head import Outputs
from sweep.training.assign import Rule, Truth, assign
from sweep.training.overlap import OVERLAPS

ONE_TO_MANY, ONE_TO_ONE = Rule(claims=10, one_each=False), Rule(claims=7, one_each=True)
# Over a run, YOLO26 moves the loss's weight from its one-to-many head to its one-to-one head.
FIRST_ONE_TO_MANY_SHARE, LAST_ONE_TO_MANY_SHARE = 0.8, 0.1


class DetectionLoss:
    def __init__(self, model: DetectionModel, recipe: Recipe, class_weights: Tensor | None = None) -> None:
        """`box_iou` changes the box loss alone. The assignment always goes by CIoU."""
        device = next(model.parameters()).device
        self.strides: tuple[float, ...] = tuple(model.stride.tolist())
        self._recipe, self._box_overlap = recipe, OVERLAPS[recipe.box_iou]
        self._class_weights = None if class_weights is None else class_weights.to(device)[:, None]
        self._one_to_many_share = torch.full((), FIRST_ONE_TO_MANY_SHARE, device=device)

    def set_epoch(self, epoch: int) -> None:
        left = max(1 - epoch / max(self._recipe.epochs - 1, 1), 0)
        self._one_to_many_share.fill_(
            LAST_ONE_TO_MANY_SHARE + left * (FIRST_ONE_TO_MANY_SHARE - LAST_ONE_TO_MANY_SHARE)
        )

    def __call__(self, outputs: Outputs, targets: Tensor) -> tuple[Tensor, Tensor]:
        """What to differentiate, and the parts for the log."""
        parts = self.parts(outputs, targets)
        if "one2many" not in outputs:
            return parts.sum() * len(outputs["boxes"]), parts.detach()
        many, share = self._head(outputs["one2many"], targets, ONE_TO_MANY), self._one_to_many_share
        return (share * many + (1 - share) * parts).sum() * len(outputs["one2many"]["boxes"]), parts.detach()

    def parts(self, outputs: Outputs, targets: Tensor) -> Tensor:
        """The box, class and distance terms. Of two heads, the log has the one-to-one head's."""
        if "one2one" in outputs:
            return self._head(outputs["one2one"], targets, ONE_TO_ONE)
        return self._head(outputs, targets, ONE_TO_MANY)

    def _head(self, head: Outputs, targets: Tensor, rule: Rule) -> Tensor:
        anchors, logits = Anchors.of(head["feats"], self.strides), head["scores"]
        by_bin = head["boxes"].unflatten(1, (4, -1))
        bins = torch.arange(by_bin.shape[2], device=logits.device, dtype=logits.dtype)[:, None]
        if has_bins := len(bins) > 1:
            log_shares = by_bin.log_softmax(2)
            distances = (log_shares.exp() * bins).sum(2)
        else:
            distances = head["boxes"]
        corners = torch.cat([anchors.centres - distances[:, :2], anchors.centres + distances[:, 2:]], 1)

        truth = Truth.of(targets, anchors.extent, self.strides, len(bins), self._recipe.edition)
        row, weight = assign(logits, corners.detach() * anchors.strides, anchors, truth, rule)
        wanted = truth.corners[row].mT / anchors.strides
        wanted_distances = torch.cat([anchors.centres - wanted[:, :2], wanted[:, 2:] - anchors.centres], 1)

        classes = torch.arange(logits.shape[1], device=logits.device)[:, None]
        scores = weight[:, None].where(truth.label[row][:, None] == classes, 0)
        class_loss = binary_cross_entropy_with_logits(logits, scores, self._class_weights, reduction="sum")
        # The background's boxes stay out, since a weight of 0 would not cancel a gradient that is not finite.
        box_loss = 1 - self._box_overlap(corners.where(weight[:, None] > 0, wanted).mT, wanted.mT)
        if has_bins:  # cross-entropy with the two bins on either side of the true distance
            within = wanted_distances.clamp(0, len(bins) - 1.01)[:, :, None]
            distance_loss = -(log_shares * (within - bins).abs_().neg_().add_(1).clamp_(0)).sum(2).mean(1)
        else:
            distance_loss = ((distances - wanted_distances).abs() * anchors.strides / anchors.extent[:, None]).mean(1)
        parts = [
            self._recipe.box * (box_loss.where(weight > 0, 0) * weight).sum(),
            self._recipe.cls * class_loss,
            self._recipe.dfl * (distance_loss * weight).sum(),
        ]
        return torch.stack(parts) / weight.sum().clamp(min=1)
