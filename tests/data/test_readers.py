import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sweep.base.errors import InputError
from sweep.data.opening import open_dataset
from sweep.data.pixels import read_image
from sweep.data.rules import Rules
from tests.support import cli, real_data, write, write_yolo

NAMES = "names: [pit, scratch, stain]\n"


def opened(path, **options):
    return open_dataset(str(path), Rules(**options))


def fingerprint(path):
    return opened(path).audit.fingerprint


@pytest.fixture
def clean(tmp_path):
    return write_yolo(tmp_path / "clean", names=["pit", "scratch", "stain"], train=5, val=3).parent


@pytest.fixture
def copy(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "数据 set")


@pytest.mark.parametrize(
    "text",
    [
        "path: .\ntrain: images/train\nval: images/val\n" + NAMES,
        "path: ../数据 set\ntrain: images/train\nval: images/val\n" + NAMES,
        "path: /home/someone/gone\ntrain: images/train\nval: images/val\n" + NAMES,
        "path: C:\\data\\set\ntrain: images\\train\nval: images\\val\n" + NAMES,
        "train: /content/drive/set/images/train\nval: D:/set/images/val/\n" + NAMES,
        "train: ../images/train\nvalid: ../images/val\ntest: ../images/test\nnc: 3\n" + NAMES,
        "train: [images/train]\nval: [images/val]\ntest:\nnames: {0: pit, 2: stain, 1: scratch}\n",
        "train: train.txt\nval: images/val\n" + NAMES,
        "\ufefftrain:\timages/train\r\n\r\nval: images/val # held out\r\n" + NAMES,
    ],
)
def test_data_yaml_as_users_have_it(clean, copy, text):
    write(copy / "train.txt", "\ufeff" + "".join(f"./images/train/train{n}.png\r\n" for n in (3, 1, 0, 2, 4)) + "\r\n")
    assert fingerprint(write(copy / "data.yaml", text)) == fingerprint(copy) == fingerprint(clean)


@pytest.mark.parametrize("prefix", ["images/train/", "/gone/set/images/train/", "C:\\set\\images\\train\\"])
def test_list_in_a_subfolder_finds_its_images(clean, copy, prefix):
    write(copy / "splits/train.txt", "".join(f"{prefix}train{n}.png\n" for n in range(5)))
    write(copy / "data.yaml", "train: splits/train.txt\nval: images/val\n" + NAMES)
    assert fingerprint(copy) == fingerprint(clean)


def test_pose_labels_are_not_mistaken_for_polygons(copy):
    with pytest.raises(InputError, match="pose dataset"):
        opened(write(copy / "data.yaml", "train: images/train\nkpt_shape: [4, 2]\n" + NAMES))


def test_label_files_as_users_have_them(clean, copy):
    for number, file in enumerate(sorted(copy.glob("labels/*/*.txt"))):
        lines = [line.replace(" ", "\t" if number % 2 else "  ") for line in reversed(file.read_text().splitlines())]
        write(file, "\ufeff" + " \r\n\r\n".join(f"{line[0]}.0{line[1:]}" for line in lines))
    assert fingerprint(copy) == fingerprint(clean)


def test_fingerprint_follows_content_not_names_dates_or_links(clean, copy):
    for folder, (kind, suffix) in enumerate([("images", "PNG"), ("labels", "txt")]):
        for index in (0, 1):  # one stem in two folders
            target = copy / kind / "train" / f"批次 {index}" / f"same.{suffix}"
            target.parent.mkdir()
            (copy / kind / "train" / f"train{index}.{suffix.lower()}").rename(target)
            os.utime(target, (folder, folder))
    (copy / "images/val/val0.png").unlink()
    (copy / "images/val/val0.png").symlink_to(clean / "images/val/val0.png")
    write(copy / "images/val/._val1.png", "left by macOS")
    assert fingerprint(copy) == fingerprint(clean)


