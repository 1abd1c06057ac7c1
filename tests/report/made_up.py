"""A sweep folder whose results are drawn at random around chosen gains, with nothing trained."""

import numpy as np

from sweep.api.pipeline import begin
from sweep.config.metrics import METRICS
from sweep.store.reading import write_record
from sweep.store.records import EPOCH_COLUMNS, GateMaps, Result, Review, Views
from tests.support import plan_of, write_yolo

ENVIRONMENT = {
    "profile": {"device": "cpu", "name": "a CPU", "mixed_precision": "fp32", "channels_last": True, "threads": 1},
    "step": "eager",
    "versions": {"torch": "2.0"},
}


def made_up_sweep(folder, gains, *, sizes="n", seeds="0,1,2", noise=0.005, missing=(), names="abc", epochs=5, **flags):
    """`gains` may name single runs too, and "last", "test" and "map50" are further gains of every variant."""
    data = write_yolo(folder / "data", names=names, train=3, val=3, **({"test": 2} if "test" in gains else {}))
    plan = plan_of(
        None,
        out=folder / "out",
        grid__size=sizes,
        grid__seed=seeds,
        train__epochs=epochs,
        **{"data": str(data)} | flags,
    )
    begin(plan, [])
    finish(plan.folders, gains, np.random.default_rng(0), noise=noise, missing=missing, names=names, epochs=epochs)
    return plan.store


def finish(folders, gains, random, *, noise, missing=(), names="abc", epochs=5):
    for run_folder in folders:
        run, spec = run_folder.run, run_folder.run.spec
        value = 0.4 + 0.02 * np.sin(spec.seed) + gains.get(run.variant_label, 0) + random.normal(0, noise)
        value = max(value + gains.get(run.label, 0), 0)
        last, test, map50 = (value + (gains.get(key, 0) if spec.changes else 0) for key in ("last", "test", "map50"))
        if run.label in missing or run_folder.is_done:
            continue
        curve = [
            dict.fromkeys(EPOCH_COLUMNS, 1 / n) | {"epoch": n, "map": value * n / epochs} for n in range(1, epochs + 1)
        ]
        write_record(run_folder.path / "spec.json", run)
        run_folder.write_epochs(curve)
        layers = (2, 4) if spec.changes else ()
        run_folder.write_gate_maps(GateMaps(layers={layer: random.random((2, 4, 4)).tolist() for layer in layers}))
        by_class = [{"ap": value, "ap50": 0.6, "precision": 0.7, "recall": 0.5}] * (len(names) - 1) + [None]
        scores = dict.fromkeys(METRICS, value) | {"ap_s": None, "map50": map50, "classes": by_class}
        result = Result(
            params=1_000_000 + (80_000 // spec.ratio if spec.ratio else 0),
            gflops=6.5,
            best_epoch=epochs,
            best=scores,
            map_last=last,
            test=scores | {"map": test} if "test" in gains else None,
            weights_sha256="0" * 64,
            optimizer="SGD",
            lr0=0.01,
            latency_ms=10 + random.random(),
            yardstick_ms=2 + gains.get(f"load on {run.variant_label}", 0),
            seconds=3600,
            gates=[{"layer": layer, "mean": 0.25, "spread": 0.05 + random.normal(0, 1e-3)} for layer in layers],
            environments=[ENVIRONMENT],
        )
        run_folder.write_review(*review_of(value, len(names), random))
        run_folder.write_result(result)


def review_of(value, classes, random):
    def boxes(count):
        corners = random.integers(0, 200, (count, 2))
        return np.column_stack([corners, corners + 40, random.integers(classes, size=count)]).tolist()

    views = Views(
        curves={index: (1 - np.linspace(0, 1, 101) ** (1 + 9 * random.random())).tolist() for index in range(classes)},
        confusion=[(i, j, 50 if i == j else 3) for j in range(classes + 1) for i in {j % classes, j // 2, classes}],
        samples=[
            {
                "image": image,
                "size": (320, 240),
                "truth": boxes(4),
                "right": boxes(3),
                "wrong": boxes(n),
                "errors": n + 1,
            }
            for image, n in enumerate(random.integers(4, size=5).tolist())
        ],
        heat={image: random.integers(100, size=(6, 8)).tolist() for image in range(3)},
    )
    return Review(map=value * 0.96, map50=value * 0.99, precision=0.8, recall=0.6, megabytes=4.1), views
