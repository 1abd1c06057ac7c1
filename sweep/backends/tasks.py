"""What workers are asked to do. Each function imports its code when it is called, so the parent loads no torch."""

from collections.abc import Sequence
from pathlib import Path

from sweep.config.spec import Run, RunSpec
from sweep.data.dataset import Split
from sweep.planning.blueprints import Survey, Yaml
from sweep.planning.job import Assignment, Checked, Job, OnnxSettings, Timing


def check(job: Job, specs: Sequence[RunSpec], device: str | None) -> Checked:
    from sweep.training import preflight

    return preflight.check(job, specs, device)


def survey(model: Yaml | Path, name: str) -> Survey:
    from sweep.models import surveying

    return surveying.survey(model, name)


def train_share(work: Assignment) -> None:
    from sweep.training import trainer

    trainer.train_share(work)


def review(job: Job, runs: Sequence[Run], device: str) -> list[str]:
    from sweep.training.review import review_weights

    return review_weights(job, runs, device)


def time_run(job: Job, spec: RunSpec, device: str, why_eager: str | None) -> Timing:
    from sweep.training import timing

    return timing.time_run(job, spec, device, why_eager)


def with_guard(weights: Path) -> bytes:
    from sweep.models import shipping

    return shipping.with_guard(weights)


def to_onnx(weights: Path, val: Split, settings: OnnxSettings) -> tuple[bytes, str]:
    from sweep.models import onnx_export

    return onnx_export.to_onnx(weights, val, settings)
