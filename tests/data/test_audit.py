import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pillow_heif import register_heif_opener
from ultralytics.data.utils import IMG_FORMATS

from sweep.base.errors import SweepError
from sweep.data.image_cache import SplitImages
from sweep.data.opening import open_dataset
from sweep.data.pixels import encode, read_image
from sweep.data.rules import IMAGE_SUFFIXES, Rules
from tests.support import cli, real_data, write, write_yolo


@pytest.fixture
def data(tmp_path):
    return write_yolo(tmp_path / "data", train=6, val=3).parent


def refusal(path, *options):
    return cli("plan", "--data", path, *options, status=2).stderr


def notes(path, **options):
    return "\n".join(open_dataset(str(path), Rules(**options)).audit.notes)


def test_what_has_one_reading_is_mended_and_counted(data):
    for index in (1, 2):
        write(data / f"labels/val/val{index}.txt", "")
    write(data / "labels/val/val0.txt", "0 0.95 0.5 0.2 0.5\n1 0.5 0.5 0 0.5\n2 0.5 0.5 0.5 0.5\n2 0.5 0.5 0.5 0.5\n")
    assert open_dataset(str(data)).splits["val"].boxes.tolist() == [[190.4, 48, 224, 144], [56, 48, 168, 144]]
    shown = cli("plan", "--data", data).stdout
    assert all(words in shown for words in ("clipped: 1.", "zero area, dropped: 1.", "twice, kept once: 1.", "too few"))


def test_every_fault_is_listed_at_once_or_skipped(data):
    write(data / "labels/train/train0.txt", "0 .5 .5 .1 .1\n\n3 .5 .5 .1 .1\n0 112 96 30 30\n")
    write(
        data / "labels/train/train1.txt", "0 .5 .5 -.1 .1\n0 1.6 .5 .1 .1\npit .5 .5 .1 .1\n0 .5 .5 .1\n0 nan .5 .1 .1"
    )
    write(data / "labels/train/train2.txt", "0 .5 .5 .1 .1".encode("utf-16"))
    write(data / "images/val/val0.png", (data / "images/val/val0.png").read_bytes()[:500])
    errors = refusal(data)
    for words in (
        *("train0.txt:3: class 3 is not among", "train0.txt:4: 112 looks like pixels"),
        *("train1.txt:1: the box has a negative", "train1.txt:2: the box lies far outside"),
        *("train1.txt:3: expected numbers", "train1.txt:4: expected `class", "train1.txt:5: a coordinate"),
        *("train2.txt:1: not UTF-8", "val0.png: not a readable image", "--skip-bad"),
    ):
        assert words in errors
    assert [len(split) for split in open_dataset(str(data), Rules(skip_bad=True)).splits.values()] == [3, 2]
    assert "train with faults, left out by --skip-bad: 3" in notes(data, skip_bad=True)


def test_files_that_are_not_used_are_counted(data):
    assert "left out" not in notes(data)
    write(data / "labels/train/gone.txt", "0 .5 .5 .1 .1")
    write(data / "images/train/moving.gif", "")
    write(data / "images/extra/a.png", "")
    write(data / "images/train/README.txt", "Taken in 2025")
    for words in (
        "has another, left out: 1 (gone.txt)",
        "not read, left out: 1 (moving.gif)",
        "names, left out: 1 (a.png)",
    ):
        assert words in notes(data)


@pytest.mark.parametrize("label", ["labels/train/img_0.txt", "labels/train/old/train0.txt", "images/train/train0.xml"])
def test_image_whose_label_may_lie_unused_is_no_background(data, label):
    text = (data / "labels/train/train0.txt").read_text()
    (data / "labels/train/train0.txt").unlink()
    assert open_dataset(str(data)).audit.splits["train"].background == 1
    write(data / label, text if label.endswith("txt") else "<annotation><object></object></annotation>")
    assert all(words in refusal(data) for words in (label, "train0.png", "background"))
    assert len(open_dataset(str(data), Rules(skip_bad=True)).splits["train"]) == 5


@pytest.mark.parametrize("suffix", ["avif", "heic", "jp2", "mpo"])
def test_every_kind_of_image_that_ultralytics_reads_is_used(data, suffix):
    register_heif_opener()
    pixels = read_image(str(file := data / "images/train/train0.png"))[0]
    Image.open(file).save(file.with_suffix(f".{suffix}"), quality=95)
    file.unlink()
    assert len(open_dataset(str(data)).splits["train"]) == 6
    assert abs(read_image(str(file.with_suffix(f".{suffix}")))[0] - pixels.astype(int)).mean() < 4
    assert {f".{kind}" for kind in IMG_FORMATS} <= set(IMAGE_SUFFIXES)


