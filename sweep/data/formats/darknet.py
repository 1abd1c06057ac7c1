"""Darknet's `obj.data`, which CVAT exports as YOLO 1.1."""

from pathlib import Path

from sweep.base.errors import InputError
from sweep.data.finding import inside, read_list
from sweep.data.formats.class_lists import agreed
from sweep.data.formats.split_paths import images_of, resolve
from sweep.data.formats.yolo_labels import Paired
from sweep.data.listing import Source
from sweep.data.rules import Rules

MAX_MB = 1


def locate(path: Path, rules: Rules) -> Source | None:
    file = next((file for file in inside(path) if file.name == "obj.data"), path)
    if file.suffix != ".data" or not file.is_file():
        return None
    lines = (line.partition("=") for line in read_list(file, MAX_MB) if not line.startswith("#"))
    stated, root = {key.strip(): value.strip() for key, _, value in lines}, file.parent

    def found(key: str) -> Path:
        if not (there := resolve(stated[key], "", root) or resolve(Path(stated[key]).name, "", root)):
            raise InputError(f"{file}: {key}: {stated[key]} was not found beside this file")
        return there

    lists = {split: found(key) for key in stated if (split := rules.split_named_by([key]))}
    if "train" not in lists or not stated.get("names"):
        raise InputError(f"{file}: it needs the lines `train = data/train.txt` and `names = data/obj.names`")
    paired = Paired({split: images_of(listed, root, rules) for split, listed in lists.items()}, rules)
    names = agreed([found("names"), *paired.class_lists])
    if stated.get("classes", str(len(names))) != str(len(names)):
        raise InputError(f"{file}: classes is {stated['classes']}, but {found('names')} lists {len(names)}")
    return paired.source(names, [root], [file, found("names"), *lists.values()])
