"""What can only be checked with torch, checked before anything trains."""

from collections.abc import Sequence

import torch

from sweep.base import machine
from sweep.base.errors import InputError
from sweep.config.changes import Replace
from sweep.config.spec import RunSpec
from sweep.planning import costs
from sweep.planning.job import Checked, Job
from sweep.planning.shares import MAX_SHARE
from sweep.training.assign import PAIRS
from sweep.training.device import Compute, is_out_of_memory, resolve_devices
from sweep.training.evaluate import Evaluation
from sweep.training.learner import Learner
from sweep.training.stream import Batch
from sweep.training.targets import pad_targets
from sweep.training.trying import try_model

# Room for the fragments that several models leave in the allocator.
SPARE_SHARE_OF_GPU = 0.03


def check(job: Job, specs: Sequence[RunSpec], request: str | None) -> Checked:
    """A `request` of None checks the models alone, on the CPU, as on a cluster's login node."""
    devices = resolve_devices(request) if request else []
    on_gpu = bool(devices) and "cpu" not in devices
    device = min(devices, key=lambda device: torch.cuda.mem_get_info(device)[0]) if on_gpu else "cpu"
    compute = Compute.start(device, deterministic=specs[0].recipe.deterministic)
    suspects = {kind: spec for spec in reversed(specs) if (kind := _what_may_fail(spec))}
    notes = [note for spec in reversed(suspects.values()) for note in try_model(spec, job, compute)]
    if on_gpu:
        check_memory(job, specs, device)
    elif devices:  # a worker on each core, but no more than the memory holds
        hungriest = max(costs.cpu_worker_bytes(spec, job.sources) for spec in specs)
        devices = devices[: max(machine.free_memory() // hungriest, 1)]
    return Checked(devices, list(dict.fromkeys(notes)))


def _what_may_fail(spec: RunSpec) -> tuple[object, ...]:
    """Equal for runs that pass or fail together. Stock layers with built-in gates are known to work."""
    recipe, replaced = spec.recipe, tuple(spec.of_kind(Replace))
    building = spec.base_network, spec.network, replaced, recipe.pretrained, recipe.freeze
    if spec.modules or spec.network.model_file:
        return *building, *spec.inserts, spec.dataset, recipe.batch, recipe.imgsz, recipe.multi_scale, recipe.amp
    return building if replaced or recipe.pretrained or recipe.freeze else ()


def check_memory(job: Job, specs: Sequence[RunSpec], device: str) -> None:
    """Step and validate the grid's hungriest runs at their worst, beside as much state as a share can hold.

    CUDA graphs are not counted: a worker records them only into spare memory, and gives them up if that runs out.
    """

    def appetite(spec: RunSpec) -> tuple[float, int, int]:
        side = spec.recipe.training_sizes()[-1] / spec.recipe.imgsz
        gates = sum(len(change.layers) for change in spec.inserts)
        return costs.stock_size(spec, job.sources)[1] * side**2 * spec.recipe.batch, gates, -len(spec.recipe.freeze)

    compute = Compute.start(device, deterministic=specs[0].recipe.deterministic)
    hungriest = {
        (s.dataset, s.network.family, s.recipe.amp, *s.of_kind(Replace), *(c.attention for c in s.inserts)): s
        for s in sorted(specs, key=appetite)
    }
    limits = []
    for spec in hungriest.values():
        mates = sorted(
            costs.weight_bytes(other, job.sources) for other in specs if other.cohort == spec.cohort and other != spec
        )
        beside = costs.STATE_COPIES * sum(mates[1 - MAX_SHARE :])
        beside += round(SPARE_SHARE_OF_GPU * torch.cuda.mem_get_info()[1]) if compute.is_cuda else 0
        size = spec.recipe.batch
        while size and not _fits(spec, size, beside, job, compute):
            size //= 2
        if size < spec.recipe.batch:
            limits.append((size, spec.recipe.batch, f"{spec.network.model}-{spec.variant}"))
    if limits:
        size, batch, label = min(limits)
        way_out = f"Batch {size} fits: pass --batch {size}." if size else "No batch fits: lower imgsz or the size."
        raise InputError(f"{label} does not fit in the memory of {compute.profile.name} at batch {batch}. {way_out}")


def _fits(spec: RunSpec, size: int, beside: int, job: Job, compute: Compute) -> bool:
    dataset, device, stride = job.dataset_of(spec), compute.device, spec.network.stride
    data = dataset.audit

    def made_up(images: int, side: int) -> Batch:
        """With as many boxes as the assigner takes on at a time, past which its memory does not grow."""
        rows = torch.zeros(max(PAIRS[device.type] // (side // 8) ** 2, 1))
        targets = pad_targets(rows, rows, torch.full((len(rows), 4), 0.4), images).to(device)
        pixels = torch.randint(256, (images, 3, side, side), dtype=torch.uint8, device=device)
        return Batch(compute.as_input(pixels), targets, [])

    try:
        ballast = torch.empty(beside, dtype=torch.uint8, device=device)
        learner = Learner(spec, data, job.sources, compute)
        # Two batches, since the next arrives while one is in use.
        batches = [made_up(size, spec.recipe.training_sizes(stride)[-1]) for _ in range(2)]
        for batch in batches:
            learner.train_step(batch)
        batches.clear()
        # Validation takes twice as many images, with a margin around each.
        batches += [made_up(min(2 * size, data.splits["val"].images), spec.recipe.imgsz + stride) for _ in range(2)]
        Evaluation(learner, dataset.splits["val"], data.splits["val"].detection_limit).add(batches[0])
        compute.synchronize()
        del ballast
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return False
    return True
