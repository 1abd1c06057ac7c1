"""Any model, any layer, and each kind of change."""

import os
import re
import shutil

import pytest
import torch
import torch.nn.functional as F

from sweep.config.families import bundled_yamls
from sweep.models.attention import EfficientChannelAttention, EfficientMultiScaleAttention, SimAM
from sweep.models.build import build_model, freeze
from sweep.models.gates import gates_of
from sweep.models.loading import load_detector
from sweep.models.shipping import weights_file
from sweep.training.evaluate import Evaluation
from sweep.training.stream import ValidationStream
from tests.support import TINY, cli, plan_of, rows, run_folder, write, write_config, write_yolo
from tests.training.parts import PLAIN, images_of, learner_of, stream_of

SAMPLE = ["yolov5-p6", "yolov6", "yolov10n", "yolo12"]  # CA_SWEEP_TEST_ALL=1 takes every one


@pytest.mark.parametrize("family", bundled_yamls() if os.environ.get("CA_SWEEP_TEST_ALL") else SAMPLE)
def test_bundled_model_steps_validates_and_ships_with_a_gate_in_its_neck(tiny, tmp_path, family):
    plan = plan_of(
        tiny, grid__family=family, grid__placement="neck", train__imgsz=128, train__warmup_epochs=0, train__nbs=4
    )
    learner, images = learner_of(plan), images_of(plan, "val")
    gates, calls = gates_of(learner.model), []
    for gate in gates.values():
        gate.register_forward_hook(lambda *_: calls.append(1))
    learner.train_step(stream_of(plan).batch(0))
    learner.check_finite()
    assert len(calls) == len(gates)
    assert min(gates) >= len(learner.model.yaml["backbone"])
    assert any(gate.rows.weight.any() for gate in gates.values())
    evaluation = Evaluation(learner, images.split, 100)
    for batch in ValidationStream(images, learner.spec, PLAIN, workers=0):
        evaluation.add(batch)
    assert all(evaluation.losses())
    again = load_detector(write(tmp_path / "best.pt", weights_file(learner.ema.ema, learner.spec))).eval()
    torch.testing.assert_close(again(batch.images)[0], learner.ema.ema(batch.images)[0])


def test_plan_names_the_layers_of_each_placement(tiny):
    shown = cli("plan", tiny, "--set", "grid.family=yolov8s-p2", "--set", "grid.placement=head,neck,9+0").stdout
    assert "head in yolov8s-p2: after layers 18 C2f, 21 C2f, 24 C2f, 27 C2f\n" in shown
    assert "neck in yolov8s-p2: after layers 12 C2f, 15 C2f, 18 C2f, 21 C2f, 24 C2f, 27 C2f\n" in shown
    assert "0+9 in yolov8s-p2: after layers 0 Conv, 9 SPPF\n" in shown
    assert "yolov8s-p2-ca-r8-0+9-s0" in shown


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("grid.family=rtdetr-l", "rtdetr-l is RT-DETR or a model of another task"),
        ("grid.family=yolo11n-seg.yaml", "yolo11n-seg is RT-DETR or a model of another task"),
        ("grid.family=yolov9", "yolov9 has no size n. It has: c, e, m, s, t"),
        ("grid.family=yolov11", "Did you mean yolo11?"),
        ("grid.family=yolov5-p6", "Pass --imgsz 128"),
        ("grid.placement=23", "after layer 23 Detect. These layers can take one: 0 Conv, 1 Conv, 2 C3k2"),
        ("grid.placement=4+99", "after layer 99."),
    ],
)
def test_model_or_layer_that_cannot_be_used_is_refused(tiny, setting, message):
    assert message in cli("plan", tiny, "--set", setting, status=2).stderr


def test_own_yaml_enters_the_id_by_its_content(tiny, tmp_path):
    text, file = bundled_yamls()["yolov8"].read_text(encoding="utf-8"), tmp_path / "mine.yaml"

    def runs(content):
        return plan_of(tiny, grid__family=str(write(file, content))).runs

    assert runs(text)[1].label == "mine-n-ca-r8-s0"
    assert runs(text) == runs("# a remark\n" + text.replace("nc: 80", "nc: 3"))
    assert runs(text)[0].run_id != runs(text.replace("SPPF, [1024, 5]", "SPPF, [1024, 3]"))[0].run_id
    for edit, message in [
        (("SPPF", "CoordAtt"), "mine.yaml: Ultralytics has no module CoordAtt"),
        (("Detect,", "Segment,"), "its head is Segment"),
        (("[-1, 6]", "[-1, 4]"), "Ultralytics cannot build this model"),
        (("[-1, 1, SPPF,", "[-1, SPPF,"), "layer 9 must be"),
    ]:
        write(file, text.replace(*edit))
        assert message in cli("plan", tiny, "--set", f"grid.family={file}", status=2).stderr


