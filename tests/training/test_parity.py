"""Our step and our batches are Ultralytics' own."""

import random
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from ultralytics.cfg import get_cfg
from ultralytics.data.dataset import YOLODataset
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.optim.muon import zeropower_via_newtonschulz5

from sweep.config.recipe import EDITIONS
from sweep.models.build import build_model
from sweep.training import stream
from sweep.training.device import has_native_bfloat16
from sweep.training.optimizers import WidenedProducts
from tests.support import dataset_of, plan_of
from tests.training.parts import learner_of, stock_targets, stream_of

EPOCHS, STEPS_AN_EPOCH = 3, 3
LONG = 300  # epochs, with which two batches make an update


def latest_plan(tiny, settings, **flags):
    return plan_of(tiny, train__edition=max(EDITIONS), **flags, **{f"train__{k}": v for k, v in settings.items()})


class Replay:
    """Stands where the stock trainer expects its loader."""

    sampler, batch_size, drop_last, num_workers = range(10), 4, False, 0

    def __init__(self, batches, dataset):
        self.batches, self.dataset, self.served = batches, dataset, 0

    def __len__(self):
        return STEPS_AN_EPOCH

    def __iter__(self):
        for _ in range(STEPS_AN_EPOCH):
            batch = self.batches[self.served]
            self.served += 1
            yield {"img": (batch.images * 255).round().byte(), **stock_targets(batch.targets)}

    def reset(self):
        pass


def stock_training(plan, batches, settings, folder, before_update, after_step):
    class Trainer(DetectionTrainer):
        def get_model(self, *_, **__):
            return build_model(plan.runs[1].spec, plan.data.names, plan.job.sources)

        def get_dataloader(self, path, batch_size=16, rank=0, mode="train"):
            loader = super().get_dataloader(path, batch_size, rank, mode)
            return Replay(batches, loader.dataset) if mode == "train" else loader

        def optimizer_step(self):
            before_update(self)
            with nullcontext() if has_native_bfloat16() else WidenedProducts():
                super().optimizer_step()

        def validate(self):
            return {}, 0.0

        def save_model(self):
            self.stop = self.epoch + 1 == EPOCHS

        def final_eval(self):
            pass

    data = shutil.copytree(plan.config.data.removesuffix("data.yaml"), folder / "data")  # the stock scan writes there
    common = {"imgsz": 64, "batch": 4, "nbs": 8, "warmup_epochs": 1.5, "close_mosaic": 1, "epochs": EPOCHS}
    extras = {"model": "yolo11n.yaml", "data": data / "data.yaml", "project": folder, "plots": False, "amp": False}
    trainer = Trainer(overrides=common | settings | extras | {"device": "cpu"})
    trainer.add_callback("on_train_batch_end", after_step)
    trainer.train()
    return trainer


def flat(tensors):
    return torch.cat([tensor.detach().flatten().float() for tensor in tensors])


@pytest.mark.parametrize(
    ("family", "settings", "optimizer"),
    [
        ("yolo11", {"optimizer": "SGD", "cos_lr": True, "cls_pw": 0.5}, "SGD"),
        ("yolo11", {"optimizer": "AdamW", "lr0": 0.002, "epochs": LONG}, "AdamW"),
        ("yolo11", {}, "AdamW"),
        ("yolo11", {"epochs": LONG, "nbs": 32}, "AdamW"),
        ("yolo11", {"epochs": 6000}, "MuSGD"),
        ("yolov8", {"optimizer": "SGD", "freeze": 2, "epochs": LONG}, "SGD"),
        ("yolo26", {"optimizer": "SGD"}, "SGD"),
        ("yolov8", {"optimizer": "RMSprop", "lr0": 0.0001, "warmup_bias_lr": 0.001}, "RMSprop"),
        ("yolov8", {"optimizer": "NAdam", "lr0": 0.002}, "NAdam"),
    ],
)
def test_step_agrees_with_the_stock_trainer(tiny, tmp_path, family, settings, optimizer):
    """In lock step: training from random weights magnifies any last bit, so each step starts from stock's state."""
    plan = latest_plan(tiny, settings, grid__family=family)
    batches = [*map(stream_of(plan).batch, range(EPOCHS * STEPS_AN_EPOCH))]
    learner, gradients = learner_of(plan), []
    apply = learner.updater.apply

    def keep_gradients(stock):
        gradients[:] = [p.grad.clone() for p in stock.model.parameters() if p.requires_grad]

    def apply_stock_gradients():
        assert (flat(learner.updater.gradients) - flat(gradients)).norm() < 1e-3 * flat(gradients).norm()
        torch._foreach_copy_(learner.updater.gradients, gradients)
        apply()

    def follow(stock):
        before = flat(learner.model.parameters())
        learner.train_step(batches[learner.step])
        np.testing.assert_allclose(learner.close_epoch(), [*map(float, stock.loss_items.values())], rtol=1e-5)
        assert learner.ema.updates == stock.ema.updates
        ours, theirs = flat(learner.model.parameters()), flat(stock.model.parameters())
        # MuSGD orthogonalises in bfloat16.
        assert (ours - theirs).norm() <= (1e-2 if optimizer == "MuSGD" else 1e-3) * (theirs - before).norm()
        torch.testing.assert_close([*learner.model.buffers()], [*stock.model.buffers()], rtol=1e-5, atol=1e-7)
        torch.testing.assert_close(learner.ema.ema.state_dict(), stock.ema.ema.state_dict(), rtol=1e-4, atol=1e-4)
        learner.model.load_state_dict(stock.model.state_dict())

    learner.updater.apply, start = apply_stock_gradients, flat(learner.model.parameters())
    stock = stock_training(plan, batches, settings, tmp_path, keep_gradients, follow)

    assert type(stock.optimizer).__name__ == learner.schedule.name == optimizer
    assert 3 < stock.ema.updates <= learner.step == len(batches)
    assert (stock.ema.updates < learner.step) == ("epochs" in settings), "only a long run accumulates"
    assert not torch.equal(start, flat(stock.model.parameters()))


