"""What a unit has learnt about one kind of call: a graph that serves it, or that none can."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from torch_braid import shortcut
from torch_braid._native import _C
from torch_braid.accelerating.carried import Carried
from torch_braid.accelerating.guard import Guard
from torch_braid.accelerating.stages import Stages
from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.trace import Trace
from torch_braid.compiling import fused_with
from torch_braid.tracing import copy_tensors
from torch_braid.tracing.saved_tensors import SavedTensors, memory_of

_PACKING = ("prim::Constant", "prim::TupleConstruct")


class Mismatch(Exception):
    """The graph does not serve this call, which it has left as it was."""

    def __init__(self, wasted_work: bool) -> None:
        self.wasted_work = wasted_work


@dataclass(eq=False)
class Refusal:
    """Holds until the model changes."""

    reason: str
    source: str = ""
    guard: Guard | None = None


NEEDS_GRADIENTS = Refusal("it needs gradients; call it under torch.no_grad()")


class Variant:
    """A fused graph, with all that must hold for it to stand in for a call."""

    def __init__(self, trace: Trace, arguments: Structure, carried: Carried) -> None:
        self.numbers = list(arguments.numbers)
        self.followed = trace.followed
        self.unlabelled_key = arguments.unlabelled_key()
        self.was_reused = False
        self._fixed = [(i, x) for i, x in enumerate(self.numbers) if i not in trace.followed]
        self._others = arguments.others  # the key has only their addresses
        # The code may have told such an object from an equal one, as a table of past results does.
        known = trace.hashed | trace.state.identities(change.new for change in trace.changes)
        self._shared = [(i, x) for i, x in enumerate(arguments.objects) if id(x) in known]
        self._written = [
            place for place, t in enumerate(arguments.tensors) if memory_of(t) in trace.written
        ]
        self._is_random = trace.is_random
        self._replay = trace.replay
        self._was_autocast = torch.is_autocast_enabled("cpu")
        self._stages = Stages(trace, can_screen=not (self._written or self._is_random))
        self.guard = Guard(trace.state, trace.captured, carried)
        self.guard.watch_contents(self._stages.read_numbers)

    def fuse(self, settings: _C.Settings, *, strict: bool) -> None:
        self._settings = _C.Settings(settings)
        self._settings.strict = strict
        self._screen = self._stages.screen and _fused(self._stages.screen, _C.Settings())
        self.function = _fused(self._stages.main, self._settings)
        work = [node.kind() for node in self.function.graph.nodes() if node.kind() not in _PACKING]
        # A strict group that refuses a call does so before it runs anything.
        is_one_group = len(work) == 1 and work[0].endswith("FusionGroup")
        self.fails_cleanly = not work or (is_one_group and strict)

    def suits(self, arguments: Structure) -> bool:
        """For arguments with the same key. The graphs themselves test the conditions."""
        for place, number in self._fixed:
            if arguments.numbers[place] != number:
                return False
        for place, value in self._shared:
            if arguments.objects[place] is not value:
                return False
        return self.guard.holds()

    def run(self, arguments: Structure) -> Any:
        inputs = self.inputs_in(arguments)
        with torch.autocast("cpu", enabled=False) if self._was_autocast else _AS_IT_IS:
            self._pass_screen(inputs)
            undo = None if self.fails_cleanly else self._prepare_undo(arguments)
            try:
                outputs = self.function(*inputs)
            except Exception as error:  # if it is the caller's fault, Python raises it again
                if undo is not None:
                    undo()
                raise Mismatch(wasted_work=not self.fails_cleanly) from error
        return self._replay(arguments, outputs)

    def errors_of_layers(self, arguments: Structure) -> dict[str, float]:
        """Empty unless the precision is lowered."""
        quantizer = self._settings.quantizer
        if quantizer is None:
            return {}
        observing = _C.Settings(self._settings)
        observing.strict = False
        quantizer.task = _C.Quantizer.Task.OBSERVE_ERRORS
        try:
            function = _fused(self._stages.main, observing)
        finally:
            quantizer.task = _C.Quantizer.Task.LOWER
        with torch.random.fork_rng(devices=[]), contextlib.suppress(torch.jit.Error):
            function(*copy_tensors(self.inputs_in(arguments)))  # `run` reports a failed condition
        return quantizer.take_errors()

    def why_no_kernel(self) -> str:
        """For a graph that has run none. Empty if it has no work for one."""
        return _C.why_no_kernel(self.function.graph, self._settings)

    def inputs_in(self, arguments: Structure) -> list[Any]:
        return arguments.tensors + [arguments.numbers[place] for place in self.followed]

    def _pass_screen(self, inputs: list[Any]) -> None:
        if self._screen is not None:
            try:
                self._screen(*[inputs[place] for place in self._stages.screened])
            except Exception as error:
                raise Mismatch(wasted_work=False) from error

    def _prepare_undo(self, arguments: Structure) -> Callable[[], object]:
        undo = contextlib.ExitStack()
        if self._written:
            undo.callback(SavedTensors(arguments.tensors[i] for i in self._written).restore)
        if self._is_random:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
        return undo.close


_AS_IT_IS = contextlib.nullcontext()  # under autocast, a graph has its casts already


def _fused(graph: torch._C.Graph, settings: _C.Settings) -> Any:
    settings = _C.Settings(settings)
    settings.warns_if_idle = False  # the model's other graphs may run kernels
    original = torch._C._create_function_from_graph("forward", graph.copy())
    function = _C.fused_function(original, settings)
    shortcut.install(function)
    fused_with[function] = settings
    return function
