"""A config's datasets. A sweep that began under an earlier reading of them can be finished under that."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sweep.base.errors import InputError
from sweep.base.phrases import quoted
from sweep.config.schema import Config
from sweep.data.dataset import Dataset
from sweep.data.opening import open_dataset
from sweep.data.rules import Rules
from sweep.data.scan import OnProgress
from sweep.store.records import READING, Audit
from sweep.store.sweep_folder import SweepStore


def open_datasets(
    config: Config, out: Path, show: OnProgress, *, goes_on: bool
) -> tuple[dict[str, Dataset], list[str]]:
    """By name, and notes for the plan. `goes_on` is for a sweep that is given by its folder."""
    store, rules = SweepStore(out), Rules(config.skip_bad, config.keep_copies)
    began = {data.fingerprint for data in store.manifest().datasets if data.reading == 1} if store.exists else set()
    datasets, notes = {}, []
    for name, path in config.datasets.items():
        today: Dataset | InputError
        try:
            today = open_dataset(path, rules, show)
        except InputError as error:
            today = error
        first = None
        if config.reading == 1:
            first = open_dataset(path, replace(rules, reading=1), show)
        elif began and (isinstance(today, InputError) or today.audit.fingerprint not in began):
            with suppress(InputError):
                found = open_dataset(path, replace(rules, reading=1), show)
                first = found if found.audit.fingerprint in began else None
        why = _difference(first.audit, today) if first else ""
        if first and why and (config.reading == 1 or (goes_on and not config.reading)):
            caution = f"This sweep reads its data as release 0.2 did, which was faulty here: {why}"
            datasets[name] = Dataset(first.splits, first.audit.model_copy(update={"cautions": (caution,)}))
            notes.append(f"{caution} To train anew on today's reading, add --set reading={READING}.")
            continue
        way_back = f"To finish the earlier runs as they began: ca-sweep run {quoted(out)} --set reading=1"
        if isinstance(today, InputError):
            raise InputError(f"{today}\n{way_back}") if first else today
        datasets[name] = today
        if why:
            notes.append(f"The runs are new because release 0.2 read this data otherwise: {why} {way_back}")
    return datasets, notes


def _difference(first: Audit, today: Dataset | InputError) -> str:
    if isinstance(today, InputError):
        return "it is now refused, and `ca-sweep plan --data` on it says why."
    if first.fingerprint == today.audit.fingerprint:
        return ""

    def size(data: Audit, split: str) -> str:
        counts = data.splits.get(split)
        return f"{counts.images:,} images with {sum(counts.by_size):,} boxes" if counts else "nothing"

    sizes = [(split, size(today.audit, split), size(first, split)) for split in first.splits | today.audit.splits]
    changes = [f"{split} has {now} where it had {then}" for split, now, then in sizes if now != then]
    findings = [note for note in today.audit.notes if note not in first.notes and "too few" not in note]
    return " ".join([f"{'; '.join(changes) or 'its classes or boxes differ'}.", *findings])
