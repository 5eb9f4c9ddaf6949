"""Sends Braid many different shapes, and follows its plans, its memory and its slowest calls.

Each traffic workload runs in a new process.
"""

import argparse
import os
import statistics
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch

import torch_braid
from benchmarks.processes import in_new_process, resident_bytes
from benchmarks.results import save_json
from benchmarks.serving import WARM_UP_REQUESTS, tail
from benchmarks.subjects import find_workload, make_subject, select_suites
from torch_braid.formatting import format_seconds, format_table
from torch_braid.racing.contestants import braid
from torch_braid.racing.race import check_answer, flatten_outputs

_CHECKPOINTS = (10, 25, 50, 100)  # per cent of the requests


@torch.no_grad()
def endure(name: str, count: int) -> dict[str, Any]:
    workload = find_workload(name)
    with tempfile.TemporaryDirectory(prefix="braid-bench-") as scratch:
        subject = make_subject(workload, Path(scratch))
        call = next(braid(subject))
    torch_braid.reset_stats()
    checkpoints = [max(count * share // 100, 1) for share in _CHECKPOINTS]
    seconds, plans, memory = [], [], []
    for served, request in enumerate(workload.traffic.make_requests(count), 1):
        seconds.append(call.on(request).mean_seconds(1))
        for _ in range(checkpoints.count(served)):
            plans.append(torch_braid.stats()["plans_built"])
            memory.append(resident_bytes())
    fallback_ops = torch_braid.stats()["fallback_ops"]
    # Only now, since eager keeps memory of its own for each new shape.
    check_answer(call.on(request)(), flatten_outputs(subject.model(*request)))
    timed = seconds[WARM_UP_REQUESTS:]
    return {
        "shapes": checkpoints,
        "plans": plans,
        "resident_bytes": memory,
        "median": statistics.median(timed),
        "tail": tail(timed),
        "fallback_ops": fallback_ops,
    }


def endurance_rows(results: dict[str, dict[str, Any]]) -> list[list[str]]:
    shapes = " / ".join(f"{count:,}" for count in next(iter(results.values()))["shapes"])
    header = [f"after {shapes} shapes", "plans", "resident MB", "median", "99.9th percentile"]
    return [[*header, "ops that fell back"]] + [
        [
            name,
            " / ".join(map(str, result["plans"])),
            " / ".join(str(size >> 20) for size in result["resident_bytes"]),
            *map(format_seconds, (result["median"], result["tail"])),
            str(result["fallback_ops"]),
        ]
        for name, result in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.endurance", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="among the traffic workloads")
    parser.add_argument("--shapes", type=int, default=10_000, help="default: %(default)s")
    parser.add_argument("--json", type=Path, default=Path("build/endurance.json"))
    options = parser.parse_args()
    if options.shapes <= WARM_UP_REQUESTS:
        parser.error(f"--shapes must be more than the {WARM_UP_REQUESTS} that warm up")
    os.environ.update(PYTHONWARNINGS="ignore", TORCH_BRAID_CACHE_DIR="")
    warnings.simplefilter("ignore")
    (suite,) = select_suites(f"^traffic/.*(?:{options.only})")
    results = {}
    for workload in suite.workloads:
        name = f"{suite.name}/{workload.name}"
        results[workload.name] = in_new_process(endure, name, options.shapes)
        save_json(options.json, results)
    print(format_table(endurance_rows(results)))


if __name__ == "__main__":
    main()
