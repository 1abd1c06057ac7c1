"""Ultralytics' keys that a recipe lacks, as in the `args.yaml` of an earlier run: moved, passed over or refused."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweep.config.families import MODEL_NAME, YAML_SUFFIXES, size_in, without_size
from sweep.config.recipe import NAMED_OPTIMIZER_DEFAULTS

# Of output, speed, prediction, export and other tasks, in any release since 8.0.
INERT = {
    *("project", "name", "exist_ok", "save_dir", "cfg", "verbose", "plots", "profile", "save", "save_period"),
    *("save_json", "save_txt", "save_conf", "save_crop", "save_frames", "compile", "channels_last", "half", "dnn"),
    *("source", "vid_stride", "stream_buffer", "visualize", "retina_masks", "embed", "tracker", "show", "show_labels"),
    *("show_conf", "show_boxes", "boxes", "hide_labels", "hide_conf", "line_width", "line_thickness", "format"),
    *("keras", "optimize", "int8", "dynamic", "simplify", "opset", "workspace", "overlap_mask", "mask_ratio"),
    *("dropout", "auto_augment", "erasing", "crop_fraction", "label_smoothing", "copy_paste_mode", "pose", "kobj"),
    *("rle", "angle", "dis", "dlog", "dgrad", "dlam", "v5loader", "fl_gamma", "image_weights", "min_memory"),
    "tile_overlap",
}
_OFF = ("false", "0", "0.0", "none")
# key -> (the values that ask for nothing but what ca-sweep does anyway, why any other is refused)
REFUSED: dict[str, tuple[tuple[str, ...], str]] = {
    "time": (_OFF, "it makes the recipe depend on the hardware; set epochs"),
    "patience": (_OFF, "stopping some runs early spoils the comparison"),
    "rect": (_OFF, "rectangular training batches are not supported"),
    "tile": (_OFF, "cut the images and their labels into tiles in the dataset"),
    "copy_paste": (_OFF, "it needs masks, and ca-sweep trains on boxes"),
    "single_cls": (_OFF, "merge the classes in the dataset"),
    "classes": (("none",), "leave the other classes out of the dataset"),
    "fraction": (("1", "1.0"), "list the images to use in a .txt split"),
    "val": (("true",), "every epoch is scored"),
    "split": (("val",), "every epoch is scored on val, and the best one on test too"),
    "task": (("detect",), "ca-sweep trains detectors"),
    "mode": (("train",), "ca-sweep trains detectors"),
    "resume": (_OFF, "running the same command again resumes"),
    "augment": (_OFF, "scores are taken without test-time augmentation"),
    "augmentations": ((*_OFF, "[]"), "Albumentations' transforms are not supported"),
    "save_hybrid": (_OFF, "it mixes the labels into the detections that are scored"),
    "quantize": ((*_OFF, "16", "fp16", "32", "fp32"), "quantization-aware training is not supported"),
    "distill_model": (_OFF, "distillation is not supported"),
    "end2end": (("none",), "set nms: false to score the NMS-free head"),
}
MOVED = {"data": "data", "device": "device", "seed": "grid.seed"}
PASTED_FROM = 10  # inert keys, which nobody types


def is_args_file(raw: Mapping[str, Any]) -> bool:
    return "train" not in raw and _is_pasted(raw)


def _is_pasted(settings: Mapping[str, Any]) -> bool:
    return len(INERT & settings.keys()) >= PASTED_FROM


def translated(flat: dict[str, Any], base: Path) -> tuple[dict[str, Any], list[str], list[str]]:
    """A config's dotted keys without Ultralytics' further ones, then notices, then refusals."""
    train, rest = dict[str, Any](), dict[str, Any]()
    for key, value in flat.items():
        section, _, name = key.partition(".")
        if name and (section == "train" or (section == "grid" and (name in INERT or name in REFUSED))):
            train[name] = value
        else:
            rest[key] = value
    idle, notices, refusals, moved = [], [], [], {}
    is_pasted = _is_pasted(train)
    idle += _as_stock_meant(train) if is_pasted else []
    if (patience := _word(train.get("patience"))) == "100" or (patience == "50" and is_pasted):
        notices.append(f"patience is stock's default of {train.pop('patience')}, but every epoch is trained here.")
    elif patience.isdecimal() and (epochs := _word(train.get("epochs"))).isdecimal() and int(patience) >= int(epochs):
        train["patience"] = 0
    if model := train.pop("model", None):
        try:
            moved["model"] = _model(str(model), train, base)
        except ValueError as error:
            refusals += (
                [] if rest.keys() & {"grid.family", "grid.size", "from"} else [f"train.model is refused: {error}."]
            )
    for name, key in MOVED.items():
        if (value := train.pop(name, None)) not in (None, ""):
            moved[name] = {key: _found(str(value), base) if name == "data" else _any_gpu(value)}
    for name in [*train]:
        if name in INERT or (name in REFUSED and _word(train[name]) in REFUSED[name][0]):
            idle.append(name)
        elif name in REFUSED:
            refusals.append(f"train.{name} is refused: {REFUSED[name][1]}.")
        else:
            rest[f"train.{name}"] = train[name]
    if "grid.family" in rest or MODEL_NAME.search(str(rest.get("grid.size"))):
        moved.get("model", {}).pop("grid.family", None)
    for name, settings in moved.items():
        taken = {key: value for key, value in settings.items() if key not in rest}
        rest |= taken
        idle += [] if taken else [name]
        notices += [f"{name} sets {', '.join(f'{key}={value}' for key, value in taken.items())}."] if taken else []
    if idle:
        notices.append(f"passed over, since they change no result here: {', '.join(idle)}.")
    return rest, notices, refusals


def _word(value: Any) -> str:
    return str(value).lower()


def _as_stock_meant(train: dict[str, Any]) -> list[str]:
    """Stock writes out every default. Some do nothing there, and would do something here. Returns those."""
    idle = [name for name, usual in (("workers", "8"), ("cache", "false")) if _word(train.get(name)) == usual]
    if _word(train.get("optimizer")) == "auto":
        idle += [name for name, usual in NAMED_OPTIMIZER_DEFAULTS.items() if _word(train.get(name)) == str(usual)]
    if "nms" in train and ("quantize" not in train or "end2end" in train):  # then it only concerned exports
        idle.append("nms")
    for name in idle:
        del train[name]
    if (end2end := _word(train.get("end2end"))) in ("true", "false"):
        train |= {"end2end": None, "nms": end2end == "false"}
    if (scales := _word(train.get("multi_scale"))) in ("true", "false"):
        train["multi_scale"] = 0.5 if scales == "true" else 0
    if isinstance(sides := train.get("imgsz"), list) and sides and all(str(side).isdecimal() for side in sides):
        train["imgsz"] = max(map(int, sides))
    if _word(train.get("cache")) == "disk":
        train["cache"] = True
    return idle


def _model(model: str, train: dict[str, Any], base: Path) -> dict[str, str]:
    """In stock, the model's suffix says whether it starts from weights. This rewrites `pretrained` to match."""
    file, start = Path(model.replace("\\", "/")), _word(train.get("pretrained", True))
    is_yaml, path = file.suffix.lower() in YAML_SUFFIXES, _found(model, base)
    name = file.stem.lower().removesuffix("u") if file.stem.startswith("yolov") else file.stem.lower()
    is_there = os.path.isfile(base / path)
    if start in ("true", "none"):
        train["pretrained"] = not is_yaml and (path if is_there else True)
    if not is_yaml and not MODEL_NAME.fullmatch(name):
        raise ValueError(
            f"{model} does not tell the architecture. Set grid.family and grid.size, with the file as "
            "train.pretrained, or train it further with --from"
        )
    sizes = {"grid.size": size_in(name)} if size_in(name) else {}
    return {
        "grid.family": path if is_yaml and (is_there or not MODEL_NAME.fullmatch(name)) else without_size(name)
    } | sizes


def _found(path: str, base: Path) -> str:
    """Stock's paths start from the folder that it was run in, which is usually the one that we are run in."""
    return os.path.abspath(path) if os.path.exists(path) and not os.path.exists(base / path) else path


def _any_gpu(value: Any) -> Any:
    return "auto" if _word(value) in ("cuda", "-1", "none") else value
