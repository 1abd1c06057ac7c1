"""Datasets of COCO's shape, made of noise and rectangles."""

from pathlib import Path

import numpy as np

from sweep.data.pixels import encode, resize

CLASSES = 80
BOXES_AN_IMAGE = 7.2  # COCO 2017 has 860,000 boxes in 118,000 training images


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
