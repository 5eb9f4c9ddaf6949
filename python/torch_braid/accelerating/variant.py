"""What a unit has learnt about one kind of call: a graph that serves it, or that none can."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from torch_braid import compiling
from torch_braid.accelerating.carried import Carried
from torch_braid.accelerating.guard import Guard
from torch_braid.accelerating.stages import Stages
from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.trace import Trace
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

    def fuse(self, options: Mapping[str, Any]) -> None:
        self._screen = self._stages.screen and _fused(self._stages.screen, {})
        self.function = _fused(self._stages.main, options)
        work = [node.kind() for node in self.function.graph.nodes() if node.kind() not in _PACKING]
        # A strict group that refuses a call does so before it runs anything.
        is_one_group = len(work) == 1 and work[0].endswith("FusionGroup")
        self.fails_cleanly = not work or (is_one_group and options["strict"])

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


def _fused(graph: torch._C.Graph, options: Mapping[str, Any]) -> Any:
    function = torch._C._create_function_from_graph("forward", graph.copy())
    return compiling.fuse_(function, **options)
