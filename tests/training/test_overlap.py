"""Each box loss against torchvision's, or against its paper's formula."""

import math

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torchvision import ops

from sweep.training.overlap import OVERLAPS

places, sides = st.floats(0, 20), st.floats(0.5, 20)
boxes = st.tuples(places, places, sides, sides)  # the centre and the size


def corners(box):
    x, y, w, h = box
    return torch.tensor([[x - w / 2, y - h / 2, x + w / 2, y + h / 2]], dtype=torch.float64)


def parts(a, b):
    both = torch.cat([corners(a), corners(b)])
    return ops.box_iou(corners(a), corners(b)).item(), *(both[:, 2:].amax(0) - both[:, :2].amin(0)).tolist()


def eiou_loss(a, b):
    iou, cw, ch = parts(a, b)
    distance = math.dist(a[:2], b[:2]) ** 2 / (cw**2 + ch**2)
    return 1 - iou + distance + (a[2] - b[2]) ** 2 / cw**2 + (a[3] - b[3]) ** 2 / ch**2


def siou_loss(a, b):
    (iou, cw, ch), dx, dy = parts(a, b), b[0] - a[0], b[1] - a[1]
    angle = 1 - 2 * math.sin(math.asin(abs(dy) / math.hypot(dx, dy)) - math.pi / 4) ** 2
    distance = sum(1 - math.exp(-(2 - angle) * rho) for rho in ((dx / cw) ** 2, (dy / ch) ** 2))
    shape = sum((1 - math.exp(-abs(a[i] - b[i]) / max(a[i], b[i]))) ** 4 for i in (2, 3))
    return 1 - iou + (distance + shape) / 2


def of_library(loss):
    return lambda a, b: loss(corners(a), corners(b)).item()


ORACLES = {
    "ciou": of_library(ops.complete_box_iou_loss),
    "giou": of_library(ops.generalized_box_iou_loss),
    "diou": of_library(ops.distance_box_iou_loss),
    "eiou": eiou_loss,
    "siou": siou_loss,
}


@pytest.mark.parametrize("name", OVERLAPS)
@given(boxes, boxes)
def test_box_loss_is_its_definition(name, a, b):
    assume(math.dist(a[:2], b[:2]) > 0.05)
    assert 1 - OVERLAPS[name](corners(a), corners(b)).item() == pytest.approx(ORACLES[name](a, b), abs=1e-4)


@pytest.mark.parametrize("name", OVERLAPS)
def test_perfect_box_has_no_loss_and_a_finite_gradient(name):
    box = corners((5, 5, 3, 2)).float().requires_grad_()
    overlap = OVERLAPS[name](box, box.detach())
    assert overlap.item() == pytest.approx(1, abs=1e-5)
    assert torch.autograd.grad(overlap, box)[0].isfinite().all()
