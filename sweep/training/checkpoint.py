"""A run's history and best weights, stored with the learner's state as one file that everything else follows from."""

import io
import zipfile
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from sweep.base.errors import describe
from sweep.base.files import write_atomically
from sweep.config.metrics import METRICS
from sweep.store.records import Environment, Scores
from sweep.store.run_folder import RunFolder


@dataclass
class History:
    epochs: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_scores: dict[str, Any] = field(default_factory=dict)
    environments: list[dict[str, Any]] = field(default_factory=list)


class Checkpoints:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.history = History()
        self.best_weights: dict[str, Tensor] = {}

    def add_epoch(self, row: dict[str, Any], scores: Scores, weights: dict[str, Tensor]) -> None:
        history = self.history
        history.epochs.append(row | scores.model_dump(include=set(METRICS)))
        if not history.best_scores or scores.map >= history.best_scores["map"]:  # a tie goes to the later, as in stock
            history.best_epoch, history.best_scores, self.best_weights = row["epoch"], scores.model_dump(), weights
        self._folder.log(f"epoch {row['epoch']}: mAP50-95 {scores.map:.4f}, mAP50 {scores.map50:.4f}")

    def add_environment(self, environment: Environment) -> None:
        if environment not in (Environment(**known) for known in self.history.environments):
            self.history.environments.append(environment.model_dump())
            if environment.why_eager:
                self._folder.log(f"training without CUDA graphs: {environment.why_eager}")
            if environment.why_inexact:
                self._folder.log(f"this run cannot be repeated or resumed exactly: {environment.why_inexact}")

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()
        torch.save({"state": state, "history": asdict(self.history), "best_weights": self.best_weights}, content)
        newest, previous = self._folder.checkpoint_files
        write_atomically(newest, content.getbuffer(), keep_old_as=previous)
        self._folder.write_epochs(self.history.epochs)

    def load(self) -> dict[str, Any] | None:
        """The state in the newest sound checkpoint. Without one the run starts over, to the same end."""
        state = None
        for file in filter(lambda file: file.exists(), self._folder.checkpoint_files):
            content = io.BytesIO(file.read_bytes())
            try:
                if damaged := zipfile.ZipFile(content).testzip():  # torch.load does not check the sums
                    raise ValueError(f"wrong checksum in {damaged}")
                content.seek(0)
                saved = torch.load(content, weights_only=True)
            except Exception as error:  # damage shows as any of a dozen errors
                self._folder.log(f"{file.name} is damaged, and is dropped ({describe(error)})")
                file.unlink()
                continue
            self.history, self.best_weights, state = History(**saved["history"]), saved["best_weights"], saved["state"]
            break
        self._folder.write_epochs(self.history.epochs)
        return state