def test_widened_products_give_musgd_the_bfloat16_result():
    gradient = torch.randn(2, 16, 48, generator=torch.Generator().manual_seed(0))
    with WidenedProducts():
        widened = zeropower_via_newtonschulz5(gradient)
    torch.testing.assert_close(widened, zeropower_via_newtonschulz5(gradient), atol=0.02, rtol=0)


@pytest.mark.parametrize(("epochs", "name"), [(3, "AdamW"), (6000, "MuSGD")])
def test_learning_rate_takes_effect_under_auto(tiny, epochs, name):
    schedule = learner_of(plan_of(tiny, train__lr0=0.007, train__epochs=epochs)).schedule
    assert schedule.name == name
    assert min(group["initial_lr"] for group in schedule.optimizer.param_groups) == 0.007


@pytest.mark.parametrize("epoch", [0, 2])
def test_batches_come_from_the_stock_augmentation(tiny, tmp_path, epoch):
    settings = {"mixup": 0.5, "degrees": 10.0}
    plan = latest_plan(tiny, settings)
    split = dataset_of(plan).splits["train"]
    data = shutil.copytree(tiny.parent / "data", tmp_path / "data")
    files = [file.replace(str(tiny.parent / "data"), str(data)) for file in split.files]

    class Stock(YOLODataset):
        def get_img_files(self, _):
            return files

    hyp = get_cfg(overrides=settings)
    stock = Stock(img_path="", data={"names": dict(enumerate(plan.data.names))}, imgsz=64, hyp=hyp, cache="ram")
    if epoch == 2:
        stock.close_mosaic(SimpleNamespace(**vars(hyp)))
    items = []
    for index in np.random.RandomState(stream.seed_for(0, stream.ORDER, epoch)).permutation(10)[:4].tolist():
        random.seed(seed := stream.seed_for(0, stream.SAMPLE, epoch, index))
        np.random.seed(seed)
        items.append(stock[index])
    expected, ours = Stock.collate_fn(items), stream_of(plan).batch(epoch * STEPS_AN_EPOCH)

    def boxes(batch):
        found = torch.column_stack([batch[key] for key in stream.TARGET_KEYS]).numpy()
        return found[np.lexsort(found.round(3).T[::-1])]

    assert torch.equal(ours.images, expected["img"].float() / 255)
    np.testing.assert_allclose(boxes(stock_targets(ours.targets)), boxes(expected), atol=1e-4)


def test_batches_depend_only_on_the_seed_and_the_step(tiny):
    plan = plan_of(tiny, train__multi_scale=[64, 160], train__epochs=20)
    forward, jumping = stream_of(plan), stream_of(plan)
    batches = [forward.batch(step).images for step in range(40)]
    assert all(torch.equal(jumping.batch(step).images, batches[step]) for step in (17, 3, 39))
    assert {images.shape[-1] for images in batches} == {64, 96, 128, 160}
    assert not torch.equal(
        stream_of(plan_of(tiny, grid__seed=1)).batch(0).images, stream_of(plan_of(tiny)).batch(0).images
    )
