"""One run's folder."""

import csv
import io
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout

from sweep.base.errors import InputError, StorageError
from sweep.base.files import remove_half_written, retry_while_locked, write_atomically
from sweep.base.record import Record
from sweep.config.spec import Run
from sweep.store.locks import LOCK_WAIT_SECONDS, is_locked, lock_on
from sweep.store.reading import is_json, parsed, read_record, stored_text, write_record
from sweep.store.records import EPOCH_COLUMNS, GateMaps, Progress, Result, Review, State, Views

RECORDS = ("spec.json", "epochs.csv", "gates.json", "views.json", "review.json", "result.json")
SPARE = ".records.zip"  # a second copy of those, since hours of training are behind them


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
        self.damaged: set[str] = set()  # the records that were asked for, and that neither a file nor its spare gave
        self._is_done = False

    @property
    def log_file(self) -> Path:
        return self.path / "log.txt"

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
        self._is_done = self._is_done or bool(self._text("result.json"))
        return self._is_done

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
        return read_record(self.path / "progress.json", Progress)

    def write_epochs(self, rows: Sequence[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, EPOCH_COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(self.path / "epochs.csv", text.getvalue())

    def epochs_text(self) -> str:
        """Whole lines, and for a finished run all or none."""
        if self.is_done:
            return self._text("epochs.csv")
        return "".join(stored_text(self.path / "epochs.csv").rpartition("\n")[:2])

    def last_epoch(self) -> dict[str, str]:
        lines = self.epochs_text().splitlines()
        return next(csv.DictReader([lines[0], lines[-1]])) if len(lines) > 1 else {}

    def write_gate_maps(self, maps: GateMaps) -> None:
        write_atomically(self.path / "gates.json", maps.model_dump_json())

    def gate_maps(self) -> GateMaps | None:
        return self._record("gates.json", GateMaps)

    def write_review(self, review: Review, views: Views) -> None:
        write_atomically(self.path / "views.json", views.model_dump_json())
        write_record(self.path / "review.json", review)
        if self.is_done:
            self._renew_spare()

    @property
    def has_views(self) -> bool:
        return bool(self._text("views.json"))

    def review(self) -> Review | None:
        return self._record("review.json", Review)

    def views(self) -> Views | None:
        return self._record("views.json", Views)

    def write_result(self, result: Result) -> None:
        write_record(self.path / "result.json", result)
        self.put_in_order()

    def result(self) -> Result | None:
        return self._record("result.json", Result)

    def copy_records(self, to: "RunFolder") -> None:
        """Without the weights, and without the log, whose tracebacks hold paths."""
        for name in RECORDS:
            if text := self._text(name):
                write_atomically(to.path / name, text)

    def _text(self, name: str) -> str:
        """A record from its file, or else from the spare. Empty if neither has it whole."""
        text = stored_text(self.path / name)
        if self._is_whole(name, text):
            return text
        with suppress(OSError, KeyError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(self.path / SPARE) as spare:
            return spare.read(name).decode()
        is_damaged = name == "epochs.csv" or (self.path / name).exists()
        (self.damaged.add if is_damaged else self.damaged.discard)(name)
        return ""

    def _is_whole(self, name: str, text: str) -> bool:
        return text.count("\n") > self.run.spec.recipe.epochs if name == "epochs.csv" else is_json(text)

    def _record[R: Record](self, name: str, kind: type[R]) -> R | None:
        try:
            return parsed(text, kind) if (text := self._text(name)) else None
        except ValueError as error:
            raise InputError(f"{self.path / name} is not as ca-sweep wrote it ({error}). Copy it again.") from None

    def put_in_order(self) -> None:
        """Of a finished run: mend its records from their spare or make that, and remove what only training needs."""
        if not (zipfile.is_zipfile(self.path / SPARE) and self._files_are_as_spared()):
            self._renew_spare()
        for file in (*self.checkpoint_files, self.path / "progress.json"):
            retry_while_locked(partial(file.unlink, missing_ok=True))

    def _renew_spare(self) -> None:
        texts = {name: text for name in RECORDS if (text := self._text(name))}
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as spare:
            for name, text in texts.items():
                spare.writestr(name, text)
                if text != stored_text(self.path / name):
                    write_atomically(self.path / name, text)
        write_atomically(self.path / SPARE, content.getvalue())

    def _files_are_as_spared(self) -> bool:
        with zipfile.ZipFile(self.path / SPARE) as spare:
            sizes = {member.filename: member.file_size for member in spare.infolist()}
        return sizes == {name: file.stat().st_size for name in RECORDS if (file := self.path / name).exists()}

    def write_failure(self, cause: str, *, log: bool = True) -> None:
        write_atomically(self.path / "failure.txt", cause)
        if log:
            self.log(f"failed: {cause}")

    def clear_failure(self) -> None:
        for name in ("failure.txt", *([] if self.is_done else ["result.json"])):
            (self.path / name).unlink(missing_ok=True)

    def failure(self) -> str | None:
        if not self.is_done and "result.json" in self.damaged:
            return "its result.json is damaged. Copy that again from the original folder, or `run` trains it anew."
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
