"""`run`, as a pipeline. Heavy parts are imported only where they are needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.api.board import note
from sweep.api.progress import Watch, scan_progress
from sweep.api.wording import introduction
from sweep.backends import budget, tasks
from sweep.backends.contract import Backend
from sweep.backends.host import briefly_in_host, in_worker
from sweep.backends.local import Local
from sweep.backends.monitor import Monitor
from sweep.backends.serving import Caller
from sweep.backends.slurm import SlurmBackend
from sweep.base.errors import InputError, StoppedError, SweepError
from sweep.base.phrases import quoted
from sweep.config.claims import load_claims
from sweep.config.reader import load_config
from sweep.config.spec import Run
from sweep.data.scan import OnProgress
from sweep.planning.blueprints import Survey, Yaml
from sweep.planning.datasets import open_datasets
from sweep.planning.destination import folder_for
from sweep.planning.plan import Plan, plan_sweep
from sweep.store.sweep_folder import SweepStore

if TYPE_CHECKING:
    from sweep.report.compare import Comparison

BACKENDS: dict[str, type[Backend]] = {"local": Local, "slurm": SlurmBackend}
HOW_TO_GO_ON = "Stopped. To go on: ca-sweep run {}"
JOBS_GO_ON = "The jobs go on. See them with `ca-sweep status {0}`, or stop them with `ca-sweep cancel {0}`."


def prepare(source: Path | Mapping[str, Any] | None, flags: Mapping[str, Any], *, in_python: bool = False) -> Plan:
    """Read and check everything that needs no torch. Nothing is written into the sweep's folder.

    Scanning images loads OpenCV, which changes the environment, so a user's program leaves that to the host.
    """
    stored = SweepStore(source).manifest().config if isinstance(source, Path) and SweepStore(source).exists else None
    config, destination = load_config(source, flags, stored, "arguments" if in_python else "command line")
    if config.claims:
        load_claims(config.claims)
    opening = partial(open_datasets, config, destination.folder, goes_on=stored is not None)
    with scan_progress() as show:
        if not in_python:
            datasets, notes = opening(show)
        else:
            datasets, notes = briefly_in_host(partial(_in_host, opening), listen=lambda counts: show(*counts))
    first = next(iter(datasets))
    out = folder_for(destination, config.datasets[first], datasets[first].audit.fingerprint)
    # In Python, results outlast a change of directory.
    plan = plan_sweep(config, out.absolute() if in_python else out, datasets, survey)
    return replace(plan, notes=[*config.notices, *notes, *plan.notes])


def _in_host[T](opening: Callable[[OnProgress], T], caller: Caller) -> T:
    return opening(lambda *counts: caller.tell(counts))


def survey(model: Yaml | Path, name: str) -> Survey:
    return in_worker(partial(tasks.survey, model, name))


def run_sweep(plan: Plan, monitor: Monitor, *, detach: bool) -> Comparison | None:
    """Train what is missing, and report, unless the work is left to a scheduler."""
    backend, store = BACKENDS[plan.config.backend](plan, monitor), plan.store
    if detach and not backend.outlives_caller:
        raise InputError("--detach needs --backend slurm")
    if plan.config.tensorboard and plan.left() and not find_spec("tensorboard"):
        raise InputError("tensorboard needs its package: install ca-sweep with its extra, `[tensorboard]`")
    note(introduction(plan))
    for text in backend.check():
        note(text)

    def is_stopping() -> bool:
        return store.stop_requested or (monitor.stopping and not backend.outlives_caller)

    with Watch(lambda: backend.plan, is_stopping) as watch:
        monitor.on_tick = watch.tick
        with store.hold():
            under_way = backend.under_way()
            if under_way:  # a job may have decided a round since the plan was made
                backend.plan = plan = plan.advanced()
            runs = [run for run in plan.left() if run.run_id not in under_way]
            begin(plan, runs)
            if backend.outlives_caller:
                backend.start([] if budget.is_spent(plan.manifest, store) else runs)
            else:
                _train_rounds(backend, runs, is_stopping)
        if detach:
            note(JOBS_GO_ON.format(quoted(store.path)))
            return None
        backend.follow()
    if backend.plan.left() and (monitor.stopping or store.stop_requested):
        goes_on = backend.outlives_caller and not store.stop_requested
        raise StoppedError((JOBS_GO_ON if goes_on else HOW_TO_GO_ON).format(quoted(store.path)))
    if not monitor.stopping and (runs := backend.plan.unreviewed()):
        note(f"Measuring precision, recall and more for {len(runs)} finished runs, from their weights.")
        for text in in_worker(partial(tasks.review, plan.job, runs, plan.config.device), monitor):
            note(text)
    from sweep.report.write import write_report

    return write_report(store)


def _train_rounds(backend: Backend, runs: list[Run], is_stopping: Callable[[], bool]) -> None:
    """A sweep without `settle` is one round."""
    store, given = backend.plan.store, set[str]()
    while runs and not is_stopping() and not budget.is_spent(backend.plan.manifest, store):
        backend.start(runs)
        given |= {run.run_id for run in runs}
        backend.plan = plan = backend.plan.advanced()
        if plan.manifest.settling:
            store.write_manifest(plan.manifest)
        runs = [folder.run for folder in plan.folders if not folder.has_ended and folder.run.run_id not in given]


def begin(plan: Plan, runs: list[Run]) -> None:
    """Record the grid, and give these runs a fresh start if they have failed before."""
    store = plan.store
    if plan.outdates_tables and (earlier := store.put_tables_aside()):
        note(f"The earlier tables are of another recipe or of other data. They have moved to {earlier}.")
    store.write_manifest(plan.manifest)
    if plan.outdates_tables or store.spent() is None:
        store.add_spent(budget.spent_on_results(plan.manifest, store), anew=True)
    store.clear_stop()
    for folder in store.folders(runs):
        folder.clear_failure()
    for folder in plan.folders:
        if folder.is_done:
            folder.put_in_order()


def conclude(plan: Plan) -> None:
    """Say so if the budget has paused the sweep, and raise if runs are left for any other reason."""
    store = plan.store
    plan = plan.covering(store.manifest()) if plan.config.settle else plan
    left = [folder for folder in plan.folders if not folder.is_done]
    if budget.is_spent(plan.manifest, store) and not all(folder.has_ended for folder in left):
        from sweep.api.prospects import pause_note

        note(pause_note(plan))
        left = [folder for folder in left if folder.has_ended]
    if left:
        jobs = f", and the jobs' logs in {store.slurm_dir}" if store.jobs() else ""
        raise SweepError(
            f"{len(left)} of {len(plan.runs)} runs did not finish: see each run's log.txt{jobs}. "
            f"To retry: ca-sweep run {quoted(store.path)}"
        )
