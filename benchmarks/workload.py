"""What a suite is made of."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.generating import Task
from benchmarks.quantizing import Quantization

Inputs = tuple[Any, ...]


@dataclass(frozen=True)
class Traffic:
    """Requests of which no two have the same shapes, and none those of the workload's inputs."""

    make_requests: Callable[[int], Iterator[Inputs]]  # takes their number
    dynamic_axes: Sequence[Mapping[int, str]]  # for each input, the name of each axis that varies


@dataclass(frozen=True)
class Workload:
    """A function or module, and its inputs. Both are made on demand, from a fixed seed."""

    name: str
    make_model: Callable[[], Any]
    make_inputs: Callable[[], Inputs]
    trains: bool = False
    draws: bool = False  # these two are as in Subject
    has_kinks: bool = False
    traffic: Traffic | None = None  # if set, the inputs are only the example to compile with
    generates: Task | None = None  # if set, the model is a language model, and takes no inputs
    quantizes: Quantization | None = None

    @property
    def is_lowered(self) -> bool:
        return bool(self.quantizes or (self.generates and self.generates.precision))


@dataclass(frozen=True)
class Suite:
    name: str
    workloads: Sequence[Workload]
    mean_target: float | None = None  # for the geometric mean of the ratios to the best peer
    floor_target: float | None = None  # for the lowest of them


def function_workload(
    name: str, function: Callable[..., Any], make_inputs: Callable[[], Inputs]
) -> Workload:
    return Workload(name, lambda: function, make_inputs)
