"""The commands that take a sweep's folder."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sweep.base.phrases import quoted
from sweep.cli.arguments import AsJson, SweepFolder


class Format(StrEnum):
    pt = "pt"
    onnx = "onnx"


def status(folder: SweepFolder, as_json: AsJson = False) -> None:
    """Show a sweep's progress, from any terminal."""
    from sweep.api import control
    from sweep.cli import display
    from sweep.store.sweep_folder import SweepStore

    display.show_status(control.status(SweepStore(folder)), as_json=as_json)


def report(
    folder: SweepFolder,
    against: Annotated[
        str | None, Option(metavar="LABEL", help="Compare with this variant, such as se-r8 or se.")
    ] = None,
    to: Annotated[
        Path | None, Option(metavar="DIR", help="Report into a copy for sharing, without weights, images or paths.")
    ] = None,
) -> None:
    """Write tables and figures from what has finished."""
    from sweep.cli import display
    from sweep.report.sharing import copy_for_sharing
    from sweep.report.write import write_report
    from sweep.store.sweep_folder import SweepStore

    store = copy_for_sharing(SweepStore(folder), to) if to else SweepStore(folder)
    display.show_answer(write_report(store, against))


def export(
    folder: SweepFolder,
    run: Annotated[str, Argument(metavar="RUN", help="A run's id or label, or best.")],
    format: Annotated[Format, Option("--format", help="Ultralytics weights, or ONNX.")] = Format.pt,
    to: Annotated[Path | None, Option(metavar="FILE", help="Where to write it.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a file that is there.")] = False,
    size: Annotated[str | None, Option(help="With best: the model to choose within, such as s or yolo11s.")] = None,
    imgsz: Annotated[int | None, Option(min=32, max=8192, help="ONNX: the input size.")] = None,
    opset: Annotated[int | None, Option(min=12, help="ONNX: the operator set.")] = None,
    dynamic: Annotated[bool, Option("--dynamic", help="ONNX: accept any batch and image size.")] = False,
    half: Annotated[bool, Option("--half", help="ONNX: fp16 weights.")] = False,
    data: Annotated[
        str | None, Option(metavar="PATH", help="ONNX: the dataset for the check, if it has moved.")
    ] = None,
) -> None:
    """Write a run's best weights, for use without ca-sweep."""
    from sweep.api.export import OnnxOptions, export_run
    from sweep.cli import display
    from sweep.store.sweep_folder import SweepStore

    options = OnnxOptions(imgsz, opset, dynamic, half, data)
    display.say(*export_run(SweepStore(folder), run, size, format.value, to, options, force=force))


def cancel(folder: SweepFolder) -> None:
    """Stop a sweep, wherever it runs, losing nothing."""
    from sweep.api import control
    from sweep.api.board import note
    from sweep.api.pipeline import HOW_TO_GO_ON
    from sweep.store.sweep_folder import SweepStore

    stopped = control.cancel(SweepStore(folder))
    note(HOW_TO_GO_ON.format(quoted(folder)) if stopped else "It is not running.")
