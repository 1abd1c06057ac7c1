"""Datasets made of noise and rectangles."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sweep.base.files import write_atomically
from sweep.data.pixels import encode, resize

CLASSES = 80
BOXES_AN_IMAGE = 7.2  # COCO 2017 has 860,000 boxes in 118,000 training images

Boxes = dict[str, list[tuple[int, list[float]]]]  # by image: classes and corners
Files = Iterator[tuple[str, str]]  # names and texts


def coco_like(root: Path, train: int, val: int, width: int = 640, height: int = 480) -> Path:
    """Each class is a rectangle of its own colour, so there is something to learn."""
    if (root / "data.yaml").exists():
        return root / "data.yaml"
    random = np.random.default_rng(0)
    colours = random.integers(0, 256, (CLASSES, 3))
    for split, count in (("train", train), ("val", val)):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            # Noise at a quarter of the resolution gives a JPEG of about a photograph's size.
            pixels = resize(random.integers(60, 200, (height // 4, width // 4, 3), np.uint8), width, height)
            lines = []
            for _ in range(random.geometric(1 / BOXES_AN_IMAGE)):
                kind, (w, h) = (
                    random.integers(CLASSES),
                    np.exp(random.uniform(-3.7, -0.5) + random.uniform(-0.3, 0.3, 2)),
                )
                x, y = random.uniform(0, 1 - w), random.uniform(0, 1 - h)
                pixels[int(y * height) : int((y + h) * height), int(x * width) : int((x + w) * width)] = colours[kind]
                lines.append(f"{kind} {x + w / 2:.6f} {y + h / 2:.6f} {w:.6f} {h:.6f}\n")
            (root / "images" / split / f"{index}.jpg").write_bytes(encode(pixels, ".jpg"))
            (root / "labels" / split / f"{index}.txt").write_text("".join(lines))
    (root / "data.yaml").write_text(f"train: images/train\nval: images/val\nnc: {CLASSES}\n")
    return root / "data.yaml"


def look_alikes(root: Path, train: int, val: int) -> Path:
    """One part in one place, with one small defect somewhere: the worst case for the search for copies."""
    random = np.random.default_rng(0)
    part = resize(random.integers(60, 200, (120, 160, 3), np.uint8), 640, 480)
    for split, count in (("train", train), ("val", val)):
        for index in range(count):
            pixels, (x, y) = part.copy(), random.integers(460, size=2)
            pixels[y : y + 12, x : x + 12] = 255
            write_atomically(root / "images" / split / f"{index}.jpg", encode(pixels, ".jpg"), sync=False)
            write_atomically(root / "labels" / split / f"{index}.txt", "0 0.5 0.5 0.8 0.8", sync=False)
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnc: 1\n")
    return root / "data.yaml"


def in_format(name: str, source: Path, root: Path, width: int, height: int) -> Path:
    """A set from `coco_like` as COCO, VOC, CVAT or labelme has it."""
    for split in ("train", "val"):
        folder, images = shutil.copytree(source / "images" / split, root / split, copy_function=os.link), {}
        for file in (source / "labels" / split).iterdir():
            rows = np.loadtxt(file, ndmin=2)
            corners = np.column_stack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
            images[file.stem] = [
                *zip(rows[:, 0].astype(int).tolist(), (corners * ([width, height] * 2)).tolist(), strict=True)
            ]
        for file_name, text in {"COCO": _coco, "VOC": _voc, "CVAT": _cvat, "labelme": _labelme}[name](images):
            (folder / file_name).write_text(text)
    return root


def _coco(images: Boxes) -> Files:
    annotations = [
        {"image_id": stem, "category_id": kind, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for stem, boxes in images.items()
        for kind, (x1, y1, x2, y2) in boxes
    ]
    listed = [{"id": stem, "file_name": f"{stem}.jpg"} for stem in images]
    categories = [{"id": kind, "name": str(kind)} for kind in range(CLASSES)]
    yield "_annotations.coco.json", json.dumps({"images": listed, "annotations": annotations, "categories": categories})


def _voc(images: Boxes) -> Files:
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    for stem, boxes in images.items():
        objects = (
            f"<object><name>{kind}</name><bndbox>{corners.format(*box)}</bndbox></object>" for kind, box in boxes
        )
        yield f"{stem}.xml", f"<annotation>{''.join(objects)}</annotation>"


def _cvat(images: Boxes) -> Files:
    shape = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    shapes = {stem: "".join(shape.format(kind, *box) for kind, box in boxes) for stem, boxes in images.items()}
    listed = "".join(f'<image name="{stem}.jpg">{text}</image>' for stem, text in shapes.items())
    yield "annotations.xml", f"<annotations>{listed}</annotations>"


def _labelme(images: Boxes) -> Files:
    for stem, boxes in images.items():
        shapes = [{"label": str(kind), "shape_type": "rectangle", "points": [box[:2], box[2:]]} for kind, box in boxes]
        yield f"{stem}.json", json.dumps({"shapes": shapes})
