import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ultralytics.cfg import DEFAULT_CFG_DICT

from sweep.base.errors import InputError
from sweep.base.files import digest
from sweep.config.attentions import ATTENTIONS
from sweep.config.metrics import METRICS
from sweep.config.reader import load_config
from sweep.config.recipe import LATER_KEYS, NAMED_OPTIMIZER_DEFAULTS, Recipe
from sweep.config.schema import bundled_configs, slurm_minutes
from sweep.config.stock import INERT, MOVED
from sweep.store.records import Scores
from tests.support import cli, runs_of, write


def load(tmp_path, text, **flags):
    return load_config(write(tmp_path / "c.yaml", f"data: demo\n{text}"), flags)[0]


def ids(config):
    return [run.run_id for run in runs_of(config)]


def test_defaults_are_ultralytics_own():
    ours = Recipe().model_dump() | NAMED_OPTIMIZER_DEFAULTS
    differing = {key for key, value in ours.items() if DEFAULT_CFG_DICT.get(key) != value}
    # Besides `pretrained`, these only spell the same default in another way.
    assert differing == {"pretrained", "amp", "freeze", "conf", "iou", "max_det", "nms", "box_iou", "edition"}


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("train: {lr0: 1e-3}", "train: {lr0: 0.001}"),
        ("grid: {ratio: 8}", "grid: {ratio: [8]}"),
        ('grid: {ratio: "4, 8"}', "grid: {ratio: [4, 8]}"),
        ("grid:\n  ratio: 4，8, 8", "grid: {ratio: [4, 8]}"),
        ("grid: {size: N, attention: CA}", "grid: {size: [n]}"),
        ("grid: {size: yolov8s}", "grid: {size: s, family: yolov8}"),
        ("train:\r\n  epochs:\t5 \r\n\r\n  optimizer: adamw\r\n", "train: {epochs: 5, optimizer: AdamW}"),
        ("train: {optimizer: SGD, lr0: 0.01, amp: yes, rect: False}", "train: {optimizer: SGD}"),
        ("train: {imgsz: 200, freeze: 2}", "train: {imgsz: 224, freeze: [0, 1]}"),
        ("metric: mAP50", "train: {gate_init: identity}"),
        ("train: {workers: 3, cache: ram}\ndevice: [0, 1]\nout: x", ""),
        ("grid: {multi_scale: [320, 640]}", "train: {multi_scale: [320, 640]}"),
    ],
)
def test_config_as_typed_gives_the_same_runs(tmp_path, typed, clean):
    assert ids(load(tmp_path, typed)) == ids(load(tmp_path, clean))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {ratios: 4}", "unknown key grid.ratios. Did you mean grid.ratio?"),
        ("epochs: 3", "Did you mean train.epochs?"),
        ("grid: {ratio: 0}", "grid.ratio: must be greater than or equal to 1"),
        ("grid: {ratio: []}", "grid.ratio is empty"),
        ("grid: {size: q}", "grid.size: must be 'n', 's', 'm', 'l', 'x'"),
        ("grid: {attention: gam}", "grid.attention: must be ca,"),
        ("grid: {lr0: [0.1, -1]}", "grid.lr0: must be greater than 0"),
        ("grid: {lr0: 0.1}\ntrain: {lr0: 0.2}", "both grid and train"),
        ("metric: f1", "metric: must be one of map, map50"),
        ("grid: 3", "grid is a section"),
        ("train: {batch: -1}", "depend on the hardware"),
        ("train: {batch: 0.6}", "depend on the hardware"),
        ("train: {batch: many}", "train.batch: must be a valid"),
        ("train: {time: 2}", "train.time is refused"),
        ("train: {patience: 20}", "train.patience is refused"),
        ("train: {lr0: .nan}", "train.lr0"),
        ("train: {pretrained: [a]}", "train.pretrained"),
        ("train:\n  epochs: 1\n  epochs: 2", "c.yaml:4: the key epochs is given twice"),
        ("train: [", "c.yaml:2: not valid YAML"),
        ('slurm: {partition: "a\\nb"}', "slurm.partition"),
        (
            "a: &a [x, x, x, x, x, x, x, x, x]\n"
            + "".join(f"{'a' * (n + 1)}: &{'a' * (n + 1)} [{', '.join(['*' + 'a' * n] * 9)}]\n" for n in range(1, 12)),
            "past the limit",
        ),
        ("a: &a [*a]", "past the limit"),
    ],
)
def test_bad_config_names_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=r"c\.yaml") as error:
        load(tmp_path, text)
    assert message in str(error.value)


def test_every_other_ultralytics_key_is_moved_passed_over_or_refused_by_name(tmp_path):
    others = DEFAULT_CFG_DICT.keys() - Recipe.model_fields.keys() - {"workers", "cache", *INERT, *MOVED}
    with pytest.raises(InputError) as error:
        load(tmp_path, f"train: {dict.fromkeys(others, 7)}")
    assert all(f"train.{key} is refused" in str(error.value) for key in others)


