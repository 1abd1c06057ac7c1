"""One grid three ways: ca-sweep, a plain loop over `YOLO.train()`, and the fastest stock set-up that a search finds.

Each stage adds its figures to `<work>/figures.json`, so stages can be run one at a time.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import yaml

from benchmarks.generate import coco_like
from benchmarks.meter import measure
from sweep.api.pipeline import prepare
from sweep.base import machine
from sweep.config.spec import Run
from sweep.report.collect import collect

STAGES = ("search", "compile", "ours", "tuned", "default", "table")
GRIDS = {
    "cpu": {
        "device": "cpu",
        "grid": {"size": "n", "seed": [0, 1]},
        "train": {"epochs": 30, "imgsz": 192, "batch": 16, "nbs": 16, "optimizer": "AdamW", "lr0": 0.002},
    },
    "gpu": {
        "device": "0",
        "grid": {"size": "n", "seed": 0},
        "train": {"epochs": 6, "imgsz": 640, "batch": 64, "optimizer": "SGD"},
    },
}
GRIDS["gpu-small"] = GRIDS["cpu"] | {"device": "0"}
GPU_IMAGES = 1536, 128
TRIAL_EPOCHS = 3  # only the last counts as steady, since `compile` may still meet new shapes in the second
TRIAL_SECONDS = 540
# What ca-sweep's workers set for themselves, offered to stock through its environment.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_MAX_": "0"}


class Benchmark:
    def __init__(self, kind: str, work: Path, data: Path | None, epochs: int | None, size: str) -> None:
        self.on_gpu, self.work = kind != "cpu", work
        # On a copy, because the stock scan writes into the dataset.
        if data and not (work / "data").exists():
            shutil.copytree(data.parent, work / "data", copy_function=shutil.copyfile)
            for folder, _, _ in os.walk(work / "data"):
                os.chmod(folder, 0o755)
        self.data = work / "data" / data.name if data else coco_like(work / "data", *GPU_IMAGES)
        config = GRIDS[kind] | {"data": str(self.data), "out": str(work / "ours")}
        config["grid"] = config["grid"] | {"size": size}
        self.epochs = epochs or config["train"]["epochs"]
        self.recipe = config["train"] = config["train"] | {
            "epochs": self.epochs,
            "close_mosaic": min(self.epochs // 3, 10),
        }
        (work / "grid.yaml").write_text(yaml.safe_dump(config))
        self.plan = prepare(work / "grid.yaml", {})
        self._file = work / "figures.json"
        self.figures = json.loads(self._file.read_text()) if self._file.exists() else {}

    def keep(self, name: str, value: object) -> None:
        self.figures[name] = value
        self._file.write_text(json.dumps(self.figures, indent=1))

    def stock(self, runs: list[Run], setup: dict, out: Path, timeout: float | None = None) -> dict:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        options = self.recipe | {"data": str(self.data), "device": self.plan.config.device} | setup
        processes, env = (
            options.pop("processes", 1),
            os.environ | (KEEP_MEMORY if options.pop("keep_memory", 0) else {}),
        )
        commands, threads = [], max(machine.cores() // processes, 1) if processes > 1 else None
        for index in range(processes):
            mine = [run.model_dump(mode="json") for run in runs[index::processes]]
            order = {"runs": mine, "options": options, "out": str(out), "threads": threads}
            (out / f"{index}.json").write_text(json.dumps(order))
            commands.append([sys.executable, "-m", "benchmarks.stock", out / f"{index}.json"])
        with open(out / "log.txt", "w") as log:
            seconds, memory = measure(commands, env=env, log=log, timeout=timeout)
        epochs = [json.loads((out / run.label / "seconds.json").read_text()) for run in runs]
        last = sum(by_epoch[-1] for by_epoch in epochs) / processes
        return {"seconds": seconds, "memory": memory, "epoch": steady_epoch(epochs, processes), "last_epoch": last}

    def _first_guess(self) -> dict:
        """A process for each run on a GPU, and for each core without one."""
        parallel = sharing_a_gpu(len(self.plan.runs)) if self.on_gpu else {"processes": machine.cores()}
        return parallel | {"cache": "ram", "plots": False, "keep_memory": True}

    def search(self) -> None:
        """Change one thing at a time, and keep it if a short trial is faster."""
        on_cpu = [{"processes": 1}, {"processes": machine.cores() + 1}, {"cache": "disk"}]
        changes = [{"keep_memory": False}, *([sharing_a_gpu(2)] if self.on_gpu else on_cpu)]
        self.keep("search", {"best": self._first_guess(), "speed": 0, "trials": []})
        for change in [{}, *changes, {"deterministic": False}, {"amp": "bf16"}]:
            self._try(change)

    def compile(self) -> None:
        """The search's last trial, in a stage of its own, since warming up takes minutes."""
        self._try({"compile": True})

    def _try(self, change: dict) -> None:
        """Set-ups are ranked by their steady speed, which is what counts in a sweep of many hours."""
        search = self.figures["search"]
        setup = search["best"] | change
        runs = self.plan.runs[: setup["processes"]]
        try:
            short = setup | {"epochs": TRIAL_EPOCHS, "close_mosaic": 0}
            trial = self.stock(runs, short, self.work / "trial", TRIAL_SECONDS)
        except RuntimeError as error:
            outcome = str(error)
        else:
            speed = len(runs) * self.plan.data.splits["train"].images / trial["last_epoch"]
            outcome = f"{trial['seconds'] - TRIAL_EPOCHS * trial['last_epoch']:.0f} s to start, {speed:.1f} images/s"
            if speed > search["speed"]:
                search |= {"best": setup, "speed": speed}
        search["trials"].append(f"{change or setup}: {outcome}")
        print(search["trials"][-1], flush=True)
        self.keep("search", search)

    def ours(self) -> None:
        shutil.rmtree(self.plan.store.path, ignore_errors=True)
        with tempfile.TemporaryDirectory() as cache, open(self.work / "ours.txt", "w") as log:
            command = [sys.executable, "-m", "sweep", "run", self.work / "grid.yaml"]
            cold = {"CA_SWEEP_CACHE": cache, "TRITON_CACHE_DIR": cache}
            seconds, memory = measure([command], env=os.environ | cold, log=log)
        finished = {done.folder.run.run_id: done for done in collect(self.plan.store).finished()}
        ordered = [finished[run.run_id] for run in self.plan.runs]
        epoch = steady_epoch([list(done.epochs["seconds"]) for done in ordered], 1 if self.on_gpu else machine.cores())
        self.keep(
            "ours", {"seconds": seconds, "memory": memory, "epoch": epoch, "maps": [d.result.best.map for d in ordered]}
        )

    def tuned(self) -> None:
        self._stock_side("tuned", self._best())

    def _best(self) -> dict:
        return self.figures["search"]["best"] if "search" in self.figures else self._first_guess()

    def default(self) -> None:
        self._stock_side("default", {})

    def _stock_side(self, name: str, setup: dict) -> None:
        figures = self.stock(self.plan.runs, setup, self.work / name)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # so that this process never holds GPU memory
            self.keep(name, figures | {"maps": pool.submit(_rescore, self.plan, self.work / name).result()})

    def table(self) -> None:
        images = len(self.plan.runs) * self.plan.data.splits["train"].images
        print(f"\n{len(self.plan.runs)} runs of {self.epochs} epochs on {machine.describe()}; {machine.versions()}")
        print(f"tuned: {self._best()}\n")
        print(
            "| Side | Wall (s) | ca-sweep is | Start-up and end (s) | Steady images/s | ca-sweep is | Peak GB | mAP |"
        )
        print("|:--|--:|--:|--:|--:|--:|--:|--:|")
        ours = self.figures.get("ours")
        for name in ("default", "tuned", "ours"):
            if side := self.figures.get(name):
                wall, steady = (f"{side[key] / ours[key]:.2f}×" if ours else "" for key in ("seconds", "epoch"))
                maps = [100 * value for value in side["maps"]]
                print(
                    f"| {name} | {side['seconds']:.0f} | {wall} | {side['seconds'] - self.epochs * side['epoch']:.0f} "
                    f"| {images / side['epoch']:.1f} | {steady} | {side['memory']:.1f} "
                    f"| {statistics.mean(maps):.1f} ± {statistics.stdev(maps):.1f} |"
                )


def sharing_a_gpu(processes: int) -> dict:
    return {"processes": processes, "workers": max(machine.cores() // processes, 1)}


def steady_epoch(epochs_by_run: list[list[float]], parallel: int) -> float:
    """The seconds in which all runs advance by one epoch, after the first."""
    return sum(statistics.mean(epochs[1:]) for epochs in epochs_by_run) / parallel


def _rescore(plan, out):
    from benchmarks.rescore import rescore

    return rescore(plan, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=GRIDS)
    parser.add_argument("--data", type=Path, help="a data.yaml; by default, generated images like COCO's")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--size", default="n")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--work", type=Path, help="by default, results/bench-<kind>")
    arguments = parser.parse_args()
    folder = (arguments.work or Path("results", f"bench-{arguments.kind}")).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(arguments.kind, folder, arguments.data, arguments.epochs, arguments.size)
    for stage in arguments.stages:
        getattr(benchmark, stage)()
