"""What eager PyTorch says of a workload: its answer, and the least work that it takes."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves

from torch_braid.racing.contestants import Subject, eager
from torch_braid.racing.race import flatten_outputs


@dataclass
class Reference:
    outputs: list[torch.Tensor]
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


@torch.no_grad()
def load_reference(subject: Subject) -> Reference:
    path = subject.directory / "reference.pt"
    if not path.exists():
        outputs = flatten_outputs(next(eager(subject))())
        tensors = [*tree_leaves(subject.inputs), *outputs, *_weights_read_whole(subject.model)]
        footprint = sum(tensor.nbytes for tensor in tensors)
        torch.save(vars(Reference(outputs, _count_flops(subject), footprint)), path)
    return Reference(**torch.load(path))