@pytest.mark.parametrize("file", ["labels/val/val0.txt", "images/train/train0.png"])
def test_cache_notices_an_edit_that_keeps_size_and_date(clean, file):
    before, status, content = fingerprint(clean), (clean / file).stat(), bytearray((clean / file).read_bytes())
    content[0 if file.endswith("txt") else -1] ^= 1 if content[0] != ord("2") else 2
    write(clean / file, bytes(content))
    os.utime(clean / file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(clean) != before


def test_class_names_stay_as_written(copy):
    write(copy / "data.yaml", "train: images/train\nval: images/val\nnames: [no, on, 1, 007, 划痕, null, NULL, ~]")
    assert opened(copy).names == ("no", "on", "1", "007", "划痕", "null", "NULL", "~")


def test_polygons_become_boxes_and_missing_labels_background(copy):
    write(copy / "labels/val/val0.txt", "1 0.25 0.5 0.5 0.25 0.75 0.75")
    write(copy / "labels/val/val1.txt", "\n")
    (copy / "labels/val/val2.txt").unlink()
    dataset = opened(copy)
    assert dataset.splits["val"].boxes.tolist() == [[56, 48, 168, 144]]
    assert dataset.audit.splits["val"].background == 2


def test_labelling_tools_export_with_classes_txt(clean, copy):
    (copy / "data.yaml").unlink()
    write(copy / "classes.txt", "pit\nscratch\nstain\n")
    assert fingerprint(copy) == fingerprint(clean)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.JPG", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.bmp", "L"),
        ("a.tif", "RGB"),
        ("a.tiff", "I;16"),
        ("a.png", "I;16"),
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.webp", "RGB"),
    ],
)
def test_ordinary_images_become_the_same_grey(tmp_path, name, mode):
    grey = Image.new("I;16", (40, 30), 102 * 257) if mode == "I;16" else Image.new("L", (40, 30), 102).convert(mode)
    grey.save(tmp_path / name)
    pixels = read_image(str(tmp_path / name))[0]
    assert (pixels.shape, pixels.dtype) == ((30, 40, 3), np.uint8)
    assert abs(pixels.astype(int) - 102).max() <= 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation_turns_the_image_upright(copy, suffix):
    upright = Image.open(copy / "images/val/val0.png")
    exif = Image.Exif()
    exif[274] = 6
    sideways = upright.rotate(90, expand=True)
    (copy / "images/val/val0.png").unlink()
    sideways.save(copy / f"images/val/val0.{suffix}", exif=exif, quality=95) if suffix == "jpg" else sideways.save(
        copy / f"images/val/val0.{suffix}", exif=exif
    )
    assert opened(copy).splits["val"].sizes.tolist() == [[224, 192]] * 3
    assert abs(read_image(str(copy / f"images/val/val0.{suffix}"))[0][..., ::-1] - np.array(upright, int)).mean() < 4


def as_coco(dataset, split, first_id=1):
    found = dataset.splits[split]
    return {
        "info": {"year": "2025"},
        "categories": [{"id": 5 * index + first_id, "name": name} for index, name in enumerate(dataset.names)][::-1],
        "images": [
            {"id": i, "file_name": Path(f).name, "width": 224, "height": 192} for i, f in enumerate(found.files)
        ],
        "annotations": [
            {"id": n, "image_id": int(i), "category_id": 5 * int(c) + first_id, "bbox": [x, y, x2 - x, y2 - y]}
            for n, (i, c, (x, y, x2, y2)) in enumerate(
                zip(found.image, found.classes, found.boxes.tolist(), strict=True)
            )
        ],
    }


def write_coco(dataset, root, layout):
    for split, found in dataset.splits.items():
        images = root / (f"{split}2017" if layout == "official" else split.replace("val", "valid"))
        shutil.copytree(Path(found.files[0]).parent, images)
        file = (
            root / f"annotations/instances_{split}2017.json"
            if layout == "official"
            else images / "_annotations.coco.json"
        )
        write(file, "\ufeff" + json.dumps(as_coco(dataset, split, first_id=int(layout == "official"))))
    return file


def write_voc(dataset, root, image_sets):
    for split, found in dataset.splits.items():
        for index, file in enumerate(map(Path, found.files)):
            objects = "".join(
                f"<object><name> {dataset.names[c]}</name><bndbox><xmin>{b[0]}</xmin><ymin>{b[1]}</ymin>"
                f"<xmax>{b[2]}</xmax><ymax>{b[3]}</ymax></bndbox><part><name>hand</name></part></object>"
                for c, b in zip(found.classes[found.image == index], found.boxes[found.image == index], strict=True)
            )
            xml = f"<annotation><filename>stale.jpg</filename><size><width>0</width></size>{objects}</annotation>"
            write(root / ("Annotations" if image_sets else split) / f"{file.stem}.xml", xml)
            write(root / ("JPEGImages" if image_sets else split) / file.name, file.read_bytes())
        if image_sets:
            write(root / f"ImageSets/Main/{split}.txt", "\r\n".join(Path(file).stem for file in found.files))


def test_one_dataset_in_every_format_is_the_same(clean, tmp_path):
    dataset, paths = opened(clean), []
    for layout in ("official", "roboflow"):
        paths += [write_coco(dataset, tmp_path / layout, layout), tmp_path / layout]
    for image_sets in (True, False):
        write_voc(dataset, tmp_path / f"voc{image_sets}", image_sets)
        paths.append(tmp_path / f"voc{image_sets}")
    assert {fingerprint(path) for path in [*paths, tmp_path / "vocTrue/Annotations"]} == {dataset.audit.fingerprint}


