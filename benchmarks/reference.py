"""What eager PyTorch says of a workload: its answer, and the least work that it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves

from torch_braid.racing.contestants import eager
from torch_braid.racing.race import flatten_outputs
from torch_braid.racing.subject import Subject


@dataclass
class LeastWork:
    flops: int  # of products and convolutions, computed directly
    footprint: int  # bytes of inputs, outputs and weights


def _count_flops(subject: Subject) -> int:
    from torch.utils.flop_counter import FlopCounterMode

    # The counter cannot see into fused attention and recurrent ops, so have them spelt out.
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            sdpa_kernel(SDPBackend.MATH),
            torch.backends.mkldnn.flags(enabled=False),
            FlopCounterMode(display=False) as counter,
        ):
            next(eager(subject))()
    finally:
        torch.backends.mha.set_fastpath_enabled(True)
    return counter.get_total_flops()


def _weights_read_whole(model: Any) -> set[torch.Tensor]:
    modules = model.modules() if isinstance(model, nn.Module) else []
    dense = [module for module in modules if not isinstance(module, nn.Embedding)]
    return {weight for module in dense for weight in module.parameters(recurse=False)}


def _kept(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        torch.save(compute(), path)
    return torch.load(path)


@torch.no_grad()
def expected_outputs(subject: Subject) -> list[torch.Tensor]:
    return _kept(subject.directory / "outputs.pt", lambda: flatten_outputs(next(eager(subject))()))


@torch.no_grad()
def least_work(subject: Subject) -> LeastWork:
    def count() -> tuple[int, int]:
        weights = _weights_read_whole(subject.model)
        tensors = [*tree_leaves(subject.inputs), *expected_outputs(subject), *weights]
        return _count_flops(subject), sum(tensor.nbytes for tensor in tensors)

    return LeastWork(*_kept(subject.directory / "least_work.pt", count))
