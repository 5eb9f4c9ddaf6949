"""What a suite is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Workload:
    """A function or module, and its inputs. Both are made on demand, from a fixed seed."""

    name: str
    make_model: Callable[[], Any]
    make_inputs: Callable[[], tuple[Any, ...]]
    trains: bool = False


@dataclass(frozen=True)
class Suite:
    name: str
    workloads: Sequence[Workload]
    mean_target: float | None = None  # for the geometric mean of the ratios to the best peer
    floor_target: float | None = None  # for the lowest of them


def function_workload(
    name: str, function: Callable[..., Any], make_inputs: Callable[[], tuple[Any, ...]]
) -> Workload:
    return Workload(name, lambda: function, make_inputs)
