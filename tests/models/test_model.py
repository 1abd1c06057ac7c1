import io
import shutil
from itertools import cycle

import pytest
import torch
import torch.nn.functional as F

from sweep.config.attentions import ATTENTIONS, Attention
from sweep.config.families import BACKBONE
from sweep.models.attention import CoordinateAttention, PaperCoordinateAttention
from sweep.models.build import build_model
from sweep.models.gates import GATE, gates_of
from sweep.models.head import decode, head_outputs
from sweep.models.shipping import weights_file
from sweep.training import measure
from tests.support import FAMILIES, cli, plan_of, rows, run_folder, write
from tests.training.parts import PLAIN, images_of, learner_of, stream_of

COCO_NAMES = [str(index) for index in range(80)]


def models(plan, names=None):
    return [build_model(run.spec, names or plan.data.names, plan.job.sources) for run in plan.runs]


@pytest.mark.parametrize(
    ("size", "placement", "baseline", "added"),
    [
        ("n", "all", 2_624_080, [78_384, 39_768, 20_460, 10_806]),
        ("s", "all", 9_458_752, [310_368, 156_336, 79_320, 40_812]),
        ("s", "early", 9_458_752, [112_352, 56_816, 29_048, 15_164]),
        ("m", "all", 20_114_688, [643_904, 323_744, 163_664, 83_624]),
    ],
)
def test_parameter_counts(tiny, size, placement, baseline, added):
    plan = plan_of(tiny, grid__size=size, grid__placement=placement, grid__ratio="4,8,16,32")
    counts = [measure.count_parameters(model) for model in models(plan, COCO_NAMES)]
    assert counts == [baseline, *(baseline + more for more in added)]


@pytest.mark.parametrize("family", FAMILIES)
def test_rough_costs_are_near_the_real_ones(tiny, family):
    plan = plan_of(tiny, grid__family=family, grid__attention="none", train__imgsz=640)
    (model,) = models(plan, COCO_NAMES)
    real = measure.count_parameters(model) / 1e6, measure.gflops(model.eval(), 640)
    assert plan.size_of(plan.runs[0]) == pytest.approx(real, rel=0.04)


