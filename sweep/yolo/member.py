"""One run inside a cohort: its learner, and the files that follow it."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import torch

from sweep.job import Job
from sweep.machine import versions
from sweep.records import LOSSES, Environment
from sweep.scoring import Scorer
from sweep.store import RunFolder
from sweep.yolo.checkpoint import Ledger
from sweep.yolo.device import Compute
from sweep.yolo.evaluate import Evaluation
from sweep.yolo.graphs import record_cuda_graphs
from sweep.yolo.learner import Learner
from sweep.yolo.stream import Batch

# A recorded pass keeps its memory, and a short last batch or validation needs about as much again beside it.
MAX_MEMORY_TO_RECORD = 0.35


def try_cuda_graphs(learner: Learner, batch: Batch) -> str | None:
    """Called after an eager step, which shows the memory needed. Returns why the learner stays eager, if it does."""
    if not learner.compute.is_cuda or learner.spec.train.multi_scale:
        return "they need a GPU and batches of one shape"
    if torch.cuda.max_memory_allocated() > MAX_MEMORY_TO_RECORD * torch.cuda.mem_get_info()[1]:
        return "they would need too much memory"
    return learner.record(batch, record_cuda_graphs)


class Member:
    """Scoring and writing happen on the `clerk`'s thread, on a copy of the state, while training goes on.

    Only that thread touches the ledger, until `wait` has returned.
    """

    def __init__(self, folder: RunFolder, job: Job, compute: Compute, clerk: Executor) -> None:
        self.folder, self._clerk = folder, clerk
        self.learner = Learner(folder.run.spec, job.dataset.audit, job.sources, compute)
        self.ledger = Ledger(folder)
        self.seconds = 0.0  # spent on the current epoch
        if state := self.ledger.load():
            self.learner.restore(state)
            self.seconds = state["seconds"]
        self.epochs_scored = len(self.ledger.history.epochs)
        self._saved_step = self.learner.step
        self._may_record = compute.is_cuda
        self._pending: Future[None] | None = None
        folder.log(f"{'resuming at step ' + str(self.step) if state else 'starting'} on {compute.profile.name}")

    @property
    def step(self) -> int:
        return self.learner.step

    @property
    def needs_validation(self) -> bool:
        return self.epochs_scored < self.step // self.learner.schedule.per_epoch

    @property
    def is_trained(self) -> bool:
        return self.epochs_scored == self.learner.spec.train.epochs

    def train_step(self, batch: Batch) -> None:
        self.learner.train_step(batch)
        if self._may_record and len(batch.images) == self.learner.spec.train.batch:
            self._may_record = False
            if reason := try_cuda_graphs(self.learner, batch):
                self.folder.log(f"training without CUDA graphs: {reason}")

    def close_epoch(self, evaluation: Evaluation, scorer: Scorer) -> None:
        self.epochs_scored += 1
        row = {
            "epoch": self.epochs_scored,
            **{f"train_{name}": value for name, value in zip(LOSSES, self.learner.close_epoch(), strict=True)},
            **{f"val_{name}": value for name, value in zip(LOSSES, evaluation.losses(), strict=True)},
            "lr": self.learner.schedule.rate(self.step - 1),
            "seconds": round(self.seconds, 3),
        }
        self.seconds = 0.0
        detections = evaluation.detections()
        self._save(lambda weights: self.ledger.add_epoch(row, scorer.score(detections), weights))

    def save_if_ahead(self) -> None:
        if self.step != self._saved_step:
            self.learner.check_finite()
            self._save(lambda _: None)

    def _save(self, first: Callable[[dict[str, torch.Tensor]], None]) -> None:
        self.wait()  # at most one copy of the state is in flight
        state: dict[str, Any] = self.learner.state() | {"seconds": self.seconds}
        step = "graphed" if self.learner.recorded else "eager"
        environment = Environment(profile=self.learner.compute.profile, step=step, versions=versions())

        def write() -> None:
            first(state["ema"])
            self.ledger.add_environment(environment)
            self.ledger.save(state)

        self._pending, self._saved_step = self._clerk.submit(write), self.step

    def wait(self) -> None:
        """Until the clerk has written this run's files. Its error, if any, is raised here."""
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def raise_if_write_failed(self) -> None:
        if self._pending and self._pending.done():
            self.wait()
