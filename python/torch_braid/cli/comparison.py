"""Judges outputs by the numerical contract."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from torch_braid.formatting import summarize_error
from torch_braid.tracing import copy_tensors


def _widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.double()
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value


class _InFloat64(TorchDispatchMode):
    """Widens operands as they are used, since a frozen model's weights are constants."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kept = 1 if op._schema.is_mutable or op.is_view else 0  # a copy would not see the writes
        return op(*args[:kept], *tree_map(_widen, args[kept:]), **tree_map(_widen, kwargs or {}))


def _is_within_twice_the_error(got: torch.Tensor, wanted: torch.Tensor, exact: Any) -> bool:
    if exact is None or (got.dtype, got.shape) != (wanted.dtype, exact.shape):
        return False
    finite = wanted.isfinite()
    if not (finite.any() and torch.allclose(got[~finite], wanted[~finite], equal_nan=True)):
        return False
    ours, theirs = ((side.double() - exact)[finite].abs().max() for side in (got, wanted))
    return bool(ours <= 2 * theirs)


def run_afresh(model: Any, inputs: Sequence[Any], mode: Any = None) -> list[Any]:
    """The outputs, followed by what the model leaves in a copy of the inputs. Always one seed."""
    arguments = copy_tensors(inputs)
    with torch.random.fork_rng(devices=[]), torch.jit.optimized_execution(False):
        torch.manual_seed(0)
        with mode or contextlib.nullcontext():
            return [model(*arguments), arguments]


def _exact_values(unfused: Any, inputs: Sequence[Any]) -> list[Any] | None:
    with contextlib.suppress(Exception):  # not every op takes float64
        return tree_leaves(run_afresh(unfused, inputs, _InFloat64()))
    return None


def differences(
    fused: Any, make_unfused: Callable[[], Any], inputs: Sequence[Any]
) -> Iterator[str]:
    """A line for each output, or input that is written, that breaks the contract."""
    expected = tree_leaves(run_afresh(make_unfused(), inputs))
    try:
        actual = tree_leaves(run_afresh(fused, inputs))
    except (RuntimeError, torch.jit.Error) as error:
        yield f"it raised: {summarize_error(error)}"
        return
    if len(actual) != len(expected):
        yield f"it gave {len(actual)} values in place of {len(expected)}"
        return
    exact = None
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(wanted, str) and got == wanted:
            continue
        try:
            torch.testing.assert_close(got, wanted, equal_nan=True)
        except (AssertionError, TypeError) as error:
            if isinstance(wanted, torch.Tensor) and wanted.is_floating_point():
                exact = exact or _exact_values(make_unfused(), inputs)
                if exact and _is_within_twice_the_error(got, wanted, exact[index]):
                    continue
            lines = [line for line in str(error).splitlines() if line]
            yield f"value {index}: {'; '.join(lines[1:3] or lines)}"
