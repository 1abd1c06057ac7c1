"""A sweep's folder. No other code knows its file names."""

import csv
import io
import json
import os
import shutil
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import ValidationError

from sweep.errors import InputError, StorageError
from sweep.files import patiently, remove_half_written, write_atomically
from sweep.recipe import Record
from sweep.records import EPOCH_COLUMNS, FORMAT, GateMaps, Manifest, Profile, Progress, Result, State
from sweep.spec import Run, RunSpec

# `status` holds a lock for an instant to learn that it is free, so whoever wants to keep one waits a little.
LOCK_WAIT_SECONDS = 3.0
TABLES = ("runs", "summary", "classes")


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
        self.log_file = path / "log.txt"
        self.epochs_file = path / "epochs.csv"
        self.checkpoints = (path / "checkpoint.pt", path / "checkpoint.previous.pt")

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
        return _is_held(self.path / ".lock")

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Hold the run's lock. Yields False if another worker has it or has finished it."""
        lock = _lock(self.path / ".lock")
        try:
            lock.acquire(LOCK_WAIT_SECONDS)
        except Timeout:
            yield False
            return
        try:
            remove_half_written(self.path)
            if not self.is_done:
                _write(self.path / "spec.json", self.run.spec)
            yield not self.is_done
        finally:
            lock.release()

    def saved_at(self) -> int | None:
        """When the newest checkpoint was written."""
        return self.checkpoints[0].stat().st_mtime_ns if self.checkpoints[0].exists() else None

    def log(self, text: str) -> None:
        # A full disk is reported by the write that matters, not by the log line before it.
        with suppress(OSError), open(self.log_file, "a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {text}\n")

    def write_progress(self, progress: Progress) -> None:
        with suppress(StorageError):  # no reason to stop training
            write_atomically(self.path / "progress.json", progress.model_dump_json(), sync=False)

    def progress(self) -> Progress | None:
        with suppress(InputError):  # it is not synced, so a power cut may leave it empty
            return _read(self.path / "progress.json", Progress)
        return None

    def write_epochs(self, rows: Sequence[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, EPOCH_COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(self.epochs_file, text.getvalue())

    def last_epoch(self) -> dict[str, str]:
        lines = _text(self.epochs_file).splitlines()
        return next(csv.DictReader([lines[0], lines[-1]])) if len(lines) > 1 else {}

    def write_gate_maps(self, maps: GateMaps) -> None:
        write_atomically(self.path / "gates.json", maps.model_dump_json())

    def gate_maps(self) -> GateMaps | None:
        return _read(self.path / "gates.json", GateMaps)

    def write_result(self, result: Result) -> None:
        _write(self.path / "result.json", result)
        self.remove_working_files()

    def result(self) -> Result | None:
        return _read(self.path / "result.json", Result)

    def copy_records(self, to: "RunFolder") -> None:
        """Without the weights, and without the log, whose tracebacks hold paths."""
        for name in ("spec.json", "epochs.csv", "gates.json", "result.json"):
            if text := _text(self.path / name):
                write_atomically(to.path / name, text)

    def remove_working_files(self) -> None:
        for file in (*self.checkpoints, self.path / "progress.json"):
            patiently(partial(file.unlink, missing_ok=True))

    def write_failure(self, cause: str) -> None:
        write_atomically(self.path / "failure.txt", cause)
        self.log(f"failed: {cause}")

    def clear_failure(self) -> None:
        (self.path / "failure.txt").unlink(missing_ok=True)

    def failure(self) -> str | None:
        return _text(self.path / "failure.txt") or None

    def state(self) -> State:
        if self.is_done:
            return "done"
        if self.failure():
            return "failed"
        if self.is_running:
            return "running"
        return "interrupted" if any(file.exists() for file in self.checkpoints) else "pending"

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


class SweepStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report_file = path / "report.md"
        self.latex_file = path / "tables.tex"
        self.figures_dir = path / "figures"
        self.slurm_dir = path / "slurm"
        self._manifest_file = path / "sweep.json"

    @property
    def exists(self) -> bool:
        return self._manifest_file.is_file()

    def check_usable(self) -> None:
        """Refuse a newer release's sweep, and a folder in which a sweep would overwrite someone's files."""
        if self.exists:
            self.manifest()
        elif self.path.is_file():
            raise InputError(f"{self.path} is a file, and a sweep needs a folder. Pass another --out.")
        elif not self._folders_by_id():
            ours = (self.report_file, self.latex_file, self.figures_dir, self.slurm_dir, *map(self.table_file, TABLES))
            if taken := [file.name for file in ours if file.exists()]:
                raise InputError(f"{self.path} is not a sweep's folder, and holds {taken[0]}. Pass another --out.")

    def manifest(self) -> Manifest:
        if not self.exists:
            raise InputError(f"{self.path}: not a sweep's folder (it has no sweep.json)")
        with suppress(ValueError, AttributeError, TypeError):  # reading it as a record names the damage
            found = json.loads(_text(self._manifest_file)).get("format")
            if found > FORMAT:
                raise InputError(
                    f"{self.path}: the folder has format {found}, and this ca-sweep reads up to format {FORMAT}. "
                    "Upgrade ca-sweep."
                )
        manifest = _read(self._manifest_file, Manifest)
        if manifest is None:
            raise InputError(f"{self._manifest_file}: the file is empty. Remove it and run the same command again.")
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self._manifest_file, manifest.model_dump_json())

    def folders(self, runs: Sequence[Run]) -> list[RunFolder]:
        """A run is found by its id alone, because its label changes when the grid gains an axis."""
        known = self._folders_by_id()
        return [RunFolder(run, known.get(run.run_id, self.path / "runs" / f"{run.label}-{run.run_id}")) for run in runs]

    def specs_outside(self, runs: Sequence[Run]) -> list[RunSpec]:
        """The runs on disk that are not among these."""
        wanted = {run.run_id for run in runs}
        others = (path for run_id, path in self._folders_by_id().items() if run_id not in wanted)
        return [spec for path in others if (spec := _read(path / "spec.json", RunSpec))]

    def _folders_by_id(self) -> dict[str, Path]:
        return {path.name.rpartition("-")[2]: path for path in sorted(self.path.glob(f"runs/*-{'[0-9a-f]' * 12}"))}

    def table_file(self, name: str) -> Path:
        return self.path / f"{name}.csv"

    def figure_file(self, name: str) -> Path:
        return self.figures_dir / f"{name}.png"

    def figures_stamp(self) -> str:
        """A hash of what the figures were drawn from."""
        return _text(self.figures_dir / ".stamp")

    def write_figures_stamp(self, stamp: str) -> None:
        write_atomically(self.figures_dir / ".stamp", stamp)

    def sample_file(self, fingerprint: str, index: int) -> Path:
        return self.path / "samples" / f"{fingerprint[:12]}-{index}.jpg"

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Be the one `run` at work on this folder. The lock dies with its holder."""
        lock = _lock(self.path / ".lock")
        try:
            lock.acquire(LOCK_WAIT_SECONDS)
        except Timeout:
            holder = _text(self.path / ".holder") or "another process"
            raise InputError(
                f"{self.path} is busy: {holder} is running it. Wait for it, or stop it with `ca-sweep cancel`."
            ) from None
        except OSError as error:
            raise StorageError(f"cannot write in {self.path}: {error.strerror}") from None
        try:
            write_atomically(self.path / ".holder", f"process {os.getpid()} on {socket.gethostname()}", sync=False)
            yield
        finally:
            (self.path / ".holder").unlink(missing_ok=True)
            lock.release()

    @property
    def is_held(self) -> bool:
        return _is_held(self.path / ".lock")

    @property
    def stop_requested(self) -> bool:
        return (self.path / ".stop").exists()

    def request_stop(self) -> None:
        write_atomically(self.path / ".stop", "")

    def clear_stop(self) -> None:
        (self.path / ".stop").unlink(missing_ok=True)

    def settle_profile(self, offer: Profile) -> Profile:
        """The stored profile for this kind of device. The first worker to ask stores its own."""
        file = self.path / "profiles.jsonl"
        with _lock(self.path / ".profiles.lock"):
            lines = _text(file).splitlines()
            for stored in map(Profile.model_validate_json, lines):
                if (stored.device, stored.name) == (offer.device, offer.name):
                    return stored
            write_atomically(file, "\n".join([*lines, offer.model_dump_json(), ""]))
        return offer

    def jobs(self) -> dict[str, str]:
        """The Slurm job that each run was last submitted in, by run id."""
        return json.loads(_text(self.slurm_dir / "jobs.json") or "{}")

    def write_jobs(self, jobs: Mapping[str, str]) -> None:
        write_atomically(self.slurm_dir / "jobs.json", json.dumps(jobs))

    def remove_jobs(self) -> None:
        shutil.rmtree(self.slurm_dir, ignore_errors=True)


def _text(file: Path) -> str:
    try:
        return patiently(lambda: file.read_text(encoding="utf-8", errors="replace"))
    except (FileNotFoundError, NotADirectoryError):
        return ""


def _write(file: Path, record: Record) -> None:
    write_atomically(file, record.model_dump_json(indent=1) + "\n")


def _read[R: Record](file: Path, kind: type[R]) -> R | None:
    text = _text(file)
    try:
        return kind.model_validate_json(text) if text else None
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"{file} is damaged ({place or 'whole file'}: {problem['msg']}). Remove it and run the sweep again."
        ) from None


def _lock(file: Path) -> FileLock:
    # A soft lock would outlive its holder, so a file system without flock is an error.
    return FileLock(file, fallback_to_soft=False, preserve_lock_file=True)


def _is_held(file: Path) -> bool:
    if not file.exists():
        return False
    try:
        with _lock(file).acquire(timeout=0.01, poll_interval=0.005):
            return False
    except Timeout:
        return True
    except OSError:  # a folder that is read-only to us
        return False