def test_added_gflops_match_a_count_by_hand(tiny):
    baseline, variant = (measure.gflops(measure.for_inference(model), 320) for model in models(plan_of(tiny)))
    # In each gate, the shared convolution sees H + W positions, and the two that follow see H and W.
    layers = [(64, 80), (128, 40), (128, 20), (256, 10)]
    products = sum(2 * channels * (channels // 8) * (side + side) for channels, side in layers)
    assert variant - baseline == pytest.approx(2 * products / 1e9, rel=1e-6)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("kind", "middle", "activation"), [(CoordinateAttention, 2, F.relu), (PaperCoordinateAttention, 8, F.hardswish)]
)
def test_coordinate_attention_is_its_definition(layout, kind, middle, activation):
    gate, x = kind(16, 8, identity=False).eval(), torch.randn(2, 16, 5, 7)

    def along(strip, convolution):
        return convolution(activation(gate.norm(gate.reduce(strip[..., None])))).sigmoid()[..., 0]

    expected = torch.einsum("nchw,nch,ncw->nchw", x, along(x.mean(3), gate.rows), along(x.mean(2), gate.columns))
    torch.testing.assert_close(gate(x.contiguous(memory_format=layout)), expected)
    assert gate.norm.num_features == middle


def test_variants_start_from_the_baselines_weights(tiny):
    baseline, *variants = models(plan_of(tiny, grid__attention="ca,cbam"))
    for variant in variants:
        stock = {key: value for key, value in variant.state_dict().items() if GATE not in key}
        torch.testing.assert_close(stock, dict(baseline.state_dict()), rtol=0, atol=0)
    other_seed = models(plan_of(tiny, grid__seed=1, grid__attention="none"))[0]
    assert not torch.equal(other_seed.model[0].conv.weight, baseline.model[0].conv.weight)


def test_gates_train_also_under_freeze(tiny, weights):
    plan = plan_of(tiny, train__freeze=10, train__pretrained=weights)
    learner, stream = learner_of(plan), stream_of(plan)
    before = {key: value.clone() for key, value in learner.model.state_dict().items()}
    for step in range(5):
        learner.train_step(stream.batch(step))
    backbone = learner.model.model[:10].state_dict(prefix="model.")
    moved = {key for key, value in backbone.items() if not torch.equal(value, before[key])}
    assert all(GATE in key for key in moved)
    parts = ("reduce.weight", "rows.weight", "columns.weight", "norm.weight", "norm.running_mean", "norm.running_var")
    assert {f"model.{layer}.{GATE}.{part}" for layer in (2, 4, 6, 8) for part in parts} <= moved
    assert {(gate.norm.eps, gate.norm.momentum) for gate in gates_of(learner.model).values()} == {(1e-3, 0.03)}


@pytest.mark.parametrize(("family", "attention"), [*zip(cycle(FAMILIES), [*ATTENTIONS, "ca+cbam", "eca+simam"])])
def test_every_variant_builds_trains_and_ships(tiny, family, attention):
    plan = plan_of(
        tiny,
        grid__family=family,
        grid__attention=attention,
        grid__placement=list(BACKBONE),
        train__warmup_epochs=0,
        train__nbs=4,
        train__gate_init="identity" if attention == "simam" else "random",  # which alone gives it a parameter
    )
    batch = stream_of(plan).batch(0)
    for index, layers in enumerate(BACKBONE.values(), 1):
        learner = learner_of(plan, index)
        gates = gates_of(learner.model)
        before = [next(gate.parameters()).clone() for gate in gates.values()]
        learner.train_step(batch)
        learner.check_finite()
        assert tuple(gates) == layers
        assert not any(map(torch.equal, before, (next(gate.parameters()) for gate in gates.values())))
        content = weights_file(learner.ema.ema, learner.spec)
        assert b"sweep." not in content
        shipped = torch.load(io.BytesIO(content), weights_only=False)["model"]
        ours = decode(learner.ema.ema, head_outputs(learner.ema.ema, batch.images, torch.float32), (8, 16, 32))
        torch.testing.assert_close(shipped(batch.images)[0], ours)


def test_gate_spread_is_zero_for_channel_attention_alone(tiny):
    plan = plan_of(tiny, grid__attention="se,cbam", train__gate_init="random")
    se, cbam = (measure.observe_gates(learner_of(plan, i).model, images_of(plan, "val"), PLAIN)[0] for i in (1, 2))
    assert max(gate.spread for gate in se) < 1e-6 < 1e-3 < min(gate.spread for gate in cbam)
    assert [gate.mean for gate in se] == pytest.approx([0.5] * 4, abs=0.1)


@pytest.fixture
def weights(trained, tmp_path):
    shutil.copy(run_folder(trained, "yolo11n-baseline-s0") / "best.pt", tmp_path / "yolo11n.pt")
    return str(tmp_path / "{model}.pt")


def test_pretrained_variant_starts_with_its_baselines_outputs(tiny, weights, tmp_path):
    source = "import torch\nclass Half(torch.nn.Module):\n def __init__(s, c): super().__init__()\n"
    own = write(tmp_path / "my.py", source + " def forward(s, x): return x / 2")
    plan = plan_of(tiny, train__pretrained=weights, grid__attention=[*ATTENTIONS, f"{own}:Half"])
    images = stream_of(plan).batch(0).images
    baseline, *variants = (model.eval()(images)[0] for model in models(plan))
    assert baseline[:, 4:].max() > 0.05, "these weights have learned something"
    assert len(variants) == len(ATTENTIONS) + 1
    assert all(torch.equal(baseline, variant) for variant in variants)
    random = models(plan_of(tiny, train__pretrained=weights, train__gate_init="random"))[1]
    assert not torch.allclose(random.eval()(images)[0], baseline, atol=1e-3)


def test_pretrained_sweep_on_other_classes_trains_and_says_how(tiny, weights, tmp_path):
    data = shutil.copytree(tiny.parent / "data", tmp_path / "data")
    write(data / "data.yaml", "train: images/train\nval: images/val\nnames: [scratch, pit, stain, dent]")
    weights = write(tmp_path / "Ann's yolov5 runs/best.pt", (tmp_path / "yolo11n.pt").read_bytes())
    options = ["--set", f"train.pretrained={weights}", "--imgsz", 128, "--epochs", 1]
    assert "from pretrained" in cli("run", tiny, "--data", data, *options, "--out", tmp_path / "out").stderr
    assert all(float(row["map50"]) > 0.2 for row in rows(tmp_path / "out/runs.csv"))
    assert "Gates start as the identity" in (tmp_path / "out/report.md").read_text()
    assert "yolo11n loads 100.0% of its parameters" in (tmp_path / "out/report.md").read_text()


def test_wrong_pretrained_weights_are_refused(tiny, trained, weights, tmp_path):
    def refusal(path, *options):
        return cli("run", tiny, "--set", f"train.pretrained={path}", *options, "--out", tmp_path / "o", status=2).stderr

    assert "has attention gates" in refusal(run_folder(trained, "yolo11n-ca-r8-s0") / "best.pt")
    assert "does not hold unfused yolo11s weights" in refusal(tmp_path / "yolo11n.pt", "--sizes", "s")
    assert "another generation's weights" in refusal(tmp_path / "yolo11n.pt", "--sizes", "yolo26n")
    assert "not an Ultralytics weights file" in refusal(write(tmp_path / "page.pt", "<html>"))


def test_official_weights_in_the_cache_give_the_runs_that_their_path_gives(tiny, weights, tmp_path, monkeypatch):
    monkeypatch.setattr("sweep.planning.official.cache_dir", lambda: tmp_path)
    write(tmp_path / "weights/yolo11n.pt", (tmp_path / "yolo11n.pt").read_bytes())
    assert plan_of(tiny, train__pretrained=True).runs == plan_of(tiny, train__pretrained=weights).runs


def test_new_attention_takes_one_class_and_one_line(tiny, monkeypatch):
    class Scale(torch.nn.Conv2d):
        def __init__(self, channels, ratio, identity):
            super().__init__(channels, channels, 1, groups=ratio)

    monkeypatch.setattr("sweep.models.attention.Scale", Scale, raising=False)
    monkeypatch.setitem(ATTENTIONS, "scale", Attention("Scale", "a grouped convolution", usual_ratio=4))
    plan = plan_of(tiny, grid__attention="scale", train__gate_init="random")
    assert plan.runs[1].label == "yolo11n-scale-r8-s0"
    assert [(type(gate), gate.groups) for gate in gates_of(models(plan)[1]).values()] == [(Scale, 8)] * 4


def test_changes_are_applied_in_turn_with_the_channels_of_any_layer(tiny):
    plan = plan_of(tiny, grid__attention="ca,se")
    ca, se = (run.spec.insert for run in plan.runs[1:])
    # A Conv, a block that has a gate already, and a Concat.
    spec = plan.runs[0].spec.model_copy(update={"changes": (ca, se.model_copy(update={"layers": (0, 4, 12)}))})
    model = build_model(spec, plan.data.names, plan.job.sources)
    gates = gates_of(model)
    assert [gates[0].expand.out_channels, gates[4][1].expand.out_channels, gates[12].expand.out_channels] == [
        16,
        128,
        384,
    ]
    assert all(module.training for module in model.modules())
    assert model.eval()(torch.zeros(1, 3, 64, 64))[0].isfinite().all()
    assert spec.new_id() not in {run.run_id for run in plan.runs}


OVERWRITES = """
import torch
class Quarter(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
    def forward(self, x):
        return x.mul_(0.25)
"""


@pytest.mark.parametrize("family", FAMILIES)
def test_variant_that_does_not_learn_has_its_baselines_loss(tiny, tmp_path, family):
    own = f"{write(tmp_path / 'my.py', OVERWRITES)}:Quarter"
    plan = plan_of(tiny, grid__family=family, grid__attention=[*ATTENTIONS, own], train__warmup_epochs=0, train__nbs=64)
    batches, losses = [*map(stream_of(plan).batch, range(2))], []
    for index in range(len(plan.runs)):
        learner = learner_of(plan, index)
        for batch in batches:
            learner.train_step(batch)
        assert learner.ema.updates == 0
        losses.append(learner.close_epoch())
    assert losses[1:] == [losses[0]] * (len(ATTENTIONS) + 1)
