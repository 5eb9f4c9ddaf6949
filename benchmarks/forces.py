"""Races Braid against TorchScript on energies and forces, with a new neighbour list on each step.

python -m benchmarks.forces [--only REGEX] [--steps N]
"""

import argparse
import itertools
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

import torch_braid
from benchmarks import potentials
from benchmarks.machine import cpu_name
from benchmarks.results import save_json
from benchmarks.workload import Inputs
from torch_braid import contract, torchscript
from torch_braid.formatting import format_seconds, format_table, summarize_error
from torch_braid.racing.timing import wait_for_idle_threads

TARGET = 2.5
_WARM_UP_STEPS = 4  # TorchScript profiles and optimises its first few calls
_STEPS_A_ROUND = 4


def _cases() -> Iterator[tuple[str, torch.nn.Module, Callable[[], Inputs]]]:
    kinds = {
        "continuous_filter": potentials.ContinuousFilter,
        "equivariant": potentials.Equivariant,
    }
    sizes = [(27, torch.float32), (216, torch.float32), (1000, torch.float32), (216, torch.float64)]
    for (name, kind), (atoms, dtype) in itertools.product(kinds.items(), sizes):
        torch.manual_seed(0)
        label = f"{name}_{atoms}_{str(dtype).removeprefix('torch.')}"
        yield label, kind().to(dtype).eval(), lambda n=atoms, t=dtype: potentials.cluster(n, t)


def _seconds(model: Any, steps: Sequence[Inputs]) -> float:
    wait_for_idle_threads()
    start = time.perf_counter()
    for step in steps:
        model(*step)
    return (time.perf_counter() - start) / len(steps)


def _unoptimized(scripted: Any) -> Callable[..., Any]:
    def call(*inputs: Any) -> Any:
        with torch.jit.optimized_execution(False):
            return scripted(*inputs)

    return call


def _is_right(contestant: Any, model: torch.nn.Module, steps: Sequence[Inputs]) -> bool:
    try:
        return all(
            contract.relative_error(contestant(*step)[1], model(*step)[1]) < 1e-4 for step in steps
        )
    except RuntimeError as error:  # TorchScript's own differentiation fails on some graphs
        print(summarize_error(error), file=sys.stderr)
        return False


def race(
    model: torch.nn.Module, make_step: Callable[[], Inputs], steps: int
) -> tuple[float, float]:
    """Seconds a step for Braid, and for the fastest way to run TorchScript."""
    contestants = {
        "braid": torch_braid.compile(torchscript.script(model), strict=True),
        "loaded": torchscript.script(model),
        "frozen": torchscript.freeze(torchscript.script(model)),
        "unoptimized": _unoptimized(torchscript.freeze(torchscript.script(model))),
    }
    warm_up = [make_step() for _ in range(_WARM_UP_STEPS)]
    rounds: dict[str, list[float]] = {
        name: [] for name, each in contestants.items() if _is_right(each, model, warm_up)
    }
    for _ in range(steps // _STEPS_A_ROUND):
        some = [make_step() for _ in range(_STEPS_A_ROUND)]
        for name, times in rounds.items():
            times.append(_seconds(contestants[name], some))
    return statistics.median(rounds.pop("braid")), min(map(statistics.median, rounds.values()))


def forces_rows(results: dict[str, tuple[float, float]]) -> list[list[str]]:
    return [["time a step", "braid", "torchscript", "ratio"]] + [
        [name, format_seconds(ours), format_seconds(theirs), f"{theirs / ours:.2f}x"]
        for name, (ours, theirs) in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a regex on the names of the cases")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--json", type=Path, default=Path("build/forces.json"))
    options = parser.parse_args()
    results = {
        name: race(model, make_step, options.steps)
        for name, model, make_step in _cases()
        if re.search(options.only, name)
    }
    save_json(options.json, results)
    print(format_table(forces_rows(results)))
    print(f"\n{cpu_name()}, {torch.get_num_threads()} threads. The target is {TARGET}x.")


if __name__ == "__main__":
    main()
