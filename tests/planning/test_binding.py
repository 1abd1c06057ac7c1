"""The call that makes a user's module."""

import hashlib

import pytest

from sweep.base.errors import InputError
from sweep.planning.modules import read_module
from tests.support import plan_of, write, write_config


def module(folder, arguments, brackets="", body="pass"):
    file = write(folder / "my.py", f"class Base:\n def __init__(self, {arguments}): {body}\nclass G(Base): pass")
    return read_module(f"{file}:G{brackets}", with_ratio=True)


@pytest.mark.parametrize(
    ("arguments", "brackets", "call"),
    [
        ("c", "", "c=channels"),
        ("e_lambda=1e-4", "", ""),
        ("kernel_size=7", "", ""),
        ("c1, c2", "", "c1=channels, c2=channels"),
        ("c1, c2=None, factor=8", "", "c1=channels"),
        ("inp, oup, reduction=32", "", "inp=channels, oup=channels, reduction=ratio"),
        ("k=3, channel=512, *, r=16", "", "channel=channels, r=ratio"),
        ("in_channels, dim=64", "", "in_channels=channels"),
        ("dim=1, channel=True", "", ""),
        ("inplanes, planes, ratio=1./16", "", "inplanes=channels, planes=channels"),
        ("c, rate=4", "(rate=ratio)", "c=channels, rate=ratio"),
        ("c, reduction=16, mode='ratio'", "(reduction=2, mode='ratio')", "c=channels, reduction=2, mode='ratio'"),
        ("n, share, r=2", "(channels // 2, 1 / ratio)", "n=channels // 2, share=1 / ratio"),
    ],
)
def test_arguments_are_bound_by_what_they_mean(tmp_path, arguments, brackets, call):
    assert str(module(tmp_path, arguments, brackets).call) == call


@pytest.mark.parametrize(
    ("arguments", "brackets", "message"),
    [
        ("c, shrink", "", r'unclear what shrink should get.*"my.py:G\(shrink=...\)"'),
        ("c, ratio", "", "unclear what ratio should get"),
        ("*args", "", "its arguments are not in its file"),
        ("c", "(rate=4)", r"does not fit its arguments, which are \(c\)"),
        ("c", "(open('x'))", "only literals"),
        ("c", "(1)(2)", "write one call"),
        ("c", "(c=)", "my.py:G"),
    ],
)
def test_unclear_call_is_refused(tmp_path, arguments, brackets, message):
    with pytest.raises(InputError, match=message):
        module(tmp_path, arguments, brackets, body="self.middle = c * ratio")


@pytest.mark.parametrize(("body", "takes"), [("m = c // (2 * r)", True), ("f(r)", True), ("pad = r // 2", False)])
def test_ratio_is_what_the_channels_are_divided_by(tmp_path, body, takes):
    assert module(tmp_path, "c, r=9", body=body).call.takes_ratio == takes


def test_call_enters_the_hash_only_where_the_first_release_made_another(tmp_path):
    def is_released(arguments, brackets=""):
        found = module(tmp_path, arguments, brackets)
        return found.sha256 == hashlib.sha256(f"G\n{found.texts['my.py']}".encode()).hexdigest()

    assert is_released("c, k=3, reduction=16")
    assert is_released("n, shrink", "(channels, ratio)")
    assert not is_released("c, k=3, reduction=16", "(k=ratio)")
    assert not is_released("e_lambda=1e-4")
    assert not is_released("c1, c2")


def test_calls_of_one_class_are_told_apart_however_they_are_typed(tmp_path):
    module(tmp_path, "c, a=1, b=2")
    config = write(
        tmp_path / "c.yaml", "data: demo\ngrid:\n  seed: 0\n  attention: [my.py:G(a=4, b=8//2), my.py:G, ca]"
    )
    plan = plan_of(config, grid__ratio=8)
    assert [run.name for run in plan.runs] == ["baseline", "G-a=4-b=8-2", "G", "ca-r8"]
    assert plan_of(write_config(tmp_path / "stored.yaml", **plan.manifest.config)).runs == plan.runs
