"""From runs to a job array, within the limits of the cluster."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sweep.backends.queue import job_name, queued
from sweep.base.errors import InputError
from sweep.base.files import cache_dir, write_atomically
from sweep.config.schema import Config
from sweep.config.spec import Run
from sweep.planning.cutting import cut_shares
from sweep.planning.job import Job, Share
from sweep.planning.plan import Plan
from sweep.store.sweep_folder import SweepStore

# Slurm holds no idle device, so training ahead costs hours here. With many seeds, it saves waits in the queue.
SEEDS_FOR_ONE_AHEAD = 8
OURS = ("job_name", "array", "output", "error", "time", "no_requeue", "signal", "wait", "wrap", "parsable")
# sbatch lets its variables override a script. These are the ones for what ca-sweep sets, and their names for options.
OUR_VARIABLES = "JOB_NAME|ARRAY_INX|OUTPUT|ERROR|OPEN_MODE|TIMELIMIT|(NO_)?REQUEUE|SIGNAL|WAIT|CLUSTERS|CPUS_PER_.*"
VARIABLES = {"mem": "MEM_PER_.*", "gres": "GRES|GPUS(_PER_.*)?", "gpus": "GRES|GPUS(_PER_.*)?"}
SITE_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
TOO_MANY = re.compile("Invalid job array specification|MaxSubmit|job submit limit")

Task = Callable[[Job, Sequence[Share], Sequence[Run], Config], None]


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


def sbatch_variables(config: Config) -> tuple[dict[str, str], list[str]]:
    """Those of the environment that apply, and the names of those that would override the config."""
    settings = config.slurm
    given = {"partition": settings.partition, "account": settings.account, "mem": settings.memory}
    options = [key for key, value in (given | {"gres": True} | settings.options).items() if value]
    patterns = (VARIABLES.get(re.split("[-_]", key)[0]) or key.replace("-", "_").upper() for key in options)
    taken = re.compile(f"SBATCH_({'|'.join([OUR_VARIABLES, *patterns])})")
    found = {name: value for name, value in os.environ.items() if name.startswith("SBATCH_")}
    return {n: value for n, value in found.items() if not taken.fullmatch(n)}, sorted(filter(taken.fullmatch, found))


@contextmanager
def _environment(config: Config) -> Iterator[None]:
    """A job's own variables must not reach the jobs that it submits."""
    from submitit.helpers import clean_env

    kept = sbatch_variables(config)[0] | {name: os.environ[name] for name in SITE_VARIABLES if name in os.environ}
    with clean_env():
        os.environ.update(kept)
        yield


def staged(plan: Plan) -> Plan:
    """With what it needs from our cache copied into the sweep's folder, which the nodes are sure to share."""
    job, cache = plan.job, cache_dir()

    def shared(file: str | Path) -> str:
        if not str(file).startswith(os.path.join(cache, "")):
            return str(file)
        copy = SweepStore(job.out).slurm_dir / "cache" / Path(file).relative_to(cache)
        content = Path(file).read_bytes()
        if not copy.exists() or copy.read_bytes() != content:
            write_atomically(copy, content, sync=False)
        return str(copy)

    sources = replace(job.sources, weights={key: Path(shared(file)) for key, file in job.sources.weights.items()})
    datasets = {}
    for key, dataset in job.datasets.items():
        files = {name: np.array([*map(shared, split.files)], object) for name, split in dataset.splits.items()}
        datasets[key] = replace(dataset, splits={n: replace(s, files=files[n]) for n, s in dataset.splits.items()})
    return replace(plan, job=replace(job, sources=sources, datasets=datasets))


def submit(task: Task, plan: Plan, runs: Sequence[Run]) -> None:
    """A task for each share. If the cluster takes fewer, each goes on to further shares as it ends one."""
    from submitit.core.utils import FailedJobError

    settings, under_way = plan.config.slurm, queued(plan.store)
    ahead = plan.ahead(len({run.spec.seed for run in plan.runs}) // SEEDS_FOR_ONE_AHEAD)
    ahead = [run for run in ahead if run.run_id not in under_way][: max(settings.jobs - len(runs) - len(under_way), 0)]
    shares = cut_shares(plan.job, [*runs, *ahead], settings.jobs)
    count = len(shares)
    while True:
        executor, loads = executor_for(plan.config, plan.store), [shares[start::count] for start in range(count)]
        try:
            with _environment(plan.config), executor.batch():
                tasks = [executor.submit(task, plan.job, load, runs, plan.config) for load in loads]
            break
        except FailedJobError as error:
            if count == 1 or not TOO_MANY.search(str(error)):
                raise InputError(f"sbatch refused the jobs:\n{error}") from None
            count = min(count * 3 // 4, settings.jobs)
    ids = {run.run_id: job.job_id for job, load in zip(tasks, loads, strict=True) for share in load for run in share}
    plan.store.write_jobs(plan.store.jobs() | ids)
