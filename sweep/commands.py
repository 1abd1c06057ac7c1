"""What each command does, as a pipeline. Heavy parts are imported by the commands that need them."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep import machine
from sweep.backends import local, queue, slurm
from sweep.backends.stopping import stop_on_signals
from sweep.claims import load_claims
from sweep.config_reader import load_config
from sweep.data.opening import open_dataset
from sweep.data.scan import OnProgress
from sweep.errors import InputError
from sweep.plan import Plan, cut_shares, plan_sweep
from sweep.records import Manifest
from sweep.spec import Run
from sweep.store import SweepStore

if TYPE_CHECKING:
    from sweep.report.compare import Comparison

QUEUE_POLL_SECONDS = 10
Tick = Callable[[bool], None]  # called as work goes on, with whether a stop has been asked for


def prepare(source: Path | None, flags: Mapping[str, Any], on_scan: OnProgress) -> Plan:
    """Read and check everything that needs no torch. Nothing is written into the sweep's folder."""
    stored = SweepStore(source).manifest().config if source and SweepStore(source).exists else None
    config, out = load_config(source, flags, stored)
    if config.claims:
        load_claims(config.claims)
    return plan_sweep(config, out, open_dataset(config.data, skip_bad=config.skip_bad, on_progress=on_scan))


def train(plan: Plan, tick: Tick, *, detach: bool) -> bool:
    """Train what is missing. Returns whether the user stopped it."""
    if plan.config.backend == "slurm":
        _submit(plan)
        return False if detach else _follow(plan.store, tick)
    if detach:
        raise InputError("--detach needs --backend slurm")
    store = plan.store
    if store.exists:
        with store.hold():  # before the checks, which would disturb a GPU that is at work
            if queue.queued(store):
                raise InputError(f"{store.path} is busy: it has Slurm jobs. Pass --backend slurm, or cancel it first.")
    devices = local.check(plan.job, plan.left(), plan.config.device) if plan.left() else []
    with store.hold():
        left = begin(plan, plan.left())
        if not left:
            return False
        with stop_on_signals() as stop:
            shares = cut_shares(left, len(devices))
            local.execute(plan.job, shares, devices, stop, lambda: tick(stop()))
        return stop() and bool(plan.left())


def report(store: SweepStore) -> Comparison:
    """Also a Slurm job's last step. pandas and SciPy load only here."""
    from sweep.report.write import write_report

    return write_report(store)


def begin(plan: Plan, runs: list[Run]) -> list[Run]:
    """Record the grid, and give these runs a fresh start if they have failed before."""
    config, store = plan.config, plan.store
    store.write_manifest(
        Manifest(
            config=config.as_written(),
            dataset=plan.data,
            claims=load_claims(config.claims).model_dump(mode="json", exclude_defaults=True) if config.claims else None,
            versions=machine.versions(),
            hardware=machine.describe(),
            runs=plan.runs,
        )
    )
    store.clear_stop()
    for folder in store.folders(runs):
        folder.clear_failure()
    for folder in plan.folders:
        if folder.is_done:
            folder.remove_working_files()  # a kill may have come between the result and the clean-up
    return runs


def _submit(plan: Plan) -> None:
    config, store = plan.config, plan.store
    slurm.executor_for(config, store)
    if plan.left():
        local.check(plan.job, plan.left(), None)
    with store.hold():
        waiting = queue.queued(store)
        if runs := begin(plan, [run for run in plan.left() if run.run_id not in waiting]):
            slurm.submit(config, plan.job, cut_shares(runs, config.slurm.jobs), report)


def _follow(store: SweepStore, tick: Tick) -> bool:
    """Watch until Slurm has no job of this sweep. A signal ends the watching, not the jobs."""
    folders = store.folders(store.manifest().runs)
    cancelled, next_poll = False, 0.0
    with stop_on_signals() as stop:
        while not stop():
            cancelled |= store.stop_requested
            if time.monotonic() >= next_poll:
                if not queue.queued(store):
                    break
                ending = cancelled or all(folder.has_ended for folder in folders)
                next_poll = time.monotonic() + (1 if ending else QUEUE_POLL_SECONDS)
            tick(cancelled)
            time.sleep(local.TICK_SECONDS)
    if not stop() and all(folder.is_done for folder in folders):
        store.remove_jobs()  # their scripts hold the folder's path
        return False
    return stop() or cancelled