def config_with(tiny, folder, changes, **more):
    data = str(tiny.parent / "data")
    settings = TINY | {"grid": {"family": "yolov8", "seed": 0}, "out": str(folder / "out")}
    return write_config(folder / "ticks.yaml", data=data, changes=changes, **settings | more)


def models(plan):
    return [build_model(run.spec, plan.data.names, plan.job.sources) for run in plan.runs]


def is_same(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_layers_of_another_yaml_start_as_the_baselines_whatever_their_number(tiny, tmp_path):
    baseline, p2 = models(plan_of(config_with(tiny, tmp_path, {"P2": {"family": "yolov8-p2"}})))
    same = {layer: layer for layer in range(16)} | {22: 16, 24: 18, 25: 19, 27: 21}
    assert all(is_same(p2.model[ours], baseline.model[theirs]) for ours, theirs in same.items())
    head, old = p2.model[-1], baseline.model[-1]
    assert all(is_same(head.cv2[level + 1], old.cv2[level]) for level in range(3))
    fresh = [p2.model[18], p2.model[19], p2.model[21], head.cv2[0], head.cv3]  # the class branches are narrower
    count = sum(p.numel() for part in fresh for p in part.parameters())
    assert (baseline.fresh_share, p2.fresh_share) == (0, count / sum(p.numel() for p in p2.parameters()))


BLOCKS = """
import torch
from ultralytics.nn.modules import C2f

class Up(torch.nn.Module):
    def __init__(self, in_channels, scale=2):
        super().__init__()
        self.wide, self.scale = torch.nn.Conv2d(in_channels, in_channels * scale**2, 1), scale
    def forward(self, x):
        return torch.pixel_shuffle(self.wide(x), self.scale)

class Mine(C2f):
    def __init__(self, c1, c2, n=1, shortcut=False, g=1, e=0.5):
        super().__init__(c1, c2, n, shortcut, g, e / 2)
"""


def test_replacement_takes_its_predecessors_arguments_and_leaves_the_rest_alone(tiny, tmp_path):
    write(tmp_path / "blocks.py", BLOCKS)
    changes = {
        "Up": {"replace": {"nn.Upsample": "blocks.py:Up(channels)"}},
        "Mine": {"replace": {"C2f": "blocks.py:Mine"}, "placement": "all"},
        "Ghost": {"replace": {"Conv": "GhostConv"}, "placement": "neck"},
    }
    plan = plan_of(config_with(tiny, tmp_path, changes, rows=["Up+Mine+Ghost"]))
    baseline, model = models(plan)
    kinds = {layer.i: type(layer).__name__ for layer in model.model if type(layer) is not type(baseline.model[layer.i])}
    assert kinds == {2: "Mine", 4: "Mine", 6: "Mine", 8: "Mine", 10: "Up", 13: "Up", 16: "GhostConv", 19: "GhostConv"}
    assert [(len(model.model[i].m), model.model[i].m[0].add) for i in (2, 4)] == [(1, True), (2, True)]
    assert all(is_same(layer, baseline.model[layer.i]) for layer in model.model if layer.i not in kinds)
    freeze(model, [*map(str, range(10))])
    assert [layer.i for layer in model.model[:10] if next(layer.parameters()).requires_grad] == [2, 4, 6, 8]
    images = torch.rand(1, 3, 64, 96)
    again = load_detector(write(tmp_path / "best.pt", weights_file(model, plan.runs[1].spec)))
    torch.testing.assert_close(again.eval()(images)[0], model.eval()(images)[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": {"train": {"box_iou": "siou"}}, "B": {"train": {"box_iou": "eiou"}}}, "A and B both set train.box_iou"),
        ({"A": {"family": "yolov8-p2"}, "B": {"family": "yolo11"}}, "row A\\+B: A and B both set family"),
        ({"A": {"replace": {"C2f": "C3"}}, "B": {"family": "yolo11"}}, "row A\\+B: replace: yolo11n has no C2f"),
        (
            {"A": {"replace": {"nn.Upsample": "blocks.py:Up(scale=3)"}}},
            "layer 10 .* make 256×4×4, and it makes 256×6×6",
        ),
        ({"A": {"replace": {"C2f": "C9"}}}, "Ultralytics has no module C9"),
        ({"A": {"train": {"box_iou": "ciou"}}}, "row A: it changes nothing"),
        ({"A": {"box_iou": "siou"}}, "changes.A: unknown key box_iou. Did you mean train"),
        ({"A": {"train": {"box_iou": "wiou"}}}, "ticks.yaml: changes.A.train.box_iou: must be"),
        ({"A": {"attention": "eca", "ratio": 4}}, "eca has no ratio"),
        ({"A+B": {"attention": "ca"}}, "cannot be a name"),
    ],
)
def test_row_that_cannot_be_built_is_refused_before_training(tiny, tmp_path, changes, message):
    write(tmp_path / "blocks.py", BLOCKS)
    assert re.search(message, cli("run", config_with(tiny, tmp_path, changes), status=2).stderr)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("all", "CA P2 SIoU CA+P2 CA+SIoU P2+SIoU CA+P2+SIoU"),
        ("single", "CA P2 SIoU"),
        ("cumulative", "CA CA+P2 CA+P2+SIoU"),
        ("leave-one-out", "P2+SIoU CA+SIoU CA+P2 CA+P2+SIoU"),
        ("CA, P2 + CA", "CA CA+P2"),
    ],
)
def test_rows_that_see_the_same_batches_share_one_stream(pattern, names):
    runs = plan_of("ticks", data="demo", rows=pattern, grid__seed=0).runs
    assert [run.variant_label for run in runs] == [f"yolov8n-{name}" for name in ("baseline", *names.split())]
    assert len({run.spec.cohort for run in runs}) == len({run.spec.group for run in runs}) == 1


