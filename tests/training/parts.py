"""The trainer's parts, put together in the tests' own process."""

import torch

from sweep.data.image_cache import SplitImages
from sweep.store.records import Profile
from sweep.training.device import Compute
from sweep.training.learner import Learner
from sweep.training.stream import TrainingStream
from tests.support import dataset_of

PLAIN = Compute(
    torch.device("cpu"), Profile(device="cpu", name="test", mixed_precision="fp32", channels_last=False, threads=1)
)


def learner_of(plan, index=1, compute=PLAIN, recorder=None):
    return Learner(plan.runs[index].spec, plan.data, plan.job.sources, compute, recorder)


def images_of(plan, split):
    return SplitImages(dataset_of(plan).splits[split], plan.runs[0].spec.train.imgsz, 2**28)


def stream_of(plan, compute=PLAIN):
    spec = plan.runs[0].spec
    return TrainingStream(images_of(plan, "train"), plan.data.names, spec, compute, workers=0)


def stock_targets(targets):
    """Padded targets, as Ultralytics' loss takes them."""
    real = targets[targets[:, 2:].any(1)]
    return {"batch_idx": real[:, 0], "cls": real[:, 1:2], "bboxes": real[:, 2:]}


def assert_same_state(first, second):
    first, second = first.state(), second.state()
    for key in ("model", "ema", "optimizer", "gradients", "tally", "scaler"):
        torch.testing.assert_close(first[key], second[key], rtol=0, atol=0, equal_nan=True)
