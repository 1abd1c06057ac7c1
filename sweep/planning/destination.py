"""The folder of a sweep that names none. Each dataset has its own."""

import glob
from pathlib import Path

from sweep.base.files import digest
from sweep.config.reader import Destination
from sweep.config.values import dataset_name
from sweep.store.sweep_folder import SweepStore


def folder_for(destination: Destination, data: str, fingerprint: str) -> Path:
    usual = destination.folder
    if destination.is_named:
        return usual
    name = dataset_name(data)
    words = [usual.name, *([name] if name != usual.name else []), digest(data)[:6]]
    others = sorted(usual.parent.glob(f"{glob.escape(usual.name)}-*{'[0-9a-f]' * 6}"))
    stores = [store for store in map(SweepStore, [usual, *others]) if store.exists]
    found = next((store.path for store in stores if _is_about(store, data, fingerprint)), None)
    return found or (usual.with_name("-".join(words)) if SweepStore(usual).exists else usual)


def _paths(data: str | dict[str, str]) -> list[str]:
    return [data] if isinstance(data, str) else list(data.values())


def _is_about(store: SweepStore, data: str, fingerprint: str) -> bool:
    """The same content, wherever it lies now, or the same place, whatever has been mended there."""
    manifest = store.manifest()
    if manifest.dataset.fingerprint == fingerprint or data in _paths(manifest.config["data"]):
        return True
    return any(run.spec.dataset == fingerprint for run in store.runs_outside(manifest.runs))
