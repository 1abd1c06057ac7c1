"""The labelling tools' exports, each rebuilt from the tool's own description of its format."""

import json
import shutil
from pathlib import Path

import pytest

from sweep.base.errors import InputError
from tests.data.test_readers import as_coco, fingerprint, opened, write_coco, write_voc
from tests.support import cli, write, write_yolo

NAMES = ["pit", "scratch", "stain"]
LISTED = "\n".join(NAMES)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return opened(write_yolo(tmp_path_factory.mktemp("clean"), names=NAMES, train=5, val=3))


def each_image(dataset):
    """Its split, its file, its YOLO label, and its boxes by class name."""
    for split, found in dataset.splits.items():
        for index, file in enumerate(map(Path, found.files)):
            label = (file.parents[2] / "labels" / split / f"{file.stem}.txt").read_text()
            mine = found.image == index
            yield (
                split,
                file,
                label,
                [*zip((NAMES[c] for c in found.classes[mine]), found.boxes[mine].tolist(), strict=True)],
            )


def labelimg(root, dataset):
    for split, file, label, _ in each_image(dataset):
        folder = root / {"train": "Training Set", "val": "val_images"}[split]
        write(folder / file.name, file.read_bytes())
        write(folder / f"{file.stem}.txt", label)
        write(folder / "classes.txt", LISTED)


def label_studio(root, dataset):
    write(root / "classes.txt", LISTED)
    write(root / "notes.json", json.dumps({"categories": [{"id": i, "name": n} for i, n in enumerate(NAMES)]}))
    for split, file, label, _ in each_image(dataset):
        write(root / "images" / f"pièce {file.name}", file.read_bytes())
        write(root / "labels" / f"pi%C3%A8ce%20{file.stem}.txt", label)
        with open(root / f"{split}.txt", "a", encoding="utf-8") as listed:
            print(f"images/pièce {file.name}", file=listed)


def cvat_with_lists(root, dataset, images, labels):
    for split, file, label, _ in each_image(dataset):
        subset = {"train": "Train", "val": "Validation"}[split]
        write(root / images.format(subset) / "batch" / file.name, file.read_bytes())
        write(root / labels.format(subset) / "batch" / f"{file.stem}.txt", label)
        with open(root / f"{subset}.txt", "a") as listed:
            print(f"data/{images.format(subset)}/batch/{file.name}", file=listed)


def cvat_ultralytics(root, dataset):
    cvat_with_lists(root, dataset, "images/{}", "labels/{}")
    write(root / "data.yaml", f"Train: Train.txt\nValidation: Validation.txt\nnames: {NAMES}\npath: .")


def cvat_yolo(root, dataset):
    cvat_with_lists(root, dataset, "obj_{}_data", "obj_{}_data")
    write(root / "obj.names", LISTED)
    lists = "Train = data/Train.txt\nValidation = data/Validation.txt"
    write(root / "obj.data", f"classes = 3\n{lists}\nnames = data/obj.names\nbackup = backup/\n")


def cvat_voc(root, dataset):
    write_voc(dataset, root, True)
    for old, new in (("train", "default"), ("val", "Validation")):
        (root / f"ImageSets/Main/{old}.txt").rename(root / f"ImageSets/Main/{new}.txt")


def cvat_xml(root, dataset):
    labels = "".join(f"<label><name>{name}</name><type>any</type></label>" for name in NAMES)
    text = f"<annotations><meta><project><labels>{labels}<label><name>blurred</name><type>tag</type></label></labels>"
    text += "</project></meta>"
    for number, (split, file, _, boxes) in enumerate(each_image(dataset)):
        write(root / "images" / split.title() / f"{number % 5}.png", file.read_bytes())
        text += (
            f'<image name="{number % 5}.png" subset="{split.title()}" width="224" height="192"><tag label="blurred"/>'
        )
        for index, (name, (a, b, c, d)) in enumerate(boxes, number):
            x, y, w, h = (a + c) / 2, (b + d) / 2, (c - a) / 2, (d - b) / 2
            text += [
                f'<box label="{name}" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"><attribute name="a">1</attribute></box>',
                f'<box label="{name}" xtl="{x - h}" ytl="{y - w}" xbr="{x + h}" ybr="{y + w}" rotation="90.00"/>',
                f'<polygon label="{name}" points="{a},{y};{x},{b};{c},{d}"/>',
                f'<ellipse label="{name}" cx="{x}" cy="{y}" rx="{w}" ry="{h}"/>',
                f'<mask label="{name}" rle="0, 1" left="{a}" top="{b}" width="{2 * w}" height="{2 * h}"/>',
            ][index % 5]
        text += "</image>"
    write(root / "annotations.xml", text + "</annotations>")


def labelme(root, dataset):
    for number, (split, file, _, boxes) in enumerate(each_image(dataset)):
        shapes = [{"label": "tip", "points": [[1, 2]], "shape_type": "point"}]
        for index, (name, (a, b, c, d)) in enumerate(boxes, number):
            parts = [
                [("rectangle", [[c, d], [a, b]])],  # drawn upwards
                [("rectangle", [[a, b], [c, b], [c, d], [a, d]])],  # X-AnyLabeling's
                [("polygon", [[a, b], [a + 1, b], [a, b + 1]]), ("polygon", [[c, d], [c - 1, d], [c, d - 1]])],
            ][index % 3]
            shapes += [{"label": name, "points": p, "shape_type": kind, "group_id": index} for kind, p in parts]
        write(root / split / file.name, file.read_bytes())
        content = {"shapes": shapes, "imagePath": f"..\\{file.name}", "imageHeight": 192, "imageWidth": 224}
        write(root / split / f"{file.stem}.json", json.dumps(content))


