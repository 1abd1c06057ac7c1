import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sweep.config.metrics import METRICS
from sweep.data.dataset import Split
from sweep.data.opening import open_dataset
from sweep.training.scoring import Scorer
from tests.support import real_data


def split_of(image, classes, boxes, areas=None, crowd=None):
    boxes, count = np.array(boxes, float), max(image) + 1
    return Split(
        files=np.array([""] * count, object),
        digests=np.zeros((count, 32), np.uint8),
        sizes=np.full((count, 2), 640),
        image=np.array(image),
        classes=np.array(classes),
        boxes=boxes,
        areas=(boxes[:, 2:] - boxes[:, :2]).prod(1) if areas is None else np.array(areas, float),
        crowd=np.zeros(len(boxes), bool) if crowd is None else np.array(crowd, bool),
    )


def perfect(split):
    return np.column_stack([split.image, split.boxes, np.ones(len(split.image)), split.classes])


def pycocotools_aps(split, classes, detections):
    def xywh(box):
        return [box[0], box[1], box[2] - box[0], box[3] - box[1]]

    truth = COCO()
    columns = zip(split.image, split.classes, split.boxes, split.areas, split.crowd, strict=True)
    truth.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(split))],
        "categories": [{"id": index} for index in range(classes)],
        "annotations": [
            {"id": n, "image_id": int(i), "category_id": int(c), "bbox": xywh(b), "area": a, "iscrowd": int(crowd)}
            for n, (i, c, b, a, crowd) in enumerate(columns, 1)
        ],
    }
    truth.createIndex()
    found = [{"image_id": int(r[0]), "bbox": xywh(r[1:5]), "score": r[5], "category_id": int(r[6])} for r in detections]
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return list(evaluation.stats[:6])


def test_known_detections_get_the_published_values():
    folder = real_data("coco-eval")
    truth = json.loads((folder / "instances_val2014_100.json").read_text())
    images = {image: index for index, image in enumerate(sorted(image["id"] for image in truth["images"]))}
    classes = {category["id"]: index for index, category in enumerate(truth["categories"])}

    def columns(items):
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (item["bbox"] for item in items)]
        return [images[i["image_id"]] for i in items], [classes[i["category_id"]] for i in items], boxes

    items = truth["annotations"]
    split = split_of(*columns(items), [item["area"] for item in items], [item["iscrowd"] for item in items])
    found = json.loads((folder / "detections.json").read_text())
    image, category, boxes = columns(found)
    scores = Scorer(split, len(classes)).score(np.column_stack([image, boxes, [d["score"] for d in found], category]))
    expected = [0.504581, 0.696973, 0.572982, 0.585626, 0.519400, 0.501398]
    assert [getattr(scores, metric) for metric in METRICS] == pytest.approx(expected, abs=1e-6)


def test_roboflow_ground_truth_scores_one_against_itself():
    dataset = open_dataset(str(real_data("roboflow-coco")))
    assert Scorer(dataset.splits["val"], len(dataset.names)).score(perfect(dataset.splits["val"])).map == 1.0


def test_size_without_objects_is_not_reported_as_zero():
    scores = Scorer(split_of([0], [0], [[0, 0, 200, 200]]), 2).score(np.zeros((0, 7)))
    assert (scores.map, scores.ap_l, scores.ap_s, scores.ap_m, scores.classes[1]) == (0, 0, None, None, None)


def test_dense_image_is_not_capped_at_a_hundred_detections():
    split = split_of([0] * 150, [0] * 150, [[4 * n, 0, 4 * n + 3, 3] for n in range(150)])
    assert Scorer(split, 1).score(perfect(split)).map == 1.0


def test_class_precision_and_recall_are_exact_at_the_best_f1():
    split = split_of([0] * 7, [0] * 7, [[50 * n, 0, 50 * n + 40, 40] for n in range(7)])
    found = perfect(split)[:6]
    found[:, 5] = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4]
    found[1, 1:5] = [0, 300, 40, 340]  # one false alarm among five hits
    score = Scorer(split, 1).score(found).classes[0]
    assert (score.precision, score.recall) == pytest.approx((5 / 6, 5 / 7))
