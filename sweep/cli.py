"""The command line. Each command imports what it needs, so that `--help` and `status` start at once."""

import functools
import io
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from sweep import __version__
from sweep.errors import SweepError
from sweep.phrases import quoted

if TYPE_CHECKING:
    from sweep.plan import Plan

STOPPED = 130
HOW_TO_GO_ON = "Stopped. To go on: ca-sweep run {}"
# Options of `run` and `plan`, and the config keys that they override.
OVERRIDES = {
    **{name: name for name in ("data", "out", "device", "backend", "skip_bad")},
    **{f"{axis}s": f"grid.{axis}" for axis in ("size", "ratio", "seed")},
    **{name: f"train.{name}" for name in ("epochs", "imgsz", "batch", "pretrained")},
}

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigArgument = Annotated[Path | None, Argument(help="A YAML file, a bundled config's name, or a sweep's folder.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A sweep's folder.")]
Data = Annotated[str | None, Option(metavar="PATH", help="A YOLO, COCO or VOC dataset (file or folder), or demo.")]
Out = Annotated[str | None, Option(metavar="DIR", help="The sweep's folder.")]
Sizes = Annotated[str | None, Option(metavar="n,s,m", help="Model sizes.")]
Ratios = Annotated[str | None, Option(metavar="4,8,16,32", help="Reduction ratios.")]
Seeds = Annotated[str | None, Option(metavar="0,1,2", help="Seeds. A verdict needs two or more.")]
Epochs = Annotated[str | None, Option(metavar="N", help="Epochs for each run.")]
Imgsz = Annotated[str | None, Option(metavar="N", help="Image size in pixels.")]
BatchSize = Annotated[str | None, Option("--batch", metavar="N", help="Images in a batch.")]
Pretrained = Annotated[bool, Option("--pretrained", help="Start from the official weights.")]
Device = Annotated[str | None, Option(metavar="auto|cpu|0|0,1", help="Where to train.")]
Backend = Annotated[str | None, Option(metavar="local|slurm", help="What starts the workers.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out images whose file or labels have faults.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="SECTION.KEY=VALUE", help="Any key of a config.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


class Format(StrEnum):
    pt = "pt"
    onnx = "onnx"


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a command whose expected errors end as a message and an exit status."""

    @functools.wraps(function)
    def guarded(**arguments: Any) -> None:
        try:
            function(**arguments)
        except SweepError as error:
            print(f"error: {error}", file=sys.stderr)
            raise typer.Exit(error.exit_status) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            print(f"error: {error.filename or 'system'}: {error.strerror or error}", file=sys.stderr)
            raise typer.Exit(SweepError.exit_status) from None
        except KeyboardInterrupt:
            raise typer.Exit(STOPPED) from None

    return app.command()(guarded)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ca-sweep {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Does Coordinate Attention help a YOLO detector on your data, and at which ratio?"""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may be beyond what the terminal's encoding holds
        sys.stdout.reconfigure(errors="backslashreplace")


def _prepare(options: dict[str, Any]) -> "Plan":
    from sweep import commands, watch
    from sweep.config_reader import parse_assignment

    flags = {key: options[name] for name, key in OVERRIDES.items() if options[name] not in (None, False)}
    flags |= dict(map(parse_assignment, options["assignments"] or []))
    with watch.scan_progress() as on_scan:
        return commands.prepare(options["config"], flags, on_scan)


@command
def run(
    config: ConfigArgument = None,
    data: Data = None,
    out: Out = None,
    sizes: Sizes = None,
    ratios: Ratios = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    imgsz: Imgsz = None,
    batch: BatchSize = None,
    pretrained: Pretrained = False,
    device: Device = None,
    backend: Backend = None,
    skip_bad: SkipBad = False,
    assignments: Assignments = None,
    detach: Annotated[bool, Option("--detach", help="With Slurm: submit and return.")] = False,
) -> None:
    """Train what is missing, then report. Running it again resumes."""
    plan = _prepare(locals())
    from sweep import commands, display, watch

    folder = quoted(plan.store.path)
    display.note(display.introduction(plan))
    try:
        with watch.Watch(plan) as tick:
            stopped = commands.train(plan, tick, detach=detach)
    except KeyboardInterrupt:
        if not plan.store.exists:
            raise
        stopped = True
    jobs = plan.config.backend == "slurm" and not plan.store.stop_requested
    if jobs and (detach or stopped):
        display.note(
            f"The jobs go on. See them with `ca-sweep status {folder}`, or stop them with `ca-sweep cancel {folder}`."
        )
    elif stopped:
        display.note(HOW_TO_GO_ON.format(folder))
    if stopped or detach:
        raise typer.Exit(STOPPED if stopped else 0)
    display.show_answer(commands.report(plan.store))
    if left := plan.left():
        logs = "each run's log.txt" + (f", and the jobs' logs in {plan.store.slurm_dir}" if jobs else "")
        raise SweepError(
            f"{len(left)} of {len(plan.runs)} runs did not finish: see {logs}. To retry: ca-sweep run {folder}"
        )


@command
def plan(
    config: ConfigArgument = None,
    data: Data = None,
    out: Out = None,
    sizes: Sizes = None,
    ratios: Ratios = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    imgsz: Imgsz = None,
    batch: BatchSize = None,
    pretrained: Pretrained = False,
    device: Device = None,
    backend: Backend = None,
    skip_bad: SkipBad = False,
    assignments: Assignments = None,
    estimate: Annotated[
        bool, Option("--estimate", help="Time a few real steps, and predict hours and memory.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the runs, their state, size and cost. Train nothing."""
    planned = _prepare(locals())
    from sweep import display
    from sweep.estimate import estimate_sweep

    display.show_plan(planned, estimate_sweep(planned) if estimate and planned.left() else None, as_json=as_json)


@command
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show a sweep's progress, from any terminal."""
    from sweep import control, display
    from sweep.store import SweepStore

    display.show_status(control.status(SweepStore(folder)), as_json=as_json)


@command
def report(
    folder: Folder,
    against: Annotated[
        str | None, Option(metavar="LABEL", help="Compare with this variant, such as se-r8 or se.")
    ] = None,
    to: Annotated[
        Path | None, Option(metavar="DIR", help="Report into a copy for sharing, without weights, images or paths.")
    ] = None,
) -> None:
    """Write tables and figures from what has finished."""
    from sweep import display
    from sweep.report.sharing import copy_for_sharing
    from sweep.report.write import write_report
    from sweep.store import SweepStore

    store = copy_for_sharing(SweepStore(folder), to) if to else SweepStore(folder)
    display.show_answer(write_report(store, against))


@command
def export(
    folder: Folder,
    run: Annotated[str, Argument(metavar="RUN", help="A run's id or label, or best.")],
    format: Annotated[Format, Option("--format", help="Ultralytics weights, or ONNX.")] = Format.pt,
    to: Annotated[Path | None, Option(metavar="FILE", help="Where to write it.")] = None,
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
    from sweep import display
    from sweep.shipping import OnnxOptions, export_run
    from sweep.store import SweepStore

    options = OnnxOptions(imgsz, opset, dynamic, half, data)
    display.say(*export_run(SweepStore(folder), run, size, format.value, to, options))


@command
def cancel(folder: Folder) -> None:
    """Stop a sweep, wherever it runs, losing nothing."""
    from sweep import control, display
    from sweep.store import SweepStore

    stopped = control.cancel(SweepStore(folder))
    display.note(HOW_TO_GO_ON.format(quoted(folder)) if stopped else "It is not running.")
