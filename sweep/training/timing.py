"""A few real steps of a run, timed for `plan --estimate`. Nothing of them is kept."""

import io
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import islice

import psutil
import torch

from sweep.config.spec import RunSpec
from sweep.data.image_cache import SplitImages
from sweep.planning.job import Job, Timing
from sweep.training.device import Compute
from sweep.training.evaluate import Evaluation
from sweep.training.graphs import Recorder, recorder_for
from sweep.training.learner import Learner
from sweep.training.scoring import Scorer
from sweep.training.stream import TrainingStream, ValidationStream

STEPS = 4
MULTI_SCALE_STEPS = 12
VALIDATION_BATCHES = 2
SAMPLE_CACHE_BYTES = 2**28


def time_run(job: Job, spec: RunSpec, device: str, why_eager: str | None = None) -> Timing:
    compute = Compute.start(device, deterministic=spec.recipe.deterministic)

    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        compute.synchronize()
        return time.perf_counter() - start

    recipe, dataset = spec.recipe, job.dataset_of(spec)
    budget = SAMPLE_CACHE_BYTES if job.loading.cache else 0
    train, val = (SplitImages(dataset.splits[name], recipe.imgsz, budget) for name in ("train", "val"))
    start = time.perf_counter()
    graphs = recorder_for(recipe) if compute.is_cuda and not why_eager else None
    learner = Learner(spec, dataset.audit, job.sources, compute, graphs if isinstance(graphs, Recorder) else None)
    building = time.perf_counter() - start

    stream = TrainingStream(train, dataset.names, spec, compute, workers=0)
    first = stream.batch(0)
    making = seconds(partial(stream.batch, 0)) / len(first.images)  # the second time, its images are cached
    for _ in range(2):  # on a GPU, the second step records the graphs
        learner.train_step(first)
    if recipe.multi_scale:
        batches = [stream.batch(step) for step in range(min(MULTI_SCALE_STEPS, learner.schedule.steps))]
        stepping = sum(seconds(partial(learner.train_step, b)) for b in batches) / sum(len(b.images) for b in batches)
    else:
        step = statistics.median(seconds(partial(learner.train_step, first)) for _ in range(STEPS))
        stepping = step / len(first.images)

    scorer = Scorer(val.split, len(dataset.names))
    batches = list(islice(ValidationStream(val, spec, compute, workers=0), VALIDATION_BATCHES))
    for _ in range(2):
        evaluation = Evaluation(learner, val.split, scorer.limit)
        validating = sum(seconds(partial(evaluation.add, batch)) for batch in batches)
    validating += seconds(lambda: scorer.score(evaluation.detections()))
    memory = psutil.Process().memory_full_info()
    return Timing(
        build=building,
        make_image=making,
        train_image=stepping,
        validate_image=validating / sum(len(batch.images) for batch in batches),
        save=seconds(lambda: torch.save(learner.state(), io.BytesIO())),
        own_bytes=memory.uss,
        shared_bytes=memory.rss - memory.uss,
        gpu_bytes=torch.cuda.max_memory_reserved() if compute.is_cuda else 0,
    )
