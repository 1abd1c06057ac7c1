"""The step on a CUDA device: an emulated one everywhere, and a real one where there is one."""

import warnings
from collections import Counter
from contextlib import contextmanager

import pytest
import torch

from sweep.base.errors import GraphError
from sweep.config.recipe import OPTIMIZERS, Recipe
from sweep.training.device import Compute, offer_profile
from sweep.training.evaluate import Evaluation
from sweep.training.graphs import Graphs, Lane, Recorder, Trial
from sweep.training.schedule import Schedule
from sweep.training.stream import Batch, ValidationStream
from sweep.training.update import Updater
from tests.fake_cuda import fake_cuda, waits_for
from tests.support import plan_of, write
from tests.training.parts import assert_same_state, images_of, learner_of, stream_of

DEVICE = "cuda:0"


@pytest.fixture
def emulated():
    if torch.version.cuda is None or torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch, and no GPU")
    with fake_cuda() as mode:
        yield mode


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "real":
        return Compute.start(DEVICE, offer_profile(DEVICE), deterministic=True)
    return request.getfixturevalue("emulated_gpu")


@pytest.fixture
def emulated_gpu(emulated):
    return Compute(torch.device(DEVICE), offer_profile(DEVICE))


@contextmanager
def counted(mode):
    seen = Counter()

    def observe(func, args, kwargs):
        seen["calls"] += 1
        seen["waits"] += bool(waits_for(func, args, kwargs))

    mode.observe = observe
    yield seen
    mode.observe = None


def calm(learner):
    """Past the first steps of fp16, whose updates overflow."""
    learner.updater._scale.fill_(8)
    return learner


@pytest.mark.parametrize(("family", "optimizer"), [("yolo11", "SGD"), ("yolov8", "AdamW"), ("yolo26", "MuSGD")])
def test_recorded_step_has_no_wait_and_few_calls_and_the_eager_bits(tiny, gpu, request, family, optimizer):
    """Through warm-up, accumulation, a short batch and a change of epoch."""
    plan = plan_of(tiny, grid__family=family, train__optimizer=optimizer, train__edition=2, train__epochs=300)
    stream, recorder = stream_of(plan, gpu), Recorder()
    eager, recorded = calm(learner_of(plan, 1, gpu)), calm(learner_of(plan, 1, gpu, recorder))
    for step in range(5):
        batch = stream.batch(step)
        eager.train_step(batch)
        recorded.train_step(batch)
    assert recorded.graphs.why_eager is None
    assert_same_state(eager, recorded)

    recorded.step = 7
    batch, updates = stream.batch(4), recorded.ema.updates
    if "emulated" in request.node.name:
        with counted(request.getfixturevalue("emulated")) as seen:
            recorded.train_step(batch)
        print(f"{family}, {optimizer}: {dict(seen)}")
        assert seen["waits"] == 0
        assert seen["calls"] <= 60
    else:
        with never_waiting():
            recorded.train_step(batch)
    assert recorded.ema.updates == updates + 1


@contextmanager
def never_waiting():
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.gpu
def test_models_that_share_lanes_train_as_they_do_eagerly(tiny, monkeypatch):
    monkeypatch.setattr("sweep.training.graphs.MAX_LANES", 2)
    gpu, plan = Compute.start(DEVICE, offer_profile(DEVICE), deterministic=True), plan_of(tiny, train__epochs=10)
    stream, recorder = stream_of(plan, gpu), Recorder()
    eager, recorded = ([learner_of(plan, index, gpu, how) for index in (0, 1, 1)] for how in (None, recorder))
    for step in range(29):
        batch = stream.batch(step)
        lanes = {learner: lane for learner in recorded if (lane := learner.lane_for(batch))}
        with recorder.side_by_side(batch):
            for learner, lane in lanes.items():
                with torch.cuda.stream(lane.stream):
                    learner.train_step(batch)
        for learner in {*eager, *recorded} - lanes.keys():
            learner.train_step(batch)
    assert (len(lanes), len(set(lanes.values()))) == (3, 2)
    for pair in zip(eager, recorded, strict=True):
        assert pair[1].graphs.why_eager is None
        assert_same_state(*pair)


