"""`sweep.run`, `sweep.plan` and `sweep.load`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sweep.api.board import note
from sweep.api.estimate import estimate_sweep
from sweep.api.options import OVERRIDES
from sweep.api.pipeline import conclude, prepare, run_sweep
from sweep.api.prospects import runs_to_settle, settling_lines
from sweep.api.results import Results
from sweep.api.wording import introduction, model_lines, run_facts
from sweep.backends.monitor import Monitor
from sweep.base.errors import StoppedError, explaining_os_errors
from sweep.planning.plan import Plan
from sweep.report.collect import collect
from sweep.report.compare import compare
from sweep.store.sweep_folder import SweepStore

Source = str | os.PathLike[str] | Mapping[str, Any] | None


def run(config: Source = None, *, detach: bool = False, **options: Any) -> Results:
    """Train what is missing, and report. Calling it again resumes.

    `config` is a YAML file, a bundled config's name, a sweep's folder, or a mapping like such a file's. The keywords
    override it: the command line's options, such as `data`, `out`, `sizes` and `epochs`, and a config's own keys, such
    as `train={"lr0": 0.002}`. An interrupt saves every run, and is then raised.
    """
    monitor = Monitor()
    with explaining_os_errors():
        planned = _prepare(config, options)
        try:
            comparison = run_sweep(planned, monitor, detach=detach)
        except StoppedError as stop:
            if not monitor.stopping:
                raise
            note(str(stop))
        if monitor.stopping:
            raise KeyboardInterrupt
        if comparison is None:
            return load(planned.store.path)
        conclude(planned)
        return Results(comparison)


def plan(config: Source = None, *, estimate: bool = False, **options: Any) -> pd.DataFrame:
    """A row for each run that `run` would have, with its state and rough cost. Nothing is trained or written.

    `attrs` holds the `out` folder, the `dataset`'s audit and `disk_bytes`, and with `estimate` also the `hours` and
    `memory_bytes` that a few timed steps predict. With `settle`, it holds the runs to expect, by baseline.
    """
    with explaining_os_errors():
        planned = _prepare(config, options)
        settling = runs_to_settle(planned)
        note("\n".join([introduction(planned), *model_lines(planned), *settling_lines(planned, settling)]))
        frame = pd.DataFrame(
            run_facts(folder.status())
            | dict(zip(("million_parameters", "gflops"), planned.size_of(folder.run), strict=True))
            | {"training_pflop": planned.pflop_of(folder.run)}
            for folder in planned.folders
        ).astype({"ratio": "Int64"})
        frame.attrs = {"out": str(planned.store.path), "dataset": planned.data.model_dump()}
        frame.attrs["datasets"] = {path: audit.model_dump() for path, audit in planned.datasets.items()}
        frame.attrs["disk_bytes"] = planned.disk_bytes()[1]
        frame.attrs |= {"settle": settling} if settling else {}
        if estimate:
            found = estimate_sweep(planned) if planned.left() else None
            frame.attrs["hours"] = found.seconds / 3600 if found else 0.0
            frame.attrs["memory_bytes"] = found.memory_bytes if found else 0
        return frame


def load(folder: str | os.PathLike[str], *, against: str | None = None) -> Results:
    """What has finished in a sweep's folder. It is only read. `against` names another reference than the baseline."""
    with explaining_os_errors():
        return Results(compare(collect(SweepStore(Path(folder).expanduser().absolute())), against))


def _prepare(config: Source, options: Mapping[str, Any]) -> Plan:
    flags = {OVERRIDES.get(name, name): value for name, value in options.items() if value is not None}
    source = _plain(config) if isinstance(config, Mapping) else Path(config).expanduser() if config else None
    return prepare(source, _plain(flags), in_python=True)


def _plain(value: Any) -> Any:
    """Paths, ranges and arrays, as a YAML file would hold them."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return [*map(_plain, value)] if isinstance(value, Iterable) and not isinstance(value, str | bytes) else value