def test_rows_train_by_their_own_recipes_on_each_dataset(tiny, tmp_path):
    other = write_yolo(tmp_path / "other", names="abcd", seed=2, train=6, val=2)
    changes = {"Long": {"train": {"epochs": 2, "box_iou": "siou"}}, "P2": {"family": "yolov8-p2"}}
    config = config_with(tiny, tmp_path, changes, rows="single")
    cli("run", config, "--epochs", 1, "--data", tiny.parent / "data", "--data", other)
    out = tmp_path / "out"
    found = [(row["dataset"], row["changes"]) for row in rows(out / "runs.csv")]
    assert found == [(data, row) for data in ("data", "other") for row in ("", "Long", "P2")]
    assert [len(rows(run_folder(out, f"*-{row}-dataset=other-s0") / "epochs.csv")) for row in changes] == [2, 1]
    assert len(rows(out / "classes.csv")) == 3 * (3 + 4)
    assert "0 to train" in cli("plan", out).stdout


def test_winner_goes_on_with_its_gates_also_on_other_classes(tiny, trained, tmp_path):
    weights = shutil.copy(run_folder(trained, "yolo11n-ca-r8-s0") / "best.pt", tmp_path / "win.pt")
    plan = plan_of(None, data="demo", **{"from": str(weights)})
    (model,), images = models(plan), torch.rand(1, 3, 128, 128)
    assert (plan.runs[0].label, plan.runs[0].spec.train.imgsz) == ("win-further-s0", 128)
    assert torch.equal(model.eval()(images)[0], torch.load(weights, weights_only=False)["model"](images)[0])

    data = write_yolo(tmp_path / "more", names=["scratch", "pit", "stain", "dent"])
    options = ["--data", data, "--epochs", 2, "--batch", 4, "--set", "train.nbs=4", "--out", tmp_path / "out"]
    assert "trained further" in cli("run", "--from", weights, *options).stdout
    assert float(rows(tmp_path / "out/runs.csv")[0]["map50"]) > 0.2
    gates = gates_of(load_detector(run_folder(tmp_path / "out", "win-further-s0") / "last.pt"))
    assert list(gates) == [2, 4, 6, 8]
    assert not any(map(is_same, gates.values(), gates_of(model).values()))
    assert "0 to train" in cli("plan", tmp_path / "out").stdout
    assert "grid.size has no use here" in cli("run", "--from", weights, *options, "--sizes", "s", status=2).stderr


def test_eca_and_simam_are_their_definitions():
    x, eca = torch.randn(2, 256, 5, 7), EfficientChannelAttention(256, None, identity=False)
    windows = F.pad(x.mean((2, 3)), (2, 2)).unfold(1, 5, 1)
    torch.testing.assert_close(eca(x), x * (windows @ eca.across.weight.flatten()).sigmoid()[..., None, None])
    variance, squares = x.var((2, 3), keepdim=True), (x - x.mean((2, 3), keepdim=True)) ** 2
    energy = 4 * (variance + 1e-4) / (squares + 2 * variance + 2e-4)
    torch.testing.assert_close(SimAM(256, None, False)(x), x * (1 / energy).sigmoid())


def test_ema_is_its_definition():
    x, ema = torch.randn(2, 32, 5, 7), EfficientMultiScaleAttention(32, None, False)

    def of_group(g):
        strips = ema.strips(torch.cat([g.mean(3), g.mean(2)], 2)[..., None]).sigmoid()[..., 0]
        one, three = ema.norm(torch.einsum("nchw,nch,ncw->nchw", g, strips[..., :5], strips[..., 5:])), ema.local(g)
        maps = sum(torch.einsum("nc,nchw->nhw", a.mean((2, 3)).softmax(1), b) for a, b in ((one, three), (three, one)))
        return g * maps.sigmoid()[:, None]

    torch.testing.assert_close(ema(x), torch.cat([*map(of_group, x.chunk(8, 1))], 1))
