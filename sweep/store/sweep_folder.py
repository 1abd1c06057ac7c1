"""A sweep's folder."""

import json
import os
import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from glob import glob
from itertools import count
from pathlib import Path
from typing import Any

from filelock import Timeout

from sweep.base.errors import InputError, StorageError
from sweep.base.files import remove_half_written, retry_while_locked, write_atomically
from sweep.config.spec import Run
from sweep.store.locks import LOCK_WAIT_SECONDS, NO_LOCKS, is_locked, lock_on
from sweep.store.migration import upgraded_manifest, upgraded_run
from sweep.store.reading import is_json, parsed, read_record, spare_of, stored_text, text_or_spare, write_twice
from sweep.store.records import FORMAT, Manifest, Profile, Spent
from sweep.store.roster import roster
from sweep.store.run_folder import RunFolder

TABLES = ("runs", "summary", "classes", "effects", "table")


class SweepStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report_file = path / "report.md"
        self.html_file = path / "report.html"
        self.latex_file = path / "tables.tex"
        self.figures_dir = path / "figures"
        self.slurm_dir = path / "slurm"
        self.slurm_plan_file = self.slurm_dir / "plan.pkl"
        self._manifest_file = path / "sweep.json"

    @property
    def exists(self) -> bool:
        return self._manifest_file.is_file() or spare_of(self._manifest_file).is_file()

    def check_usable(self) -> None:
        """Refuse a newer release's sweep, and a folder in which a sweep would overwrite someone's files."""
        if self.exists:
            self.manifest()
        elif self.path.is_file():
            raise InputError(f"{self.path} is a file, and a sweep needs a folder. Pass another --out.")
        elif not self._folders_by_id():
            for file in filter(Path.exists, (*self._report_files(), self.slurm_dir)):
                raise InputError(f"{self.path} is not a sweep's folder, and holds {file.name}. Pass another --out.")

    def _report_files(self) -> list[Path]:
        return [self.report_file, self.html_file, self.latex_file, self.figures_dir, *map(self.table_file, TABLES)]

    def put_tables_aside(self) -> Path | None:
        """Move the report into a new folder in `earlier/`, and return that, if there is a report."""
        files = [file for file in self._report_files() if file.exists()]
        if not files:
            return None
        folder = next(path for number in count(1) if not (path := self.path / "earlier" / str(number)).exists())
        folder.mkdir(parents=True)
        for file in files:
            retry_while_locked(partial(file.rename, folder / file.name))
        return folder

    def manifest(self) -> Manifest:
        if not self.exists:
            raise InputError(f"{self.path}: not a sweep's folder (it has no sweep.json)")
        try:
            manifest = parsed(text_or_spare(self._manifest_file), Manifest, self._upgraded)
        except ValueError as error:
            raise InputError(
                f"{self._manifest_file} is damaged ({error}). Copy it again from the original folder. Or remove this "
                "one file, and type the sweep's first command again: it finds and keeps every run."
            ) from None
        if "aside" not in manifest.model_fields_set:  # format 1 lists only the last grid
            runs, aside = roster(manifest.runs, self.trained(self.runs_outside(manifest.runs)), ())
            return manifest.model_copy(update={"runs": runs, "aside": aside})
        return manifest

    def _upgraded(self, manifest: dict[str, Any]) -> dict[str, Any]:
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{self.path}: the folder has format {manifest['format']}, and this ca-sweep reads up to format "
                f"{FORMAT}. Upgrade ca-sweep."
            )
        return upgraded_manifest(manifest, self._is_done) if manifest["format"] == 1 else manifest

    def _is_done(self, run_id: str) -> bool:
        return any(self.path.glob(f"runs/*-{run_id}/result.json"))

    def write_manifest(self, manifest: Manifest) -> None:
        write_twice(self._manifest_file, manifest.model_dump_json())

    def folders(self, runs: Sequence[Run]) -> list[RunFolder]:
        """A run is found by its id alone, because its label changes when the grid gains an axis."""
        known, root = self._folders_by_id(), self.path / "runs"
        return [RunFolder(run, root / (known.get(run.run_id) or f"{run.label}-{run.run_id}")) for run in runs]

    def runs_outside(self, runs: Sequence[Run]) -> list[Run]:
        """The runs on disk that are not among these."""
        wanted = {run.run_id for run in runs}
        found = (
            read_record(self.path / "runs" / name / "spec.json", Run, partial(upgraded_run, run_id))
            for run_id, name in self._folders_by_id().items()
            if run_id not in wanted
        )
        return [run for run in found if run]

    def trained(self, runs: Sequence[Run]) -> list[Run]:
        """Those of which a score may have been seen."""
        return [folder.run for folder in self.folders(runs) if folder.is_done or folder.last_epoch()]

    def _folders_by_id(self) -> dict[str, str]:
        """Their names."""
        return {name[-12:]: name for name in sorted(glob(f"*-{'[0-9a-f]' * 12}", root_dir=self.path / "runs"))}

    def table_file(self, name: str) -> Path:
        return self.path / f"{name}.csv"

    def figure_file(self, name: str, kind: str) -> Path:
        return self.figures_dir / f"{name}.{kind}"

    def figures_stamp(self) -> str:
        """A hash of what the figures were drawn from."""
        return stored_text(self.figures_dir / ".stamp")

    def write_figures_stamp(self, stamp: str) -> None:
        write_atomically(self.figures_dir / ".stamp", stamp)

    def sample_file(self, fingerprint: str, index: int) -> Path:
        return self.path / "samples" / f"{fingerprint[:12]}-{index}.jpg"

    @contextmanager
    def hold(self, patience: float = LOCK_WAIT_SECONDS) -> Iterator[None]:
        """Be the one `run` at work on this folder. The lock dies with its holder."""
        lock = lock_on(self.path / ".lock")
        try:
            lock.acquire(patience)
        except Timeout:
            holder = stored_text(self.path / ".holder") or "another process"
            raise InputError(
                f"{self.path} is busy: {holder} is running it. Wait for it, or stop it with `ca-sweep cancel`."
            ) from None
        except (OSError, NotImplementedError) as error:
            if not isinstance(error, OSError) or error.errno in NO_LOCKS:
                raise StorageError(
                    f"{self.path} is on a file system without flock, the lock that keeps two workers out of one run. "
                    "Pass an --out on another one, or have it mounted with `flock` (Lustre) or without `nolock` (NFS)."
                ) from None
            raise StorageError(f"cannot write in {self.path}: {error.strerror}") from None
        try:
            remove_half_written(self.path, "*sweep.json*")  # a report may be writing the other files
            write_atomically(self.path / ".holder", f"process {os.getpid()} on {socket.gethostname()}", sync=False)
            yield
        finally:
            (self.path / ".holder").unlink(missing_ok=True)
            lock.release()

    @property
    def is_held(self) -> bool:
        return is_locked(self.path / ".lock")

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
        with lock_on(self.path / ".profiles.lock"):
            lines = [*filter(is_json, stored_text(file).splitlines())]
            for stored in map(Profile.model_validate_json, lines):
                if (stored.device, stored.name) == (offer.device, offer.name):
                    return stored.model_copy(update={"fused": stored.fused and offer.fused})  # a node may lack them
            write_atomically(file, "\n".join([*lines, offer.model_dump_json(), ""]))
        return offer

    def spent(self) -> float | None:
        """Device seconds, if they have been counted."""
        record = read_record(self.path / "spent.json", Spent)
        return record.seconds if record else None

    def add_spent(self, seconds: float, *, anew: bool = False) -> float:
        with lock_on(self.path / ".spent.lock"):
            total = seconds + (0 if anew else self.spent() or 0)
            write_atomically(self.path / "spent.json", Spent(seconds=total).model_dump_json())
        return total

    def jobs(self) -> dict[str, str]:
        """The Slurm job that each run was last submitted in, by run id."""
        text = text_or_spare(self.slurm_dir / "jobs.json")
        return json.loads(text) if is_json(text) else {}

    def write_jobs(self, jobs: Mapping[str, str]) -> None:
        write_twice(self.slurm_dir / "jobs.json", json.dumps(jobs))

    def remove_jobs(self) -> None:
        shutil.rmtree(self.slurm_dir, ignore_errors=True)