def test_images_that_8_bits_in_three_bands_cannot_hold_are_refused(data):
    files = sorted(data.glob("images/train/*"))
    grey = read_image(str(files[0]))[0][..., 0].astype(np.uint16)
    write(files[0], encode(grey * 257, ".png"))
    Image.open(files[1]).convert("RGBA").save(files[1], "TIFF")
    assert len(open_dataset(str(data)).splits["train"]) == 6
    twelve = grey * 16
    twelve[5, 5] = 65535  # a hot pixel
    write(files[2], encode(twelve, ".png"))
    write(files[3], encode(grey.astype(np.float32) / 255, ".tiff"))
    band = Image.open(files[4]).convert("L")
    band.save(files[4], "TIFF", save_all=True, append_images=[band] * 4)
    Image.open(files[5]).convert("RGBX").save(files[5], "TIFF")
    errors = dict(line.strip().rpartition("/train/")[2].split(": ", 1) for line in refusal(data).splitlines()[1:-1])
    assert [*errors] == [file.name for file in files[2:]]
    assert ["Stretch" in text for text in errors.values()] == [True, True, False, False]
    assert ["multispectral" in text for text in errors.values()] == [False, False, True, True]
    assert "channels is 5" in refusal(write(data / "data.yaml", "train: images/train\nnc: 3\nchannels: 5"))


def test_a_neighbouring_set_is_none_of_its_business(tmp_path):
    write_yolo(tmp_path / "train")
    write_yolo(tmp_path / "test", train=6)
    for kind in ("images", "labels"):
        (tmp_path / "test" / kind / "train").rename(tmp_path / "test" / f"{kind}-")
        (tmp_path / "test" / kind).rmdir()
        (tmp_path / "test" / f"{kind}-").rename(tmp_path / "test" / kind)
    assert "left out" not in notes(write(tmp_path / "test/data.yaml", "train: images\nnc: 3"))


def test_dataset_without_labels_is_refused(data):
    shutil.rmtree(data / "labels")
    assert "no labels at all in the train split" in refusal(data, "--skip-bad")


def test_misspelt_validation_folder_is_not_replaced_by_a_split(data):
    assert "val: images/vall was not found" in refusal(
        write(data / "data.yaml", "train: images/train\nval: images/vall\nnc: 3")
    )


def test_leaked_images_and_roboflows_twins_leave_training(data):
    shutil.copy(data / "images/val/val0.png", data / "images/train/train0.png")
    (data / "images/train/train1.png").rename(data / "images/train/photo_jpg.rf.aaa.png")
    (data / "images/val/val1.png").rename(data / "images/val/photo_jpg.rf.bbb.png")
    for label in ("train/train1.txt", "val/val1.txt"):
        (data / "labels" / label).unlink()
    assert len(open_dataset(str(data)).splits["train"]) == 4
    assert "left out: 1 (train0.png)" in notes(data)
    assert "from a photo in val or test, left out: 1 (photo_jpg.rf.aaa.png)" in notes(data)


def test_val_that_is_train_names_the_way_out(data):
    assert "name no val at all" in refusal(write(data / "data.yaml", "train: images/train\nval: images/train\nnc: 3"))


def test_set_without_validation_is_split_with_copies_kept_together(tmp_path):
    write_yolo(tmp_path, train=30)
    for file in [*tmp_path.glob("*/train/*")]:
        number = int(file.stem.removeprefix("train"))
        file.rename(file.with_stem(f"photo{number // 3}_jpg.rf.{number}"))
    splits = open_dataset(str(tmp_path)).splits
    train, val = ({Path(file).name.partition(".rf.")[0] for file in split.files} for split in splits.values())
    assert (len(train), len(val), len(splits["val"]), train & val) == (8, 2, 6, set())
    assert "no validation split" in notes(tmp_path)


def test_input_past_a_limit_is_refused_without_reading_it(data):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 20_000, 20_000, 8, 0, 0, 0, 0))
    write(
        data / "images/train/train0.png",
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"0")) + chunk(b"IEND", b""),
    )
    with open(data / "labels/train/train1.txt", "wb") as file:
        file.truncate(2**32)
    errors = refusal(data)
    assert "train0.png: larger than the limit of 250 megapixels" in errors
    assert "train1.txt: larger than the limit of 16 MB" in errors


def test_image_changed_during_a_sweep_is_not_trained_on(data):
    images = SplitImages(open_dataset(str(data)).splits["val"], 64, budget=15_000)  # room for one image
    first = images[0].copy()
    for file in images.split.files:
        shutil.copy(data / "images/train/train0.png", file)
    assert (images[0] == first).all()
    with pytest.raises(SweepError, match="has changed"):
        images[1]


def test_troubled_export_names_its_two_bad_label_files():
    errors = refusal(real_data("roboflow-troubled"))
    assert errors.count(".txt:1: class 3 is not among the 3 names") == 2
    assert (
        open_dataset(str(real_data("roboflow-troubled")), Rules(skip_bad=True)).audit.splits["train"].images
        == 11 - 2 - 2
    )
