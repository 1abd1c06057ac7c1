"""An edition's training never changes. Much of it is imported, so the parity tests would not notice if it did.

The first edition's figures are those of Ultralytics 8.4.190, and the second's those of 8.4.277. If a later release
moves them, it needs an edition of its own.
"""

import pytest
import torch

from sweep.config.recipe import EDITIONS
from sweep.training.targets import pad_targets
from tests.support import plan_of, write_config, write_yolo
from tests.training.parts import learner_of, stock_targets, stream_of

NAMES = ("batches an update", "rate", "decay", "classes", "boxes", "sharpness", "loss")
FIGURES = {
    1: (8, 0.001429, 0.0487657, 59, 102.4733, 3.42011, 2308.720),
    2: (2, 0.000714, 0.8534483, 60, 106.7052, 3.94870, 2302.306),
}
RECIPE = {"imgsz": 128, "batch": 2, "nbs": 16, "epochs": 200, "degrees": 10, "shear": 3}


@pytest.mark.parametrize("edition", EDITIONS)
def test_edition_trains_as_its_release_did(edition, tmp_path):
    data = write_yolo(tmp_path / "data", names=["left eye", "right eye", "nose"])
    plan = plan_of(write_config(tmp_path / "c.yaml", data=str(data), train=RECIPE | {"edition": edition}))
    learner, stream = learner_of(plan, 0), stream_of(plan)
    batches = [stream.batch(step) for step in range(5)]
    images, targets = (torch.cat([getattr(batch, part) for batch in batches]) for part in ("images", "targets"))

    torch.manual_seed(0)
    features = [torch.empty(1, 0, 640 // stride, 640 // stride) for stride in (8, 16, 32)]
    outputs = {"boxes": torch.randn(1, 64, 8400), "scores": torch.randn(1, 3, 8400) - 2, "feats": features}
    small_wide_and_tall = torch.tensor([[100, 100, 9, 11], [320, 203, 400, 10], [411, 320, 20, 600]]) / 640
    truth = pad_targets(torch.zeros(3), torch.arange(3), small_wide_and_tall, 1)
    found = {
        "batches an update": learner.schedule.accumulation(learner.schedule.steps),
        "rate": learner.schedule.lr0,
        "decay": learner.ema.decay(100),
        "classes": targets[:, 1].sum().item(),
        "boxes": targets[:, 2:].sum().item(),
        "sharpness": 255 * images.diff().abs().mean().item(),
        "loss": learner.loss.parts(outputs, truth).sum().item(),
    }
    expected = dict(zip(NAMES, FIGURES[edition], strict=True))
    assert found.pop("sharpness") == pytest.approx(expected.pop("sharpness"), rel=0.01)  # processors round pixels apart
    assert found == pytest.approx(expected, rel=1e-4)


def test_mirrored_image_swaps_left_and_right_classes(tmp_path):
    data = write_yolo(tmp_path / "data", names=["left eye", "right eye", "nose"])

    def classes(fliplr):
        config = write_config(tmp_path / "c.yaml", data=str(data), train=RECIPE | {"fliplr": fliplr})
        return stock_targets(stream_of(plan_of(config)).batch(0).targets)["cls"].flatten().long()

    assert {0, 1} <= set(classes(0).tolist())
    assert classes(1).equal(torch.tensor([1, 0, 2])[classes(0)])


def test_editions_never_share_batches_or_a_baseline(tiny):
    first, second = (plan_of(tiny, train__edition=edition).runs[0] for edition in (1, 2))
    assert first.run_id != second.run_id
    assert first.spec.cohort != second.spec.cohort
    assert first.spec.group != second.spec.group
