"""The hours that a sweep has had, over all of its commands and jobs, and whether it may have more."""

import time

from sweep.base import machine
from sweep.store.records import Manifest
from sweep.store.sweep_folder import SweepStore

STORE_SECONDS = 10  # so a kill hides at most this much
MARGIN_SHARE, MOST_MARGIN_SECONDS = 0.05, 600  # for saving, and for what other jobs have not stored yet


def limit_of(manifest: Manifest) -> float:
    """The seconds at which work pauses."""
    seconds = 3600 * (manifest.config.get("budget") or float("inf"))
    return seconds - min(MARGIN_SHARE * seconds, MOST_MARGIN_SECONDS)


def is_spent(manifest: Manifest, store: SweepStore) -> bool:
    return (store.spent() or 0) >= limit_of(manifest)


def spent_on_results(manifest: Manifest, store: SweepStore) -> float:
    """For runs that no meter has counted."""
    results = filter(None, (folder.result() for folder in store.folders(manifest.runs)))
    return sum(r.seconds / (machine.cores() if r.environments[-1].profile.device == "cpu" else 1) for r in results)


class Meter:
    def __init__(self, store: SweepStore) -> None:
        self._store, self._limit = store, limit_of(store.manifest())
        self._total, self._unstored = store.spent() or 0.0, 0.0
        self._ticked = self._stored = time.monotonic()

    @property
    def is_spent(self) -> bool:
        return self._total + self._unstored >= self._limit

    def tick(self, devices: set[str]) -> None:
        """These have been at work since the last tick. All cores of a CPU are one device."""
        now = time.monotonic()
        self._unstored += len(devices) * (now - self._ticked)
        self._ticked = now
        if now - self._stored > STORE_SECONDS:
            self.store()

    def store(self) -> None:
        self._total, self._unstored, self._stored = self._store.add_spent(self._unstored), 0.0, time.monotonic()
