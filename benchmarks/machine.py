"""This machine's name, and the FMA peak and bandwidth that bound what any contestant can reach."""

import platform
import re
from pathlib import Path

from torch_braid._native import _C
from torch_braid.racing.timing import wait_for_idle_threads
from torch_braid.reporting.limits import BEYOND_THE_CACHES


def cpu_name() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def has_vnni() -> bool:
    return "_vnni" in Path("/proc/cpuinfo").read_text()


class Machine:
    """Measures afresh each time, since a shared machine's speed drifts during a long run."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.memory_bandwidth = self.bandwidth(BEYOND_THE_CACHES)

    def flops(self) -> float:
        wait_for_idle_threads()
        return _C.measure_flops(self.threads)

    def bandwidth(self, footprint: int) -> float:
        wait_for_idle_threads()
        return _C.measure_bandwidth(footprint, self.threads)
