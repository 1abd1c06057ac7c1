import io
import os
import shutil
import subprocess
import sys

import pytest
import torch
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

from sweep.base.errors import InputError
from sweep.config.attentions import ATTENTIONS
from sweep.config.families import BACKBONE
from sweep.models.gates import GATE
from sweep.models.head import decode, head_outputs
from sweep.models.shipping import weights_file
from sweep.planning.job import OnnxSettings
from sweep.report.best import choose_best
from sweep.report.collect import collect
from sweep.report.compare import compare
from tests.report.made_up import made_up_sweep
from tests.support import FAMILIES, cli, dataset_of, plan_of, rows, run_folder, write, write_yolo
from tests.training.parts import learner_of, stream_of

CA = "yolo11n-ca-r8-s0"
needs_onnx = pytest.mark.skipif(sys.version_info >= (3, 15), reason="onnxruntime has no build for Python 3.15")
if sys.version_info < (3, 15):
    import onnx
    import onnxruntime

    from sweep.models import onnx_export
WITHOUT_US = """
import sys
sys.modules["sweep"] = None
from importlib.util import find_spec
import torch
from ultralytics import YOLO
model = YOLO("best.pt")
torch.save(model.model(torch.load("images.pt"))[0], "outputs.pt")
assert len(model.predict("data/images/val/val0.png", conf=0.05)[0].boxes)
assert YOLO("best.pt").val(data="data/data.yaml", plots=False, project=".", device="cpu").box.map50 > 0.3
if find_spec("onnx"):
    assert YOLO("last.pt").export(format="onnx", simplify=False)
"""


def test_a_file_that_is_there_is_replaced_only_by_force(unbroken, tmp_path):
    file = write(tmp_path / "mine.pt", "mine")
    assert "pass --force" in cli("export", unbroken, CA, "--to", file, status=2).stderr
    assert file.read_text() == "mine"
    cli("export", unbroken, CA, "--to", file, "--force")
    assert file.read_bytes() == (run_folder(unbroken, CA) / "best.pt").read_bytes()


def test_released_weights_are_exported_with_the_guard_against_stock_training(unbroken, tmp_path):
    best = run_folder(shutil.copytree(unbroken, tmp_path / "out"), CA) / "best.pt"
    stored = torch.load(best, weights_only=False)
    del stored["model"].yaml["backbone"][0]
    torch.save(stored, best)
    cli("export", tmp_path / "out", CA, "--to", tmp_path / "win.pt")
    model, image = YOLO(tmp_path / "win.pt").model, torch.rand(1, 3, 64, 64)
    assert torch.equal(model(image)[0], stored["model"](image)[0])
    with pytest.raises(KeyError, match="ca-sweep run --from"):
        DetectionModel(model.yaml, verbose=False)


def test_weights_work_where_ca_sweep_is_not_installed(trained, tmp_path):
    cli("export", trained, CA, "--to", tmp_path / "best.pt")
    write(tmp_path / "last.pt", (run_folder(trained, CA) / "last.pt").read_bytes())
    write_yolo(tmp_path / "data")
    plan = plan_of(trained)
    torch.save(images := stream_of(plan).batch(0).images, tmp_path / "images.pt")
    subprocess.run([sys.executable, "-c", WITHOUT_US], cwd=tmp_path, check=True, env=os.environ)

    ours = learner_of(plan).ema.ema
    shipped = torch.load(io.BytesIO((tmp_path / "best.pt").read_bytes()), weights_only=False)["model"].state_dict()
    for layer in BACKBONE["all"]:
        shipped = {
            k.replace(f"model.{layer}.0.", f"model.{layer}.").replace(f"model.{layer}.1.", f"model.{layer}.{GATE}."): v
            for k, v in shipped.items()
        }
    ours.load_state_dict(shipped)
    expected = decode(ours, head_outputs(ours, images, torch.float32), (8, 16, 32))
    torch.testing.assert_close(torch.load(tmp_path / "outputs.pt"), expected, rtol=1e-4, atol=1e-4)


