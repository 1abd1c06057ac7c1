"""One task of a job array, on a compute node. It runs the local backend there."""

import pickle
import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from sweep.backends import budget, local
from sweep.backends.monitor import Monitor
from sweep.backends.queue import queued, slurm
from sweep.backends.submitting import submit
from sweep.base.errors import InputError, SweepError
from sweep.config.schema import Config, slurm_minutes
from sweep.config.spec import Run
from sweep.planning.job import Job, Share
from sweep.store.sweep_folder import SweepStore

SAVE_MARGIN_SECONDS = 180
DECIDING_PATIENCE_SECONDS = 600
NO_GPU = (
    "the job asked for a GPU, and PyTorch sees none on its node. Check slurm.gres, slurm.setup and that PyTorch is "
    "built with CUDA, or set device: cpu."
)


def work(job: Job, shares: Sequence[Share], grid: Sequence[Run], config: Config) -> None:
    import submitit

    store, job_id = SweepStore(job.out), submitit.JobEnvironment().job_id
    left = [tuple(folder.run for folder in store.folders(share) if not folder.has_ended) for share in shares]
    if _may_go_on(store) and any(left):
        _train(job, [*filter(None, left)], grid, config, job_id)
    if store.manifest().config.get("settle") and not store.stop_requested:
        _next_round(store)
    manifest = store.manifest()
    if all(folder.has_ended for folder in store.folders(manifest.asked)) or budget.is_spent(manifest, store):
        from sweep.report.write import write_report

        write_report(store)


def _may_go_on(store: SweepStore) -> bool:
    return not store.stop_requested and not budget.is_spent(store.manifest(), store)


def _train(job: Job, shares: list[Share], grid: Sequence[Run], config: Config, job_id: str) -> None:
    store = SweepStore(job.out)
    folders, deadline = store.folders([run for share in shares for run in share]), _deadline(job_id, config)
    before = [(folder.saved_at(), folder.has_ended) for folder in folders]

    def mind_the_clock() -> None:
        if time.monotonic() > deadline:
            monitor.stopping = True

    monitor = Monitor(mind_the_clock)
    with monitor.stopped_by_signals():
        try:
            # The whole grid is checked, so that its largest model does not wait for its turn to fail.
            devices = local.check(job, grid, "cpu" if config.device == "cpu" else "auto").devices
            if config.device != "cpu" and "cpu" in devices:
                raise InputError(NO_GPU)
        except InputError as error:
            for folder in folders:
                folder.write_failure(str(error))
        else:
            local.execute(job, shares, devices[:1], monitor)
        left, is_late = [folder for folder in folders if not folder.has_ended], time.monotonic() > deadline
        if left and is_late and before == [(folder.saved_at(), folder.has_ended) for folder in folders]:
            for folder in left:
                folder.write_failure("the job's time limit came before any progress. Raise slurm.time.")
        elif left and _may_go_on(store) and _needs_requeueing(job_id, is_late=is_late):
            print("saved; requeueing", file=sys.stderr)
            slurm("scontrol", "requeue", job_id)


def _needs_requeueing(job_id: str, *, is_late: bool) -> bool:
    """Not if its user has cancelled it, or if Slurm has requeued it already, which clears the time of pre-emption."""
    try:
        facts = slurm("scontrol", "show", "job", job_id)
    except SweepError:
        return is_late
    return bool(re.search(r"(?m)^\s*JobState=RUNNING|\sPreemptTime=(?!None)", facts))


def _next_round(store: SweepStore) -> None:
    """Each job asks as it ends, so the one that completes a round submits the next."""
    with store.hold(DECIDING_PATIENCE_SECONDS):
        before = store.manifest()
        plan = pickle.loads(store.slurm_plan_file.read_bytes()).covering(before).advanced()
        store.write_manifest(plan.manifest)
        # A run whose job was cancelled from outside waits for the next `run`.
        taken = store.jobs().keys() & {run.run_id for run in before.runs}
        folders = [folder for folder in plan.folders if not folder.has_ended and folder.run.run_id not in taken]
        if folders and _may_go_on(store):
            try:
                under_way = queued(store)
                if folders := [folder for folder in folders if folder.run.run_id not in under_way]:
                    submit(work, plan, [folder.run for folder in folders])
            except SweepError as error:
                for folder in folders:
                    folder.write_failure(f"a job could not submit the next round: {error}")


def _deadline(job_id: str, config: Config) -> float:
    """When to save. The job's own clock needs no warning signal, which sites deliver in different ways."""
    start, left = time.monotonic(), 60.0 * config.slurm.time
    with suppress(SweepError):  # an administrator may have changed the limit
        stated = slurm("squeue", "--noheader", "--array", f"--jobs={job_id}", "--format=%L").strip()
        left = 60 * (slurm_minutes(stated) or float("inf"))
    return start + left - min(SAVE_MARGIN_SECONDS, left / 3)
