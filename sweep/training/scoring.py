"""The one evaluator: COCO's protocol, in the original images' pixels."""

import numpy as np
from hotcoco import COCO, COCOeval
from numpy.typing import NDArray

from sweep.data.dataset import Split
from sweep.store.records import ClassScore, Scores

IOU_50, IOU_75 = 0, 5
FINE_RECALLS = np.linspace(0, 1, 2001)


class Scorer:
    def __init__(self, split: Split, classes: int) -> None:
        counts = split.counts(classes)
        self.limit, self._objects = counts.detection_limit, counts.by_class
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
        columns = [detections[:, 0] + 1, _as_xywh(detections[:, 1:5]), detections[:, 5], detections[:, 6] + 1]
        found = self._truth.load_res(np.column_stack(columns))
        precision = self._precision(found)
        overall = precision[..., 0]
        curves = self._precision(found, iou_thrs=[0.5], rec_thrs=FINE_RECALLS.tolist())[0, :, :, 0]
        return Scores(
            map=_mean(overall),
            map50=_mean(overall[IOU_50]),
            map75=_mean(overall[IOU_75]),
            ap_s=_mean(precision[..., 1]),
            ap_m=_mean(precision[..., 2]),
            ap_l=_mean(precision[..., 3]),
            classes=tuple(
                _class_score(overall[..., index], curves[:, index], objects) if objects else None
                for index, objects in enumerate(self._objects)
            ),
        )

    def _precision(self, found: COCO, **settings: list[float]) -> NDArray[np.float64]:
        """By IoU threshold, recall, class and size (all, small, medium, large); -1 where there are no objects."""
        evaluation = COCOeval(self._truth, found, "bbox")
        for name, value in {"max_dets": [self.limit], **settings}.items():
            setattr(evaluation.params, name, value)
        evaluation.evaluate()
        evaluation.accumulate()
        assert evaluation.eval is not None
        return np.asarray(evaluation.eval["precision"])[..., -1]


def _as_xywh(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def _mean(precision: NDArray[np.float64]) -> float | None:
    defined = precision[precision > -1]
    return float(defined.mean()) if defined.size else None


def _class_score(precision: NDArray[np.float64], curve: NDArray[np.float64], objects: int) -> ClassScore:
    """Precision and recall are those at the best F1 on the class's curve at IoU 0.5."""
    recalls = np.ceil(FINE_RECALLS * objects - 1e-9) / objects  # only whole objects are found
    best = int(np.argmax(curve * recalls / np.maximum(curve + recalls, 1e-12)))
    ap50 = precision[IOU_50].mean()
    return ClassScore(ap=precision.mean(), ap50=ap50, precision=curve[best], recall=abs(recalls[best]))
