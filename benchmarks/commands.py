"""The commands that do not train, and their Python calls, timed in new processes on small and large inputs."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.generate import coco_like, in_format, look_alikes
from benchmarks.meter import measure
from sweep.store.sweep_folder import SweepStore
from tests.report.made_up import finish, made_up_sweep
from tests.support import plan_of, write_yolo

STOCK_SCAN = """
import sys, time, sweep.models
from ultralytics.data.dataset import YOLODataset
start = time.monotonic()
YOLODataset(img_path=sys.argv[1], data={"names": dict(enumerate(range(80)))}, augment=False)
open(sys.argv[2], "w").write(str(time.monotonic() - start))
"""
CALLS = ("plan(folder)", "run(folder)", "load(folder).summary")
CHANGES = {
    "CA": {"attention": "ca", "placement": "neck"},
    "P2": {"family": "yolov8-p2"},
    "SIoU": {"train": {"box_iou": "siou"}},
    "ECA": {"attention": "eca"},
    "Cosine": {"train": {"cos_lr": True}},
    "Mixup": {"train": {"mixup": 0.1}},
    "Ghost": {"replace": {"Conv": "GhostConv"}},
}


def timed(*arguments: object) -> str:
    seconds, memory = measure([[sys.executable, *arguments]], sample=0.2)
    return f"{seconds:.2f}" + (f" ({memory:.2f} GB)" if seconds > 10 else "")


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def made_up_sweeps(work: Path) -> Iterator[tuple[str, SweepStore]]:
    yield "Ratios", made_up_sweep(work / "small", {}, epochs=300)
    yield "Ratios, 5 sizes", made_up_sweep(work / "large", {}, sizes="n,s,m,l,x", seeds=[*range(40)], epochs=300)
    for count, seeds in ((3, 3), (7, 8)):
        ticks = {"changes": dict([*CHANGES.items()][:count]), "grid__family": "yolov8", "seeds": [*range(seeds)]}
        yield f"Ticks, {count} changes", made_up_sweep(work / f"ticks{count}", {}, epochs=300, **ticks)
    data = [str(write_yolo(work / f"set{seed}", "abc", seed, train=3, val=3)) for seed in range(10)]
    yield "10 datasets", made_up_sweep(work / "sets", {}, epochs=300, data=data)
    for ratios, gain in ((4, 1), (50, 0.3)):
        grid = {"grid__ratio": [*range(2, 2 + ratios)], "settle": gain}
        store = made_up_sweep(work / f"rounds{ratios}", {}, noise=0.01, epochs=300, **grid)
        plan, random = plan_of(store.path), np.random.default_rng(1)
        while plan.left():
            finish(plan.store.folders([*plan.left(), *plan.ahead()]), {}, random, noise=0.01, epochs=300)
            plan = plan.advanced()
        store.write_manifest(plan.manifest)
        yield f"Rounds, {ratios} variants", store


def sweeps(work: Path) -> None:
    commands = ("status", "plan", "report", "run")
    show("Finished sweep", "Runs", *(f"`{name}`" for name in (*commands, *CALLS)))
    for what, store in made_up_sweeps(work):
        times = [timed("-m", "sweep", command, store.path) for command in commands]
        times += [timed("-c", f"import sweep; folder = {str(store.path)!r}; sweep.{call}") for call in CALLS]
        show(what, f"{len(store.manifest().runs):,}", *times)


def scans(work: Path) -> None:
    def plans(what: str, data: Path) -> None:
        times = [timed("-m", "sweep", "plan", "--data", data, "--out", work / "none") for _ in range(2)]
        show(what, *times, timed("-c", f"import sweep; sweep.plan(data={str(data)!r}, out={str(work / 'none')!r})"))

    show("Dataset", "First `plan`", "Again", "Again, in Python")
    for images in (12_000, 120_000):
        data = coco_like(work / str(images), images * 23 // 24, images // 24, width=64, height=48)
        plans(f"YOLO, {images:,}", data)
        for name in ("COCO", "VOC", "CVAT", "labelme") if images < 100_000 else ():
            plans(f"{name}, {images:,}", in_format(name, data.parent, work / name, width=64, height=48))
        memory = measure([[sys.executable, "-c", STOCK_SCAN, data.parent / "images", work / "seconds"]])[1]
        show("Ultralytics' scan, imports aside", f"{float((work / 'seconds').read_text()):.2f} ({memory:.2f} GB)")
    plans("YOLO, 2,400 of 640×480", coco_like(work / "photos", 2000, 400))
    plans("The same, with all images and boxes alike", look_alikes(work / "alike", 2000, 400))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=("sweeps", "scans"))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CA_SWEEP_CACHE"] = f"{folder}/cache"
        show("`--help`", timed("-m", "sweep", "--help"))
        for part in parser.parse_args().parts or ("sweeps", "scans"):
            {"sweeps": sweeps, "scans": scans}[part](Path(folder))
