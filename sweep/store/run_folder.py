"""One run's folder."""

import csv
import io
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout

from sweep.base.errors import InputError, StorageError
from sweep.base.files import remove_half_written, retry_while_locked, write_atomically
from sweep.config.spec import Run
from sweep.store.locks import LOCK_WAIT_SECONDS, is_locked, lock_on
from sweep.store.reading import read_record, stored_text, write_record
from sweep.store.records import EPOCH_COLUMNS, GateMaps, Progress, Result, Review, State, Views


@dataclass(frozen=True)
class RunStatus:
    run: Run
    state: State
    epochs_done: int
    loss: float | None
    map: float | None
    progress: Progress | None
    cause: str | None


class RunFolder:
    def __init__(self, run: Run, path: Path) -> None:
        self.run, self.path = run, path

    @property
    def log_file(self) -> Path:
        return self.path / "log.txt"

    @property
    def epochs_file(self) -> Path:
        return self.path / "epochs.csv"

    @property
    def checkpoint_files(self) -> tuple[Path, Path]:
        return self.path / "checkpoint.pt", self.path / "checkpoint.previous.pt"

    @property
    def tensorboard_dir(self) -> Path:
        return self.path / "tensorboard"

    def weights(self, which: Literal["best", "last"]) -> Path:
        return self.path / f"{which}.pt"

    @property
    def is_done(self) -> bool:
        return (self.path / "result.json").exists()

    @property
    def has_ended(self) -> bool:
        """Done or failed: no worker takes it up until the next `run`."""
        return self.is_done or self.failure() is not None

    @property
    def is_running(self) -> bool:
        return is_locked(self.path / ".lock")

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Hold the run's lock. Yields False if another worker has it or has finished it."""
        lock = lock_on(self.path / ".lock")
        try:
            lock.acquire(LOCK_WAIT_SECONDS)
        except Timeout:
            yield False
            return
        try:
            remove_half_written(self.path)
            if not self.is_done:
                write_record(self.path / "spec.json", self.run)
            yield not self.is_done
        finally:
            lock.release()

    def saved_at(self) -> int | None:
        """When the newest checkpoint was written."""
        return self.checkpoint_files[0].stat().st_mtime_ns if self.checkpoint_files[0].exists() else None

    def log(self, text: str) -> None:
        # A full disk is reported by the write that matters, not by the log line before it.
        with suppress(OSError), open(self.log_file, "a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {text}\n")

    def write_progress(self, progress: Progress) -> None:
        with suppress(StorageError):  # no reason to stop training
            write_atomically(self.path / "progress.json", progress.model_dump_json(), sync=False)

    def progress(self) -> Progress | None:
        with suppress(InputError):  # it is not synced, so a power cut may leave it empty
            return read_record(self.path / "progress.json", Progress)
        return None

    def write_epochs(self, rows: Sequence[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, EPOCH_COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(self.epochs_file, text.getvalue())

    def last_epoch(self) -> dict[str, str]:
        lines = stored_text(self.epochs_file).splitlines()
        return next(csv.DictReader([lines[0], lines[-1]])) if len(lines) > 1 else {}

    def write_gate_maps(self, maps: GateMaps) -> None:
        write_atomically(self.path / "gates.json", maps.model_dump_json())

    def gate_maps(self) -> GateMaps | None:
        return read_record(self.path / "gates.json", GateMaps)

    def write_review(self, review: Review, views: Views) -> None:
        write_atomically(self.path / "views.json", views.model_dump_json())
        write_record(self.path / "review.json", review)

    @property
    def is_reviewed(self) -> bool:
        return all((self.path / name).exists() for name in ("review.json", "views.json"))

    def review(self) -> Review | None:
        return read_record(self.path / "review.json", Review)

    def views(self) -> Views | None:
        return read_record(self.path / "views.json", Views)

    def write_result(self, result: Result) -> None:
        write_record(self.path / "result.json", result)
        self.remove_working_files()

    def result(self) -> Result | None:
        return read_record(self.path / "result.json", Result)

    def copy_records(self, to: "RunFolder") -> None:
        """Without the weights, and without the log, whose tracebacks hold paths."""
        for name in ("spec.json", "epochs.csv", "gates.json", "views.json", "review.json", "result.json"):
            if text := stored_text(self.path / name):
                write_atomically(to.path / name, text)

    def remove_working_files(self) -> None:
        for file in (*self.checkpoint_files, self.path / "progress.json"):
            retry_while_locked(partial(file.unlink, missing_ok=True))

    def write_failure(self, cause: str, *, log: bool = True) -> None:
        write_atomically(self.path / "failure.txt", cause)
        if log:
            self.log(f"failed: {cause}")

    def clear_failure(self) -> None:
        (self.path / "failure.txt").unlink(missing_ok=True)

    def failure(self) -> str | None:
        return stored_text(self.path / "failure.txt") or None

    def state(self) -> State:
        if self.is_done:
            return "done"
        if self.failure():
            return "failed"
        if self.is_running:
            return "running"
        return "interrupted" if any(file.exists() for file in self.checkpoint_files) else "pending"

    def status(self) -> RunStatus:
        state, row = self.state(), self.last_epoch()
        losses = [float(value) for key, value in row.items() if key.startswith("train_") and value]
        return RunStatus(
            run=self.run,
            state=state,
            epochs_done=int(row.get("epoch", 0)),
            loss=sum(losses) if losses else None,
            map=float(row["map"]) if row else None,
            progress=self.progress(),
            cause=self.failure() if state == "failed" else None,
        )
