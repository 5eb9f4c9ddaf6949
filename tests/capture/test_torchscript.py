"""TorchScript's entry points, on versions of torch with and without the public names."""

import warnings

import torch
from torch import nn

import torch_braid
from torch_braid import torchscript


class Codec(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.rand(4) + 1)

    def forward(self, x):
        return x * self.scale

    def decode(self, y):
        return y / self.scale


def test_several_methods_trace_and_freeze_without_a_warning():
    model, x = Codec().eval().requires_grad_(False), torch.randn(4)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        traced = torchscript.trace_module(model, {"forward": x, "decode": x})
        frozen = torchscript.freeze(traced, preserved_attrs=["decode"])
        optimized = torchscript.optimize_for_inference(torchscript.freeze(traced))
    torch_braid.fuse_(frozen)
    torch.testing.assert_close(frozen.decode(frozen(x)), x)
    torch.testing.assert_close(optimized(x), model(x))
    assert not frozen.state_dict() and torch_braid.stats()["kernel_launches"] == 2


class Shifted(nn.Module):
    def __init__(self):
        super().__init__()
        self.shifts = [1, 0]

    def forward(self, x):
        return x.roll(self.shifts, [0, 1]) + 1


def test_data_at_the_address_of_a_freed_op_is_still_data(monkeypatch):
    model, x = Shifted(), torch.randn(3, 4)
    monkeypatch.setitem(torch.jit._builtins._get_builtin_table(), id(model.shifts), "gone::op")
    torch.testing.assert_close(torch_braid.fuse_(torchscript.script(model))(x), model(x))
    assert torch_braid.stats()["kernel_launches"] > 0


def test_install_restores_missing_names_and_keeps_the_others(monkeypatch):
    for name in ("script", "fork", "wait"):
        monkeypatch.delattr(torch.jit, name, raising=False)
    monkeypatch.setattr(torch.jit, "save", print, raising=False)
    torchscript.install()

    def doubled(x):
        return torch.jit.wait(torch.jit.fork(torch.add, x, x))

    assert torch.jit.script(doubled)(torch.ones(2)).tolist() == [2, 2]
    assert torch.jit.save is print
