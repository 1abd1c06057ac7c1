"""The end of a run: weights that ship, the last measurements, and the result that marks it done."""

from sweep.base.files import write_atomically
from sweep.data.image_cache import ImageCache
from sweep.models.head import has_two_heads
from sweep.models.shipping import weights_file
from sweep.store.records import Result, Scores
from sweep.store.run_folder import RunFolder
from sweep.store.sweep_folder import SweepStore
from sweep.training import measure
from sweep.training.checkpoint import Checkpoints
from sweep.training.evaluate import Evaluation
from sweep.training.learner import Learner
from sweep.training.review import review
from sweep.training.scoring import Scorer
from sweep.training.stream import ValidationStream


def finish(learner: Learner, checkpoints: Checkpoints, folder: RunFolder, cache: ImageCache, store: SweepStore) -> None:
    spec, model, history = learner.spec, learner.ema.ema, checkpoints.history
    sha256 = measure.weights_sha256(model.state_dict())
    write_atomically(folder.weights("last"), weights_file(model, spec))
    model.load_state_dict(checkpoints.best_weights)
    write_atomically(folder.weights("best"), weights_file(model, spec))

    val = cache.images("val", spec.recipe.imgsz)
    gates, maps = measure.observe_gates(model, val, learner.compute)
    if gates:
        folder.write_gate_maps(maps)
    fused = measure.for_inference(model)
    learner.compute.place(fused)
    latency, yardstick = measure.latencies_ms(fused, spec.recipe.imgsz, learner.compute)
    result = Result(
        params=measure.count_parameters(model),
        gflops=measure.gflops(fused, spec.recipe.imgsz),
        best_epoch=history.best_epoch,
        best=history.best_scores,
        map_last=history.epochs[-1]["map"],
        test=_score_test_split(learner, cache) if "test" in cache.dataset.splits else None,
        weights_sha256=sha256,
        optimizer=learner.schedule.name,
        lr0=learner.schedule.lr0,
        latency_ms=latency,
        yardstick_ms=yardstick,
        seconds=round(sum(row["seconds"] for row in history.epochs), 2),
        gates=gates,
        fresh_share=model.fresh_share,
        loaded_share=model.loaded_share,
        has_two_heads=has_two_heads(model),
        environments=history.environments,
    )
    review(fused, folder, val, learner.compute, store)
    folder.write_result(result)
    folder.log(f"done: mAP50-95 {result.best.map:.4f} at epoch {result.best_epoch}")


def _score_test_split(learner: Learner, cache: ImageCache) -> Scores:
    images = cache.images("test", learner.spec.recipe.imgsz)
    scorer = Scorer(images.split, len(cache.dataset.names))
    evaluation = Evaluation(learner, images.split, scorer.limit)
    for batch in ValidationStream(images, learner.spec, learner.compute, workers=0):
        evaluation.add(batch)
    return scorer.score(evaluation.detections())
