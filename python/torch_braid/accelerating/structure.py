"""Takes the arguments of a call apart, into what a graph is made for and what it takes."""

import collections
import enum
import numbers
import types
from collections.abc import Iterator
from typing import Any

import torch

from torch_braid.accelerating.refusal import Uncapturable
from torch_braid.tracing.holders import Holder, cached_by_type, holders_in, slots_of
from torch_braid.tracing.numbers import Number
from torch_braid.tracing.snapshot import ATOMS, is_standard, is_state


class Form(enum.Enum):
    """How the values of a type are taken apart."""

    TENSOR = enum.auto()
    NUMBER = enum.auto()
    VALUE = enum.auto()  # compared with `==`
    IDENTITY = enum.auto()  # compared with `is`, and watched as the model is
    SEQUENCE = enum.auto()
    ATTRIBUTES = enum.auto()  # all is in its `__dict__`
    DICT = enum.auto()
    MIXED = enum.auto()  # has several holders, as a subclass of dict does


_TENSOR, _NUMBER, _VALUE, _IDENTITY, _SEQUENCE, _ATTRIBUTES, _DICT, _MIXED = Form
_VALUE_TYPES = (*ATOMS, numbers.Number, enum.Enum, range, torch.memory_format, torch.layout)
_REBUILDABLE_BASES = (object, dict, list, set, tuple, types.SimpleNamespace)


def allocator_of(kind: type) -> Any:
    """The built-in base whose `__new__` makes an instance, and runs none of the class's code."""
    return next(b for b in kind.__mro__ if type(vars(b).get("__new__")) is types.BuiltinMethodType)


@cached_by_type
def form_of(kind: type) -> Form:
    if kind in (torch.Tensor, torch.nn.Parameter):
        return _TENSOR
    if kind in (int, float, Number):
        return _NUMBER
    if issubclass(kind, _VALUE_TYPES):
        return _VALUE
    base = allocator_of(kind)
    # An extension's object, such as an array or a tokenizer's encoding, hides what it holds.
    if issubclass(kind, torch.Tensor) or (is_state(kind) and not is_standard(base)):
        raise Uncapturable(f"it takes or gives an instance of {kind.__name__}")
    if kind is list or (issubclass(kind, tuple) and kind.__dictoffset__ == 0):
        return _SEQUENCE
    if kind is dict:
        return _DICT
    is_data = is_state(kind) and not issubclass(kind, torch.nn.Module | collections.defaultdict)
    if not is_data or base not in _REBUILDABLE_BASES:
        return _IDENTITY
    return _ATTRIBUTES if base is object and kind.__dictoffset__ and not slots_of(kind) else _MIXED


class Structure:
    """`key` is equal for two values that differ only in their tensors' sizes and contents, and in
    their `numbers`. `objects` has each tensor and container once, breadth first.
    """

    __slots__ = ("key", "numbers", "objects", "others", "tensors")

    def __init__(self, root: Any) -> None:
        key: list[Any] = []
        self.tensors: list[torch.Tensor] = []
        self.numbers: list[Any] = []
        self.objects: list[Any] = []
        self.others: list[Any] = []
        places: dict[int, int] = {}
        pending = [root]
        for value in pending:
            kind = type(value)
            form = form_of(kind)
            if form is _VALUE:
                key += kind, value
            elif form is _NUMBER:
                key.append(value.__class__)
                self.numbers.append(value)
            elif form is _IDENTITY:
                key += kind, id(value)
                self.others.append(value)
            elif (place := places.setdefault(id(value), len(places))) < len(self.objects):
                key.append(place)
            else:
                self.objects.append(value)
                if form is _TENSOR:
                    if not value.is_cpu or value.layout is not torch.strided or value.is_nested:
                        raise Uncapturable(
                            "it takes or gives a tensor that is not dense on the CPU"
                        )
                    key += value.dtype, value.ndim
                    self.tensors.append(value)
                elif form is _SEQUENCE:
                    key += kind, len(value)
                    pending += value
                elif form is _MIXED:
                    parts = _parts_of(value)
                    key += kind, tuple(map(tuple, parts))
                    pending += (part for entries in parts for part in entries.values())
                else:
                    entries = value if form is _DICT else value.__dict__
                    key += kind, tuple(entries)
                    pending += entries.values()
        self.key = tuple(key)

    def unlabelled_key(self) -> tuple[Any, ...]:
        """`key` without its labels, which are strings, such as a file's name, and `others`."""
        identities = set(map(id, self.others))
        return tuple(x for x in self.key if not isinstance(x, str) and x not in identities)

    def holders(self) -> Iterator[tuple[int, Holder]]:
        """Each part of a container that can be changed, after its place in `objects`."""
        for place, value in enumerate(self.objects):
            if form_of(type(value)) is not _TENSOR:
                yield from ((place, holder) for holder in holders_in(value, ""))

    def number_slots(self) -> Iterator[tuple[Holder, Any] | None]:
        """Where each of `numbers` is kept, or None for one that a tuple or set holds for good."""
        for value in self.objects:
            if isinstance(value, tuple):
                yield from (None for part in value if form_of(type(part)) is _NUMBER)
            for holder in [] if form_of(type(value)) is _TENSOR else holders_in(value, ""):
                for name, part in holder.read().items():
                    if form_of(type(part)) is _NUMBER:
                        yield None if isinstance(holder.target, set) else (holder, name)


def _parts_of(value: Any) -> list[dict[Any, Any]]:
    elements = [dict(enumerate(tuple.__iter__(value)))] if isinstance(value, tuple) else []
    return elements + [holder.read() for holder in holders_in(value, "")]
