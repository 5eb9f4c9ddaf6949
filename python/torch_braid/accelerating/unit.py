"""Stands in for one module's call, and picks for each call a graph or the module's own code."""

import functools
import threading
import weakref
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad

from torch_braid._native import _C
from torch_braid.accelerating.capture import Lesson, capture
from torch_braid.accelerating.carried import Call, Carried
from torch_braid.accelerating.idle_watch import IdleWatch
from torch_braid.accelerating.knowledge import Findings, Knowledge
from torch_braid.accelerating.listener import thread
from torch_braid.accelerating.refusal import Uncapturable
from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.variant import NEEDS_GRADIENTS, Mismatch, Refusal, Variant
from torch_braid.tracing.graphs import is_tracing, traced_graph

# nn.Module calls this attribute, if it is set, in place of its hooks and `forward`.
_ATTRIBUTE = "_compiled_call_impl"

# Credit is counted in captures. A unit has enough for a burst of them, and earns more as its graphs
# serve calls. Without credit it leaves new calls to its submodules, and tries again now and then.
# A capture costs one more for each similar graph that was never used again.
_FULL_CREDIT = 16.0
_EARNED_BY_A_GRAPH = 1 / 8
_EARNED_BY_PYTHON = 1 / 256
# A graph that runs to its end and then fails a condition costs what several calls save.
_LOST_BY_WASTED_WORK = 1 / 2

_DOES_NOT_PAY = Refusal("its calls differ so often that capturing them does not pay")


