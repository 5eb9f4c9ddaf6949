"""Measures this machine's FMA peak and bandwidth, which bound what any contestant can reach."""

import ctypes
import os
import platform
import re
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from torch_braid.racing.timing import wait_for_idle_threads

_BEYOND_THE_CACHES = 512 << 20


def cpu_name() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


class Machine:
    def __init__(self, threads: int, directory: Path, *, cap_at_avx2: bool) -> None:
        self.threads = threads
        library = directory / "limits.so"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        flags += ["-mno-avx512f"] if cap_at_avx2 else []
        source = Path(__file__).with_name("limits.c")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        self._loops = ctypes.CDLL(str(library))
        self._loops.multiply_add.restype = self._loops.read_memory.restype = ctypes.c_double
        self.memory_bandwidth = self.bandwidth(_BEYOND_THE_CACHES)

    def flops(self) -> float:
        """The best of many short trials, some of which escape a shared machine's other tenants."""
        repeats = ctypes.c_size_t(1 << 22)
        return self._best_rate(lambda _: self._loops.multiply_add(repeats), trials=12)

    def bandwidth(self, footprint: int) -> float:
        """Bytes a second that the threads read from that much data, in whichever cache holds it."""
        share = max(footprint // self.threads, 4096)
        blocks = [torch.ones(share // 4) for _ in range(self.threads)]
        sizes = ctypes.c_size_t(share), ctypes.c_size_t(max(1, (256 << 20) // share))
        return self._best_rate(
            lambda thread: self._loops.read_memory(
                ctypes.c_void_p(blocks[thread].data_ptr()), *sizes
            )
        )

    def _best_rate(self, work: Callable[[int], float], trials: int = 4) -> float:
        wait_for_idle_threads()
        rates = []
        with ThreadPoolExecutor(self.threads) as pool:
            for _ in range(trials):
                start = time.perf_counter()
                amount = sum(pool.map(work, range(self.threads)))
                rates.append(amount / (time.perf_counter() - start))
        return max(rates)
