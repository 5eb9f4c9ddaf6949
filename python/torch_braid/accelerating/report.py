"""`explain` for an accelerated model, whose one call may run several graphs and some Python."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torch_braid._native import _C
from torch_braid.accelerating.listener import Listener, SomeListener, listening
from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.variant import Refusal, Variant
from torch_braid.report import Report, Unfused
from torch_braid.reporting.recorded import fastest_of_several, report_from
from torch_braid.tracing.saved_tensors import SavedTensors
from torch_braid.tracing.snapshot import Snapshot

# Finding a model's state takes a call, capturing it another, and following a number a third.
_CALLS_TO_SETTLE = 3


@dataclasses.dataclass(frozen=True, repr=False)
class JoinedReport(Report):
    """`graphs` has each graph that ran, and `graph` is the first of them."""

    graphs: list[torch._C.Graph] = dataclasses.field(default_factory=list)


class _Errors(Listener):
    def __init__(self) -> None:
        self.of_layers: dict[str, float] = {}

    def run(self, layer: str, variant: Variant, arguments: Structure) -> Any:
        self.of_layers |= variant.errors_of_layers(arguments)
        return variant.run(arguments)


class _Timeline(Listener):
    """The graphs and the Python code of one call, each with its own time."""

    def __init__(self) -> None:
        self.graphs: list[tuple[str, Variant, _C.Recording]] = []
        self.in_python: list[Unfused] = []
        self._inner_seconds = [0.0]  # of the steps inside each one that is running

    @property
    def seconds(self) -> float:
        recordings = (recording for _, _, recording in self.graphs)
        return sum(x.seconds for x in recordings) + sum(x.seconds for x in self.in_python)

    def run(self, layer: str, variant: Variant, arguments: Structure) -> Any:
        results = []
        with self._step():
            recording = _C.record(lambda: results.append(variant.run(arguments)))
        self.graphs.append((layer, variant, recording))
        return results[0]

    def run_in_python(
        self, layer: str, module: torch.nn.Module, refusal: Refusal, call: Callable[[], Any]
    ) -> Any:
        place = len(self.in_python)  # a module comes before those that it calls
        with self._step() as own_seconds:
            result = call()
            seconds = own_seconds()
        kind = type(module).__name__ + (f" ({layer})" if layer else "")
        reason = f"its own code runs in Python, because {refusal.reason}"
        entry = Unfused(kind, reason, refusal.source, None, None, layer, calls=1, seconds=seconds)
        self.in_python.insert(place, entry)
        return result

    @contextlib.contextmanager
    def _step(self) -> Iterator[Callable[[], float]]:
        self._inner_seconds.append(0.0)
        start = time.perf_counter()
        try:
            yield lambda: time.perf_counter() - start - self._inner_seconds[-1]
        finally:
            self._inner_seconds.pop()
            self._inner_seconds[-1] += time.perf_counter() - start


def _joined(timeline: _Timeline, errors: dict[str, float]) -> JoinedReport:
    parts = [(layer, report_from(x.function, run, errors)) for layer, x, run in timeline.graphs]
    graphs = [part.graph for _, part in parts]
    whole = JoinedReport(
        graphs[0] if graphs else torch._C.Graph(),
        groups=[],
        kernels=[],
        unfused=list(timeline.in_python),
        layers=list(dict.fromkeys(layer for _, part in parts for layer in part.layers)),
        seconds=timeline.seconds,
        graphs=graphs,
    )
    for layer, part in parts:
        _append(part, layer, whole)
    return whole


def _append(part: Report, layer: str, whole: Report) -> None:
    """The nodes of a graph that name no submodule are those of `layer`, which was captured."""

    def moved(entry: Any, **changes: Any) -> Any:
        group = None if entry.group is None else len(whole.groups) + entry.group
        return dataclasses.replace(entry, group=group, **changes)

    whole.kernels.extend(moved(x, layers=[y or layer for y in x.layers]) for x in part.kernels)
    whole.unfused.extend(moved(x, layer=x.layer or layer) for x in part.unfused)
    whole.plans.extend(map(moved, part.plans))
    whole.groups.extend(part.groups)


def explain_calls(
    model: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Report:
    """Calls the model without gradients, and puts back what that changed."""
    state, examples = Snapshot().add(model), Snapshot().add((arguments, keywords))
    saved_state = SavedTensors(t for t in state.tensors if type(t) is not torch.nn.Parameter)
    saved_examples = SavedTensors(examples.tensors)

    def call_with(listener: SomeListener) -> SomeListener:
        try:
            with torch.no_grad(), listening(listener):
                model(*arguments, **keywords)
        finally:
            examples.restore()
            saved_examples.restore()
        return listener

    try:
        for _ in range(_CALLS_TO_SETTLE):
            call_with(Listener())
        errors = call_with(_Errors()).of_layers
        return _joined(fastest_of_several(lambda: call_with(_Timeline())), errors)
    finally:
        state.restore()
        saved_state.restore()
