"""Records calls, and turns what the fuser says of one into a `Report`."""

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from torch_braid import torchscript
from torch_braid._native import _C
from torch_braid.compiling import fused_with
from torch_braid.precision import layers_of
from torch_braid.report import Group, Kernel, Plan, Report, Unfused

_MOST_TRIALS = 7
_ENOUGH_SECONDS = 1.0


class _Timed(Protocol):
    @property
    def seconds(self) -> float: ...


Trial = TypeVar("Trial", bound=_Timed)


def fastest_of_several(make_trial: Callable[[], Trial]) -> Trial:
    """The fastest is the one that the machine's other work disturbed least."""
    deadline = time.perf_counter() + _ENOUGH_SECONDS
    trials = [make_trial()]
    while len(trials) < _MOST_TRIALS and time.perf_counter() < deadline:
        trials.append(make_trial())
    return min(trials, key=lambda trial: trial.seconds)


def report_from(fused: Any, recording: _C.Recording, errors: Mapping[str, float]) -> Report:
    """`fused` is a function, method or module. `errors` are those of its lowered layers."""
    settings = fused_with.get(fused, _C.Settings())
    graph, groups, plans, kernels, unfused = _C.explain(fused.graph, settings, recording)
    every_node = list(torchscript.all_nodes(graph))

    def members(places: list[int]) -> dict[str, Any]:
        nodes = [every_node[place] for place in places]
        return {"kinds": [node.kind() for node in nodes], "nodes": nodes}

    def subject(place: int) -> dict[str, Any]:
        return {"kind": every_node[place].kind(), "node": every_node[place]}

    return Report(
        graph,
        [Group(**members(places)) for places in groups],
        [Kernel(**fields, **members(places)) for places, fields in kernels],
        [Unfused(**fields, **subject(place)) for place, fields in unfused],
        [Plan(**fields) for fields in plans],
        layers_of(graph, errors),
        recording.seconds,
    )
