"""The end of a run: weights that ship, the last measurements, and the result that marks it done."""

import io

import torch
import ultralytics
from ultralytics.nn.tasks import DetectionModel

from sweep.data.pixels import encode, resize
from sweep.files import write_atomically
from sweep.image_cache import ImageCache, SplitImages
from sweep.records import Result, Scores
from sweep.scoring import Scorer
from sweep.spec import RunSpec
from sweep.store import RunFolder, SweepStore
from sweep.yolo import measure
from sweep.yolo.checkpoint import Ledger
from sweep.yolo.evaluate import Evaluation
from sweep.yolo.learner import Learner
from sweep.yolo.model import standalone
from sweep.yolo.stream import ValidationStream

SAMPLE_SIDE = 256


def weights_file(model: DetectionModel, spec: RunSpec) -> bytes:
    """What `YOLO(path)` loads. It stays in fp32, so that it is the very model that was scored."""
    args = {"task": "detect", "imgsz": spec.train.imgsz, **({} if spec.train.nms else {"nms": False})}
    content = io.BytesIO()
    torch.save({"model": standalone(model), "train_args": args, "version": ultralytics.__version__}, content)
    return content.getvalue()


def finish(learner: Learner, ledger: Ledger, folder: RunFolder, cache: ImageCache, store: SweepStore) -> None:
    spec, model, history = learner.spec, learner.ema.ema, ledger.history
    sha256 = measure.weights_sha256(model.state_dict())
    write_atomically(folder.weights("last"), weights_file(model, spec))
    model.load_state_dict(ledger.best_weights)
    write_atomically(folder.weights("best"), weights_file(model, spec))

    val = cache.images("val", spec.train.imgsz)
    gates, maps = measure.observe_gates(model, val, learner.compute)
    if gates:
        folder.write_gate_maps(maps)
        _write_samples(val, store, spec.dataset)
    fused = measure.for_inference(model)
    learner.compute.place(fused)
    result = Result(
        params=measure.count_parameters(model),
        gflops=measure.gflops(fused, spec.train.imgsz),
        best_epoch=history.best_epoch,
        best=history.best_scores,
        map_last=history.epochs[-1]["map"],
        test=_score_test_split(learner, cache) if "test" in cache.dataset.splits else None,
        weights_sha256=sha256,
        optimizer=learner.schedule.name,
        lr0=learner.schedule.lr0,
        latency_ms=measure.latency_ms(fused, spec.train.imgsz, learner.compute),
        seconds=round(sum(row["seconds"] for row in history.epochs), 2),
        gates=gates,
        environments=history.environments,
    )
    folder.write_result(result)
    folder.log(f"done: mAP50-95 {result.best.map:.4f} at epoch {result.best_epoch}")


def _score_test_split(learner: Learner, cache: ImageCache) -> Scores:
    images = cache.images("test", learner.spec.train.imgsz)
    scorer = Scorer(images.split, len(cache.dataset.names))
    evaluation = Evaluation(learner, images.split, scorer.limit)
    for batch in ValidationStream(images, learner.spec.train, learner.compute, workers=0):
        evaluation.add(batch)
    return scorer.score(evaluation.detections())


def _write_samples(images: SplitImages, store: SweepStore, fingerprint: str) -> None:
    """Small copies of the images under the gate maps, so that a report needs no dataset."""
    for index in range(min(len(images.split), measure.SAMPLE_IMAGES)):
        if not (file := store.sample_file(fingerprint, index)).exists():
            width, height = (images.sizes[index] * SAMPLE_SIDE // images.sizes[index].max()).clip(1).tolist()
            write_atomically(file, encode(resize(images[index], width, height), ".jpg"))
