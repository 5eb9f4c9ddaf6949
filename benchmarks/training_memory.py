"""Measures how far a process grows at the peak of a training step.

Each figure comes from a new process, which has trained a small model first, so that the libraries
themselves are loaded. It counts whatever stays after compiling, and memory that is kept for reuse.
"""

import argparse
import multiprocessing
import re
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.memory import resident_bytes
from benchmarks.subjects import make_subject
from benchmarks.suites.training import SUITE
from benchmarks.workload import Workload
from torch_braid.formatting import format_table
from torch_braid.racing.contestants import CONTESTANTS
from torch_braid.racing.timing import Call

_CONTESTANTS = ("braid", "eager")
_STEPS = 4


def peak_resident_bytes(step: Call) -> int:
    resident_bytes()  # returns what compiling has freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    step.mean_seconds(_STEPS)
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def growth(contestant: str, index: int) -> int:
    warnings.simplefilter("ignore")

    def step_of(workload: Workload) -> Call:
        with tempfile.TemporaryDirectory(prefix="braid-bench-") as scratch:
            return next(CONTESTANTS[contestant](make_subject(workload, Path(scratch))))

    step_of(SUITE.workloads[0])()
    step = step_of(SUITE.workloads[index])
    before = resident_bytes()
    step()
    return peak_resident_bytes(step) - before


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.training_memory", description=__doc__
    )
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the workloads' names")
    pattern = parser.parse_args().only
    rows = [["growth at the peak", *_CONTESTANTS]]
    for index, workload in enumerate(SUITE.workloads):
        if index == 0 or not re.search(pattern, workload.name):
            continue
        rows.append([workload.name])
        for contestant in _CONTESTANTS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                rows[-1].append(f"{pool.submit(growth, contestant, index).result() >> 20} MB")
    print(format_table(rows))


if __name__ == "__main__":
    main()
