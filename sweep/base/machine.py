"""This machine: the cores and memory that a process may really use, and the versions installed."""

import math
import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

from sweep.base.version import __version__

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("ultralytics", "torch", "hotcoco")}
    return {"ca-sweep": __version__, **packages, "python": platform.python_version()}


def describe() -> str:
    return f"{platform.system()} {platform.machine()}, {cores()} cores"


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _cgroup_limits("", "cpu.max") + _cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    limits = [math.ceil(quota / period) for quota, period in quotas]
    return min(count, *limits, int(os.environ.get("SLURM_CPUS_PER_TASK", count)))


def free_memory() -> int:
    def slurms(name: str, default: int = 0) -> int:
        return int(os.environ.get(f"SLURM_{name}") or default)

    megabytes = (
        slurms("MEM_PER_NODE"),
        slurms("MEM_PER_CPU") * slurms("CPUS_ON_NODE", cores()),
        slurms("MEM_PER_GPU") * slurms("GPUS_ON_NODE", 1),
    )
    groups = _cgroup_limits("", "memory.max") + _cgroup_limits("memory", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().available, *(n * 2**20 for n in megabytes if n), *(n for (n,) in groups)])


def _cgroup_limits(controller: str, *names: str) -> list[list[int]]:
    """The limits of this process's control group and of those above it. In cgroup v2, the controller has no name."""
    found = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents) if controller in controllers.split(",") else ():
            files = [CGROUPS / controller / level / name for name in names]
            words = [word for file in files for word in file.read_text().split()] if files[0].exists() else []
            found += [[*map(int, words)]] if words and words[0].isdecimal() else []
    return found
