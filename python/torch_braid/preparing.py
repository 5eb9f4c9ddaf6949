"""Getting ready for a range of sizes ahead of the calls: `prepare`."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

from torch_braid import torchscript
from torch_braid._native import _C
from torch_braid.progress import with_progress
from torch_braid.tracing import split_examples


def prepare(
    model: Any, make_inputs: Callable[..., Any], *ranges: Iterable[int], method: str = "forward"
) -> None:
    """Gets a fused model ready for every combination of sizes in `ranges`.

    `make_inputs` takes one size from each range, and gives the model's arguments in any form that
    `example_inputs` takes. Afterwards no such call plans, compiles or waits. Call this on the
    thread that will make those calls, in their modes. The model's state stays as it was.
    """
    is_module = isinstance(model, torchscript.ScriptModule)
    if not is_module and not isinstance(model, torchscript.ScriptFunction):
        raise TypeError(
            f"prepare takes what compile or fuse_ returned, not a {type(model).__name__}"
        )
    if not callable(make_inputs):
        raise TypeError(
            "make_inputs must be a function from sizes to arguments, such as "
            f"lambda n: torch.zeros(1, n), not a {type(make_inputs).__name__}"
        )
    call = getattr(torchscript.wrap(_C.understudy_of(model._c)), method) if is_module else model

    def sweep() -> None:
        choices = [list(each) for each in ranges]
        total = math.prod(map(len, choices))
        for sizes in with_progress(itertools.product(*choices), "preparing sizes", total):
            arguments, keywords = split_examples(call, make_inputs(*sizes))
            call(*arguments, **keywords)

    with torch.random.fork_rng(devices=[]):
        _C.rehearse(sweep)
