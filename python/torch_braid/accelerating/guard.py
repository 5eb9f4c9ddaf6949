"""Tells whether the model is as it was when a call was captured."""

import types
from collections.abc import Collection
from typing import Any

import torch

from torch_braid._native import _C
from torch_braid.accelerating.carried import Carried
from torch_braid.tracing import holders
from torch_braid.tracing.holders import Holder
from torch_braid.tracing.saved_tensors import has_memory
from torch_braid.tracing.snapshot import Snapshot, is_same


class Guard:
    """Watches the present contents of a snapshot's holders, and where `tensors` lie.

    It ignores the entries that are carried, and the holders whose targets' ids are `ignored`.
    """

    def __init__(
        self,
        state: Snapshot,
        tensors: list[torch.Tensor],
        carried: Carried,
        ignored: Collection[int] = (),
    ) -> None:
        self._native = _C.StateGuard()
        self._kept_alive: list[object] = []
        self._uncommon: list[tuple[Holder, list[Any], dict[Any, Any]]] = []
        for holder, _ in state.holders:
            if id(holder.target) not in ignored:
                skipped = [key for own, key in carried.slots if own.target is holder.target]
                self._watch(holder, skipped)
        for tensor in filter(has_memory, tensors):
            self._native.add_tensor(tensor)

    def watch_contents(self, tensors: list[torch.Tensor]) -> None:
        """For those that a graph holds a copy of, which no write reaches."""
        for tensor in filter(has_memory, tensors):
            self._native.add_contents(tensor)

    def tensors_hold(self) -> bool:
        return self._native.tensors_hold()

    def _watch(self, holder: Holder, skipped: list[Any]) -> None:
        entries = _without(holder.read(), skipped)
        self._kept_alive += holder, entries
        if isinstance(holder, holders.Variables):
            for name in set(holder.names).difference(skipped):
                self._native.add_entry(holder.target, name)
        elif not skipped and isinstance(holder, holders.Items | holders.ClassAttributes):
            self._native.add_dict(holder.target)
        elif not skipped and isinstance(holder.target, list | set | types.CellType):
            self._native.add_collection(holder.target)
        else:
            self._uncommon.append((holder, skipped, entries))

    def holds(self) -> bool:
        for holder, skipped, before in self._uncommon:
            now = _without(holder.read(), skipped)
            if now.keys() != before.keys() or not all(is_same(now[k], before[k]) for k in now):
                return False
        return self._native.holds()


def _without(entries: dict[Any, Any], keys: list[Any]) -> dict[Any, Any]:
    for key in keys:
        entries.pop(key, None)
    return entries
