"""`compile` on torch.export programs."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.export import Dim, export

import torch_braid
from torch_braid import torchscript


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        self.calls.add_(1)
        pairs = self.linear(x).reshape(x.shape[0] * 2, 2)
        return {"mean": pairs.sum(0) / x.shape[0], "scaled": pairs * self.calls}


def export_tally(model):
    return export(
        copy.deepcopy(model), (torch.randn(3, 4),), dynamic_shapes=({0: Dim("n", max=9)},)
    )


@pytest.mark.parametrize("functional", [False, True])
@torch.no_grad()
def test_dynamic_sizes_and_state_survive_compiling_and_saving(functional):
    model = Tally()
    program = export_tally(model).run_decompositions() if functional else export_tally(model)
    file = io.BytesIO()
    torchscript.save(torch_braid.compile(program), file)
    loaded = torchscript.load(io.BytesIO(file.getvalue()))
    for rows in (3, 7, 1):
        x = torch.randn(rows, 4)
        torch.testing.assert_close(loaded(x), model(x))
    assert torch_braid.stats()["kernel_launches"] > 0 and torch_braid.stats()["fallback_ops"] == 0
    assert program.state_dict["calls"] == 0


@pytest.mark.parametrize(
    ("shape", "message"),
    [((10, 4), "must be at most 9"), ((3, 8), "must be 4"), ((3, 4, 1), "2 dimensions")],
)
def test_a_shape_that_was_not_exported_is_refused(shape, message):
    fused = torch_braid.compile(export_tally(Tally()))
    with pytest.raises((RuntimeError, torch.jit.Error), match=message):
        fused(torch.randn(shape))


def test_cond_takes_both_branches():
    class Choice(nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (x,))

    fused = torch_braid.compile(export(Choice(), (torch.ones(3),)))
    torch.testing.assert_close(fused(torch.ones(3)), torch.ones(3).sin())
    torch.testing.assert_close(fused(-torch.ones(3)), torch.ones(3).cos())
    assert torch_braid.stats()["kernel_launches"] > 0


def test_keyword_inputs_become_positional_and_constants_are_dropped():
    class Scale(nn.Module):
        def forward(self, x, factor, *, offset):
            return x * factor + offset

    program = export(Scale(), (torch.ones(3), 4), {"offset": torch.zeros(3)})
    assert torch_braid.compile(program)(torch.ones(3), torch.ones(3)).tolist() == [5, 5, 5]
    assert torch_braid.stats()["kernel_launches"] == 1
