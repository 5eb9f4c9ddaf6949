"""All that a traced call could have read, apart from its arguments."""

import re
import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from torch_braid.accelerating.carried import Carried
from torch_braid.accelerating.refusal import Uncapturable
from torch_braid.tracing.holders import (
    Bytes,
    ClassAttributes,
    Holder,
    Variables,
    holders_in,
)
from torch_braid.tracing.snapshot import Snapshot, is_standard

# An nn.Module's tables that no call without gradients reads. They are half of all its containers.
_UNREAD_TABLES = frozenset(
    name for name in vars(torch.nn.Module()) if re.search("state_dict|backward|persistent", name)
)
# Comparing this many bytes takes about as long as the rest of a large model's guard.
_LARGEST_WATCHED_ARRAY = 1 << 18
# A capture replaces these functions of `torch._C` for a while, to give these answers.
TRACER_QUERIES = {"_is_tracing": False, "_get_tracing_state": None}
_IS_IMMUTABLE_TYPE = 1 << 8  # a flag of Python's types


class ModelState(Snapshot):
    """Starts from the module, and grows by the globals and class attributes that its code names.

    Some objects keep state where no snapshot can see it, such as iterators. Code that names one is
    not captured.
    """

    def __init__(self, carried: Carried) -> None:
        super().__init__()
        self._carried = carried
        self._names = {"__call__"}
        self._classes: list[type] = []
        self._held_modules: list[types.ModuleType] = []  # as in `self.backend = numpy`
        self._hidden: dict[str, str] = {}

    def note_code(self, frame: types.FrameType) -> None:
        """Call it before the frame's code runs."""
        code = frame.f_code
        texts = (c for c in code.co_consts if type(c) is str and c.isidentifier())  # for getattr
        names = {*code.co_names, *code.co_freevars, *texts} - TRACER_QUERIES.keys()
        self._add_variables(frame.f_globals, names, set())
        for imported in filter(_is_users_module, map(sys.modules.get, code.co_names)):
            self._add_variables(vars(imported), names, set())
        new_names, self._names = names - self._names, self._names | names
        for kind in list(self._classes):
            self._add_class_attributes(kind, new_names)
        for module in list(self._held_modules):
            self._add_variables(vars(module), new_names, set())
        for name in self._names & self._hidden.keys():
            raise Uncapturable(
                f"it uses {self._hidden[name]}, whose state cannot be watched", frame
            )

    def watch_entries(self, namespace: dict[Any, Any], keys: Iterable[Any]) -> dict[Any, Any]:
        holder = Variables(namespace, [key for key in keys if self._is_new((id(namespace), key))])
        entries = holder.read()
        if holder.names:
            self.holders.append((holder, entries))
        return entries

    def identities(self, new_values: Iterable[Any]) -> set[int]:
        """The ids of all that the model holds, weakly too, and each integer that may be an id."""
        found = set(self._seen)
        pending = list(new_values)
        for _, entries in self.holders:
            found.update(map(id, entries))
            pending += *entries, *entries.values()
        for part in pending:
            if type(part) is tuple:
                pending += part
            elif type(part) is int:
                found.add(part)
            elif type(part) is weakref.ref:
                found.add(id(part()))
        return found

    def _is_new(self, entry: tuple[int, Any]) -> bool:
        return self._seen.setdefault(entry, entry) is entry  # type: ignore[call-overload]

    def _add_variables(self, namespace: dict[str, Any], names: set[str], done: set[int]) -> None:
        done.add(id(namespace))
        present = names & namespace.keys()
        holder = Variables(namespace, [])
        for name, value in self.watch_entries(namespace, present).items():
            if self._follows(holder, name) and not _is_users_module(value):
                self.add(value, name)
        for value in [namespace[name] for name in present]:
            if _is_users_module(value) and id(vars(value)) not in done:
                self._add_variables(vars(value), names, done)

    def _add_class(self, kind: type) -> None:
        for base in kind.__mro__:
            can_change = not is_standard(base) and not base.__flags__ & _IS_IMMUTABLE_TYPE
            if can_change and self._is_new((id(base), 0)):
                holder = ClassAttributes(base, base.__name__)
                self.holders.append((holder, holder.read()))
                self._classes.append(base)
                self._add_class_attributes(base, self._names)

    def _add_class_attributes(self, kind: type, names: set[str]) -> None:
        holder = ClassAttributes(kind, kind.__name__)
        for name in vars(kind).keys() & names:
            if self._follows(holder, name):
                value = vars(kind)[name]
                is_wrapped = isinstance(value, staticmethod | classmethod)
                self.add(value.__func__ if is_wrapped else value, holder.name_of(name))

    def add_classes_of(self, values: Iterable[Any]) -> None:
        for kind in set(map(type, values)):
            self._add_class(kind)

    def _record(self, value: Any, name: str) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if _hides_state(value):
            self._hide(name)
            return
        if _is_users_module(value):
            self._held_modules.append(value)
            self._add_variables(vars(value), self._names, set())
        if not issubclass(kind, torch.Tensor) and self._is_new((id(kind), 1)):
            self._add_class(kind)
        if issubclass(kind, type):
            self._add_class(value)
        yield from super()._record(value, name)

    def _hide(self, name: str) -> None:
        self._hidden[name.partition("[")[0].rpartition(".")[2]] = name

    def _holders_in(self, value: Any, name: str) -> Iterator[Holder]:
        for holder in holders_in(value, name):
            if isinstance(holder, Bytes) and holder.target.nbytes > _LARGEST_WATCHED_ARRAY:
                self._hide(name)
            elif not isinstance(holder, Variables):  # only the code that runs counts
                yield holder

    def _follows(self, holder: Holder, key: Any) -> bool:
        return key not in _UNREAD_TABLES and not self._carried.has_slot(holder, key)


def _is_users_module(value: Any) -> bool:
    """The standard library's modules hold no settings of a model."""
    return (
        issubclass(type(value), types.ModuleType)
        and str(vars(value).get("__name__")).partition(".")[0] not in sys.stdlib_module_names
    )


def _hides_state(value: Any) -> bool:
    """Iterators, queues and random generators, and methods that are bound to them."""
    if callable(value) and not issubclass(type(value), torch.nn.Module | type):
        value = getattr(value, "__self__", value)
    kind = type(value)
    return (
        hasattr(kind, "__next__")
        or kind is torch.Generator
        or str(kind.__module__).startswith(("numpy.random", "queue", "multiprocessing"))
    )
