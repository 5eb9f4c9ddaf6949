"""Turns what `compile` takes into a script module that shares no tensor with its source."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from torch_braid import torchscript
from torch_braid._native import _C
from torch_braid.tracing.examples import split_examples
from torch_braid.tracing.forward import ForwardBuilder
from torch_braid.tracing.rebinding import Rebinding
from torch_braid.tracing.recording import Recording
from torch_braid.tracing.saved_tensors import SavedTensors
from torch_braid.tracing.signature import Signature
from torch_braid.tracing.snapshot import Snapshot, tensors_in


def private_script_module(model: Any, examples: Any) -> torch._C.ScriptModule:
    if isinstance(model, torch.export.ExportedProgram):
        from torch_braid.dynamo.exported import as_script_module

        model = as_script_module(model)
    if isinstance(model, torchscript.ScriptModule):
        return _C.private_copy(model._c)
    if isinstance(model, torchscript.ScriptFunction):
        return _C.module_around(model)
    if not callable(model):
        raise TypeError(
            "the model must be an nn.Module, a function, a script module or a script function, "
            f"but is a {type(model).__name__}"
        )
    return _C.private_copy(_Tracer(model, examples).run())


class _Tracer:
    """Traces the model itself, since no copy is faithful to every hook and closure, and then undoes
    what the trace did to it."""

    def __init__(self, model: Any, examples: Any) -> None:
        self._model = model
        function = model.forward if isinstance(model, torch.nn.Module) else model
        self._signature = Signature(function, *split_examples(model, examples))
        self._needs_gradients = any(tensor.requires_grad for tensor in tensors_in(examples))
        self._writes_state = False

    def run(self) -> torch._C.ScriptModule:
        builder, result = self._trace(follow_numbers=False)
        if self._signature.has_numbers:
            # Code may treat a traced number unlike a real one. Then the example's stays fixed.
            with contextlib.suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                general, general_result = self._trace(follow_numbers=True)
                torch.testing.assert_close(general_result, result, equal_nan=True)
                builder = general
        return builder.finish(self._signature, self._writes_state)

    def _trace(self, follow_numbers: bool) -> tuple[ForwardBuilder, list[torch.Tensor]]:
        with self._undone_afterwards():
            recording = Recording(self._model, self._signature, follow_numbers)
            result = [t.detach().clone() for t in _results_in(recording.result)]
            builder = ForwardBuilder(recording)
            if lost := self._lost_state(recording, builder.carried, follow_numbers):
                _warn_of_lost_state(lost)
        return builder, result

    @contextlib.contextmanager
    def _undone_afterwards(self) -> Iterator[None]:
        snapshot = Snapshot().add(self._model)
        contents = SavedTensors(snapshot.tensors)
        # Only inference mode may write to what was made in it.
        inference = any(map(torch.is_inference, snapshot.tensors)) and not self._needs_gradients
        with (
            torch.random.fork_rng(devices=[]),
            torch.inference_mode() if inference else contextlib.nullcontext(),
            torch.set_grad_enabled(self._needs_gradients),
        ):
            try:
                yield
            finally:
                snapshot.restore()
                self._writes_state |= bool(contents.restore())

    def _lost_state(
        self, first: Recording, carried: list[Rebinding], follow_numbers: bool
    ) -> list[str]:
        """Names what the call rebound, if the graph does not repeat it and the next call cares."""
        repeated = {id(rebinding.change): rebinding.change for rebinding in carried}
        lost = [change for change in first.changes if id(change) not in repeated]
        if not lost:
            return []
        for change in repeated.values():
            change.holder.set(change.key, change.old)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                second = Recording(self._model, self._signature, follow_numbers)
        except Exception:
            return [change.name for change in lost]
        if second.fingerprint() != first.fingerprint():
            return [change.name for change in lost]
        # A counter may matter only after many calls.
        return [change.name for change in second.changes if type(change.old) in (bool, int, float)]


def _results_in(result: Any) -> list[torch.Tensor]:
    """The tensors, apart from traced numbers."""
    return [tensor for tensor in tensors_in(result) if not isinstance(tensor, int | float)]


def _warn_of_lost_state(names: list[str]) -> None:
    warnings.warn(
        f"The model's forward rebinds {', '.join(dict.fromkeys(names))}, and a later call reads "
        "that. The compiled model cannot follow: every call starts from the present value. Keep "
        "such state in a tensor that exists before the first call, or use torch_braid.accelerate.",
        stacklevel=7,
    )
