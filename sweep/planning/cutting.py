"""A job's runs, cut into shares by their costs."""

from collections.abc import Sequence

from sweep.config.spec import Run
from sweep.planning import costs, shares
from sweep.planning.job import Job, Share


def tasks_of(job: Job, runs: Sequence[Run]) -> list[shares.Task]:
    rank = {seed: index for index, seed in enumerate(dict.fromkeys(run.spec.seed for run in runs))}
    return [
        shares.Task(spec.cohort, rank[spec.seed], *costs.relative_times(spec, job.sources, job.dataset_of(spec).audit))
        for spec in (run.spec for run in runs)
    ]


def cut_shares(job: Job, runs: Sequence[Run], devices: int) -> list[Share]:
    return [tuple(runs[index] for index in share) for share in shares.cut(tasks_of(job, runs), devices)]


def cut_and_fill(job: Job, runs: Sequence[Run], spare: Sequence[Run], devices: int) -> list[Share]:
    """With those of the `spare` runs that fit into time in which a device would stand idle."""
    every = [*runs, *spare]
    return [tuple(every[i] for i in share) for share in shares.filled(tasks_of(job, every), len(runs), devices)]