class Unit:
    """Every module of an accelerated model has one. Those inside a graph are not called."""

    def __init__(
        self, module: nn.Module, layer: str, settings: _C.Settings, watch: IdleWatch
    ) -> None:
        self._module = weakref.ref(module)
        self._layer = layer  # the module's path in the model
        self._settings = settings
        self._watch = watch
        self._replaced = vars(module).get(_ATTRIBUTE)
        self._capturing = threading.Lock()
        self._knowledge = Knowledge(Carried())
        self._credit = _FULL_CREDIT
        self._inherited: Refusal | None = None  # from a module around this one, for a cause in here

    @staticmethod
    def of(module: nn.Module) -> "Unit | None":
        unit = vars(module).get(_ATTRIBUTE)
        return unit if isinstance(unit, Unit) else None

    @staticmethod
    def install(model: nn.Module, settings: _C.Settings) -> None:
        Unit._install_below(model, "", settings, IdleWatch(settings))

    @staticmethod
    def _install_below(top: nn.Module, path: str, settings: _C.Settings, watch: IdleWatch) -> None:
        for layer, module in top.named_modules(prefix=path):
            if Unit.of(module) is None:
                vars(module)[_ATTRIBUTE] = Unit(module, layer, settings, watch)

    def uninstall(self) -> None:
        attributes = vars(self._module())
        del attributes[_ATTRIBUTE]
        if self._replaced is not None:
            attributes[_ATTRIBUTE] = self._replaced
        self._knowledge = Knowledge(Carried())

    def __reduce__(self) -> tuple[Any, ...]:
        """Most modules drop the attribute when they are copied or pickled. The rest get None."""
        return type(None), ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        module: Any = self._module()
        if _is_watched() or thread.runs_python:
            if not torch.compiler.is_compiling() and thread.runs_python and is_tracing():
                return self._name_traced_nodes(module, args, kwargs)
            return module._call_impl(*args, **kwargs)
        if not self._watch.is_over and thread.listener is None:
            return self._watch.follow(lambda: self(*args, **kwargs))
        knowledge = self._knowledge
        call = Call(args, kwargs, knowledge.carried)
        try:
            arguments = Structure(call.parts)
        except Uncapturable as refusal:
            return self._run_in_python(call, Refusal(refusal.reason, refusal.source))

        findings = knowledge.findings_for(arguments)
        for variant in findings.variants:
            if variant.suits(arguments):
                try:
                    listener = thread.listener
                    result = (
                        listener.run(self._layer, variant, arguments)
                        if listener
                        else variant.run(arguments)
                    )
                except Mismatch as mismatch:
                    self._credit -= _LOST_BY_WASTED_WORK * mismatch.wasted_work
                    continue
                call.store_slots()
                findings.promote(variant)
                variant.was_reused = True
                self._credit = min(self._credit + _EARNED_BY_A_GRAPH, _FULL_CREDIT)
                if self._credit < 0:
                    self._stop_wasting_work()
                return result

        if torch.is_grad_enabled() and _needs_gradients(module, arguments):
            return self._run_in_python(call, NEEDS_GRADIENTS)
        for known in (findings.refusal, self._inherited):
            if known is not None and (known.guard is None or known.guard.holds()):
                return self._run_in_python(call, known)
        if self._credit < 1:
            self._stop_wasting_work()
            self._credit += _EARNED_BY_PYTHON
            return self._run_in_python(call, _DOES_NOT_PAY)
        return self._learn(module, call, arguments, knowledge)

    def _name_traced_nodes(self, module: Any, args: Any, kwargs: Any) -> Any:
        graph = traced_graph()
        outer = _C.swap_layer(graph, self._layer)
        try:
            return module._call_impl(*args, **kwargs)
        finally:
            _C.swap_layer(graph, outer)

    def _learn(self, module: Any, call: Call, arguments: Structure, knowledge: Knowledge) -> Any:
        is_first = self._capturing.acquire(blocking=False)
        thread.runs_python = True
        try:
            if not is_first:  # rather than wait for another thread's capture
                return module._call_impl(*call.parts[0], **call.parts[1])
            # Submodules may have been added.
            Unit._install_below(module, self._layer, self._settings, self._watch)
            knowledge.forget(lambda variant: not variant.guard.tensors_hold())
            findings = knowledge.findings_for(arguments)
            followed = findings.changing_numbers(arguments)
            lesson = capture(module, call, arguments, knowledge.carried, followed, self._settings)
            self._credit = max(self._credit - 1 - knowledge.count_unused_like(arguments), 0)
            self._remember(lesson, knowledge, findings)
        finally:
            thread.runs_python = False
            if is_first:
                self._capturing.release()
        if isinstance(lesson.finding, Refusal):
            self._object_if_strict(lesson.finding)
        if isinstance(lesson.finding, Variant) and thread.listener is not None:
            thread.listener.captured(lesson.finding)
        return lesson.result

    def _remember(self, lesson: Lesson, knowledge: Knowledge, findings: Findings) -> None:
        self._inherited = None
        if isinstance(lesson.finding, Carried):
            self._knowledge = Knowledge(lesson.finding)
            return
        knowledge.add(findings, lesson.finding)
        for unit in map(Unit.of, lesson.culprits):
            if unit is not None and isinstance(lesson.finding, Refusal):
                unit._inherited = lesson.finding

    def _stop_wasting_work(self) -> None:
        if self._credit < 0:
            self._knowledge.forget(lambda variant: not variant.fails_cleanly)
            self._credit = 0

    def _run_in_python(self, call: Call, refusal: Refusal) -> Any:
        """The submodules' units then capture what they can."""
        module: Any = self._module()
        if refusal is not NEEDS_GRADIENTS:
            self._object_if_strict(refusal)
        run = functools.partial(module._call_impl, *call.parts[0], **call.parts[1])
        listener = thread.listener
        return listener.run_in_python(self._layer, module, refusal, run) if listener else run()

    def _object_if_strict(self, refusal: Refusal) -> None:
        if self._settings.strict:
            place = f" at {refusal.source}" if refusal.source else ""
            raise RuntimeError(
                f"Braid cannot capture {type(self._module()).__name__}, and strict is set: "
                f"{refusal.reason}{place}"
            )


def _is_watched() -> bool:
    """Whether a tracer, a mode or a transform expects to see each op."""
    return bool(
        torch.compiler.is_compiling()
        or is_tracing()
        or torch._C._len_torch_function_stack()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def _needs_gradients(module: nn.Module, arguments: Structure) -> bool:
    return any(t.requires_grad for group in (arguments.tensors, module.parameters()) for t in group)