@pytest.mark.parametrize("optimizer", OPTIMIZERS[1:])
def test_recorded_update_follows_its_rates_and_skips_an_overflow(gpu, optimizer):
    def trained(graphs, overflow_at):
        torch.manual_seed(0)
        model = torch.nn.Module()
        model.model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8))
        gpu.place(model)
        updater = Updater(model, Schedule(model, Recipe(optimizer=optimizer).resolved(), 64, 3), scaled=True)
        for step in range(1, 6):
            gradient = torch.randn(updater.gradient.shape).to(DEVICE)
            for _ in range(2 if step == overflow_at else 1):
                spoiled = step == overflow_at and updater._scale.item() == 2**16
                updater.gradient.copy_(gradient * (torch.inf if spoiled else updater._scale))
                updater.set_rates(step)
                graphs.run("update", updater.apply, Trial(updater.changed_by_apply)) if graphs else updater.apply()
        return [parameter.detach().cpu() for parameter in model.parameters()], updater.state()["scaler"]["scale"]

    graphs = Graphs(Recorder(), exact=True)
    (recorded, scale), (eager, _) = trained(graphs, overflow_at=4), trained(None, overflow_at=None)
    assert (graphs.why_eager, graphs.recorder.holds_memory, scale) == (None, True, 2**15)
    torch.testing.assert_close(recorded, eager, rtol=0, atol=0)


def test_eager_steps_and_validation_do_not_wait(tiny, emulated, emulated_gpu):
    plan = plan_of(tiny, train__multi_scale=[64, 96], train__conf=0.0)
    learner, stream, images = learner_of(plan, 1, emulated_gpu), stream_of(plan, emulated_gpu), images_of(plan, "val")
    with counted(emulated) as seen:
        for step in (0, 2):  # the second is short
            learner.train_step(stream.batch(step))
    assert seen["waits"] == 0
    evaluation = Evaluation(learner, images.split, 100)
    with counted(emulated) as seen:
        for batch in ValidationStream(images, learner.spec, emulated_gpu, workers=0):
            evaluation.add(batch)
    assert seen["waits"] == 2
    assert set(evaluation.detections()[:, 0]) == {0, 1, 2, 3}


GATE = """
import torch
class Gate(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.calls = 0
    def forward(self, x):
        self.calls += 1
        return {}
"""


def with_gate(tiny, tmp_path, result):
    return plan_of(tiny, grid__attention=f"{write(tmp_path / 'gate.py', GATE.format(result))}:Gate")


def test_recording_that_differs_is_dropped(tiny, tmp_path, emulated_gpu):
    plan = with_gate(tiny, tmp_path, "x * (1 + self.calls / 100)")
    learner, batch = calm(learner_of(plan, 1, emulated_gpu, Recorder())), stream_of(plan, emulated_gpu).batch(0)
    for _ in range(2):
        learner.train_step(batch)
    assert "another result" in learner.graphs.why_eager


def test_overflow_puts_the_recording_off_and_does_not_drop_it(tiny, emulated, emulated_gpu):
    plan = plan_of(tiny, train__warmup_epochs=0)
    learner, batch = calm(learner_of(plan, 0, emulated_gpu, Recorder())), stream_of(plan, emulated_gpu).batch(0)
    learner.train_step(batch)
    learner.updater.gradient[:1].fill_(torch.inf)
    learner.train_step(batch)
    assert not learner.graphs.recorder.holds_memory
    learner.train_step(batch)
    assert (learner.graphs.why_eager, learner.graphs.recorder.holds_memory) == (None, True)


def test_models_share_one_copy_of_the_batch_and_record_only_into_spare_memory(emulated, monkeypatch):
    recorder, tally = Recorder(), torch.zeros(1, device=DEVICE)
    first, second = (Batch(torch.ones(2, device=DEVICE) * value, tally, []) for value in (1, 2))
    assert recorder.stage(first).images is recorder.stage(second).images

    small, large = Graphs(recorder, exact=True), Graphs(recorder, exact=True)
    for _ in range(2):
        for graphs, gigabytes in ((small, 10), (large, 50)):  # of 80
            monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda size=gigabytes: size * 1e9)
            graphs.run("step", lambda: tally.add_(1), Trial(lambda: [tally]))
    assert (small.why_eager, recorder.holds_memory, tally.item()) == (None, True, 4)
    assert "too much of the GPU's memory" in large.why_eager


def test_failed_capture_asks_for_a_new_process(emulated):
    with pytest.raises(GraphError, match=r"recording the step failed .*not permitted when stream is capturing"):
        Recorder().capture(lambda: torch.ones(1, device=DEVICE).item(), Lane())


def test_operation_with_no_deterministic_form_is_named_and_still_recorded(tiny, tmp_path, gpu):
    plan = with_gate(tiny, tmp_path, "x * torch.nn.functional.adaptive_avg_pool2d(x, (None, 1)).sigmoid()")
    learner, batch = calm(learner_of(plan, 1, gpu, Recorder())), stream_of(plan, gpu).batch(0)
    was_on = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        for _ in range(3):
            learner.train_step(batch)
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=True)
    assert learner.why_inexact == "adaptive_avg_pool2d_backward_cuda has no deterministic form"
    assert learner.graphs.why_eager is None
