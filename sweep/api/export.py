"""`export`: choosing a run, and writing its weights for use elsewhere."""

import sys
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from sweep.backends import tasks
from sweep.backends.host import in_worker
from sweep.base.errors import InputError
from sweep.base.files import is_whole_zip, write_atomically
from sweep.base.phrases import suggest
from sweep.config.metrics import METRICS
from sweep.data.opening import open_dataset
from sweep.data.rules import Rules
from sweep.planning.job import OnnxSettings
from sweep.report.collect import collect, score
from sweep.report.compare import BETTER, Comparison, compare
from sweep.report.document import points, with_interval
from sweep.store.run_folder import RunFolder
from sweep.store.sweep_folder import SweepStore


@dataclass(frozen=True)
class OnnxOptions:
    imgsz: int | None = None
    opset: int | None = None
    dynamic: bool = False
    half: bool = False
    data: str | None = None


def export_run(
    store: SweepStore, name: str, size: str | None, format: str, to: Path | None, options: OnnxOptions, *, force: bool
) -> list[str]:
    """Returns what to tell the user."""
    if format == "pt" and options != OnnxOptions():
        raise InputError("--imgsz, --opset, --dynamic, --half and --data apply to --format onnx only")
    folder, lines = choose_best(compare(collect(store)), size) if name == "best" else (_find(store, name), [])
    weights = folder.weights("best")
    if not weights.exists():
        raise InputError(f"{weights} is not there: the folder was copied without its weights")
    if not is_whole_zip(weights):
        raise InputError(f"{weights} is damaged. Copy it again from the original folder. The run's scores still hold.")
    file_name = f"{folder.run.label}.{format}"
    target = Path(file_name) if to is None else to / file_name if to.is_dir() else to
    if target.suffix != f".{format}":
        raise InputError(f"--to {target}: the name must end in .{format}, by which Ultralytics knows the format")
    if target.exists() and not force:
        raise InputError(f"{target} is there already. Name another file with --to, or pass --force to replace it.")
    if format == "pt":
        content = weights.read_bytes()
    else:
        _require_onnx()
        manifest, spec = store.manifest(), folder.run.spec
        config = manifest.config
        data = config["data"]
        if isinstance(data, dict):  # any images serve for the check, but its own serve best
            data = data.get(folder.run.extra_axes.get("dataset"), next(iter(data.values())))
        rules = Rules(skip_bad=config["skip_bad"], reading=manifest.dataset.reading)
        val = open_dataset(options.data or data, rules).splits["val"]
        imgsz, stride = options.imgsz or spec.recipe.imgsz, spec.network.stride
        settings = OnnxSettings(imgsz, options.opset, options.dynamic, options.half, spec.recipe.nms, stride)
        content, check = in_worker(partial(tasks.to_onnx, weights.absolute(), val, settings))
        lines.append(check)
    write_atomically(target, content)
    return [*lines, f"Wrote {target} from {folder.run.label}."]


def _require_onnx() -> None:
    if find_spec("onnx") and find_spec("onnxruntime"):
        return
    if sys.version_info >= (3, 15):
        raise InputError(
            "--format onnx checks its file with onnxruntime, and onnxruntime has no build for Python 3.15. "
            "Install ca-sweep with its extra, `[onnx]`, on Python 3.14, and export the same folder from there."
        )
    raise InputError("--format onnx needs onnx and onnxruntime: install ca-sweep with its extra, `[onnx]`")


def _find(store: SweepStore, name: str) -> RunFolder:
    folders = store.folders(store.manifest().runs)
    found = [folder for folder in folders if name in (folder.run.run_id, folder.run.label, folder.path.name)]
    found = found or [folder for folder in folders if name == folder.run.variant_label]
    if len(found) != 1:
        hint = (
            f" Name a seed: {', '.join(f.run.label for f in found)}."
            if found
            else suggest(name, (f.run.label for f in folders))
        )
        raise InputError(f"{store.path}: {name} is not the id or label of one run.{hint}")
    if not found[0].is_done:
        raise InputError(f"{found[0].run.label} is {found[0].state()}, and only a finished run can be exported")
    return found[0]


def choose_best(comparison: Comparison, size: str | None) -> tuple[RunFolder, list[str]]:
    """The variant with the highest mean if its gain is established, and else its baseline, at the best seed."""
    rows = [
        row
        for row in comparison.rows
        if size is None or size in (row.variant.spec.size, row.variant.spec.model, row.variant.run.group_label)
    ]
    if len({row.variant.spec.model for row in rows}) != 1:
        models = dict.fromkeys(row.variant.spec.model for row in comparison.rows)
        raise InputError(f"best is chosen within one model. Pass --size with one of: {', '.join(models)}.")
    if len({row.variant.spec.dataset for row in rows}) > 1:
        groups = dict.fromkeys(row.variant.run.group_label for row in rows)
        raise InputError(f"best is chosen on one dataset. Pass --size with one of: {', '.join(groups)}.")
    measure, title = score(comparison.metric), METRICS[comparison.metric].title
    # After rounds, means are over different seeds, and only a winner's lead counts.
    winners = [row for row in rows if row.finding().standing == BETTER]
    top = max(winners or (row for row in rows if row.seeds), key=lambda row: row.mean(measure) or 0, default=None)
    chosen = top if top is None or top.verdict() == BETTER else comparison.groups[top.variant.run.group_label][0]
    if top is None or chosen is None or not chosen.seeds:
        raise InputError("best needs a finished baseline, and there is none yet")
    why = (
        f"{top.variant.run.variant_label} has the highest mean validation {title}{' of the winners' if winners else ''}"
    )
    if top.reference:
        outcome = "established" if chosen is top else "not established as a gain, so the baseline is chosen"
        why += f". Its difference from the baseline, {with_interval(top.gain)} points, is {outcome}"
    best = max(chosen.variant.done.values(), key=lambda done: measure(done) or 0)
    return best.folder, [f"{why}.", f"The best seed is {best.folder.run.spec.seed}, at {points(measure(best))}."]
