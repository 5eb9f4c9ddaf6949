"""`explain` for an accelerated model, whose one call may run several graphs and some Python."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.unit import thread
from torch_braid.accelerating.variant import Refusal, Variant
from torch_braid.report import Report, Unfused
from torch_braid.tracing.saved_tensors import SavedTensors
from torch_braid.tracing.snapshot import Snapshot

# Finding a model's state takes a call, capturing it another, and following a number a third.
_CALLS_TO_SETTLE = 3

ReportOn = Callable[[Any, Callable[[], object], dict[str, float]], Report]


@dataclasses.dataclass(frozen=True, repr=False)
class JoinedReport(Report):
    """`graphs` has each graph that ran, and `graph` is the first of them."""

    graphs: list[torch._C.Graph] = dataclasses.field(default_factory=list)


class _Listener:
    def __init__(self, model: torch.nn.Module, report_on: ReportOn) -> None:
        self._names = {module: name for name, module in model.named_modules()}
        self._report_on = report_on
        self.report = JoinedReport(torch._C.Graph(), [], [], [])

    def run(self, variant: Variant, arguments: Structure) -> Any:
        results = []
        errors = variant.errors_of_layers(arguments)
        part = self._report_on(
            variant.function, lambda: results.append(variant.run(arguments)), errors
        )
        whole, first = self.report, len(self.report.groups)

        def renumbered(entries: list[Any]) -> list[Any]:
            return [
                x if x.group is None else dataclasses.replace(x, group=first + x.group)
                for x in entries
            ]

        self.report = JoinedReport(
            whole.graph if whole.graphs else part.graph,
            whole.groups + part.groups,
            whole.kernels + renumbered(part.kernels),
            whole.unfused + renumbered(part.unfused),
            whole.plans + renumbered(part.plans),
            list(dict.fromkeys(whole.layers + part.layers)),
            [*whole.graphs, part.graph],
        )
        return results[0]

    def refused(self, module: torch.nn.Module, refusal: Refusal) -> None:
        name = self._names.get(module)
        kind = type(module).__name__ + (f" ({name})" if name else "")
        reason = f"its own code runs in Python, because {refusal.reason}"
        self.report.unfused.append(Unfused(kind, reason, refusal.source, None, None))


def explain_calls(
    model: torch.nn.Module,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    report_on: ReportOn,
) -> Report:
    """Calls the model without gradients, and puts back what that changed."""
    listener = _Listener(model, report_on)
    state, examples = Snapshot().add(model), Snapshot().add((arguments, keywords))
    saved_state = SavedTensors(t for t in state.tensors if type(t) is not torch.nn.Parameter)
    saved_examples = SavedTensors(examples.tensors)
    try:
        for thread.listener in [None] * _CALLS_TO_SETTLE + [listener]:
            try:
                with torch.no_grad():
                    model(*arguments, **keywords)
            finally:
                examples.restore()
                saved_examples.restore()
    finally:
        thread.listener = None
        state.restore()
        saved_state.restore()
    return listener.report
