"""Compares what a graph did with what Python did."""

import math
from typing import Any

import torch

from torch_braid.accelerating.carried import Call
from torch_braid.accelerating.structure import Structure


class Outcome:
    """A copy of what a call returned, and of what it left in its arguments and the generator."""

    def __init__(self, result: Any, call: Call) -> None:
        structure = Structure([result, call.parts])
        self._key = structure.key
        self._others = structure.others  # the key has only their addresses
        self._numbers = structure.numbers
        self._generator = torch.get_rng_state()
        self._tensors = [tensor.detach().clone() for tensor in structure.tensors]

    def matches(self, other: "Outcome") -> bool:
        return (
            self._key == other._key
            and repr(self._numbers) == repr(other._numbers)
            and torch.equal(self._generator, other._generator)
            and all(map(_are_alike, self._tensors, other._tensors))
        )


def _are_alike(a: torch.Tensor, b: torch.Tensor) -> bool:
    """This looks for another computation, not for rounding, so half the digits must agree."""
    if a.shape != b.shape or torch.equal(a, b):
        return a.shape == b.shape
    if not (a.is_floating_point() or a.is_complex()):
        return False
    tolerance = math.sqrt(torch.finfo(a.dtype).eps) * float(a.abs().nan_to_num(0, 0).max())
    return torch.allclose(a, b, rtol=0, atol=tolerance, equal_nan=True)
