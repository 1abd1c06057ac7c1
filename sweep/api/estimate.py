"""`plan --estimate`: the sweep's hours, memory and disk, from a few timed steps of each model."""

import time
from dataclasses import dataclass
from functools import partial

import psutil

from sweep.backends import local, supervisor, tasks
from sweep.backends.host import in_worker
from sweep.base.errors import GraphError
from sweep.config.changes import Replace
from sweep.config.spec import RunSpec
from sweep.planning import costs, shares
from sweep.planning.cutting import tasks_of
from sweep.planning.job import Timing
from sweep.planning.plan import Plan

# Shipping the weights and the last measurements take about as long as building this many models.
FINISH_BUILDS = 3


@dataclass(frozen=True)
class Forecast:
    seconds: float
    memory_bytes: int
    gpu_bytes: int
    disk_bytes: tuple[int, int]
    devices: str


def estimate_sweep(plan: Plan) -> Forecast:
    runs, job = plan.left(), plan.job
    start = time.monotonic()
    devices = local.check(job, runs, plan.config.device).devices
    start_up = time.monotonic() - start
    on_cpu = devices[0] == "cpu"

    def kind(spec: RunSpec) -> object:
        """Built-in gates change a step's time too little to be timed apart."""
        recipe = spec.recipe.model_dump_json(exclude={"lr0", "epochs", "box_iou"})
        return spec.dataset, spec.network, *spec.modules, *spec.of_kind(Replace), recipe

    by_kind: dict[object, list[RunSpec]] = {}
    for run in runs:
        by_kind.setdefault(kind(run.spec), []).append(run.spec)
    timings: dict[object, Timing] = {}
    for key, specs in by_kind.items():
        typical = next((spec for spec in specs if spec.changes), specs[0])
        try:
            timings[key] = in_worker(partial(tasks.time_run, job, typical, devices[0], None))
        except GraphError as error:
            timings[key] = in_worker(partial(tasks.time_run, job, typical, devices[0], str(error)))

    slots = plan.config.slots(len(devices))
    cut = shares.cut(tasks_of(job, runs), slots)
    loaders = supervisor.loader_count(job, devices[: len(cut)])
    epochs_done = [folder.status().epochs_done for folder in plan.store.folders(runs)]
    durations = []
    for share in cut:
        computing = making = 0.0
        images = {name: len(split) for name, split in job.dataset_of(runs[share[0]].spec).splits.items()}
        for index in share:
            timing, epochs = timings[kind(runs[index].spec)], runs[index].spec.recipe.epochs - epochs_done[index]
            epoch = timing.train_image * images["train"] + timing.validate_image * images["val"] + timing.save
            computing += (
                epochs * epoch + (1 + FINISH_BUILDS) * timing.build + timing.validate_image * images.get("test", 0)
            )
            making = max(making, epochs * timing.make_image * images["train"])
        durations.append(computing + making if on_cpu or not loaders else max(computing, making / loaders))
    timed = [shares.Task(index, 0, duration, 0) for index, duration in enumerate(durations)]
    seconds = start_up + shares.finish_time(timed, [[index] for index in range(len(cut))], slots)

    # A timed worker held one model. Each further one adds its state, and one copy of a state is in flight.
    further = max(
        costs.STATE_COPIES * sum(costs.weight_bytes(runs[i].spec, job.sources) for i in share) for share in cut
    )
    worker = max(timing.own_bytes for timing in timings.values()) + further
    worker += max(
        costs.loading_bytes(run.spec, job.dataset_of(run.spec).audit, loaders, pinned=not on_cpu) for run in runs
    )
    cached = sum(cache.bytes for cache in supervisor.image_caches(job, runs, devices[: len(cut)]).values())
    shared = max(timing.shared_bytes for timing in timings.values()) + cached + psutil.Process().memory_info().rss
    return Forecast(
        seconds=seconds,
        memory_bytes=shared + min(len(devices), len(cut)) * worker,
        gpu_bytes=0 if on_cpu else max(timing.gpu_bytes for timing in timings.values()) + further,
        disk_bytes=plan.disk_bytes(slots),
        devices=f"{slots} {'CPU cores' if on_cpu else 'GPUs'} like this machine's",
    )
