"""The wall time and peak memory of commands."""

import subprocess
import time
from contextlib import suppress

import psutil

SAMPLE_SECONDS = 2


def measure(
    commands: list[list[str]], *, env=None, log=None, timeout=None, sample=SAMPLE_SECONDS
) -> tuple[float, float]:
    """Run them side by side. Returns seconds, and GB over all their processes, with shared pages counted once."""
    start, peak = time.monotonic(), 0
    output = log or subprocess.DEVNULL
    running = [subprocess.Popen(list(map(str, command)), env=env, stdout=output, stderr=output) for command in commands]
    while alive := [process for process in running if process.poll() is None]:
        family, total = [psutil.Process(process.pid) for process in alive], 0
        for process in family:
            with suppress(psutil.Error):
                family += process.children()
                total += process.memory_full_info().pss
        peak = max(peak, total)
        if timeout and time.monotonic() - start > timeout:
            for process in family:
                with suppress(psutil.Error):
                    process.kill()
            raise RuntimeError(f"not done after {timeout:.0f} s")
        with suppress(subprocess.TimeoutExpired):
            alive[0].wait(sample)
    if codes := [process.returncode for process in running if process.returncode]:
        raise RuntimeError(f"exit status {codes[0]}")
    return time.monotonic() - start, peak / 1e9
