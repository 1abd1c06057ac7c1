"""The stock side: a loop over `YOLO.train()`, with the same attention attached. One process of `compare`."""

import json
import sys
import time
from pathlib import Path

import sweep.models  # noqa: F401  (offline, and away from the user's settings)

# isort: split
from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils import torch_utils

from sweep.config.spec import Run
from sweep.models.build import apply_changes
from sweep.planning.sources import Sources


def train(run: Run, options: dict, out: Path) -> None:
    class WithGates(DetectionTrainer):
        def get_model(self, *args, **kwargs):
            model = super().get_model(*args, **kwargs)
            apply_changes(model, run.spec, Sources())
            return model

    marks = []
    model = YOLO(f"{run.spec.model}.yaml")
    for event in ("on_train_epoch_start", "on_fit_epoch_end"):
        model.add_callback(event, lambda _: marks.append(time.monotonic()))
    model.train(trainer=WithGates, seed=run.spec.seed, pretrained=False, project=out, name=run.label, **options)
    epochs = [end - start for start, end in zip(marks[::2], marks[1::2], strict=False)]
    (out / run.label / "seconds.json").write_text(json.dumps(epochs))


if __name__ == "__main__":
    order = json.loads(Path(sys.argv[1]).read_text())
    if threads := order["threads"]:  # stock has no setting for them, and would take every core in each process
        torch_utils.cpu_threads = lambda _: threads
    for record in order["runs"]:
        train(Run(**record), order["options"], Path(order["out"]))
