"""The one evaluator: COCO's protocol, in the original images' pixels."""

import numpy as np
from hotcoco import COCO, COCOeval
from numpy.typing import NDArray

from sweep.data.dataset import Split
from sweep.records import ClassScore, Scores

RECALLS = np.linspace(0, 1, 101)
IOU_50, IOU_75 = 0, 5


class Scorer:
    def __init__(self, split: Split, classes: int) -> None:
        self.limit = split.counts(classes).detection_limit
        self._truth = COCO.from_arrays(
            [{"id": i + 1, "width": w, "height": h} for i, (w, h) in enumerate(split.sizes.tolist())],
            [{"id": index + 1, "name": str(index)} for index in range(classes)],
            split.image + 1,
            split.classes + 1,
            _as_xywh(split.boxes),
            ids=np.arange(len(split.boxes)) + 1,  # the protocol takes a match to id 0 for a miss
            area=split.areas,
            iscrowd=split.crowd.astype(np.int64),
        )

    def score(self, detections: NDArray[np.float64]) -> Scores:
        """`detections` has rows of image index, x1, y1, x2, y2, confidence, class."""
        rows = np.column_stack(
            [detections[:, 0] + 1, _as_xywh(detections[:, 1:5]), detections[:, 5], detections[:, 6] + 1]
        )
        evaluation = COCOeval(self._truth, self._truth.load_res(rows), "bbox")
        evaluation.params.max_dets = [self.limit]
        evaluation.evaluate()
        evaluation.accumulate()
        assert evaluation.eval is not None
        # IoU threshold, recall, class, size (all, small, medium, large); -1 where there are no objects
        precision = np.asarray(evaluation.eval["precision"])[..., -1]
        overall = precision[..., 0]
        return Scores(
            map=_mean(overall),
            map50=_mean(overall[IOU_50]),
            map75=_mean(overall[IOU_75]),
            ap_s=_mean(precision[..., 1]),
            ap_m=_mean(precision[..., 2]),
            ap_l=_mean(precision[..., 3]),
            classes=tuple(_class_score(overall[..., index]) for index in range(overall.shape[-1])),
        )


def _as_xywh(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def _mean(precision: NDArray[np.float64]) -> float | None:
    defined = precision[precision > -1]
    return float(defined.mean()) if defined.size else None


def _class_score(precision: NDArray[np.float64]) -> ClassScore | None:
    """Precision and recall are those at the best F1 on the class's curve at IoU 0.5."""
    if precision[0, 0] < 0:
        return None
    curve = precision[IOU_50]
    best = int(np.argmax(curve * RECALLS / np.maximum(curve + RECALLS, 1e-12)))
    return ClassScore(ap=precision.mean(), ap50=curve.mean(), precision=curve[best], recall=RECALLS[best])
