"""Records all that a model can reach, so that what a call changes can be found and undone."""

import argparse
import collections
import contextvars
import functools
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from torch_braid import torchscript
from torch_braid._native import _C
from torch_braid.tracing.holders import ABSENT, Holder, cached_by_type, holders_in

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device})
# The standard library's other objects, such as loggers and queues, serve the whole process.
_DATA_CLASSES = (
    *(dict, list, set, tuple, frozenset, collections.deque, collections.UserDict),
    *(types.SimpleNamespace, argparse.Namespace, threading.local, contextvars.ContextVar),
    *(types.FunctionType, types.MethodType, functools.partial),
)


def is_atom(value: Any) -> bool:
    """Whether the value is immutable, holds no other, and may be compared with `==`."""
    return type(value) in ATOMS


def is_same(a: Any, b: Any) -> bool:
    return a is b or (is_atom(a) and type(a) is type(b) and a == b)


class Change(NamedTuple):
    """An entry that was rebound. `old` is ABSENT if it was added, and `new` if it was removed."""

    holder: Holder
    key: Any
    old: Any
    new: Any

    @property
    def name(self) -> str:
        return self.holder.name_of(self.key)


class Snapshot:
    """The attributes, containers, closures and tensors that can be reached from some objects."""

    def __init__(self) -> None:
        self.holders: list[tuple[Holder, dict[Any, Any]]] = []
        self.tensors: list[torch.Tensor] = []
        self.script_modules: list[_C.ScriptState] = []
        self._seen: dict[int, Any] = {}

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._seen

    def add(self, root: Any, name: str = "") -> "Snapshot":
        """Walks breadth first, so that each entry is known by its shortest name."""
        pending = collections.deque([(name, root)])
        while pending:
            name, value = pending.popleft()
            if not is_atom(value) and value not in self:
                self._seen[id(value)] = value
                pending.extend(self._record(value, name))
        return self

    def _record(self, value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if issubclass(type(value), torch.Tensor):
            self.tensors.append(value)
        elif issubclass(type(value), torch._C.ScriptModule):
            self.script_modules.append(_C.ScriptState(value))
            yield from ((name, tensor) for tensor in self.script_modules[-1].tensors())
        elif is_state(type(value)):
            for holder in self._holders_in(value, name):
                entries = holder.read()
                self.holders.append((holder, entries))
                for key, part in entries.items():
                    if not is_atom(part) and self._follows(holder, key):
                        yield holder.name_of(key), part
            yield from _fixed_parts(value, name)

    def _holders_in(self, value: Any, name: str) -> Iterator[Holder]:
        return holders_in(value, name)

    def _follows(self, holder: Holder, key: Any) -> bool:
        return True

    def changes(self) -> list[Change]:
        found = []
        for holder, before in self.holders:
            now = holder.read()
            for key in before | now:
                old, new = before.get(key, ABSENT), now.get(key, ABSENT)
                if not is_same(old, new):
                    found.append(Change(holder, key, old, new))
        return found

    def restore(self) -> None:
        """Puts back every entry. The tensors' contents are for `SavedTensors`."""
        changed = {id(change.holder) for change in self.changes()}
        for holder, before in self.holders:
            if id(holder) in changed:
                holder.write(before)
        for module in self.script_modules:
            module.restore()


def tensors_in(value: Any) -> list[torch.Tensor]:
    return Snapshot().add(value).tensors


@cached_by_type
def is_state(kind: type) -> bool:
    """Whether an instance can be part of a model."""
    if issubclass(kind, type | types.ModuleType | torchscript.ScriptFunction):
        return False
    if kind.__module__ == "torch_braid.accelerating.unit":  # what `accelerate` has learnt
        return False
    return not is_standard(kind) or issubclass(kind, _DATA_CLASSES)


def is_standard(kind: type) -> bool:
    """Whether the class is from Python's standard library."""
    return str(kind.__module__).partition(".")[0] in sys.stdlib_module_names


def _fixed_parts(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What a value holds for good. A subclass may override anything, so only the base is asked."""
    for base in (tuple, frozenset):
        if issubclass(type(value), base):
            yield from ((f"{name}[{i}]", part) for i, part in enumerate(base.__iter__(value)))
    if type(value) is types.MethodType:
        yield from ((name, value.__self__), (name, value.__func__))
    elif type(value) is types.FunctionType:
        yield from ((name, value.__defaults__), (name, value.__kwdefaults__))
    elif issubclass(type(value), functools.partial):
        yield from ((name, value.func), (name, value.args), (name, value.keywords))
