"""Compares what a fused model returns and writes with what the unfused one does."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from torch_braid import contract
from torch_braid.formatting import summarize_error
from torch_braid.tracing import copy_tensors


def _run(model: Any, arguments: Sequence[Any]) -> list[Any]:
    with torch.random.fork_rng(devices=[]), torch.jit.optimized_execution(False):
        torch.manual_seed(0)
        return [model(*arguments), arguments]


def run_afresh(model: Any, inputs: Sequence[Any]) -> list[Any]:
    """The outputs, followed by what the model leaves in a copy of the inputs. Always one seed."""
    return _run(model, copy_tensors(inputs))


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

    @functools.cache
    def exact_values() -> list[torch.Tensor | None]:
        return contract.in_float64(functools.partial(_run, make_unfused(), copy_tensors(inputs)))

    def exact(index: int) -> torch.Tensor | None:
        return exact_values()[index]

    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(wanted, str) and got == wanted:
            continue
        try:
            contract.assert_close(got, wanted, functools.partial(exact, index))
        except (AssertionError, TypeError) as error:
            lines = [line for line in str(error).splitlines() if line]
            yield f"value {index}: {'; '.join(lines[1:3] or lines)}"
