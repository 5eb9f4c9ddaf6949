"""The part of a model that changes from call to call."""

from dataclasses import dataclass
from typing import Any

import torch

from torch_braid.tracing.holders import ABSENT, Holder


@dataclass(frozen=True, eq=False)
class Carried:
    """Entries that calls rebind, and tensors that they write.

    A graph takes these as it takes the arguments, and nothing guards them.
    """

    slots: tuple[tuple[Holder, Any], ...] = ()
    tensors: tuple[torch.Tensor, ...] = ()

    def has_slot(self, holder: Holder, key: Any) -> bool:
        return any(own.target is holder.target and name == key for own, name in self.slots)


class Call:
    """All that a call depends on and may change, as one list that `Structure` can take apart."""

    __slots__ = ("_carried", "parts")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], carried: Carried) -> None:
        self._carried = carried
        self.parts: list[Any] = [list(args), kwargs]
        if carried.slots or carried.tensors:
            self.parts += [[], carried.tensors]
            self.load_slots()

    def run_in_python(self, module: torch.nn.Module) -> Any:
        self.store_slots()
        result = module._call_impl(*self.parts[0], **self.parts[1])
        self.load_slots()
        return result

    def load_slots(self) -> None:
        if slots := self._carried.slots:
            self.parts[2][:] = [holder.read().get(key, ABSENT) for holder, key in slots]

    def store_slots(self) -> None:
        if slots := self._carried.slots:
            for (holder, key), value in zip(slots, self.parts[2], strict=True):
                holder.set(key, value)
