"""The commands that take a config."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sweep.api.options import OVERRIDES
from sweep.base.errors import StoppedError
from sweep.base.output import outlive_closed_output
from sweep.base.phrases import quoted
from sweep.cli.arguments import (
    AsJson,
    Assignments,
    BackendName,
    BatchSize,
    Budget,
    ConfigArgument,
    Data,
    Device,
    Epochs,
    From,
    Imgsz,
    MetricName,
    Out,
    Pretrained,
    Ratios,
    Seeds,
    Settle,
    Sizes,
    SkipBad,
)

if TYPE_CHECKING:
    from sweep.planning.plan import Plan


def _prepare(options: dict[str, Any]) -> "Plan":
    from sweep.api.pipeline import prepare
    from sweep.config.reader import parse_assignment

    flags = {key: options[name] for name, key in OVERRIDES.items() if options[name] not in (None, False)}
    flags |= dict(map(parse_assignment, options["assignments"] or []))
    return prepare(options["config"], flags)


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
    from_: From = None,
    metric: MetricName = None,
    settle: Settle = None,
    budget: Budget = None,
    device: Device = None,
    backend: BackendName = None,
    skip_bad: SkipBad = False,
    assignments: Assignments = None,
    detach: Annotated[bool, Option("--detach", help="With Slurm: submit and return.")] = False,
) -> None:
    """Train what is missing, then report. Running it again resumes."""
    outlive_closed_output()
    plan = _prepare(locals())
    from sweep.api.pipeline import HOW_TO_GO_ON, conclude, run_sweep
    from sweep.backends.monitor import Monitor
    from sweep.cli import display

    monitor = Monitor()
    try:
        with monitor.stopped_by_signals():
            comparison = run_sweep(plan, monitor, detach=detach)
    except KeyboardInterrupt:
        raise StoppedError(HOW_TO_GO_ON.format(quoted(plan.store.path))) from None
    if comparison:
        display.show_answer(comparison)
        conclude(plan)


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
    from_: From = None,
    metric: MetricName = None,
    settle: Settle = None,
    budget: Budget = None,
    device: Device = None,
    backend: BackendName = None,
    skip_bad: SkipBad = False,
    assignments: Assignments = None,
    estimate: Annotated[
        bool, Option("--estimate", help="Time a few real steps, and predict hours and memory.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the runs, their state, size and cost. Train nothing."""
    planned = _prepare(locals())
    from sweep.api.estimate import estimate_sweep
    from sweep.cli import display

    display.show_plan(planned, estimate_sweep(planned) if estimate and planned.left() else None, as_json=as_json)
