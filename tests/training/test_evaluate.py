import json

import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.utils.nms import non_max_suppression

from sweep.config.metrics import METRICS
from sweep.config.recipe import Recipe
from sweep.data import demo
from sweep.data.pixels import encode
from sweep.training.device import Compute, offer_profile
from sweep.training.evaluate import Evaluation
from sweep.training.scoring import Scorer
from sweep.training.stream import ValidationStream
from sweep.training.suppress import candidates, suppress
from tests.support import plan_of, rows, run_folder, write, write_yolo
from tests.training.parts import images_of, learner_of
from tests.training.test_scoring import pycocotools_aps


def detections_of(trained, plan):
    compute = Compute(torch.device("cpu"), offer_profile("cpu"))
    learner, images = learner_of(plan, 0, compute), images_of(plan, "val")
    learner.ema.ema.load_state_dict(YOLO(run_folder(trained, "yolo11n-baseline-s0") / "best.pt").model.state_dict())
    evaluation = Evaluation(learner, images.split, 100)
    for batch in ValidationStream(images, learner.spec, compute, workers=0):
        evaluation.add(batch)
    return images.split, evaluation.detections()


def test_reported_aps_are_pycocotools_on_the_shipped_weights(trained):
    split, detections = detections_of(trained, plan_of(trained))
    reported = [float(rows(trained / "runs.csv")[0][metric]) for metric in METRICS]
    assert min(reported) > 0.1
    assert reported == pytest.approx(pycocotools_aps(split, 3, detections), abs=1e-6)


def test_best_epoch_is_the_highest_row(trained):
    folder = run_folder(trained, "yolo11n-ca-r8-s0")
    result, maps = (
        json.loads((folder / "result.json").read_text()),
        [float(r["map"]) for r in rows(folder / "epochs.csv")],
    )
    assert (result["best"]["map"], result["map_last"]) == (max(maps), maps[-1])
    assert maps[result["best_epoch"] - 1] == max(maps)


def test_boxes_return_to_the_pixels_of_wide_and_tall_images(trained, tmp_path):
    write_yolo(tmp_path, train=2, val=1)
    random = np.random.default_rng(5)
    for index in range(12):  # two plates side by side or one above the other, enlarged three times
        axis = index % 2
        plates = [demo.draw_plate(random) for _ in range(2)]
        lines = []
        for place, (_, labels) in enumerate(plates):
            for kind, *box in map(str.split, labels):
                box = [float(value) for value in box]
                box[1 - axis], box[3 - axis] = (box[1 - axis] + place) / 2, box[3 - axis] / 2
                lines.append(f"{kind} {' '.join(map(str, box))}\n")
        pixels = np.concatenate([plate for plate, _ in plates], axis).repeat(3, 0).repeat(3, 1)
        write(tmp_path / f"images/val/val{index}.png", encode(pixels, ".png"))
        write(tmp_path / f"labels/val/val{index}.txt", "".join(lines))
    split, detections = detections_of(trained, plan_of(trained, data=str(tmp_path), train__imgsz=256, train__batch=2))
    assert set(map(tuple, split.sizes.tolist())) == {(672, 1152), (1344, 576)}
    assert Scorer(split, 3).score(detections).map50 > 0.5


@pytest.mark.parametrize(
    "settings", [{}, {"agnostic_nms": True}, {"conf": 0.9, "iou": 0.3}, {"max_det": 5}, {"conf": 1.0}], ids=str
)
def test_batch_gets_the_detections_of_stock_suppression(settings):
    """An image without a candidate, a sparse one, and one with more than suppression takes on."""
    recipe, chance = Recipe(**settings), torch.Generator().manual_seed(0)
    boxes = 20 + 200 * torch.rand(3, 4, 4200, generator=chance)
    scores = (torch.randperm(3 * 8 * 4200, generator=chance) / (3 * 8 * 4200)).view(3, 8, 4200)  # no ties
    scores[0], scores[1, :, 40:] = 0, 0
    predictions = torch.cat([boxes, scores], 1)
    options = {"agnostic": recipe.agnostic_nms, "multi_label": True, "max_det": recipe.max_det, "max_time_img": 60}
    expected = non_max_suppression(predictions.clone(), recipe.conf, recipe.iou, **options)
    for ours, theirs in zip(candidates(predictions, recipe.conf).numpy(), expected, strict=True):
        np.testing.assert_array_equal(suppress(ours, recipe, recipe.max_det), theirs.numpy())