def test_ultralytics_coco_is_scored_against_the_json_beside_it(clean, copy):
    truth = as_coco(opened(clean), "val")
    truth["annotations"][0] |= {"iscrowd": 1}
    truth["annotations"][1] |= {"area": 7.5}
    write(copy / "annotations/instances_val2017.json", json.dumps(truth))
    write(copy / "val2017.txt", "".join(f"./images/val/val{n}.png\n" for n in range(3)))
    write(copy / "test-dev2017.txt", "./images/test2017/not-downloaded.jpg\n")
    write(copy / "data.yaml", "train: images/train\nval: val2017.txt\ntest: test-dev2017.txt\n" + NAMES)
    dataset = opened(copy)
    assert (dataset.splits["val"].crowd.sum(), dataset.splits["val"].areas.min()) == (1, 7.5)
    assert list(dataset.splits) == ["train", "val"]


def test_coco_faults_are_named(clean, tmp_path):
    file = write_coco(opened(clean), tmp_path / "coco", "official")
    content = json.loads(file.read_text(encoding="utf-8-sig"))
    content["annotations"][0]["category_id"] = 99
    content["annotations"][1]["bbox"] = [1, 2]
    content["images"][1] |= {"width": 192, "height": 224}
    content["images"][2]["file_name"] = "gone.png"
    with pytest.raises(InputError) as error:
        opened(write(file, json.dumps(content)))
    for words in (
        "annotation 0: category_id 99",
        "annotation 1: bbox must",
        "rotated by EXIF",
        "gone.png is not under",
    ):
        assert words in str(error.value)
    with pytest.raises(InputError, match=r"val2017.json:1: not valid JSON"):
        opened(write(file, json.dumps(content)[:-40]))
    with pytest.raises(InputError, match=r"val2017.json:1: not valid JSON"):
        opened(write(file, "").parent.parent)
    content["categories"][0]["name"] = "Stain"
    with pytest.raises(InputError, match=r"category 11 is stain in .*, but Stain in"):
        opened(write(file, json.dumps(content)))


def test_classes_txt_orders_the_classes_of_voc(tmp_path):
    unsorted = opened(write_yolo(tmp_path / "yolo", names=["stain", "pit", "scratch", "never seen"]))
    write_voc(unsorted, tmp_path / "voc", True)
    assert opened(tmp_path / "voc").names == ("pit", "scratch", "stain")
    write(tmp_path / "voc/classes.txt", "\ufeffstain \r\npit\r\nscratch\r\nnever seen\r\n\r\n")
    assert fingerprint(tmp_path / "voc") == fingerprint(tmp_path / "voc/Annotations") == unsorted.audit.fingerprint
    write(tmp_path / "voc/classes.txt", "stain\npit\n")
    assert "classes.txt: the labels also use scratch." in cli("plan", "--data", tmp_path / "voc", status=2).stderr


def test_stray_xml_file_does_not_hide_yolo_labels(clean, copy):
    (copy / "data.yaml").unlink()
    write(copy / "classes.txt", "pit\nscratch\nstain\n")
    write(copy / "project.xml", "<project/>")
    assert fingerprint(copy) == fingerprint(clean)


def test_voc_faults_are_named_and_difficult_objects_ignored(clean, tmp_path):
    write_voc(opened(clean), tmp_path / "voc", True)
    file = tmp_path / "voc/Annotations/val0.xml"
    write(file, file.read_text().replace("<object>", "<object><difficult>1</difficult>", 1))
    assert opened(tmp_path / "voc").splits["val"].crowd.sum() == 1
    write(file, file.read_text().replace("<xmin>", "<xmin>x", 1))
    write(tmp_path / "voc/Annotations/val1.xml", "<annotation>")
    (tmp_path / "voc/Annotations/train1.xml").unlink()
    errors = cli("plan", "--data", tmp_path / "voc", status=2).stderr
    assert all(
        words in errors for words in ("val0.xml: object 1: needs", "val1.xml: not readable", "train1.xml: No such")
    )


def test_real_sets_have_their_known_counts():
    assert opened(real_data("tiny-coco")).audit.splits["val"].by_size == (185, 122, 75)
    assert len(opened(real_data("tiny-coco/annotations/instances_val2017.json")).names) == 80
    assert opened(real_data("roboflow-coco")).names == ("gunny_bag", "wire")
    assert "Boxes of zero area, dropped: 2." in opened(real_data("bccd")).audit.notes


def test_bccd_as_voc_has_the_boxes_of_bccd_as_yolo():
    def boxes(dataset):
        return {
            Path(file).name: sorted(
                (dataset.names[c], *b)
                for c, b in zip(s.classes[s.image == i], s.boxes[s.image == i].round(), strict=True)
            )
            for s in dataset.splits.values()
            for i, file in enumerate(s.files)
        }

    voc, yolo = boxes(opened(real_data("bccd-voc"))), boxes(opened(real_data("bccd")))
    assert len(voc) == 22
    for name, found in voc.items():
        assert [box[0] for box in found] == [box[0] for box in yolo[name]]
        np.testing.assert_allclose([box[1:] for box in found], [box[1:] for box in yolo[name]], atol=1)
