"""Repeats, around a graph, what Python did: it builds the result and updates the arguments."""

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any

import torch

from torch_braid.accelerating.structure import Form, Structure, allocator_of, form_of
from torch_braid.tracing.holders import Attributes, Holder, holders_in
from torch_braid.tracing.numbers import Number
from torch_braid.tracing.snapshot import is_same

# Every value of a replay is in one of these lists, which a run joins in this order.
_CONSTANTS, _ARGUMENTS, _OUTPUTS, _NEW_OBJECTS, _NEW_TUPLES = range(5)
_Place = tuple[int, int]
_Write = Callable[[Any, tuple[Any, ...], list[Any]], None]


class Replay:
    """A short program over the objects of a call's `Structure` and the outputs of its graph."""

    def __init__(self, recorder: "ReplayRecorder", result: _Place) -> None:
        starts = [sum(map(len, recorder.lists[:bank])) for bank in range(len(recorder.lists))]

        def indices(places: Sequence[_Place]) -> list[int]:
            return [starts[bank] + index for bank, index in places]

        self._constants = recorder.lists[_CONSTANTS]
        self._allocators = recorder.lists[_NEW_OBJECTS]
        self._tuples = [(make, indices(parts)) for make, parts in recorder.lists[_NEW_TUPLES]]
        self._writes = [
            (write, indices([target])[0], keys, indices(parts))
            for write, target, keys, parts in recorder.writes
        ]
        (self._result,) = indices([result])

    def __call__(self, arguments: Structure, outputs: Sequence[Any]) -> Any:
        values = [*self._constants, *arguments.objects, *outputs]
        values += [allocate() for allocate in self._allocators]
        for make, parts in self._tuples:
            values.append(make([values[part] for part in parts]))
        for write, target, keys, parts in self._writes:
            write(values[target], keys, [values[part] for part in parts])
        return values[self._result]


class ReplayRecorder:
    """Made before the traced call. `model_state` holds what outlives calls."""

    def __init__(self, arguments: Structure, model_state: Container[Any]) -> None:
        self.lists: list[list[Any]] = [[], list(arguments.objects), [], [], []]
        self.writes: list[tuple[_Write, _Place, tuple[Any, ...], list[_Place]]] = []
        self._places = {id(value): (_ARGUMENTS, i) for i, value in enumerate(arguments.objects)}
        self._before = [(place, holder, holder.read()) for place, holder in arguments.holders()]
        self._model_state = model_state

    @property
    def outputs(self) -> list[torch.Tensor]:
        """The tensors and traced numbers that the graph must return."""
        return self.lists[_OUTPUTS]

    def finish(self, result: Any) -> Replay:
        for place, holder, before in self._before:
            now = holder.read()
            changed = {k: v for k, v in now.items() if k not in before or not is_same(before[k], v)}
            if changed or list(now) != list(before):
                keeps_order = list(now)[: len(before)] == list(before)
                self._write((_ARGUMENTS, place), holder, changed if keeps_order else None)
        return Replay(self, self._place_of(result))

    def _place_of(self, value: Any) -> _Place:
        if id(value) in self._places:
            return self._places[id(value)]
        kind = type(value)
        form = form_of(kind)
        if value in self._model_state or form in (Form.VALUE, Form.IDENTITY):
            return self._add(value, _CONSTANTS, value)
        if form in (Form.TENSOR, Form.NUMBER):
            return self._add(
                value, _OUTPUTS if issubclass(kind, torch.Tensor) else _CONSTANTS, value
            )
        base = allocator_of(kind)
        if issubclass(kind, tuple):
            parts = list(map(self._place_of, tuple.__iter__(value)))
            place = self._add(value, _NEW_TUPLES, (functools.partial(base.__new__, kind), parts))
        else:
            place = self._add(value, _NEW_OBJECTS, functools.partial(base.__new__, kind))
        for holder in holders_in(value, ""):
            self._write(place, holder, holder.read())
        return place

    def _add(self, value: Any, bank: int, entry: Any) -> _Place:
        self._places[id(value)] = place = (bank, len(self.lists[bank]))
        self.lists[bank].append(entry)
        return place

    def _write(self, target: _Place, holder: Holder, additions: dict[Any, Any] | None) -> None:
        """Without `additions` that bring the holder up to date, all its entries are written."""
        is_attributes = isinstance(holder, Attributes)
        write: _Write
        if additions is not None and type(holder.target) is dict:
            entries, write = additions, _update_attributes if is_attributes else _update_items
        else:
            entries, write = holder.read(), functools.partial(_replace, type(holder))
        keys = tuple(key.item() if type(key) is Number else key for key in entries)
        self.writes.append((write, target, keys, list(map(self._place_of, entries.values()))))


def _update_attributes(target: Any, keys: tuple[Any, ...], values: list[Any]) -> None:
    target.__dict__.update(zip(keys, values, strict=True))


def _update_items(target: Any, keys: tuple[Any, ...], values: list[Any]) -> None:
    target.update(zip(keys, values, strict=True))


def _replace(kind: type[Holder], target: Any, keys: tuple[Any, ...], values: list[Any]) -> None:
    holder = kind(target.__dict__ if kind is Attributes else target, "")
    holder.write(dict(zip(keys, values, strict=True)))
