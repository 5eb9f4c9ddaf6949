"""Gives a measurement a process of its own, and reads that process's memory."""

import ctypes
import gc
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

Figure = TypeVar("Figure")


def in_new_process(measure: Callable[..., Figure], *arguments: Any) -> Figure:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def bytes_in_use() -> int:
    """What stays resident once all that is free has gone back to the system."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return resident_bytes()


def bytes_held_by(make: Callable[..., object], *arguments: Any) -> int:
    """How much the process grows while the result is alive."""
    before = bytes_in_use()
    _kept = make(*arguments)
    return bytes_in_use() - before
