"""Format 1's records as format 2's.

They are upgraded as they are read, so a read-only folder opens. `run` then stores `sweep.json` anew, in one rename:
a kill leaves the folder in one format or the other. A finished run's files are never written again.
"""

from collections.abc import Callable
from typing import Any

from sweep.base.files import digest
from sweep.config.attentions import BASELINE
from sweep.config.families import BACKBONE

Json = dict[str, Any]


def upgraded_manifest(manifest: Json, is_done: Callable[[str], bool]) -> Json:
    """With `gate_init` as an axis, format 1 has each baseline twice. One is kept: a finished one, if there is one."""
    runs: dict[str, Json] = {}
    for old in manifest["runs"]:
        run = upgraded_run(digest(old["spec"])[:12], old["spec"])
        axes = old["extra_axes"].items()
        run["extra_axes"] = {key: text for key, text in axes if key != "gate_init" or run["spec"]["changes"]}
        same = repr(run["spec"])
        if same not in runs or (is_done(run["run_id"]) and not is_done(runs[same]["run_id"])):
            runs[same] = run
    return manifest | {"format": 2, "default_start": "random", "runs": list(runs.values())}


def upgraded_run(run_id: str, stored: Json) -> Json:
    """Format 1 stores a bare spec, of one attention at one placement, with the gates' start in its recipe."""
    if "run_id" in stored:
        return stored
    train = dict(stored["train"])
    start, changes = train.pop("gate_init"), []
    if stored["attention"] != BASELINE:
        insert = {key: stored[key] for key in ("attention", "module", "ratio", "placement")}
        changes = [insert | {"layers": BACKBONE[stored["placement"]], "start": start}]
    baseline = {key: stored[key] for key in ("family", "size", "seed", "dataset")}
    return {"run_id": run_id, "spec": baseline | {"train": train, "changes": changes}}
