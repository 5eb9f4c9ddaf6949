"""Times the whole fuser pass, alias analysis and rewriting included, as graphs grow.

Run it with `python -m benchmarks.partitioner`.
"""

import time
from collections.abc import Callable

import torch

import torch_braid
from torch_braid.formatting import format_seconds, format_table

SIZES = (4_000, 40_000)
REPEATS = 3

# Each gives the call that makes value i + 1. aten::sin is kept out of groups.
SHAPES: dict[str, Callable[[int], str]] = {
    "one chain": lambda i: f"aten::add(%v{i}, %v0, %one)",
    "parallel branches": lambda i: f"aten::add(%v{i if i % 10 else 0}, %v0, %one)",
    "in-place chain": lambda i: f"aten::add_(%v{i}, %v0, %one)" if i else "aten::neg(%v0)",
    "writes through views": lambda i: f"aten::relu_(%v{i})" if i % 2 else f"aten::t(%v{i})",
    "small groups": lambda i: f"aten::add(%v{i}, %v0, %one)" if i % 4 else f"aten::sin(%v{i})",
}


def build(call: Callable[[int], str], size: int) -> torch._C.Graph:
    lines = ["graph(%v0 : Tensor):", "  %one : int = prim::Constant[value=1]()"]
    lines += [f"  %v{i + 1} : Tensor = {call(i)}" for i in range(size)]
    return torch._C.parse_ir("\n".join([*lines, f"  return (%v{size})\n"]))


def measure(graph: torch._C.Graph) -> tuple[float, int]:
    """The best time, and the number of groups."""
    times = []
    for _ in range(REPEATS):
        fused = graph.copy()
        start = time.perf_counter()
        torch_braid.fuse_(fused, block={"aten::sin"})
        times.append(time.perf_counter() - start)
    return min(times), len(fused.findAllNodes("braid::FusionGroup"))


def main() -> None:
    rows = [("graph", *(f"{size:,} nodes" for size in SIZES), "growth", "groups")]
    for name, call in SHAPES.items():
        (small, _), (large, groups) = (measure(build(call, size)) for size in SIZES)
        growth = f"{large / small:.1f}x"
        rows.append((name, format_seconds(small), format_seconds(large), growth, f"{groups:,}"))
    print(format_table(rows))


if __name__ == "__main__":
    main()
