"""The args.yaml of an Ultralytics run."""

import pytest
from ultralytics.cfg import DEFAULT_CFG_DICT

from sweep.base.errors import InputError
from sweep.config.reader import load_config
from tests.support import cli, runs_of, write_config

ARGS = DEFAULT_CFG_DICT | {"model": "yolov8s.pt", "data": "demo", "name": "train2", "save_dir": "runs/detect/train2"}
BEFORE_8_4 = {"multi_scale": False, "nms": False, "half": False, "keras": False, "label_smoothing": 0.0, "device": ""}


def read(tmp_path, **content):
    return load_config(write_config(tmp_path / "args.yaml", **content), {})[0]


@pytest.mark.parametrize("args", [ARGS, {key: value for key, value in ARGS.items() if key != "quantize"} | BEFORE_8_4])
def test_it_means_what_it_meant_to_stock_pasted_or_as_the_config(tmp_path, args):
    typed = read(tmp_path, data="demo", grid={"size": "yolov8s", "seed": 0}, train={"pretrained": True})
    for config in (read(tmp_path, **args), read(tmp_path, train=args)):
        assert config.as_written() == typed.as_written()
        assert sum("passed over" in text for text in config.notices) == 1


def test_own_settings_win_and_a_yaml_model_starts_from_scratch(tmp_path):
    args = ARGS | {"model": "yolov8n-p2.yaml", "optimizer": "SGD", "lr0": 0.02, "seed": 7, "device": "0,1"}
    config = read(tmp_path, grid={"seed": [1, 2], "ratio": 8}, train=args)
    specs = [run.spec for run in runs_of(config)]
    assert {(spec.model, spec.recipe.pretrained, spec.recipe.lr0) for spec in specs} == {("yolov8n-p2", False, 0.02)}
    assert (config.grid.seed, config.device) == ((1, 2), "0,1")


def test_plan_gives_the_notices(tmp_path):
    shown = cli("plan", write_config(tmp_path / "args.yaml", **ARGS | {"model": "yolo11n.yaml"})).stdout
    assert all(words in shown for words in ("every epoch is trained", "grid.size=n", "passed over", "5 runs"))


def test_all_that_cannot_be_honoured_is_refused_at_once(tmp_path):
    with pytest.raises(InputError) as error:
        read(tmp_path, **ARGS | {"rect": True, "patience": 20, "batch": -1, "model": "runs/last.pt", "fraction": 0.5})
    keys = [line.split(": ")[1].split()[0] for line in str(error.value).splitlines()]
    assert sorted(keys) == ["train.batch", "train.fraction", "train.model", "train.patience", "train.rect"]


def test_unset_thresholds_are_those_that_stock_used_to_write(tmp_path):
    args = ARGS | {"model": "yolo11n.yaml"}
    assert runs_of(read(tmp_path, **args)) == runs_of(read(tmp_path, **args | {"iou": 0.7, "max_det": 300}))


def test_tiling_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"train\.tile is refused: cut the images"):
        read(tmp_path, **ARGS | {"tile": [640, 640]})


def test_stock_key_under_grid_is_taken_as_under_train(tmp_path):
    plain = read(tmp_path, data="demo").as_written()
    assert read(tmp_path, data="demo", grid={"patience": 0, "rect": False, "save": True}).as_written() == plain
    with pytest.raises(InputError, match="rect is refused: rectangular"):
        read(tmp_path, data="demo", grid={"rect": [False, True]})


def test_datasets_yaml_given_as_the_config_is_named(tmp_path):
    with pytest.raises(InputError, match=r"describes a dataset.* after --data"):
        read(tmp_path, train="images/train", val="images/val", names=["a"])