def coco_with_slips(root, dataset):
    file, content = write_coco(dataset, root, "official"), as_coco(dataset, "val")
    for item in content["annotations"]:
        item |= {"category_id": str(item["category_id"]), "image_id": [float(item["image_id"])], "bbox": [item["bbox"]]}
    content["images"][0] |= {"width": "223", "height": [193]}
    write(file, json.dumps(content))


def voc_twice(root, dataset):
    write_voc(dataset, root, False)
    shutil.copytree(root / "train", root / "train/again", ignore=shutil.ignore_patterns("*.png"))


@pytest.mark.parametrize(
    ("export", "note"),
    [
        (labelimg, ""),
        (label_studio, "in another spelling, used: 8."),
        (cvat_ultralytics, ""),
        (cvat_yolo, ""),
        (cvat_voc, ""),
        (cvat_xml, "which are no boxes, left out: 8."),
        (labelme, "enclose nothing, left out: 8."),
        (coco_with_slips, "one pixel off, used as they are: 1."),
        (voc_twice, "annotated twice and alike, used once: 5."),
    ],
)
def test_export_gives_the_dataset_that_was_labelled(clean, tmp_path, export, note):
    (root := tmp_path / "unpacked" / "task 1").mkdir(parents=True)
    export(root, clean)
    assert fingerprint(root) == fingerprint(root.parent) == clean.audit.fingerprint
    notes = [text for text in opened(root).audit.notes if text not in clean.audit.notes]
    assert any(note in text for text in notes) if note else not notes


def test_classes_without_names_go_by_their_numbers(clean, tmp_path):
    labelimg(tmp_path, clean)
    for file in tmp_path.glob("*/classes.txt"):
        file.unlink()
    assert opened(tmp_path).names == ("class_0", "class_1", "class_2")
    assert opened(tmp_path).audit.splits == clean.audit.splits


def test_sources_that_disagree_are_both_named(clean, tmp_path):
    def refusal(export, file, change):
        (root := tmp_path / export.__name__ / file.replace("/", "")).mkdir(parents=True, exist_ok=True)
        export(root, clean)
        write(root / file, change((root / file).read_text() if (root / file).exists() else ""))
        with pytest.raises(InputError) as error:
            opened(root)
        return str(error.value).replace(f"{root}/", "")

    swapped = "scratch\npit\nstain"
    assert "pit in Training Set/classes.txt, but scratch in val_images/classes.txt" in refusal(
        labelimg, "val_images/classes.txt", lambda _: swapped
    )
    assert "pit in data.yaml, but scratch in labels/Train/batch/classes.txt" in refusal(
        cvat_ultralytics, "labels/Train/batch/classes.txt", lambda _: swapped
    )
    assert "train0.txt and images/Train/batch/train0.txt label" in refusal(
        cvat_ultralytics, "images/Train/batch/train0.txt", lambda _: "0 .5 .5 .1 .1"
    )
    assert "two annotations that differ, in train/again/train0.xml and train/train0.xml" in refusal(
        voc_twice, "train/train0.xml", lambda text: text.replace("<name> ", "<name>other ", 1)
    )
    assert "val0.json:1: not valid JSON" in refusal(labelme, "val/val0.json", lambda text: text[:9])
    assert "val0.json: annotation 2: a shape needs" in refusal(
        labelme, "val/val0.json", lambda text: text.replace('"points": [[', '"points": [["x", ')
    )


@pytest.mark.parametrize(
    ("file", "content", "name"),
    [
        ("set.ndjson", '{"type": "dataset", "task": "detect"}', "Ultralytics' NDJSON"),
        ("train.json", '[{"annotations": [{"result": [{"from_name": "label"}]}]}]', "Label Studio's JSON"),
        ("_annotations.createml.json", '[{"annotations": [{"coordinates": {}}]}]', "CreateML's JSON"),
        ("annotations.xml", '<annotations><track id="0"/></annotations>', "CVAT for video"),
        ("a.xml", "<annotation><object><polygon><pt/></polygon></object></annotation>", "LabelMe's XML"),
        ("a.txt", "gsd:0.1\n1 2 3 4 5 6 7 8 plane 0", "DOTA's text"),
        ("a.txt", "684,8,273,116,1,4,0,0", "text with commas"),
        ("_annotations.csv", "filename,width,height,class,xmin", "CSV"),
        ("set.zip", "", "an archive"),
    ],
)
def test_other_formats_are_refused_by_name(clean, tmp_path, file, content, name):
    shutil.copy(clean.splits["val"].files[0], tmp_path / "a.png")
    for path in (write(tmp_path / file, content), tmp_path):
        assert f"{file}: this is {name}" in cli("plan", "--data", path, status=2).stderr