@pytest.mark.parametrize(
    "options",
    [
        ["--set", "grid.ratios=4"],
        ["--ratios", "0"],
        ["--sizes", "q"],
        ["--data", "nowhere.yaml"],
        ["--device", "63"],
        ["--set", "train.pretrained=nowhere.pt"],
        ["--set", "train.freeze=[77]"],
        ["--set", "train.freeze=24"],
        ["--set", "epochs"],
        ["--detach"],
    ],
)
def test_bad_input_gives_one_message_and_leaves_no_folder(tiny, tmp_path, options):
    result = cli("run", tiny, "--out", tmp_path / "out", *options, status=2)
    assert result.stderr.count("error: ") == 1
    assert "Traceback" not in result.output
    assert not (tmp_path / "out").exists()


def test_folder_with_someone_elses_report_is_refused(tiny, tmp_path):
    write(tmp_path / "report.md", "mine")
    assert "holds report.md" in cli("run", tiny, "--out", tmp_path, status=2).stderr
    assert (tmp_path / "report.md").read_text() == "mine"


def test_each_combination_of_other_axes_gets_one_baseline(tmp_path):
    config = load(tmp_path, "grid: {size: [n, s], attention: [ca, se], placement: [all, deep], lr0: [0.01, 0.008]}")
    runs = runs_of(config)
    assert len({run.run_id for run in runs}) == len(runs) == 3 * 2 * 2 * (1 + 2 * 2 * 4)
    baselines = [run.label for run in runs if not run.spec.changes]
    assert len(baselines) == 3 * 2 * 2
    assert "yolo11s-baseline-lr0=0.008-s2" in baselines


def test_flag_replaces_an_axis_of_the_config(tmp_path):
    config = load(tmp_path, "grid: {imgsz: [320, 640]}", **{"train.imgsz": "96"})
    assert (config.axes, config.train.imgsz) == ({}, 96)


@given(st.sampled_from(["lr0", "hsv_h", "box", "mosaic", "iou"]), st.floats(0.02, 0.3))
def test_any_changed_setting_changes_the_id_and_survives_storing(key, value):
    plain = load_config(None, {"data": "demo"})[0]
    config = load_config(None, {"data": "demo", f"grid.{key}": [value], "grid.multi_scale": [0, [320, 640]]})[0]
    assert not set(ids(config)) & set(ids(plain))
    assert ids(load_config(None, json.loads(json.dumps(config.as_written())))[0]) == ids(config)


def test_run_id_is_pinned():
    """If this changes, stored sweeps are trained again: that needs a migration."""
    first = {"data": "demo", "train.edition": 1}
    released = ids(load_config(None, first | {"train.gate_init": "random"})[0])
    assert released[1] == "491605a64e94"
    assert ids(load_config(None, first)[0])[0] == released[0], "a baseline has no gates to start"
    assert ids(load_config(None, {"data": "demo"})[0])[1] == "7049aaf9836c"


@pytest.mark.parametrize("name", bundled_configs())
def test_bundled_config_plans_on_any_data(name, tiny, tmp_path):
    planned = json.loads(cli("plan", name, "--data", tiny.parent / "data", "--out", tmp_path / "out", "--json").stdout)
    assert len(planned["runs"]) >= 5
    assert {"run_id", "label", "state", "size", "ratio", "seed"} <= planned["runs"][0].keys()
    assert not (tmp_path / "out").exists()


def test_slurm_times_are_read_as_sbatch_reads_them():
    forms = ["90", "1:30", "4:00:00", "2-12", "1-0:30", "1-00:00:30", "soon"]
    assert [*map(slurm_minutes, forms)] == [90, 1.5, 240, 3600, 1470, 1440.5, None]


def test_later_recipe_key_is_in_an_id_only_where_it_departs_from_earlier_releases(monkeypatch):
    plain, other = ({"data": "demo", "train.dfl": value} for value in (1.5, 2))
    with_key = ids(load_config(None, other)[0])
    monkeypatch.setitem(LATER_KEYS, "dfl", 1.5)
    run = runs_of(load_config(None, plain)[0])[0]
    old = {"attention": "none", "ratio": None, "placement": None, "module": None, "dataset": "fingerprint"}
    train = run.spec.train.model_dump(mode="json", exclude={"dfl", "box_iou"}) | {"gate_init": "random"}
    assert run.run_id == digest(old | {"family": "yolo11", "size": "n", "seed": 0, "train": train})[:12]
    assert ids(load_config(None, other)[0]) == with_key


def test_runs_on_other_data_share_neither_batches_nor_a_baseline():
    first, second = (runs_of(load_config(None, {"data": "demo"})[0], data)[0].spec for data in "ab")
    assert first.cohort != second.cohort
    assert first.group != second.group


@pytest.mark.parametrize("catalog", [ATTENTIONS, METRICS])
def test_catalog_refuses_an_unknown_name(catalog):
    with pytest.raises(InputError, match=f"nope is no known .* There are: {next(iter(catalog))}, "):
        catalog["nope"]


def test_each_metric_is_a_stored_score():
    assert [*METRICS, "classes"] == list(Scores.model_fields)


@pytest.mark.parametrize("name", bundled_configs())
def test_configs_that_repeat_published_work_name_the_random_start(name):
    config = load_config(Path(name), {"data": "demo"})[0]
    assert config.train.gate_init == (None if name in ("smoke", "ticks", "bccd") else "random")
