import shutil

import cv2
import numpy as np
import pytest

from sweep.data.pixels import encode
from tests.data.test_readers import opened
from tests.report.made_up import made_up_sweep
from tests.support import cli, real_data, write, write_config, write_yolo

MIRROR, TURN = (lambda x, y, w, h: (1 - x, y, w, h)), (lambda x, y, w, h: (1 - y, x, h, w))
PLANTED = {
    "saved-again": (lambda pixels: pixels, None),
    "half": (lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=0.5), None),
    "mirrored": (lambda pixels: pixels[:, ::-1], MIRROR),
    "turned-and-stretched": (lambda pixels: cv2.resize(np.rot90(pixels, -1), (320, 320)), TURN),
}


def plant(root, sources):
    for source, (name, (change, move)) in zip(sources, PLANTED.items(), strict=False):
        cv2.imwrite(root / f"images/train/{name}.jpg", change(cv2.imread(source)), [cv2.IMWRITE_JPEG_QUALITY, 60])
        rows = np.loadtxt(root / "labels/val" / f"{source.stem}.txt", ndmin=2)
        np.savetxt(root / f"labels/train/{name}.txt", [(c, *(move(*box) if move else box)) for c, *box in rows])


@pytest.mark.parametrize("kind", ["generated", "bccd"])
def test_planted_copies_leave_training_and_nothing_else_does(tmp_path, kind):
    root = tmp_path / "data"
    write_yolo(root) if kind == "generated" else shutil.copytree(real_data(kind), root, copy_function=shutil.copyfile)
    (root / "images/train").chmod(0o755)
    (root / "labels/train").chmod(0o755)
    before = opened(root).audit
    assert before.splits["train"].images == len([*root.glob("images/train/*")])
    plant(root, sorted(root.glob("images/val/*")))
    assert opened(root).audit.fingerprint == before.fingerprint
    assert "those of one in val or test, left out: 4" in "".join(opened(root).audit.notes)
    assert opened(root, keep_copies=True).audit.splits["train"].images == before.splits["train"].images + 4


def test_report_says_how_many_copies_were_kept(tmp_path):
    data = write_yolo(tmp_path / "planted")
    plant(data.parent, sorted(data.parent.glob("images/val/*")))
    store = made_up_sweep(tmp_path, {}, data=str(data), keep_copies=True)
    assert "4 of 14 training images are copies" in cli("report", store.path).stdout
    assert "4 of 14 training images are copies" in store.report_file.read_text().partition("## ")[0]


def test_boards_that_differ_only_in_their_defects_all_stay(tmp_path):
    random = np.random.default_rng(0)
    board = cv2.resize(random.integers(40, 200, (12, 16, 3), np.uint8), (320, 240), interpolation=cv2.INTER_NEAREST)
    for number in range(240):
        split, pixels, label = "val" if number % 4 == 0 else "train", board + random.normal(0, 2, board.shape), ""
        if number % 3 == 1:  # a faint spot somewhere
            x, y = 10 + 15 * (number // 3 % 20), 10 + 50 * (number // 60)
            pixels[y : y + 6, x : x + 6] -= 12
            label = f"0 {(x + 3) / 320} {(y + 3) / 240} {6 / 320} {6 / 240}"
        elif number % 3 == 2:  # another flaw in one and the same part, which is what the box is drawn around
            x, y = 100 + 8 * (number // 3 % 10), 80 + 8 * (number // 30)
            pixels[y : y + 5, x : x + 5] += 50
            label = "0 0.44 0.47 0.3 0.3"
        write(tmp_path / f"images/{split}/{number}.jpg", encode(pixels.clip(0, 255).astype(np.uint8), ".jpg"))
        write(tmp_path / f"labels/{split}/{number}.txt", label)
    write_config(tmp_path / "data.yaml", train="images/train", val="images/val", names=["flaw"])
    assert opened(tmp_path).audit.splits["train"].images == 180
