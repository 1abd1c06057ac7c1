"""One run inside a cohort: its learner, and the files that follow it."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import cv2
import numpy as np
import torch

from sweep.base.machine import versions
from sweep.planning.job import Job
from sweep.store.records import LOSSES, Environment
from sweep.store.run_folder import RunFolder
from sweep.training.checkpoint import Checkpoints
from sweep.training.device import Compute
from sweep.training.evaluate import Evaluation
from sweep.training.graphs import Recorder
from sweep.training.learner import Learner
from sweep.training.mirror import Mirror
from sweep.training.scoring import Scorer


class Member:
    """Scoring and writing happen on the `writer`'s thread, on a copy of the state, while training goes on.

    Only that thread touches the checkpoints, until `wait` has returned.
    """

    def __init__(
        self, folder: RunFolder, job: Job, compute: Compute, writer: Executor, graphs: Recorder | str | None
    ) -> None:
        """`graphs` is the worker's recorder, or why a GPU has none."""
        self.folder, self._writer = folder, writer
        recorder = graphs if isinstance(graphs, Recorder) else None
        self._why_no_recorder = graphs if isinstance(graphs, str) else None
        self.learner = Learner(folder.run.spec, job.dataset_of(folder.run.spec).audit, job.sources, compute, recorder)
        self.checkpoints = Checkpoints(folder)
        self.seconds = 0.0  # spent on the current epoch
        if state := self.checkpoints.load():
            self.learner.restore(state)
            self.seconds = state["seconds"]
        self.epochs_scored = len(self.checkpoints.history.epochs)
        self._mirror = Mirror(folder.tensorboard_dir, self.checkpoints.history.epochs) if job.tensorboard else None
        self._saved_step = self.learner.step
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
        return self.epochs_scored == self.learner.spec.recipe.epochs

    @property
    def why_eager(self) -> str | None:
        return self.learner.graphs.why_eager if self.learner.graphs else self._why_no_recorder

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

        def add_epoch(weights: dict[str, torch.Tensor]) -> None:
            self.checkpoints.add_epoch(row, scorer.score(detections), weights)
            if self._mirror:
                self._mirror.add(self.checkpoints.history.epochs[-1])

        self._save(add_epoch)

    def save_if_ahead(self) -> None:
        if self.step != self._saved_step:
            self.learner.check_finite()
            self._save(lambda _: None)

    def _save(self, first: Callable[[dict[str, torch.Tensor]], None]) -> None:
        self.wait()  # at most one copy of the state is in flight
        state: dict[str, Any] = self.learner.state() | {"seconds": self.seconds}
        environment = Environment(
            profile=self.learner.compute.profile,
            step="graphed" if self.learner.graphs and not self.why_eager else "eager",
            versions=versions() | {"numpy": np.__version__, "opencv": cv2.__version__},
            why_eager=self.why_eager,
            why_inexact=self.learner.why_inexact,
        )

        def write() -> None:
            first(state["ema"])
            self.checkpoints.add_environment(environment)
            self.checkpoints.save(state)

        self._pending, self._saved_step = self._writer.submit(write), self.step

    def wait(self) -> None:
        """Until the writer has written this run's files. Its error, if any, is raised here."""
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def raise_if_write_failed(self) -> None:
        if self._pending and self._pending.done():
            self.wait()
