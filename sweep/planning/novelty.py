"""Why the runs on disk do not serve a config."""

from collections import Counter
from collections.abc import Sequence

from sweep.config.spec import Run, RunSpec


def why_new(new: Sequence[Run], old: Sequence[Run]) -> list[str]:
    """For each new run, how it differs from its nearest namesake."""
    namesakes: dict[tuple[object, ...], list[RunSpec]] = {}

    def name(run: Run) -> tuple[object, ...]:
        return *run.spec.axes().values(), *run.ticks.values(), run.extra_axes.get("dataset")

    for run in old:
        namesakes.setdefault(name(run), []).append(run.spec)
    reasons: Counter[str] = Counter()
    for run in new:
        if others := namesakes.get(name(run)):
            nearest = min((_differences(other, run.spec) for other in others), key=len)
            reasons["; ".join(nearest) or "a change is defined otherwise"] += 1
    return [
        f"{count} runs are new because {reason}. The earlier runs stay on disk." for reason, count in reasons.items()
    ]


def _differences(old: RunSpec, new: RunSpec) -> list[str]:
    hashed = {
        "dataset": "the dataset's images, labels or class names differ",
        "module": "the attention module's source or call differs",
        "model_file": "the model's YAML differs",
        "train.pretrained": "train.pretrained gives other weights",
    }
    before = old.settings()
    return [
        hashed.get(key, f"{key} is {value} where it was {before[key]}")
        for key, value in new.settings().items()
        if value != before[key]
    ]
