"""This machine's limits, and the least time that they allow a kernel."""

import functools
from dataclasses import dataclass

from torch_braid._native import _C
from torch_braid.report import Kernel

_WITHIN_L1 = 16 << 10
BEYOND_THE_CACHES = 512 << 20

peak_flops = functools.cache(_C.measure_flops)
_measured_bandwidth = functools.cache(_C.measure_bandwidth)


def bandwidth(footprint: float, threads: int) -> float:
    """Bytes a second from so much data. Only powers of two are measured, each once."""
    bounded = int(min(max(footprint, _WITHIN_L1), BEYOND_THE_CACHES))
    return _measured_bandwidth(1 << (bounded.bit_length() - 1), threads)


@dataclass(frozen=True)
class Limit:
    seconds: float
    bound: str  # "arithmetic", "weights" or "memory": the one that takes longest


def limit_of(kernel: Kernel, model_weight_bytes: float, threads: int) -> Limit:
    """A kernel's other data is fresh, and lies in the smallest cache that holds it.

    Its weights were last read a whole call ago, so they come from wherever all of the model's fit.
    """
    weights = kernel.weight_bytes / bandwidth(model_weight_bytes, threads)
    rest = kernel.bytes - kernel.weight_bytes
    traffic = weights + rest / bandwidth(rest / kernel.calls, threads)
    arithmetic = kernel.flops / peak_flops(threads)
    if arithmetic > traffic:
        return Limit(arithmetic, "arithmetic")
    return Limit(traffic, "weights" if weights > traffic / 2 else "memory")
