"""Hunts for work on which Braid is slower than eager, in each family of ops, at random shapes.

It prints each family's lowest and median speed, and then every case that is below the target.
"""

import argparse
import random
import re
import statistics
import warnings

import torch

import torch_braid
from benchmarks.families import FAMILIES, Case
from torch_braid import torchscript
from torch_braid.formatting import format_table
from torch_braid.racing.race import check_answer, flatten_outputs
from torch_braid.racing.timing import Call, Effort, time_interleaved

TARGET = 0.8
_GLANCE = Effort(rounds=3, round_seconds=0.005)
_SECOND_LOOK = Effort(rounds=5, round_seconds=0.03)


@torch.no_grad()
def speed_over_eager(case: Case) -> float:
    if case.is_frozen:
        fast = torch_braid.compile(case.program, case.inputs)
    else:
        fast = torch_braid.fuse_(torchscript.trace(case.program, case.inputs, check_trace=False))
    calls = {"eager": Call(case.program, case.inputs), "braid": Call(fast, case.inputs)}
    check_answer(flatten_outputs(calls["braid"]()), flatten_outputs(calls["eager"]()))
    for effort in (_GLANCE, _SECOND_LOOK):  # a neighbour's burst of work can look like a cliff
        seconds = time_interleaved(calls, effort)
        if seconds["eager"] >= seconds["braid"]:
            break
    return seconds["eager"] / seconds["braid"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the families' names")
    parser.add_argument("--cases", type=int, default=20, help="of each family")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    rows = [["speed over eager", "lowest", "median"]]
    slow = [[f"below {TARGET}x", "speed"]]
    for name, draw in FAMILIES.items():
        if not re.search(options.only, name):
            continue
        speeds = []
        for number in range(options.cases):
            case = draw(random.Random(f"{name} {options.seed} {number}"))
            speeds.append(speed_over_eager(case))
            if speeds[-1] < TARGET:
                slow.append([f"{name}: {case}", f"{speeds[-1]:.2f}x"])
        rows.append([name, f"{min(speeds):.2f}x", f"{statistics.median(speeds):.2f}x"])
    print(format_table(rows), format_table(slow), sep="\n\n")


if __name__ == "__main__":
    main()
