"""Our loss is Ultralytics' own, in value and gradient."""

from functools import cache
from types import SimpleNamespace

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.utils._pytree import tree_leaves
from ultralytics.nn.tasks import DetectionModel

from sweep.config.recipe import Recipe
from sweep.training import assign
from sweep.training.loss import DetectionLoss
from sweep.training.targets import pad_targets, padded_rows
from tests.training.parts import stock_targets

CLASSES, HEIGHT, WIDTH = 3, 96, 160
RECIPE = Recipe(epochs=5)


@cache
def model_of(family):
    model = DetectionModel(f"{family}n.yaml", nc=CLASSES, verbose=False)
    model.args, model.class_weights = SimpleNamespace(**RECIPE.model_dump()), torch.tensor([0.5, 1.0, 1.5])
    return model


def made_up(family, counts, seed, width=WIDTH):
    """A head's outputs and targets, with tiny boxes, boxes that overlap, and one box twice."""
    torch.manual_seed(seed)
    features = [torch.empty(len(counts), 0, HEIGHT // stride, width // stride) for stride in (8, 16, 32)]
    anchors = sum(level.shape[2] * level.shape[3] for level in features)

    def head():
        if family == "yolo26":
            boxes = 1.5 + torch.randn(len(counts), 4, anchors)
        else:
            boxes = (torch.randn(len(counts), 4, 16, anchors) - 0.5 * torch.arange(16)[:, None]).flatten(1, 2)
        scores = torch.randn(len(counts), CLASSES, anchors) - 2
        return {"boxes": boxes.requires_grad_(), "scores": scores.requires_grad_(), "feats": features}

    images = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    boxes = torch.cat([torch.rand(len(images), 2), torch.rand(len(images), 2) ** 2 * 0.7 + 0.01], 1)
    boxes[1:2] = boxes[:1]
    targets = pad_targets(images, torch.randint(CLASSES, images.shape), boxes, len(counts))
    return ({"one2many": head(), "one2one": head()} if family == "yolo26" else head()), targets


def gradients(total, outputs):
    return torch.autograd.grad(total, [leaf for leaf in tree_leaves(outputs) if leaf.requires_grad])


@pytest.mark.parametrize("family", ["yolov8", "yolo11", "yolo26"])
@settings(max_examples=25)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=4), st.integers(0, 10**6), st.integers(0, 4), st.just(WIDTH))
@example([0, 0], 0, 0, WIDTH)
@example([0, 700, 1], 0, 2, WIDTH)
@example([40, 40], 0, 0, 1280)  # long and thin boxes, which go to the coarser levels
def test_loss_and_gradients_are_the_stock_ones(family, counts, seed, epoch, width):
    model, (outputs, targets) = model_of(family), made_up(family, counts, seed, width)
    ours, stock = DetectionLoss(model, RECIPE, model.class_weights), model.init_criterion()
    ours.set_epoch(epoch)
    for _ in range(epoch if family == "yolo26" else 0):
        stock.update()
    total, parts = ours(outputs, targets)
    stock_total, stock_parts = stock(outputs, stock_targets(targets))
    torch.testing.assert_close(parts, torch.stack([*stock_parts.values()]), rtol=2e-5, atol=1e-7)
    torch.testing.assert_close(total, stock_total.sum(), rtol=2e-5, atol=1e-7)
    torch.testing.assert_close(gradients(total, outputs), gradients(stock_total.sum(), outputs), rtol=1e-3, atol=1e-5)


def test_loss_is_the_same_however_many_boxes_are_taken_at_a_time(monkeypatch):
    loss, (outputs, targets) = DetectionLoss(model_of("yolo11"), RECIPE), made_up("yolo11", [30, 50], 1)
    whole = loss.parts(outputs, targets)
    monkeypatch.setitem(assign.PAIRS, "cpu", 1000)
    torch.testing.assert_close(loss.parts(outputs, targets), whole, rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", ["giou", "diou", "eiou", "siou"])
def test_another_box_loss_changes_the_box_term_alone(name):
    model, (outputs, targets) = model_of("yolo11"), made_up("yolo11", [5, 9], 2)
    usual = DetectionLoss(model, RECIPE).parts(outputs, targets)
    total, other = DetectionLoss(model, Recipe(box_iou=name))(outputs, targets)
    assert (other != usual).tolist() == [True, False, False]
    assert all(gradient.isfinite().all() for gradient in gradients(total, outputs))


@given(st.integers(0, 10**6))
def test_padding_has_few_sizes_and_wastes_under_half(boxes):
    rows = padded_rows(boxes)
    assert rows.bit_count() == 1
    assert boxes <= rows <= max(2 * boxes - 1, 64)
