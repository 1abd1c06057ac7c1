"""A config beside what its folder already holds: what is left to train, and in which shares."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sweep import costs, machine, shares
from sweep.config import Config
from sweep.data.dataset import Dataset
from sweep.grid import expand_grid
from sweep.job import Job, Share
from sweep.records import Audit
from sweep.spec import AXES, Run, RunSpec
from sweep.store import RunFolder, SweepStore


@dataclass(frozen=True)
class Plan:
    config: Config
    job: Job
    store: SweepStore
    folders: list[RunFolder]
    changes: list[str]

    @property
    def data(self) -> Audit:
        return self.job.dataset.audit

    @property
    def runs(self) -> list[Run]:
        return [folder.run for folder in self.folders]

    def left(self) -> list[Run]:
        return [folder.run for folder in self.folders if not folder.is_done]

    def disk_bytes(self, devices: int | None = None) -> tuple[int, int]:
        """What the runs left will keep, and the most that they need meanwhile, with their checkpoints."""
        devices = devices or self.config.slots(machine.cores())
        kept = sum(2 * costs.weight_bytes(run.spec) for run in self.left())
        sizes = [[costs.weight_bytes(run.spec) for run in share] for share in cut_shares(self.left(), devices)]
        at_once = sorted((2 * sum(share) + max(share) for share in sizes), reverse=True)[:devices]
        return kept, kept + costs.STATE_COPIES * sum(at_once)


def plan_sweep(config: Config, out: Path, dataset: Dataset) -> Plan:
    store = SweepStore(out)
    store.check_usable()
    runs, sources = expand_grid(config, dataset.audit.fingerprint)
    job = Job(out.absolute(), dataset, sources, config.loading, config.checkpoint_minutes * 60)
    folders = store.folders(runs)
    new = [folder.run.spec for folder in folders if not folder.path.exists()]
    return Plan(config, job, store, folders, _changes(new, store.specs_outside(runs)) if new else [])


def tasks_of(runs: Sequence[Run]) -> list[shares.Task]:
    rank = {seed: index for index, seed in enumerate(dict.fromkeys(run.spec.seed for run in runs))}
    return [shares.Task(run.spec.cohort, rank[run.spec.seed], *costs.relative_times(run.spec)) for run in runs]


def cut_shares(runs: Sequence[Run], devices: int) -> list[Share]:
    return [tuple(runs[index] for index in share) for share in shares.cut(tasks_of(runs), devices)]


def _changes(new: Sequence[RunSpec], old: Sequence[RunSpec]) -> list[str]:
    """Why runs on disk do not serve: for each new run, how it differs from its nearest namesake."""
    namesakes: dict[tuple[object, ...], list[RunSpec]] = {}
    for spec in old:
        namesakes.setdefault(tuple(getattr(spec, axis) for axis in AXES), []).append(spec)
    reasons: Counter[str] = Counter()
    for spec in new:
        if others := namesakes.get(tuple(getattr(spec, axis) for axis in AXES)):
            nearest = min((_differences(other, spec) for other in others), key=len)
            reasons["; ".join(nearest)] += 1
    return [
        f"{count} runs are new because {reason}. The earlier runs stay on disk and out of the tables."
        for reason, count in reasons.items()
    ]


def _differences(old: RunSpec, new: RunSpec) -> list[str]:
    hashed = {
        "dataset": "the dataset's images, labels or class names differ",
        "module": "the attention module's source differs",
        "train.pretrained": "train.pretrained gives other weights",
    }
    before = old.settings()
    return [
        hashed.get(key, f"{key} is {value} where it was {before[key]}")
        for key, value in new.settings().items()
        if value != before[key]
    ]
