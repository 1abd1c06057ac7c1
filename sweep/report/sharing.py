"""A copy of a sweep that can be published: its small records, from which the whole report follows."""

from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from sweep.base.errors import InputError
from sweep.config.attentions import USER_MODULE
from sweep.store.sweep_folder import SweepStore

SITE_KEYS = ("device", "backend", "slurm")  # they name accounts and machines, and change no result


def copy_for_sharing(store: SweepStore, to: Path) -> SweepStore:
    manifest, copy = store.manifest(), SweepStore(to)
    if to.exists() and (to.is_file() or any(to.iterdir())):
        raise InputError(f"--to {to}: it is there already, and not empty. Name a new folder.")
    for ours, theirs in zip(store.folders(manifest.runs), copy.folders(manifest.runs), strict=True):
        if ours.is_done:
            ours.copy_records(theirs)
        elif ours.failure():
            theirs.write_failure("the cause is in the original folder", log=False)  # it may hold a path
    config = {key: _without_folders(value) for key, value in manifest.config.items() if key not in SITE_KEYS}
    copy.write_manifest(manifest.model_copy(update={"config": config}))
    return copy


def _without_folders(value: Any) -> Any:
    """A stored config's paths are absolute, in the manner of the system that ran the sweep."""
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_without_folders, value)]
    if isinstance(value, str) and (module := USER_MODULE.fullmatch(value)):  # its call may hold a slash
        return _without_folders(module["file"]) + value[module.end("file") :]
    readings = (PurePosixPath(value), PureWindowsPath(value)) if isinstance(value, str) else ()
    return next((path.name for path in readings if path.is_absolute()), value)
