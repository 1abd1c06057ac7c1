"""Stock's best weights under our evaluator, so that all sides' mAP is the same measure."""

from pathlib import Path

import sweep.models  # noqa: F401

# isort: split
from ultralytics.nn.tasks import load_checkpoint

from sweep.data.image_cache import SplitImages
from sweep.planning.plan import Plan
from sweep.training.device import Compute, resolve_devices
from sweep.training.evaluate import Evaluation
from sweep.training.learner import Learner
from sweep.training.scoring import Scorer
from sweep.training.stream import ValidationStream


def rescore(plan: Plan, out: Path) -> list[float]:
    device = resolve_devices(plan.config.device)[0]
    compute = Compute.start(device, deterministic=True)
    spec = plan.runs[0].spec
    val = plan.job.dataset_of(spec).splits["val"]
    stream, scorer = (
        ValidationStream(SplitImages(val, spec.recipe.imgsz, 2**30), spec, compute, 0),
        Scorer(val, len(plan.data.names)),
    )
    maps = []
    for run in plan.runs:
        learner = Learner(run.spec, plan.data, plan.job.sources, compute)
        learner.ema.ema.load_state_dict(load_checkpoint(out / run.label / "weights/best.pt")[0].state_dict())
        evaluation = Evaluation(learner, val, scorer.limit)
        for batch in stream:
            evaluation.add(batch)
        maps.append(scorer.score(evaluation.detections()).map)
    return maps
