"""A unit's graphs and refusals, by the kind of call that they are for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from torch_braid.accelerating.carried import Carried
from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.variant import Refusal, Variant

# These bound a unit's memory, and the time to find that no graph serves a call.
_MOST_KINDS_OF_CALL = 32
_MOST_VARIANTS_OF_A_KIND = 8


@dataclass(eq=False)
class Findings:
    """For calls that differ only in sizes, data and numbers, or in the state of the model.

    `variants` has the latest to serve first. It is replaced whole, since threads may be reading it.
    """

    key: tuple[Any, ...]
    variants: tuple[Variant, ...] = ()
    refusal: Refusal | None = None

    def promote(self, variant: Variant) -> None:
        if self.variants[:1] != (variant,):
            others = [other for other in self.variants if other is not variant]
            self.variants = (variant, *others[: _MOST_VARIANTS_OF_A_KIND - 1])

    def changing_numbers(self, arguments: Structure) -> list[int]:
        """The places of the numbers that have been seen to differ between calls."""

        def has_changed(place: int, variant: Variant) -> bool:
            return place in variant.followed or variant.numbers[place] != arguments.numbers[place]

        return [
            place
            for place, slot in enumerate(arguments.number_slots())
            if slot is not None and any(has_changed(place, variant) for variant in self.variants)
        ]


class Knowledge:
    """What was learnt while the same state was carried."""

    def __init__(self, carried: Carried) -> None:
        self.carried = carried
        self._findings: dict[tuple[Any, ...], Findings] = {}

    def findings_for(self, arguments: Structure) -> Findings:
        key = (
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
            torch.get_default_dtype(),
            *[tensor.requires_grad for tensor in arguments.tensors],
            arguments.key,
        )
        return self._findings.get(key) or Findings(key)

    def count_unused_like(self, arguments: Structure) -> int:
        """The graphs that have served only their first call, among those for similar arguments."""
        key = arguments.unlabelled_key()
        variants = (x for findings in list(self._findings.values()) for x in findings.variants)
        return sum(not x.was_reused and x.unlabelled_key == key for x in variants)

    def add(self, findings: Findings, finding: Variant | Refusal) -> None:
        if isinstance(finding, Variant):
            findings.promote(finding)
        else:
            findings.refusal = finding
        self._findings[findings.key] = findings
        if len(self._findings) > _MOST_KINDS_OF_CALL:
            del self._findings[next(iter(self._findings))]

    def forget(self, is_useless: Callable[[Variant], bool]) -> None:
        for findings in list(self._findings.values()):
            findings.variants = tuple(x for x in findings.variants if not is_useless(x))
