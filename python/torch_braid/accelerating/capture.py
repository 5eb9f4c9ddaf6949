"""Serves the first call of its kind, and learns from it how to serve the next."""

import traceback
from dataclasses import dataclass, field
from typing import Any

import torch

from torch_braid._native import _C
from torch_braid.accelerating.carried import Call, Carried
from torch_braid.accelerating.guard import Guard
from torch_braid.accelerating.outcome import Outcome
from torch_braid.accelerating.refusal import Uncapturable
from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.trace import Trace
from torch_braid.accelerating.variant import Mismatch, Refusal, Variant
from torch_braid.tracing.holders import ABSENT
from torch_braid.tracing.saved_tensors import SavedTensors, has_memory, memory_of
from torch_braid.tracing.snapshot import Change


@dataclass
class Lesson:
    """`finding` is a `Carried` if more of the model changes than was known."""

    result: Any
    finding: Variant | Refusal | Carried
    culprits: list[torch.nn.Module] = field(default_factory=list)  # submodules refused with it


class _Checkpoint:
    """The arguments, the carried state and the random generator at one moment."""

    def __init__(self, call: Call) -> None:
        structure = Structure(call.parts)
        self._call = call
        self._entries = [(holder, holder.read()) for _, holder in structure.holders()]
        self._tensors = SavedTensors(structure.tensors)
        self._generator = torch.get_rng_state()

    def restore(self) -> None:
        for holder, entries in self._entries:
            holder.write(entries)
        self._call.store_slots()
        self._tensors.restore()
        torch.set_rng_state(self._generator)


def capture(
    module: torch.nn.Module,
    call: Call,
    arguments: Structure,
    carried: Carried,
    followed: list[int],
    settings: _C.Settings,
) -> Lesson:
    """The call first runs as it always did, so its errors and effects are the real ones.

    It is then rewound and traced. If the trace has no effect that a replay would miss, the call is
    rewound once more and served by the new graph, which must come to the same outcome.
    """
    before = _Checkpoint(call)
    result = call.run_in_python(module)
    try:
        after, expected = _Checkpoint(call), Outcome(result, call)
    except Uncapturable as refusal:
        return Lesson(result, Refusal(refusal.reason, refusal.source))

    before.restore()
    trace = Trace(module, call, arguments, carried, followed)
    served = False
    try:
        trace.run()
        if grown := _with_new_state(carried, trace):
            return Lesson(result, grown)
        before.restore()
        variant = Variant(trace, arguments, carried)
        lesson = Lesson(_first_run(variant, arguments, _with_floats(settings)), variant)
        if not Outcome(lesson.result, call).matches(expected):
            raise Uncapturable("its graph computes something else")
        if settings.precision:
            before.restore()
            variant.guard.watch_contents([t for t in trace.captured if t.dim() >= 2])
            lesson.result = _first_run(variant, arguments, settings)
        call.store_slots()
        served = True
        return lesson
    except (Exception, Uncapturable) as error:
        return Lesson(result, _refusal_for(error, trace, carried), _modules_in(error))
    finally:
        if not served:
            after.restore()


def _with_floats(settings: _C.Settings) -> _C.Settings:
    """A lower precision would hide a wrong graph, so the graph is first checked as it is."""
    if not settings.precision:
        return settings
    unfused = _C.Settings()
    unfused.only = set()
    return unfused


def _first_run(variant: Variant, arguments: Structure, settings: _C.Settings) -> Any:
    """A strict group fails at once where a condition does, instead of falling back up to there."""
    try:
        variant.fuse(settings, strict=True)
        return variant.run(arguments)
    except Mismatch:
        if settings.strict:
            raise
        variant.fuse(settings, strict=False)
        return variant.run(arguments)


def _with_new_state(carried: Carried, trace: Trace) -> Carried | None:
    """What must be carried, if the trace changed more of the model than that."""
    changes = [c for c in trace.changes if not carried.has_slot(c.holder, c.key)]
    for change in changes:
        if not _keeps_its_form(change):
            raise Uncapturable(f"it changes {change.name}")
    written = [t for t in trace.captured if has_memory(t) and memory_of(t) in trace.written]
    if not changes and not written:
        return None
    slots = {(id(c.holder.target), c.key): (c.holder, c.key) for c in changes}
    return Carried((*carried.slots, *slots.values()), (*carried.tensors, *written))


def _keeps_its_form(change: Change) -> bool:
    """Otherwise it grows or alternates, and each call would need a graph of its own."""
    exists = change.old is not ABSENT and change.new is not ABSENT
    return exists and Structure(change.old).key == Structure(change.new).key


def _refusal_for(error: BaseException, trace: Trace, carried: Carried) -> Refusal:
    changing = {id(change.holder.target) for change in trace.changes}
    guard = Guard(trace.state, [], carried, ignored=changing)
    if isinstance(error, Uncapturable):
        return Refusal(error.reason, error.source, guard)
    cause = error.__cause__ if isinstance(error, Mismatch) else error
    stage = "its graph" if isinstance(error, Mismatch) else "tracing it"
    lines = str(cause).strip().splitlines() or [""]
    message = lines[-1 if isinstance(error, Mismatch) else 0]
    return Refusal(f"{stage} raised {type(cause).__name__}: {message}", "", guard)


def _modules_in(error: BaseException) -> list[torch.nn.Module]:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    calls = torch.nn.Module._call_impl.__code__
    return [frame.f_locals["self"] for frame in frames if frame.f_code is calls][1:]
