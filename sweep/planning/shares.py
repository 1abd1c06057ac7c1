"""Cutting cohorts into shares so that the devices finish together. Pure: costs in, indices out."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import product

MAX_SHARE = 10  # bounds the optimizer state that one device holds, and the work that one worker's death holds up
NEARLY_FREE = 0.25  # of its own cost: the delay that a task may cause if it only fills idle time
WORTH_REORDERING = 0.96  # early seeds give up their lead only for a finish this much sooner


@dataclass(frozen=True)
class Task:
    cohort: Hashable
    seed_rank: int
    cost: float
    stream_cost: float  # paid once by each share of the cohort


def lower_bound(tasks: Sequence[Task], devices: int) -> float:
    """No cut finishes sooner: all work must be done, and of the k·devices + 1 dearest runs, k + 1 share a device."""
    costs = sorted((task.cost for task in tasks), reverse=True)
    crowded = max(sum(costs[last - k : last + 1]) for k, last in enumerate(range(0, len(costs), devices)))
    return max(_load(tasks, range(len(tasks))) / devices, crowded + min(task.stream_cost for task in tasks))


def finish_time(tasks: Sequence[Task], shares: Sequence[Sequence[int]], devices: int) -> float:
    """When the last device finishes, if each takes the next share as soon as it is free."""
    busy = [0.0] * devices
    for share in shares:
        busy[busy.index(min(busy))] += _load(tasks, share)
    return max(busy)


def cut(tasks: Sequence[Task], devices: int) -> list[list[int]]:
    """Shares, as indices into `tasks`, in the order in which workers should take them."""
    if not tasks:
        return []
    indices = range(len(tasks))
    by_seed = _queue(tasks, _deal(tasks, sorted(indices, key=lambda i: (tasks[i].seed_rank, -tasks[i].cost)), devices))
    to_beat = WORTH_REORDERING * finish_time(tasks, by_seed, devices)
    if lower_bound(tasks, devices) >= to_beat:
        return by_seed
    loads = _deal(tasks, sorted(indices, key=lambda i: -tasks[i].cost), devices)
    while _relieve_busiest(tasks, loads):
        pass
    by_cost = _queue(tasks, loads)
    return by_cost if finish_time(tasks, by_cost, devices) < to_beat else by_seed


def filled(tasks: Sequence[Task], needed: int, devices: int) -> list[list[int]]:
    """A cut of the first `needed` tasks, and of those of the others that hardly put off the finish."""
    taken = [*range(needed)]
    best = cut(tasks[:needed], devices)
    finish = finish_time(tasks, best, devices)
    for index in range(needed, len(tasks)):
        allowed = finish + NEARLY_FREE * tasks[index].cost
        if devices > 1 and lower_bound(chosen := [tasks[i] for i in (*taken, index)], devices) <= allowed:
            shares = [[(*taken, index)[i] for i in share] for share in cut(chosen, devices)]
            if finish_time(tasks, shares, devices) <= allowed:
                taken, best = [*taken, index], shares
    return best


def _load(tasks: Sequence[Task], indices: Sequence[int]) -> float:
    return sum(tasks[i].cost for i in indices) + sum({tasks[i].cohort: tasks[i].stream_cost for i in indices}.values())


def _deal(tasks: Sequence[Task], order: Sequence[int], devices: int) -> list[list[int]]:
    """Give each task to the device that would finish it first."""
    loads: list[list[int]] = [[] for _ in range(devices)]
    busy = [0.0] * devices
    streams: set[tuple[int, Hashable]] = set()
    for index in order:
        task = tasks[index]
        ends = [busy[d] + task.cost + task.stream_cost * ((d, task.cohort) not in streams) for d in range(devices)]
        device = ends.index(min(ends))
        busy[device] = ends[device]
        streams.add((device, task.cohort))
        loads[device].append(index)
    return loads


def _relieve_busiest(tasks: Sequence[Task], loads: list[list[int]]) -> bool:
    """Move or swap one task so that the busiest device finishes sooner, if that can be done."""
    busiest, *others = sorted(loads, key=lambda load: -_load(tasks, load))
    limit = _load(tasks, busiest) * (1 - 1e-6)
    for other in reversed(others):
        for give, take in product(busiest, [None, *other]):
            mine = [i for i in busiest if i != give] + ([] if take is None else [take])
            theirs = [i for i in other if i != take] + [give]
            if _load(tasks, mine) < limit and _load(tasks, theirs) < limit:
                busiest[:], other[:] = mine, theirs
                return True
    return False


def _queue(tasks: Sequence[Task], loads: list[list[int]]) -> list[list[int]]:
    """Each device's tasks, grouped by cohort, in the order in which the groups would start."""
    starts = []
    for load in loads:
        cohorts: dict[Hashable, list[int]] = {}
        for index in sorted(load, key=lambda i: (tasks[i].seed_rank, i)):
            cohorts.setdefault(tasks[index].cohort, []).append(index)
        clock = 0.0
        for members in cohorts.values():
            pieces = math.ceil(len(members) / MAX_SHARE)
            for share in (members[piece::pieces] for piece in range(pieces)):
                starts.append((clock, tasks[share[0]].seed_rank, share))
                clock += _load(tasks, share)
    return [share for *_, share in sorted(starts)]
