"""The numerical contract of docs/numerics.md, which `braid verify` and the tests both apply."""

import contextlib
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map


def assert_close(
    actual: Any, expected: Any, exact: Callable[[], torch.Tensor | None] = lambda: None
) -> None:
    """Within torch.testing's tolerance of `expected`, or at most twice as far from `exact()`."""
    try:
        torch.testing.assert_close(actual, expected, equal_nan=True)
    except AssertionError:
        if not is_as_accurate(actual, expected, exact, times=2):
            raise


def is_as_accurate(
    actual: Any, expected: Any, exact: Callable[[], torch.Tensor | None], times: float
) -> bool:
    """Whether the largest error of `actual` is at most `times` that of `expected`."""
    if not (_is_real(actual) and _is_real(expected)):
        return False
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    finite = expected.isfinite()
    if not torch.allclose(actual[~finite], expected[~finite], equal_nan=True):
        return False
    reference = exact()
    if reference is None or reference.shape != expected.shape:
        return False
    ours, eagers = ((side.double() - reference)[finite].abs().max() for side in (actual, expected))
    return bool(eagers.isfinite() and ours <= times * eagers)


def in_float64(run: Callable[[], Any]) -> list[torch.Tensor | None]:
    """The leaves of what `run` returns, as float64 computes them. None for all but real tensors."""
    with _Float64Shadow() as shadow:
        leaves = tree_leaves(run())
    return [shadow.of(leaf) if _is_real(leaf) else None for leaf in leaves]


def _is_real(value: Any) -> bool:
    is_plain = torch.is_tensor(value) and value.layout == torch.strided and not value.is_nested
    return is_plain and value.is_floating_point()


class _Float64Shadow(TorchDispatchMode):
    """Runs each op as it is, and again on float64 twins of the storages that it uses.

    Only widening the inputs would change the program: `x.float()` would stop being an alias of
    `x`, and a comparison could take the other branch. A wrong reference would excuse any answer,
    since eager would be as far from it as Braid.
    """

    def __init__(self) -> None:
        super().__init__()
        self._twins: WeakKeyDictionary[torch.UntypedStorage, torch.Tensor] = WeakKeyDictionary()

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        count = storage.nbytes() // tensor.itemsize
        if storage not in self._twins or self._twins[storage].numel() != count:
            whole = tensor.detach().as_strided([count], [1], 0)
            self._twins[storage] = whole.to(torch.float64, copy=True)
        twin = self._twins[storage]
        return twin.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        writes = op._schema.is_mutable

        def widen(value: Any) -> Any:
            if isinstance(value, torch.dtype) and value.is_floating_point:
                return torch.float64
            if _is_real(value):
                return self.of(value)
            return value.clone() if writes and torch.is_tensor(value) else value

        wide_args, wide_kwargs = tree_map(widen, (args, kwargs or {}))
        generator = torch.get_rng_state()
        result = op(*args, **(kwargs or {}))
        outputs = tree_leaves(result)
        changed = {
            index: output
            for index, output in enumerate(outputs)
            if _is_real(output) and (writes or output.untyped_storage() not in self._twins)
        }
        # Eager's own values stand for an op that draws random numbers or lacks a float64 form.
        if (changed or writes) and torch.equal(generator, torch.get_rng_state()):
            with contextlib.suppress(RuntimeError):
                outputs = tree_leaves(op(*wide_args, **wide_kwargs))
        for index, output in changed.items():
            with contextlib.suppress(RuntimeError):  # an expanded tensor cannot be copied into
                self.of(output).copy_(outputs[index])
        return result


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """How `precision=` is judged: the norm of the error over the norm of the finite results."""
    finite = expected.isfinite()
    wanted = expected[finite].double()
    error = torch.linalg.norm(actual[finite].double() - wanted)
    return float(error / torch.linalg.norm(wanted)) if error != 0 else 0.0
