"""A config beside what its folder already holds, and so what is left to train."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sweep.base import machine
from sweep.base.errors import InputError
from sweep.config.claims import load_claims
from sweep.config.metrics import SIZE_METRICS
from sweep.config.recipe import Settings, Start
from sweep.config.schema import Config
from sweep.config.spec import Run
from sweep.data.dataset import Dataset
from sweep.planning import costs
from sweep.planning.blueprints import Surveyor
from sweep.planning.cutting import cut_shares
from sweep.planning.grid import expand_grid
from sweep.planning.job import Job
from sweep.planning.looks import with_looks
from sweep.planning.novelty import why_new
from sweep.planning.variants import Variants
from sweep.store.records import Audit, Manifest
from sweep.store.roster import roster
from sweep.store.run_folder import RunFolder
from sweep.store.sweep_folder import SweepStore


@dataclass(frozen=True)
class Plan:
    config: Config
    job: Job
    store: SweepStore
    manifest: Manifest  # what `run` will store
    folders: list[RunFolder]  # of the runs asked for
    notes: list[str]
    outdates_tables: bool  # the folder's tables are of another recipe or of other data
    following: list[list[Run]] = field(default_factory=list)  # seed by seed, what later rounds may ask for

    @property
    def datasets(self) -> dict[str, Audit]:
        """By their paths."""
        audits = (dataset.audit for dataset in self.job.datasets.values())
        return dict(zip(self.config.datasets.values(), audits, strict=True))

    @property
    def data(self) -> Audit:
        """The first."""
        return self.manifest.dataset

    @property
    def runs(self) -> list[Run]:
        return [folder.run for folder in self.folders]

    def left(self) -> list[Run]:
        return [folder.run for folder in self.folders if not folder.is_done]

    def covering(self, manifest: Manifest) -> "Plan":
        return replace(self, manifest=manifest, folders=self.store.folders(manifest.asked))

    def advanced(self) -> "Plan":
        """To the next round that the scores ask for, if there are rounds."""
        if not self.manifest.settling:
            return self
        from sweep.planning.rounds import next_round  # which loads pandas and SciPy

        manifest, following = next_round(self.manifest, self.store)
        return replace(self.covering(manifest), following=following)

    def ahead(self, seeds: int | None = None) -> list[Run]:
        """Runs of later rounds that have not ended."""
        runs = [run for seed in self.following[:seeds] for run in seed]
        return [folder.run for folder in self.store.folders(runs) if not folder.has_ended]

    def unreviewed(self) -> list[Run]:
        """Finished runs that lack records which their weights can give, or have them from another Ultralytics."""
        folders = self.store.folders([run for run in self.manifest.runs if run.spec.dataset in self.job.datasets])
        installed = machine.versions()["ultralytics"]
        return [
            folder.run
            for folder in folders
            if folder.weights("best").exists()
            and folder.is_done
            and not ((review := folder.review()) and review.ultralytics == installed and folder.has_views)
        ]

    def size_of(self, run: Run) -> tuple[float, float]:
        return costs.stock_size(run.spec, self.job.sources)

    def pflop_of(self, run: Run) -> float:
        return costs.training_pflop(run.spec, self.job.sources, self.job.dataset_of(run.spec).audit)

    def disk_bytes(self, devices: int | None = None) -> tuple[int, int]:
        """What the runs left will keep, and the most that they need meanwhile, with their checkpoints."""
        devices = devices or self.config.slots(machine.cores())
        cut = cut_shares(self.job, self.left(), devices)
        sizes = [[costs.weight_bytes(run.spec, self.job.sources) for run in share] for share in cut]
        kept = 2 * sum(map(sum, sizes))
        at_once = sorted((2 * sum(share) + max(share) for share in sizes), reverse=True)[:devices]
        return kept, kept + costs.STATE_COPIES * sum(at_once)


def plan_sweep(config: Config, out: Path, datasets: Mapping[str, Dataset], surveyor: Surveyor) -> Plan:
    """`datasets` go by the names that the config gives them."""
    store = SweepStore(out)
    store.check_usable()
    audits, variants = {name: dataset.audit for name, dataset in datasets.items()}, Variants(surveyor)
    for name, audit in audits.items():
        _check_metric(config.metric, name, audit)
    if config.weights:  # it goes on at the size, and with the head, that it was trained with
        remembered = variants.blueprint_of_weights(config.weights).survey.trained_with
        train = Settings(**remembered | config.train.model_dump(exclude_unset=True))
        config = config.model_copy(update={"train": train})
    before = store.manifest() if store.exists else None
    config = _in_edition_of(before.runs if before else store.runs_outside(()), config)
    default_start = before.default_start if before else _start_on_disk(store)
    asked = expand_grid(config, {name: audit.fingerprint for name, audit in audits.items()}, variants, default_start)
    ids, covered = {run.run_id for run in asked}, before.runs if before else ()
    others = [run for run in covered if run.run_id not in ids] + store.runs_outside([*asked, *covered])
    asked = _with_stored_ids(asked, others, store)
    runs, aside = roster(asked, store.trained(others), covered)
    known = [*audits.values(), *(before.datasets if before else ())]
    first, *further = {run.spec.dataset: None for run in (*asked, *runs)}
    by_fingerprint = {audit.fingerprint: audit for audit in reversed(known)}
    manifest = Manifest(
        config=config.as_written(),
        dataset=by_fingerprint[first],
        further_datasets=[by_fingerprint[fingerprint] for fingerprint in further],
        claims=load_claims(config.claims).model_dump(mode="json", exclude_defaults=True) if config.claims else None,
        versions=machine.versions(),
        hardware=machine.describe(),
        runs=runs,
        aside=aside,
        default_start=default_start,
        **(_late_choices(before, runs, config.metric, store) if before else {}),
    )
    opened = {dataset.audit.fingerprint: dataset for dataset in datasets.values()}
    job = Job(
        out.absolute(), opened, variants.sources, config.loading, config.checkpoint_minutes * 60, config.tensorboard
    )
    manifest = with_looks(manifest, before, store)
    folders = store.folders(manifest.asked)
    groups = {run.spec.group for run in runs}
    new = [folder.run for folder in folders if not folder.path.exists()]
    notes = why_new(new, [folder.run for folder in store.folders(others) if folder.path.exists()]) if new else []
    outdates = any(run.spec.group not in groups for run in covered)
    plan = Plan(config, job, store, manifest, folders, notes, outdates_tables=outdates).advanced()
    if config.settle and not any(run.spec.changes for run in asked):
        raise InputError("settle needs a variant to compare with the baseline, and the grid has none")
    if count := len(plan.manifest.aside):
        notes.append(f"{count} earlier runs outside this grid stay in the tables, and in the verdicts' correction.")
    return plan


def _in_edition_of(stored: Sequence[Run], config: Config) -> Config:
    """A folder keeps its way of training, so that what is added compares with what is there."""
    if not stored or "edition" in config.train.model_fields_set:
        return config
    edition = max(run.spec.train.edition for run in stored)
    return config.model_copy(update={"train": config.train.model_copy(update={"edition": edition})})


def _start_on_disk(store: SweepStore) -> Start:
    """A released sweep that has lost its manifest keeps the random start."""
    specs = (run.spec for run in store.runs_outside(()) if not run.spec.recipe.pretrained)
    return "random" if {insert.start for spec in specs for insert in spec.inserts} == {"random"} else "identity"


def _check_metric(metric: str, name: str, data: Audit) -> None:
    if metric in SIZE_METRICS and not data.splits["val"].scored_by_size[SIZE_METRICS.index(metric)]:
        raise InputError(
            f"metric: {metric} cannot be scored, since no validation box{name and f' of {name}'} is of that size"
        )


def _late_choices(before: Manifest, runs: Sequence[Run], metric: str, store: SweepStore) -> dict[str, Any]:
    """What the report has to disclose."""
    ids = {run.run_id for run in runs}
    earlier = [run for run in before.runs if run.run_id in ids]
    if not any(folder.is_done for folder in store.folders(earlier)):
        return {}
    late = set(before.added_later)
    planned = {(run.spec.group, run.spec.changes) for run in earlier}
    planned -= {(run.spec.group, run.spec.changes) for run in earlier if run.run_id in late}
    added = [run.run_id for run in runs if run.spec.changes and (run.spec.group, run.spec.changes) not in planned]
    metrics = [name for name in dict.fromkeys([*before.earlier_metrics, before.metric]) if name != metric]
    return {"added_later": added, "earlier_metrics": metrics}


def _with_stored_ids(runs: list[Run], others: list[Run], store: SweepStore) -> list[Run]:
    """A stored run with the same spec serves, whatever id an earlier release gave it."""
    if not others:
        return runs
    twins = {folder.run.spec: folder for folder in sorted(store.folders(others), key=lambda folder: folder.is_done)}

    def stored_id(own: RunFolder) -> str:
        furthest = max(own, twins.get(own.run.spec, own), key=lambda folder: (folder.is_done, folder.path.exists()))
        return furthest.run.run_id

    return [folder.run.model_copy(update={"run_id": stored_id(folder)}) for folder in store.folders(runs)]
