import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep.planning.cutting import tasks_of
from sweep.planning.shares import MAX_SHARE, Task, cut, filled, finish_time, lower_bound
from tests.support import plan_of


def claims_grid(seeds):
    plan = plan_of("coco", data="demo", grid__seed=list(range(seeds)))
    return tasks_of(plan.job, plan.runs)


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0.1, 100)), max_size=40), st.integers(1, 16))
def test_each_run_is_in_exactly_one_share_of_its_cohort(runs, devices):
    tasks = [Task(cohort, cohort, cost, 1.0) for cohort, cost in runs]
    shares = cut(tasks, devices)
    assert sorted(index for share in shares for index in share) == list(range(len(tasks)))
    assert all(len({tasks[index].cohort for index in share}) == 1 and len(share) <= MAX_SHARE for share in shares)


@pytest.mark.parametrize("seeds", [1, 3])
def test_devices_finish_near_the_lower_bound(seeds):
    tasks = claims_grid(seeds)
    ratios = [finish_time(tasks, cut(tasks, n), n) / lower_bound(tasks, n) for n in range(1, 17)]
    assert min(ratios) >= 1 - 1e-9
    assert max(ratios) < 1.2
    assert sum(ratios) / len(ratios) < 1.05


def test_earlier_seeds_come_first():
    tasks = [Task(seed, seed, 6.5, 0.5) for seed in range(3) for _ in range(5)]
    assert [tasks[share[0]].seed_rank for share in cut(tasks, 2)] == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(("devices", "taken"), [(1, 5), (2, 6), (5, 5), (8, 8)])
def test_runs_of_later_rounds_fill_only_idle_devices(devices, taken):
    tasks = [Task(seed, seed, 6.5, 0.5) for seed in range(4) for _ in range(5)]
    assert sorted(index for share in filled(tasks, 5, devices) for index in share) == list(range(taken))
