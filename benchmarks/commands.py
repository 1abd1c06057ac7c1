"""The commands that do not train, timed on small and large inputs."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.generate import coco_like
from benchmarks.meter import measure
from tests.report.made_up import made_up_sweep

STOCK_SCAN = """
import sys, time, sweep.models
from ultralytics.data.dataset import YOLODataset
start = time.monotonic()
YOLODataset(img_path=sys.argv[1], data={"names": dict(enumerate(range(80)))}, augment=False)
open(sys.argv[2], "w").write(str(time.monotonic() - start))
"""


def show(what: str, *arguments: object) -> None:
    seconds, memory = measure([[sys.executable, "-m", "sweep", *arguments]], sample=0.2)
    print(f"| {what} | {seconds:.2f} | {f'{memory:.2f}' if seconds > 1 else ''} |", flush=True)


def main(work: Path) -> None:
    os.environ["CA_SWEEP_CACHE"] = str(work / "cache")
    print("| Command | Seconds | Peak GB |\n|:--|--:|--:|")
    show("`--help`", "--help")
    for runs, sizes, seeds in ((15, "n", 3), (1000, "n,s,m,l,x", 40)):
        out = made_up_sweep(work / str(runs), {}, sizes=sizes, seeds=list(range(seeds)), epochs=300).path
        for command in ("status", "report", "plan", "run"):
            show(f"`{command}`, {runs:,} finished runs of 300 epochs", command, out)
    for images in (12_000, 120_000):
        data = coco_like(work / str(images), images * 23 // 24, images // 24, width=64, height=48)
        for attempt in ("first", "second"):
            show(f"{attempt} `plan`, {images:,} images", "plan", "--data", data, "--out", work / "none")
        memory = measure([[sys.executable, "-c", STOCK_SCAN, data.parent / "images", work / "seconds"]])[1]
        print(
            f"| Ultralytics' scan of them, imports aside | {float((work / 'seconds').read_text()):.2f} | {memory:.2f} |"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
