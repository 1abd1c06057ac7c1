"""What a run costs, roughly, known without torch: enough to balance devices and to plan the disk."""

import math

from sweep.config.recipe import STRIDE
from sweep.config.spec import RunSpec
from sweep.planning.sources import Sources
from sweep.store.records import Audit

# Copies of the weights in a checkpoint: the model, its EMA, the best EMA, two optimizer moments, the gradients.
STATE_COPIES = 6
# Time and activations grow more slowly than GFLOPs do, because small models use a device less well.
GROWTH = 0.65
# Making an image's batch, in the units of `_cost`: on a CPU it takes about a twentieth of size n's step.
STREAM_COST = 0.2
# A loader holds its samples, their stack and the copy that it hands over, and the pages that it has written to since
# its fork.
LOADER_BATCHES, LOADER_BYTES = 3, 50 * 10**6
PINNED_BATCHES = 3  # one at work, one queued, one being fetched


def stock_size(spec: RunSpec, sources: Sources) -> tuple[float, float]:
    """Millions of parameters, and GFLOPs at the run's image size."""
    survey = sources.blueprints[spec.network].survey
    return survey.million_parameters, survey.gflops * (spec.recipe.imgsz / 640) ** 2


def weight_bytes(spec: RunSpec, sources: Sources) -> int:
    return round(stock_size(spec, sources)[0] * 4e6)


def _cost(spec: RunSpec, sources: Sources) -> float:
    return sources.blueprints[spec.network].survey.gflops ** GROWTH


def cpu_worker_bytes(spec: RunSpec, sources: Sources) -> int:
    """A worker's memory in fp32, generously."""
    an_image = 0.075e9 * _cost(spec, sources) * (spec.recipe.training_sizes()[-1] / 640) ** 2
    return round(0.3e9 + spec.recipe.batch * an_image + 3 * STATE_COPIES * weight_bytes(spec, sources))


def loading_bytes(spec: RunSpec, data: Audit, loaders: int, *, pinned: bool) -> int:
    """A worker's loader processes, and the batches that it keeps pinned for a GPU."""
    recipe, train, val = spec.recipe, data.splits["train"].images, data.splits["val"].images
    training = min(recipe.batch, train) * 3 * recipe.imgsz**2
    validation = min(2 * recipe.batch, val) * 3 * (recipe.imgsz + STRIDE) ** 2
    processes = (loaders, training), (min(loaders, math.ceil(val / (2 * recipe.batch))), validation)
    total = sum(count * (LOADER_BYTES + LOADER_BATCHES * batch) for count, batch in processes)
    # Torch rounds pinned blocks up to a power of two.
    return total + (PINNED_BATCHES * sum(1 << size.bit_length() for size in (training, validation)) if pinned else 0)


def training_pflop(spec: RunSpec, sources: Sources, data: Audit) -> float:
    """A backward pass costs two forward passes."""
    passes = spec.recipe.epochs * (3 * data.splits["train"].images + data.splits["val"].images)
    return stock_size(spec, sources)[1] * passes / 1e6


def relative_times(spec: RunSpec, sources: Sources, data: Audit) -> tuple[float, float]:
    """Of the run's steps and of making its batches."""
    pixels = data.splits["train"].images * spec.recipe.epochs * (spec.recipe.imgsz / 640) ** 2
    return _cost(spec, sources) * pixels, STREAM_COST * pixels
