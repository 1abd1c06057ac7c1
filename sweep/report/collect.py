"""A sweep's records, gathered by variant and by the baseline that variants share."""

import io
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from packaging.version import Version

from sweep.config.spec import Run, RunSpec
from sweep.store.records import EPOCH_COLUMNS, Manifest, Result, Review, State
from sweep.store.run_folder import RunFolder
from sweep.store.sweep_folder import SweepStore


@dataclass(frozen=True)
class Reviews:
    """A sweep's figures of `yolo val`. Only the newest Ultralytics' count, so that no table mixes two measures."""

    folders: list[RunFolder]

    @cached_property
    def by_run(self) -> dict[str, Review]:
        found = {folder.run.run_id: review for folder in self.folders if (review := folder.review())}
        newest = max({review.ultralytics for review in found.values()}, key=Version, default=None)
        return {run_id: review for run_id, review in found.items() if review.ultralytics == newest}


@dataclass(frozen=True)
class Finished:
    folder: RunFolder
    result: Result
    _reviews: Reviews

    @cached_property
    def epochs(self) -> pd.DataFrame:
        return read_epochs(self.folder)

    @cached_property
    def maps(self) -> NDArray[np.float64]:
        """By epoch, and empty if they are lost. Every run is asked for these, and a frame takes ten times as long."""
        lines = self.folder.epochs_text().splitlines()[1:]
        return np.loadtxt(lines, delimiter=",", usecols=EPOCH_COLUMNS.index("map"), ndmin=1) if lines else np.empty(0)

    @cached_property
    def last_epoch(self) -> dict[str, str]:
        return self.folder.last_epoch()

    @property
    def review(self) -> Review | None:
        return self._reviews.by_run.get(self.folder.run.run_id)

    @property
    def has_views(self) -> bool:
        return self.review is not None and self.folder.has_views


def read_epochs(folder: RunFolder) -> pd.DataFrame:
    """With no scores, if they are lost."""
    if text := folder.epochs_text():
        return pd.read_csv(io.StringIO(text))
    return pd.DataFrame({"epoch": [1]}).reindex(columns=[*EPOCH_COLUMNS])


Measure = Callable[[Finished], float | None]


def score(metric: str) -> Measure:
    return lambda done: getattr(done.result.best, metric)


def last_score(metric: str) -> Measure:
    def read(done: Finished) -> float | None:
        return done.result.map_last if metric == "map" else float(done.last_epoch.get(metric) or math.nan)

    return read


def score_on_test(metric: str) -> Measure:
    return lambda done: getattr(done.result.test, metric, None)


def class_score(index: int, name: str) -> Measure:
    return lambda done: getattr(done.result.best.classes[index], name, None)


REVIEWED: dict[str, Callable[[Review], float]] = {
    "precision": lambda review: review.precision,
    "recall": lambda review: review.recall,
    "f1": lambda review: 2 * review.precision * review.recall / (review.precision + review.recall or 1),
    "ultralytics_map": lambda review: review.map,
    "ultralytics_map50": lambda review: review.map50,
    "megabytes": lambda review: review.megabytes,
}


def reviewed(name: str) -> Measure:
    return lambda done: REVIEWED[name](done.review) if done.review else None


def params(done: Finished) -> float:
    return done.result.params


def gflops(done: Finished) -> float:
    return done.result.gflops


@dataclass(eq=False)
class Variant:
    run: Run  # any one of its runs: they differ only in the seed
    done: dict[int, Finished] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)  # the cause, by seed
    is_asked: bool = False  # it is in the grid
    is_awaited: bool = False  # the grid asks for a run of it that has not ended

    @property
    def spec(self) -> RunSpec:
        return self.run.spec

    @property
    def name(self) -> str:
        return self.run.name

    def values(self, measure: Measure, seeds: Iterable[int]) -> NDArray[np.float64]:
        found = (measure(self.done[seed]) if seed in self.done else None for seed in seeds)
        return np.array([math.nan if value is None else value for value in found], np.float64)


@dataclass(frozen=True)
class Sweep:
    store: SweepStore
    manifest: Manifest
    folders: list[RunFolder]
    states: dict[str, State]
    results: dict[str, Result]
    groups: dict[str, list[Variant]]  # each begins with its baseline
    seeds: list[int]

    @property
    def metric(self) -> str:
        return self.manifest.metric

    def finished(self) -> list[Finished]:
        return [done for group in self.groups.values() for variant in group for done in variant.done.values()]


def collect(store: SweepStore, manifest: Manifest | None = None) -> Sweep:
    manifest = manifest or store.manifest()
    aside = set(manifest.aside)
    folders = store.folders(manifest.runs)
    reviews = Reviews(folders)
    states: dict[str, State] = {}
    results: dict[str, Result] = {}
    groups: dict[object, dict[object, Variant]] = {}
    for folder in folders:
        run = folder.run
        variant = groups.setdefault(run.spec.group, {}).setdefault(run.spec.changes, Variant(run))
        variant.is_asked |= run.run_id not in aside
        states[run.run_id] = folder.state()
        if states[run.run_id] == "done" and (result := folder.result()):
            results[run.run_id] = result
            variant.done[run.spec.seed] = Finished(folder, result, reviews)
        elif cause := folder.failure():
            variant.failures[run.spec.seed] = cause
        elif run.run_id not in aside:
            variant.is_awaited = True
    seeds = list(dict.fromkeys(run.spec.seed for run in manifest.runs))
    named = {
        variants[()].run.group_label: sorted(variants.values(), key=lambda variant: bool(variant.spec.changes))
        for variants in groups.values()
    }
    return Sweep(store, manifest, folders, states, results, named, seeds)