@needs_onnx
@pytest.mark.parametrize("options", [[], ["--imgsz", 96, "--opset", 14, "--dynamic"], ["--half"]], ids=str)
def test_onnx_export_is_checked_and_honours_its_options(trained, tmp_path, options):
    run_id = rows(trained / "runs.csv")[1]["run_id"]
    result = cli("export", trained, run_id, "--format", "onnx", "--to", tmp_path / "m.onnx", *options)
    assert "Checked against the model" in result.stdout
    model = onnx.load(tmp_path / "m.onnx")
    shape = [dimension.dim_value for dimension in model.graph.input[0].type.tensor_type.shape.dim]
    assert shape == ([0, 3, 0, 0] if "--dynamic" in options else [1, 3, 128, 128])
    assert "--opset" not in options or model.opset_import[0].version == 14
    assert any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer) == (
        "--half" in options
    )
    assert not list(run_folder(trained, CA).glob("*.onnx"))


@needs_onnx
def test_onnx_check_notices_a_gate_whose_batchnorm_differs(trained, tmp_path):
    cli("export", trained, CA, "--format", "onnx", "--to", tmp_path / "m.onnx")
    content = torch.load(run_folder(trained, CA) / "best.pt", weights_only=False)
    for layer in BACKBONE["all"]:
        content["model"].model[layer][1].norm.reset_running_stats()
    torch.save(content, tmp_path / "other.pt")
    session, val = onnxruntime.InferenceSession(tmp_path / "m.onnx"), dataset_of(plan_of(trained)).splits["val"]
    scores, _ = onnx_export.largest_differences(session, tmp_path / "other.pt", val, [(1, 128, 128)], nms=True)
    assert scores > onnx_export.TOLERANCES[False][0]


# Each attention, placement and family in turn; CA_SWEEP_TEST_ALL=1 takes all their combinations.
EVERY = [(f, a, p) for f in FAMILIES for a in ATTENTIONS for p in BACKBONE]


@needs_onnx
@pytest.mark.parametrize(
    ("family", "attention", "placement"), EVERY if os.environ.get("CA_SWEEP_TEST_ALL") else EVERY[4::9][:9]
)
def test_variant_exports_to_onnx(tiny, tmp_path, family, attention, placement):
    nms = family != "yolo26" or attention != "ca"
    plan = plan_of(tiny, grid__family=family, grid__attention=attention, grid__placement=placement, train__nms=nms)
    learner = learner_of(plan)
    learner.train_step(stream_of(plan).batch(0))
    weights = write(tmp_path / "best.pt", weights_file(learner.ema.ema, learner.spec))
    content, _ = onnx_export.to_onnx(weights, dataset_of(plan).splits["val"], OnnxSettings(64, None, True, False, nms))
    assert any(node.op_type == "ReduceMean" for node in onnx.load_from_string(content).graph.node)


@needs_onnx
def test_nms_free_export_gives_as_many_detections_as_were_scored(tiny, tmp_path):
    plan = plan_of(tiny, grid__family="yolo26", train__nms=False)
    learner = learner_of(plan)
    weights = write(tmp_path / "best.pt", weights_file(learner.ema.ema, learner.spec))
    settings = OnnxSettings(256, None, False, False, False)
    content, _ = onnx_export.to_onnx(weights, dataset_of(plan).splits["val"], settings)
    assert onnxruntime.InferenceSession(content).get_outputs()[0].shape == [1, 300, 6]


def test_best_is_the_baseline_unless_a_gain_is_established(tmp_path):
    store = made_up_sweep(tmp_path, {"yolo11n-ca-r8": 0.05, "yolo11s-ca-r8": 0.002}, sizes="n,s", noise=0.004)
    comparison = compare(collect(store))
    folder, why = choose_best(comparison, "n")
    maps = [done.result.best.map for done in comparison.groups["yolo11n"][2].variant.done.values()]
    assert (folder.run.variant_label, folder.result().best.map) == ("yolo11n-ca-r8", max(maps))
    assert "is established" in why[0]
    assert choose_best(comparison, "s")[0].run.variant_label == "yolo11s-baseline"
    with pytest.raises(InputError, match="Pass --size"):
        choose_best(comparison, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["yolo11n-ca-r9-s0"], f"Did you mean {CA}"),
        ([CA, "--half"], "onnx only"),
        ([CA, "--to", "m.onnx"], "end in .pt"),
    ],
)
def test_bad_export_is_refused(unbroken, arguments, message):
    assert message in cli("export", unbroken, *arguments, status=2).stderr
