"""Task-aligned assignment (Feng et al., ICCV 2021) by Ultralytics' rules, with static shapes and no read on the host.

Each box claims the anchors inside it whose predictions fit it best. An anchor with several claims goes to the box
that its prediction overlaps most.
"""

from dataclasses import dataclass
from types import SimpleNamespace

import torch
from torch import Tensor
from ultralytics.utils.ops import xywh2xyxy, xyxy2xywh
from ultralytics.utils.tal import TaskAlignedAssigner

from sweep.models.anchors import Anchors
from sweep.training.overlap import complete_iou

SCORE_POWER, OVERLAP_POWER = 0.5, 6.0
EPS = 1e-9
# Pairs of box and anchor at a time. It bounds the memory on crowded images, and keeps a CPU's work in its cache.
PAIRS = {"cpu": 2**17, "cuda": 2**23}
LAST_INDEX = 2**31 - 1


@dataclass(frozen=True)
class Truth:
    """One entry for each row of the padded targets."""

    image: Tensor
    label: Tensor
    corners: Tensor  # in pixels
    reach: Tensor  # the corners within which it claims anchors, which lie further out for a small or thin box
    finest: Tensor  # the least stride of those anchors

    @classmethod
    def of(cls, targets: Tensor, extent: Tensor, strides: tuple[float, ...], bins: int, edition: int) -> "Truth":
        corners = xywh2xyxy(targets[:, 2:] * extent)
        middle, size = xyxy2xywh(corners).chunk(2, 1)
        is_real, least_side = corners.sum(1, keepdim=True) > 0, strides[:2][-1]
        if edition == 1:
            size, finest = size.clamp(min=least_side), torch.zeros_like(size[:, :1])
        else:
            head = SimpleNamespace(stride=strides, stride_val=least_side, reg_max=bins)
            finest = TaskAlignedAssigner.widen_thin_boxes(head, size, is_real)
        reach = xywh2xyxy(torch.cat([middle, size], 1)) * is_real
        return cls(targets[:, 0].long(), targets[:, 1].long(), corners, reach, finest)


@dataclass(frozen=True)
class Rule:
    claims: int  # anchors that a box claims
    one_each: bool  # whether a box then keeps only its best anchor


@torch.no_grad()
def assign(logits: Tensor, corners: Tensor, grid: Anchors, truth: Truth, rule: Rule) -> tuple[Tensor, Tensor]:
    """For each image and anchor: a row of `truth`, and the score to aim for, which is 0 for the background.

    `logits` is (images, classes, anchors), and `corners` is (images, 4, anchors), in pixels.
    """
    row, assigned = _owners(logits, corners, grid, truth, rule.claims)
    overlap = complete_iou(truth.corners[row], corners.mT).clamp(0).where(assigned, 0)
    fit = _fit(logits.gather(1, truth.label[row][:, None])[:, 0], overlap)

    def best_of_box(values: Tensor) -> Tensor:
        best = values.new_zeros(len(truth.label)).scatter_reduce_(0, row.flatten(), values.flatten(), "amax")
        return best[row]

    if rule.one_each:
        rank = _ranked(fit, torch.arange(row.numel(), device=row.device).view_as(row))
        return row, (fit * overlap / (fit + EPS)).where(rank == best_of_box(rank), 0)
    return row, fit * best_of_box(overlap) / (best_of_box(fit) + EPS)


def _owners(logits: Tensor, corners: Tensor, grid: Anchors, truth: Truth, claims: int) -> tuple[Tensor, Tensor]:
    """For each image and anchor: the row of the box that it goes to, and whether it goes to any."""
    (images, _, anchors), rows = logits.shape, torch.arange(len(truth.label), device=logits.device)
    centres = grid.centres * grid.strides

    most_overlapped = rows.new_zeros(images, anchors)
    places, claimants = [], []
    at_a_time = max(PAIRS[logits.device.type] // anchors, 1)
    for start in range(0, len(rows), at_a_time):
        part = slice(start, start + at_a_time)
        image, row, (left, top, right, bottom) = truth.image[part], rows[part, None], truth.reach[part].T[..., None]
        inside = (centres[0] > left) & (centres[0] < right) & (centres[1] > top) & (centres[1] < bottom)
        inside &= grid.strides >= truth.finest[part]
        overlap = complete_iou(truth.corners[part, None], corners[image].mT).clamp(0).where(inside, 0)
        most_overlapped.scatter_reduce_(0, image[:, None].expand_as(overlap), _ranked(overlap, row), "amax")
        claimed = _fit(logits[image, truth.label[part]], overlap).topk(claims).indices
        places.append(image[:, None] * anchors + claimed)
        claimants.append(row.where(inside.gather(1, claimed), -1))

    place, claimant = torch.cat(places).flatten(), torch.cat(claimants).flatten()
    last = rows.new_full((images * anchors,), -1).scatter_reduce_(0, place, claimant, "amax")
    first = last.scatter_reduce(0, place, claimant.where(claimant >= 0, LAST_INDEX), "amin")
    overlap_bits, winner = most_overlapped.flatten() >> 32, LAST_INDEX - (most_overlapped.flatten() & LAST_INDEX)
    owner = last.where(first == last, winner.where(overlap_bits > 0, -1))
    # The background points at any rows, spread out for the sake of a GPU's atomic writes.
    spare = torch.arange(len(owner), device=owner.device) % len(rows)
    return owner.where(owner >= 0, spare).view(images, anchors), (owner >= 0).view(images, anchors)


def _fit(logit: Tensor, overlap: Tensor) -> Tensor:
    return logit.sigmoid().pow(SCORE_POWER) * overlap.pow(OVERLAP_POWER)


def _ranked(values: Tensor, index: Tensor) -> Tensor:
    """Integers whose maximum names the highest value and, in a tie, the lowest index, in any order of writing.

    The bits of floats that are not negative sort as the floats do.
    """
    return values.view(torch.int32).long() << 32 | LAST_INDEX - index
