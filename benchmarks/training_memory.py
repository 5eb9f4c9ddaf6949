"""Measures how far a process grows at the peak of a training step.

Each figure comes from a new process, which has trained a small model first, so that the libraries
themselves are loaded. It counts whatever stays after compiling, and memory that is kept for reuse.
"""

import argparse
import re
import tempfile
import warnings
from pathlib import Path

from benchmarks.processes import bytes_in_use, in_new_process
from benchmarks.results import save_json
from benchmarks.subjects import find_workload, make_subject
from benchmarks.suites.small_models import TRAINING_MLP
from benchmarks.suites.training import SUITE
from benchmarks.workload import Workload
from torch_braid.formatting import format_table
from torch_braid.racing.contestants import CONTESTANTS
from torch_braid.racing.timing import Call

_CONTESTANTS = ("braid", "eager")
_STEPS = 4


def peak_resident_bytes(step: Call) -> int:
    bytes_in_use()  # returns what compiling has freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    step.mean_seconds(_STEPS)
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def growth(contestant: str, name: str) -> int:
    warnings.simplefilter("ignore")

    def step_of(workload: Workload) -> Call:
        with tempfile.TemporaryDirectory(prefix="braid-bench-") as scratch:
            return next(CONTESTANTS[contestant](make_subject(workload, Path(scratch))))

    step_of(TRAINING_MLP)()
    step = step_of(find_workload(f"{SUITE.name}/{name}"))
    before = bytes_in_use()
    step()
    return peak_resident_bytes(step) - before


def training_memory_rows(results: dict[str, dict[str, int]]) -> list[list[str]]:
    return [["growth at the peak", *_CONTESTANTS]] + [
        [name, *(f"{grown[contestant] >> 20} MB" for contestant in _CONTESTANTS)]
        for name, grown in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.training_memory", description=__doc__
    )
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the workloads' names")
    parser.add_argument("--json", type=Path, default=Path("build/training_memory.json"))
    options = parser.parse_args()
    results = {
        workload.name: {each: in_new_process(growth, each, workload.name) for each in _CONTESTANTS}
        for workload in SUITE.workloads
        if re.search(options.only, workload.name)
    }
    save_json(options.json, results)
    print(format_table(training_memory_rows(results)))


if __name__ == "__main__":
    main()
