"""A worker for each share, on whichever of this machine's devices is free, and another if it dies."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import wait

from sweep.backends import tasks
from sweep.backends.budget import Meter
from sweep.backends.monitor import TICK_SECONDS
from sweep.backends.processes import Child
from sweep.backends.serving import Caller
from sweep.base import machine
from sweep.base.errors import GraphError, StorageError, SweepError
from sweep.config.spec import Run
from sweep.data.image_cache import ImageCache, cache_budget
from sweep.planning import costs
from sweep.planning.job import Assignment, Job, Share
from sweep.store.sweep_folder import SweepStore

MAX_RESTARTS = 2
MAX_LOADERS = 16


@dataclass(frozen=True)
class _Attempt:
    share: Share
    restarts: int = 0
    why_eager: str | None = None


def loader_count(job: Job, devices: Sequence[str]) -> int:
    """GPUs share the cores. On a CPU each worker makes its own batches, since every core has a worker."""
    if job.loading.workers is not None:
        return job.loading.workers
    return 0 if devices[0] == "cpu" else min(max(machine.cores() // len(devices) - 1, 1), MAX_LOADERS)


def image_caches(job: Job, runs: Sequence[Run], devices: Sequence[str]) -> dict[str, ImageCache]:
    """By the datasets' fingerprints."""
    reserved = devices.count("cpu") * max(costs.cpu_worker_bytes(run.spec, job.sources) for run in runs)
    budget, caches = cache_budget(reserved) if job.loading.cache else 0, {}
    for fingerprint, dataset in job.datasets.items():
        sizes = [run.spec.recipe.imgsz for run in runs if run.spec.dataset == fingerprint]
        caches[fingerprint] = ImageCache(dataset, sizes, budget)
        budget -= caches[fingerprint].bytes
    return caches


def supervise(job: Job, shares: Sequence[Share], devices: Sequence[str], caller: Caller) -> None:
    """In the host."""
    stop = caller.stop
    store = SweepStore(job.out)
    meter = Meter(store)
    working = devices[: len(shares)]
    caches = image_caches(job, [run for share in shares for run in share], working)
    loaders = loader_count(job, working)
    queue, free = deque(map(_Attempt, shares)), deque(devices)
    busy: dict[Child[None], tuple[_Attempt, str]] = {}
    try:
        while busy or (queue and not stop()):
            while queue and free and not stop():
                attempt, device = queue.popleft(), free.popleft()
                cache = caches[attempt.share[0].spec.dataset]
                work = Assignment(job, attempt.share, device, loaders, cache, stop, attempt.why_eager)
                busy[Child(partial(tasks.train_share, work))] = attempt, device
            ready = wait([end for child in busy for end in (child.reply, child.process.sentinel)], TICK_SECONDS)
            meter.tick({device for _, device in busy.values()})
            for child in [child for child in busy if child.reply in ready or child.process.sentinel in ready]:
                attempt, device = busy.pop(child)
                free.append(device)
                try:
                    child.result()
                except StorageError:
                    raise
                except SweepError as error:
                    if not stop():
                        queue.extendleft(reversed(_after_death(attempt, error, store)))
            if store.stop_requested or meter.is_spent:
                stop.set()
    finally:
        for child in busy:
            child.kill()
    meter.store()


def _after_death(attempt: _Attempt, error: SweepError, store: SweepStore) -> list[_Attempt]:
    """Try the share again, and at last each run alone, so that only the run that kills its worker fails."""
    left = [folder for folder in store.folders(attempt.share) if not folder.has_ended]
    for folder in left:
        folder.log("\n".join([str(error), *getattr(error, "__notes__", [])]))
    again = replace(attempt, share=tuple(folder.run for folder in left))
    if left and isinstance(error, GraphError) and not attempt.why_eager:
        return [replace(again, why_eager=str(error))]
    if left and attempt.restarts < MAX_RESTARTS:
        is_last = attempt.restarts + 1 == MAX_RESTARTS  # a graph may be what kills it
        why_eager = attempt.why_eager or (f"{error} while they were in use" if is_last else None)
        return [replace(again, restarts=attempt.restarts + 1, why_eager=why_eager)]
    if len(attempt.share) > 1:
        return [replace(attempt, share=(folder.run,)) for folder in left]
    for folder in left:
        folder.write_failure(f"{error}, and again after each restart")
    return []
