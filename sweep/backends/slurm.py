"""Workers under Slurm: a job array with one task for each share. A task runs the local backend on its node."""

import pickle
import re
import sys
import time
from collections.abc import Collection, Sequence
from typing import Any

from sweep.backends import budget, local
from sweep.backends.contract import Backend
from sweep.backends.monitor import TICK_SECONDS, Monitor
from sweep.backends.queue import job_name, queued, slurm
from sweep.base.errors import InputError
from sweep.base.files import write_atomically
from sweep.config.schema import Config, slurm_minutes
from sweep.config.spec import Run
from sweep.planning.job import Job, Share
from sweep.planning.plan import Plan, cut_shares
from sweep.store.run_folder import RunFolder
from sweep.store.sweep_folder import SweepStore

SAVE_MARGIN_SECONDS = 180
QUEUE_POLL_SECONDS = 10
# Slurm holds no idle device, so training ahead costs hours here. With many seeds, it saves waits in the queue.
SEEDS_FOR_ONE_AHEAD = 8
DECIDING_PATIENCE_SECONDS = 120
OURS = ("job_name", "array", "output", "error", "time", "no_requeue", "signal", "wait", "wrap", "parsable")


def executor_for(config: Config, store: SweepStore) -> Any:
    """Raises InputError for whatever can be refused before anything is written."""
    try:
        import submitit
    except ImportError:
        raise InputError("--backend slurm needs submitit: install ca-sweep with its extra, `[slurm]`") from None
    if submitit.SlurmExecutor.affinity() < 0:
        raise InputError("--backend slurm: Slurm's commands are not on the PATH. Run this on a login node.")
    if re.search(r"[%\\\r\n]", str(store.path.absolute())):
        raise InputError(f"{store.path}: sbatch gives %, \\ and line breaks in a path a meaning. Pass another --out.")
    settings = config.slurm
    options = {key.replace("-", "_"): value for key, value in settings.options.items() if value is not False}
    if taken := [key for key in options if key in OURS]:
        raise InputError(f"slurm.options: ca-sweep sets {taken[0].replace('_', '-')} itself")
    wants_gpu = config.device != "cpu" and not any(key.startswith(("gpus", "gres")) for key in options)
    executor = submitit.SlurmExecutor(store.slurm_dir)
    executor.update_parameters(
        job_name=job_name(store),
        partition=settings.partition,
        account=settings.account,
        time=settings.time,
        gres=settings.gres or ("gpu:1" if wants_gpu else None),
        cpus_per_task=settings.cpus or (1 if config.device == "cpu" else 8),
        mem=settings.memory,
        array_parallelism=settings.jobs,
        # With a trap, the shell outlives SIGTERM, and Slurm gives the worker its time to save.
        setup=[*settings.setup, "trap : TERM"],
        additional_parameters={"requeue": True, **options},
        stderr_to_stdout=True,
        use_srun=False,
        wckey=None,
    )
    return executor


class SlurmBackend(Backend):
    outlives_caller = True

    def check(self) -> list[str]:
        executor_for(self.plan.config, self.plan.store)
        return local.check(self.plan.job, self.plan.left(), None, self.monitor).notes if self.plan.left() else []

    def under_way(self) -> Collection[str]:
        return queued(self.plan.store)

    def start(self, runs: Sequence[Run]) -> None:
        if self.plan.config.settle:
            write_atomically(self.plan.store.slurm_plan_file, pickle.dumps(self.plan))
        if runs:
            _submit(self.plan, runs)

    def follow(self) -> None:
        """A stop ends the watching, not the jobs."""
        store, next_poll = self.plan.store, 0.0

        def is_over() -> bool:
            nonlocal next_poll
            if time.monotonic() >= next_poll:
                is_queued = bool(queued(store))
                if self.plan.config.settle:
                    self.plan = self.plan.covering(store.manifest())
                if not is_queued:
                    return True
                ending = store.stop_requested or all(folder.has_ended for folder in self.plan.folders)
                next_poll = time.monotonic() + (1 if ending else QUEUE_POLL_SECONDS)
            time.sleep(TICK_SECONDS)
            return self.monitor.stopping

        self.monitor.wait_until(is_over)
        if not self.monitor.stopping and not self.plan.left():
            store.remove_jobs()  # their scripts hold the folder's path


