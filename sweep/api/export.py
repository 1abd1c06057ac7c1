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
from sweep.data.opening import open_dataset
from sweep.data.rules import Rules
from sweep.planning.blueprints import GUARD_TEXT
from sweep.planning.job import OnnxSettings
from sweep.report.best import choose_best
from sweep.report.collect import collect
from sweep.report.compare import compare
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
        if folder.run.spec.inserts and GUARD_TEXT.encode() not in content:
            content = in_worker(partial(tasks.with_guard, weights.absolute()))
    else:
        _require_onnx()
        manifest, spec = store.manifest(), folder.run.spec
        config = manifest.config
        data = config["data"]
        if isinstance(data, dict):  # any images serve for the check, but its own serve best
            data = data.get(folder.run.extra_axes.get("dataset"), next(iter(data.values())))
        rules = Rules(config["skip_bad"], config.get("keep_copies", False), manifest.dataset.reading)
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
