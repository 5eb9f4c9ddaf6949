"""`braid verify` for a model that is not all floats: it reports the loss, which has no contract."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from torch_braid.cli.comparison import run_afresh
from torch_braid.cli.models import Model
from torch_braid.contract import relative_error
from torch_braid.report import Layer

_WORST_LAYERS = 5


def report_loss(model: Model, fused: Any, layers: list[Layer], inputs: tuple[Any, ...]) -> bool:
    """Says whether the results have the right form, and a NaN wherever they should."""
    expected = tree_leaves(run_afresh(model.make_unfused(), inputs)[0])
    actual = tree_leaves(run_afresh(fused, inputs)[0])
    is_sound = len(actual) == len(expected)
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=False)):
        if not isinstance(wanted, torch.Tensor):
            continue
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            is_sound, finding = False, f"shape {list(got.shape)} in place of {list(wanted.shape)}"
        elif not wanted.is_floating_point():
            finding = f"{int((got != wanted).sum())} of {wanted.numel()} elements differ"
        elif (wanted.isnan() & ~got.isnan()).any():
            is_sound, finding = False, "a NaN is lost"
        else:
            finding = f"relative error {relative_error(got, wanted):.2%}"
        print(f"  value {index}: {finding}")
    measured = sorted(((x.error, x.name) for x in layers if x.error is not None), reverse=True)
    if measured:
        worst = ", ".join(f"{name} {error:.2%}" for error, name in measured[:_WORST_LAYERS])
        print(f"The layers that lose most, which --keep-float32 can spare: {worst}.")
    return is_sound