def _submit(plan: Plan, runs: Sequence[Run]) -> None:
    from submitit.core.utils import FailedJobError
    from submitit.helpers import clean_env

    executor, settings, under_way = executor_for(plan.config, plan.store), plan.config.slurm, queued(plan.store)
    ahead = plan.ahead(len({run.spec.seed for run in plan.runs}) // SEEDS_FOR_ONE_AHEAD)
    ahead = [run for run in ahead if run.run_id not in under_way][: max(settings.jobs - len(runs) - len(under_way), 0)]
    shares = cut_shares(plan.job, [*runs, *ahead], settings.jobs)
    device = "cpu" if plan.config.device == "cpu" else "auto"
    try:
        with clean_env(), executor.batch():  # a job's own variables would reach the jobs that it submits
            tasks = [executor.submit(work, plan.job, share, runs, device) for share in shares]
    except FailedJobError as error:
        raise InputError(f"sbatch refused the jobs:\n{error}") from None
    submitted = {run.run_id: task.job_id for task, share in zip(tasks, shares, strict=True) for run in share}
    plan.store.write_jobs(plan.store.jobs() | submitted)


def work(job: Job, share: Share, grid: Sequence[Run], device: str) -> None:
    """One task, on a compute node."""
    import submitit

    store, job_id = SweepStore(job.out), submitit.JobEnvironment().job_id
    if _may_go_on(store) and (folders := [folder for folder in store.folders(share) if not folder.has_ended]):
        _train(job, folders, grid, device, job_id)
    if store.manifest().config.get("settle") and not store.stop_requested:
        _next_round(store)
    manifest = store.manifest()
    if all(folder.has_ended for folder in store.folders(manifest.asked)) or budget.is_spent(manifest, store):
        from sweep.report.write import write_report

        write_report(store)


def _may_go_on(store: SweepStore) -> bool:
    return not store.stop_requested and not budget.is_spent(store.manifest(), store)


def _train(job: Job, folders: list[RunFolder], grid: Sequence[Run], device: str, job_id: str) -> None:
    store = SweepStore(job.out)
    deadline = _deadline(job_id)
    before = [folder.saved_at() for folder in folders]

    def mind_the_clock() -> None:
        if time.monotonic() > deadline:
            monitor.stopping = True

    monitor = Monitor(mind_the_clock)
    with monitor.stopped_by_signals():
        try:
            # The whole grid is checked, so that its largest model does not wait for its turn to fail.
            devices = local.check(job, grid, device).devices
        except InputError as error:
            for folder in folders:
                folder.write_failure(str(error))
        else:
            local.execute(job, [tuple(folder.run for folder in folders)], devices[:1], monitor)
        left = [folder for folder in folders if not folder.has_ended]
        if left and time.monotonic() > deadline and before == [folder.saved_at() for folder in folders]:
            for folder in left:
                folder.write_failure("the job's time limit came before any progress. Raise slurm.time.")
        # A job that Slurm cancels or requeues itself is no longer RUNNING by now.
        elif left and _may_go_on(store) and _ask(job_id, "%T") == "RUNNING":
            print("saved; requeueing", file=sys.stderr)
            slurm("scontrol", "requeue", job_id)


def _next_round(store: SweepStore) -> None:
    """Each job asks as it ends, so the one that completes a round submits the next."""
    with store.hold(DECIDING_PATIENCE_SECONDS):
        before = store.manifest()
        plan = pickle.loads(store.slurm_plan_file.read_bytes()).covering(before).advanced()
        store.write_manifest(plan.manifest)
        # A run whose job was cancelled from outside waits for the next `run`.
        taken = queued(store).keys() | (store.jobs().keys() & {run.run_id for run in before.runs})
        folders = [folder for folder in plan.folders if not folder.has_ended and folder.run.run_id not in taken]
        if folders and _may_go_on(store):
            try:
                _submit(plan, [folder.run for folder in folders])
            except InputError as error:
                for folder in folders:
                    folder.write_failure(f"a job could not submit the next round: {error}")


def _ask(job_id: str, field: str) -> str:
    return slurm("squeue", "--noheader", "--array", f"--jobs={job_id}", f"--format={field}").strip()


def _deadline(job_id: str) -> float:
    """When to save. The job's own clock needs no warning signal, which sites deliver in different ways."""
    left = 60 * (slurm_minutes(_ask(job_id, "%L")) or float("inf"))
    return time.monotonic() + left - min(SAVE_MARGIN_SECONDS, left / 3)
