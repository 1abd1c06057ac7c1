"""This machine: the cores and memory that a process may really use, and the versions installed."""

import math
import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

from sweep.base.version import __version__


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("ultralytics", "torch", "hotcoco")}
    return {"ca-sweep": __version__, **packages, "python": platform.python_version()}


def describe() -> str:
    return f"{platform.system()} {platform.machine()}, {cores()} cores"


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [math.ceil(int(quota) / int(period)) for quota, period in _cgroup_limits("cpu.max")]
    return min(count, *limits, int(os.environ.get("SLURM_CPUS_PER_TASK", count)))


def free_memory() -> int:
    limits = [int(limit) for (limit,) in _cgroup_limits("memory.max")]
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        limits.append(megabytes * 2**20)
    return min([psutil.virtual_memory().available, *limits])


def _cgroup_limits(name: str) -> list[list[str]]:
    """The limits of this process's control group and of those above it (cgroup v2)."""
    membership = Path("/proc/self/cgroup")
    if not membership.exists():
        return []
    group = Path(membership.read_text().splitlines()[-1].split(":", 2)[2].lstrip("/"))
    files = (Path("/sys/fs/cgroup", level, name) for level in (group, *group.parents))
    return [words for file in files if file.exists() and (words := file.read_text().split())[0] != "max"]
