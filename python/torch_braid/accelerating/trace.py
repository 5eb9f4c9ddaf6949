"""One call of a module under the tracer, which leaves no mark on the model."""

import contextlib
import os
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torch_braid._native import _C
from torch_braid.accelerating.carried import Call, Carried
from torch_braid.accelerating.effects import is_pure
from torch_braid.accelerating.model_state import TRACER_QUERIES, ModelState
from torch_braid.accelerating.refusal import Uncapturable
from torch_braid.accelerating.replay import ReplayRecorder
from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.tensor_mode import TensorMode
from torch_braid.tracing.conditions import BRAID_FOLDER, TORCH_FOLDER, Conditions
from torch_braid.tracing.graphs import (
    add_input,
    trace_as,
    traced_graph,
    tracing_into,
    tracing_state,
    untraced,
)
from torch_braid.tracing.numbers import traced_number
from torch_braid.tracing.quantized import tracing_quantized
from torch_braid.tracing.saved_tensors import SavedTensors, has_memory, memory_of
from torch_braid.tracing.signature import result_value
from torch_braid.tracing.snapshot import Change

_READ_ENVIRONMENT = type(os.environ).__getitem__.__code__
_HASH_TENSOR = torch.Tensor.__hash__.__code__
_ONE_TRACE_AT_A_TIME = threading.Lock()  # a trace changes settings of the whole process


class Trace:
    """The graph's inputs are the arguments' tensors, their numbers at the places `followed`, and
    the `captured` tensors. Its outputs are the conditions, and then what the replay needs.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        call: Call,
        arguments: Structure,
        carried: Carried,
        followed: list[int],
    ) -> None:
        self._module, self._call, self._arguments = module, call, arguments
        self.followed = followed
        self.state = ModelState(carried)
        self.conditions = Conditions()
        self.captured: list[torch.Tensor] = []
        self.changes: list[Change] = []
        self.written: set[int] = set()  # storages
        self.hashed: set[int] = set()  # the ids of tensors that were used as keys
        self._known_tensors = 0
        self._parameters: dict[int, list[torch.Tensor]] = {}
        self._saved = [SavedTensors(arguments.tensors)]
        self._refusal: Uncapturable | None = None

    def run(self) -> None:
        """Undoes what the call does to the model and to tensors, but not to its other arguments."""
        self.state.add(self._module).add(self._arguments.others, "an argument")
        self.state.add_classes_of(self._arguments.objects)
        generator = torch.get_rng_state()
        try:
            with _ONE_TRACE_AT_A_TIME, _tracer_settings(), _hidden_tracer():
                self.graph, _ = torch._C._create_graph_by_tracing(
                    self._run_traced, (), _no_name, False, False
                )
            self.graph.eraseOutput(len(list(self.graph.outputs())) - 1)  # the empty tuple
            self.is_random = not torch.equal(generator, torch.get_rng_state())
        finally:
            self.changes = self.state.changes()
            self.state.restore()
            for saved in reversed(self._saved):
                self.written |= saved.restore()

    def _run_traced(self) -> tuple[()]:
        self._tracing = tracing_state()
        graph = traced_graph()
        for tensor in self._arguments.tensors:
            trace_as(tensor, add_input(graph, torch._C.TensorType.get()))
        slots = list(self._arguments.number_slots())
        for place in self.followed:
            number, (holder, key) = self._arguments.numbers[place], slots[place]  # type: ignore[misc]
            kind = torch._C.FloatType.get() if type(number) is float else torch._C.IntType.get()
            holder.set(key, traced_number(number, add_input(graph, kind)))
        self._adopt_new_tensors()

        recorder = ReplayRecorder(self._arguments, self.state)
        watcher = _C.CallWatcher(self._on_function, self._on_builtin)
        with self.conditions.watching(), tracing_quantized(self._module):
            with TensorMode(self._before_write) as mode:
                result = watcher.run(lambda: self._call.run_in_python(self._module))
            given = set(map(id, self._arguments.tensors))
            mode.require_kept_layouts(lambda t: id(t) in given or memory_of(t) in self.written)
        if self._refusal is not None:  # the model's code caught it
            raise self._refusal
        self.replay = recorder.finish(result)
        for output in recorder.outputs:
            graph.registerOutput(result_value(output))
        return ()

    def _adopt_new_tensors(self) -> None:
        """Parameters are large, so one is saved only when it is about to be written."""
        new = self.state.tensors[self._known_tensors :]
        self._known_tensors = len(self.state.tensors)
        if not new:
            return
        with tracing_into(None):
            self._saved.append(SavedTensors(t for t in new if type(t) is not torch.nn.Parameter))
            for tensor in new:
                if type(tensor) is torch.nn.Parameter and has_memory(tensor):
                    self._parameters.setdefault(memory_of(tensor), []).append(tensor)
        with tracing_into(self._tracing):
            for tensor in new:
                if not _C.is_traced(tensor):
                    trace_as(tensor, add_input(traced_graph(), torch._C.TensorType.get()))
                    self.captured.append(tensor)

    def _before_write(self, tensor: torch.Tensor) -> None:
        with untraced():
            if has_memory(tensor):
                self.written.add(memory_of(tensor))
                if parameters := self._parameters.pop(memory_of(tensor), None):
                    self._saved.append(SavedTensors(parameters))

    def _on_function(self, frame: types.FrameType) -> bool:
        if frame.f_code is _READ_ENVIRONMENT:
            self.state.watch_entries(os.environ._data, [os.fsencode(frame.f_locals["key"])])  # type: ignore[attr-defined]
            return True
        if frame.f_code is _HASH_TENSOR:
            self.hashed.add(id(frame.f_locals["self"]))
            return True
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in sys.stdlib_module_names and package != "torch_braid":
            with self._noting_refusal(), torch._C.DisableTorchFunction():
                self.state.note_code(frame)
                self._adopt_new_tensors()
        return False

    def _on_builtin(self, builtin: Any, frame: types.FrameType) -> bool:
        if is_pure(builtin):
            return False
        file = frame.f_code.co_filename
        # Torch warns of what the tracer cannot see, and of deprecations that the first call showed.
        is_excused = file.startswith(TORCH_FOLDER) and builtin is warnings.warn
        if not is_excused and not file.startswith(BRAID_FOLDER):
            with self._noting_refusal():
                raise Uncapturable(f"it calls {builtin.__qualname__}", frame)
        return True

    @contextlib.contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except Uncapturable as refusal:
            self._refusal = self._refusal or refusal
            raise


def _no_name(tensor: torch.Tensor) -> str:
    return ""


@contextlib.contextmanager
def _tracer_settings() -> Iterator[None]:
    caches_casts = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)  # a cached cast would be taken for a constant
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torch.jit.TracerWarning)
            warnings.filterwarnings("ignore", "To copy construct from a tensor")
            yield
    finally:
        torch.set_autocast_cache_enabled(caches_casts)


@contextlib.contextmanager
def _hidden_tracer() -> Iterator[None]:
    """Libraries ask whether they are traced, and then skip checks or take other ops. A capture must
    see what an ordinary call does, so this thread is told that it is not."""
    tracing_thread = threading.get_ident()

    def hidden(query: Callable[[], Any], answer: Any) -> Callable[[], Any]:
        return lambda: answer if threading.get_ident() == tracing_thread else query()

    queries = {name: vars(torch._C)[name] for name in TRACER_QUERIES}
    vars(torch._C).update({name: hidden(queries[name], TRACER_QUERIES[name]) for name in queries})
    try:
        yield
    finally:
        vars(torch._C).update(queries)
