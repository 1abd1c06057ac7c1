"""`demo`: scratches, pits and stains on brushed metal, drawn from a fixed seed."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sweep.base.files import cache_dir, write_atomically

NAMES = ("scratch", "pit", "stain")
WIDTH, HEIGHT = 224, 192
IMAGES = {"train": 128, "val": 48}
SIDES = ((22, 31), (40, 72), (100, 124))  # small, medium and large by COCO's measure
Box = tuple[int, int, int, int]


def demo_yaml() -> Path:
    """Generate the set into the cache, unless it is there."""
    root = cache_dir() / "demo-1"
    if not (root / "data.yaml").exists():
        from sweep.data.pixels import encode

        random = np.random.default_rng(0)
        for split, count in IMAGES.items():
            for index in range(count):
                pixels, lines = draw_plate(random)
                write_atomically(root / "images" / split / f"{index}.png", encode(pixels, ".png"))
                write_atomically(root / "labels" / split / f"{index}.txt", "".join(lines))
        write_atomically(root / "data.yaml", f"train: images/train\nval: images/val\nnames: [{', '.join(NAMES)}]\n")
    return root / "data.yaml"


def draw_plate(random: np.random.Generator) -> tuple[NDArray[np.uint8], list[str]]:
    brushing = random.integers(-8, 9, (HEIGHT, 1, 1)) + random.integers(-5, 6, (HEIGHT, WIDTH, 1))
    pixels = np.repeat(random.integers(120, 150) + brushing, 3, axis=2)
    boxes: list[Box] = []
    lines = []
    for size in (2, 1, 1, 0, 0) if random.random() < 0.5 else (1, 1, 1, 0, 0):
        width, height = map(int, random.integers(*SIDES[size], 2))
        for _ in range(20):
            x, y = int(random.integers(WIDTH - width)), int(random.integers(HEIGHT - height))
            if all(x > bx + bw or bx > x + width or y > by + bh or by > y + height for bx, by, bw, bh in boxes):
                boxes.append((x, y, width, height))
                kind = int(random.integers(len(NAMES)))
                _draw(pixels[y : y + height, x : x + width], NAMES[kind])
                fractions = (x + width / 2) / WIDTH, (y + height / 2) / HEIGHT, width / WIDTH, height / HEIGHT
                lines.append(f"{kind} {' '.join(f'{value:.6f}' for value in fractions)}\n")
                break
    return pixels.clip(0, 255).astype(np.uint8), lines


def _draw(patch: NDArray[np.int64], name: str) -> None:
    y, x = np.ogrid[-1 : 1 : patch.shape[0] * 1j, -1 : 1 : patch.shape[1] * 1j]
    if name == "scratch":
        patch[(abs(x - y) < 0.3) | (abs(x + y) < 0.3)] += 100
    elif name == "pit":
        patch[x**2 + y**2 < 1] -= 95
    else:
        patch[x**4 + y**4 < 1] += (-90, -35, 45)  # rust, as blue, green, red
