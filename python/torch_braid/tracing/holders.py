"""One view of the places where Python keeps values that code can rebind."""

import collections
import contextlib
import contextvars
import functools
import threading
import types
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

ABSENT: Any = object()

# An nn.Module presents the entries of these dicts as its own attributes.
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")


def cached_by_type(function: Callable[[type], T]) -> Callable[[type], T]:
    """The bound lets go of classes that a program makes on the fly."""
    return functools.lru_cache(maxsize=1024)(function)


class Holder(ABC):
    def __init__(self, target: Any, name: str) -> None:
        self.target = target
        self.name = name

    @abstractmethod
    def read(self) -> dict[Any, Any]:
        """A copy of the entries."""

    @abstractmethod
    def write(self, entries: dict[Any, Any]) -> None:
        """Replaces all the entries."""

    def name_of(self, key: Any) -> str:
        """How the user's code would spell an entry."""
        return f"{self.name}[{key!r}]" if isinstance(key, str | int) else self.name

    def set(self, key: Any, value: Any) -> None:
        entries = self.read() | {key: value}
        self.write({name: entry for name, entry in entries.items() if entry is not ABSENT})


class _Named(Holder):
    def name_of(self, key: Any) -> str:
        return f"{self.name}.{key}" if self.name else str(key)


class Items(Holder):
    """A dict. A subclass may override anything, so only the base's methods are called."""

    def _base(self) -> Any:
        return collections.OrderedDict if isinstance(self.target, collections.OrderedDict) else dict

    def read(self) -> dict[Any, Any]:
        return dict(self._base().items(self.target))

    def write(self, entries: dict[Any, Any]) -> None:
        base = self._base()
        for key in self.read().keys() - entries.keys():
            base.__delitem__(self.target, key)
        if list(self.read()) != list(entries)[: base.__len__(self.target)]:
            base.clear(self.target)  # the order differs
        for key, value in entries.items():
            base.__setitem__(self.target, key, value)

    def set(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            super().set(key, value)
        else:
            self._base().__setitem__(self.target, key, value)

    def name_of(self, key: Any) -> str:
        owner, _, table = self.name.rpartition(".")
        if table not in _MODULE_TABLES:
            return super().name_of(key)
        return f"{owner}.{key}" if owner else str(key)


class Attributes(_Named, Items):
    """An object's `__dict__`."""


class Elements(Holder):
    """A list or a deque."""

    def _base(self) -> Any:
        return list if isinstance(self.target, list) else collections.deque

    def read(self) -> dict[Any, Any]:
        return dict(enumerate(self._base().__iter__(self.target)))

    def write(self, entries: dict[Any, Any]) -> None:
        self._base().clear(self.target)
        self._base().extend(self.target, entries.values())


class Members(Holder):
    """A set."""

    def read(self) -> dict[Any, Any]:
        return {member: member for member in set.__iter__(self.target)}

    def write(self, entries: dict[Any, Any]) -> None:
        set.clear(self.target)
        set.update(self.target, entries)


class Slots(_Named):
    """An object's `__slots__`."""

    def read(self) -> dict[Any, Any]:
        entries = {}
        for name, slot in slots_of(type(self.target)).items():
            with contextlib.suppress(AttributeError):
                entries[name] = slot.__get__(self.target)
        return entries

    def write(self, entries: dict[Any, Any]) -> None:
        slots = slots_of(type(self.target))
        for name in self.read().keys() - entries.keys():
            slots[name].__delete__(self.target)
        for name, value in entries.items():
            slots[name].__set__(self.target, value)


class Cell(_Named):
    """A variable of an enclosing function."""

    def __init__(self, cell: types.CellType, variable: str) -> None:
        super().__init__(cell, "")
        self.variable = variable

    def read(self) -> dict[Any, Any]:
        with contextlib.suppress(ValueError):
            return {self.variable: self.target.cell_contents}
        return {}

    def write(self, entries: dict[Any, Any]) -> None:
        if entries:
            self.target.cell_contents = entries[self.variable]
        else:
            del self.target.cell_contents


class Variables(_Named):
    """Some of a module's global variables."""

    def __init__(self, namespace: dict[Any, Any], names: list[Any]) -> None:
        super().__init__(namespace, "")
        self.names = names

    def read(self) -> dict[Any, Any]:
        return {name: self.target[name] for name in self.names if name in self.target}

    def write(self, entries: dict[Any, Any]) -> None:
        for name in self.read().keys() - entries.keys():
            del self.target[name]
        self.target.update(entries)


class ClassAttributes(_Named):
    def read(self) -> dict[Any, Any]:
        return dict(vars(self.target))

    def write(self, entries: dict[Any, Any]) -> None:
        present = self.read()
        for name in present.keys() - entries.keys():
            type.__delattr__(self.target, name)
        for name, value in entries.items():
            if present.get(name, ABSENT) is not value:
                type.__setattr__(self.target, name, value)


class ThreadAttributes(_Named):
    """What a `threading.local` holds for whichever thread asks."""

    def read(self) -> dict[Any, Any]:
        return dict(self.target.__dict__)

    def write(self, entries: dict[Any, Any]) -> None:
        Items(self.target.__dict__, "").write(entries)


class ContextValue(_Named):
    """What a `ContextVar` holds in whichever context asks."""

    def read(self) -> dict[Any, Any]:
        try:
            return {"value": self.target.get()}
        except LookupError:
            return {}

    def write(self, entries: dict[Any, Any]) -> None:
        if entries:  # only the token of a `set` can unset a variable
            self.target.set(entries["value"])


class Bytes(_Named):
    """The memory of a NumPy array, or of anything else that exposes its own."""

    def read(self) -> dict[Any, Any]:
        return {"data": self.target.tobytes()}

    def write(self, entries: dict[Any, Any]) -> None:
        self.target[:] = entries["data"]


def holders_in(value: Any, name: str) -> Iterator[Holder]:
    """The holders that are part of an object. None of the object's own code runs."""
    kind = type(value)
    if issubclass(kind, threading.local):
        yield ThreadAttributes(value, name)
        return
    if kind is contextvars.ContextVar:
        yield ContextValue(value, name)
    elif issubclass(kind, dict):
        yield Items(value, name)
    elif issubclass(kind, list | collections.deque):
        yield Elements(value, name)
    elif issubclass(kind, set):
        yield Members(value, name)
    elif kind is types.FunctionType:
        yield from _variables_of(value)
    elif (memory := _writable_memory(value)) is not None:
        yield Bytes(memory, name)
    if (attributes := attributes_of(value)) is not None:
        yield Attributes(attributes, name)
    if slots_of(kind):
        yield Slots(value, name)


def attributes_of(value: Any) -> dict[str, Any] | None:
    if type(value) is collections.OrderedDict:
        return None  # asking would make a dict for each of a module's many tables of hooks
    with contextlib.suppress(AttributeError):
        attributes = object.__getattribute__(value, "__dict__")
        return attributes if isinstance(attributes, dict) else None
    return None


@cached_by_type
def slots_of(kind: type) -> dict[str, Any]:
    return {
        name: member
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    }


def names_in(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that the code, or a function inside it, mentions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _variables_of(function: types.FunctionType) -> Iterator[Holder]:
    code, namespace = function.__code__, function.__globals__
    for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield Cell(cell, variable)

    def leads_into_a_library(name: str) -> bool:
        value = namespace.get(name)
        return type(value) is types.FunctionType and value.__globals__ is not namespace

    yield Variables(namespace, [name for name in names_in(code) if not leads_into_a_library(name)])


def _writable_memory(value: Any) -> memoryview | None:
    with contextlib.suppress(TypeError, ValueError, BufferError):
        memory = memoryview(value).cast("B")
        return None if memory.readonly else memory
    return None
