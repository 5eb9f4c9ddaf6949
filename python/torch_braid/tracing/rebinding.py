"""State that a call replaces, as in `self.tail = x[-2:]`, instead of writing to it."""

import collections
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_flatten

from torch_braid._native import _C
from torch_braid.tracing.snapshot import Change, Snapshot


class Rebinding(NamedTuple):
    """A tensor that the next call finds in the place of another."""

    change: Change
    old: torch.Tensor
    new: torch.Tensor


def rebindings_in(changes: list[Change], before: Snapshot) -> list[Rebinding]:
    """The changes that only put traced tensors in place of others, which a graph can repeat."""
    # Of a tensor that has two names, a trace does not show which one was read.
    names = collections.Counter(
        id(entry) for _, entries in before.holders for entry in entries.values()
    )
    found = []
    for change in changes:
        (olds, old_form), (news, new_form) = tree_flatten(change.old), tree_flatten(change.new)
        if (
            old_form == new_form
            and all(isinstance(leaf, torch.Tensor) for leaf in olds + news)
            and all(names[id(old)] <= 1 for old in olds)
            and all(map(_C.is_traced, news))
            and len(set(map(id, olds))) == len(olds)
        ):
            found += [Rebinding(change, *pair) for pair in zip(olds, news, strict=True)]
    return found
