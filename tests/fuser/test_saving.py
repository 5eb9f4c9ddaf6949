import copy
import io
import zipfile
from pathlib import Path

import pytest
import torch
from torch import Tensor, nn

import torch_braid
from checks import fused
from torch_braid import torchscript

DATA = Path(__file__).parents[1] / "data"


def saved(model):
    file = io.BytesIO()
    torchscript.save(model, file)
    return file.getvalue()


def reloaded(model):
    return torchscript.load(io.BytesIO(saved(model)))


def assert_runs_compiled(model, inputs, expected):
    """Three calls, as the executor profiles the first and optimises the second."""
    torch_braid.reset_stats()
    with torch.no_grad():
        for _ in range(3):
            torch.testing.assert_close(model(*inputs), expected)
    counts = torch_braid.stats()
    assert counts["kernel_launches"] >= 3 and counts["fallback_ops"] == 0
    return counts


@pytest.mark.parametrize("mode", ["trace", "script", "compile"])
def test_a_model_survives_saving_and_copying(mode):
    model = nn.Sequential(nn.Linear(6, 9), nn.GELU(), nn.LayerNorm(9)).eval()
    x = torch.randn(3, 6)
    first = fused(model, x, mode=mode)
    expected = model(x).detach()
    assert assert_runs_compiled(reloaded(first), (x,), expected)["plans_built"] == 1
    for result in (
        copy.deepcopy(first),
        reloaded(reloaded(first)),
        torch_braid.compile(reloaded(first)),
    ):
        assert_runs_compiled(result, (x,), expected)


def test_groups_of_any_signature_survive():
    def program(x: Tensor, out: Tensor, bias: Tensor | None, sizes: list[int], steps: int):
        y = x * 2 if bias is None else x + bias
        parts = y.split(sizes)
        for _ in range(steps):
            out.fill_(float("-inf"))
        return parts, y.size(0), (y.to(torch.device("cpu")) - 0.1,)

    inputs = (torch.randn(5), torch.zeros(2), None, [2, 3], 2)
    assert_runs_compiled(reloaded(fused(program, mode="script")), inputs, program(*inputs))


def test_python_numbers_still_promote_as_numbers():
    x = torch.tensor(3, dtype=torch.int32)
    program = lambda x: (x * 0.1, x + 1)
    assert_runs_compiled(reloaded(torch_braid.compile(program, x)), (x,), program(x))


def test_weights_are_stored_once_and_stay_frozen():
    layer = nn.Linear(300, 300)
    compiled = torch_braid.compile(nn.Sequential(layer, nn.Tanh(), layer), torch.ones(300))
    assert len(saved(compiled)) < 1.1 * layer.weight.nbytes
    report = torch_braid.explain(reloaded(compiled), torch.ones(300))
    assert len(report.kernels[0].inputs) == 1 and not report.unfused


def test_state_and_options_are_saved():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x) * 1

    compiled = torch_braid.compile(Total(), torch.ones(2), strict=True)
    compiled(torch.ones(2))
    loaded = reloaded(compiled)
    assert loaded(torch.ones(2)).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="strict"):
        loaded(torch.ones(2)._neg_view())


def test_a_compiled_module_can_be_traced_as_a_submodule():
    inner, x = nn.Linear(3, 3), torch.randn(3)
    outer = torchscript.trace(nn.Sequential(torch_braid.compile(inner, x), nn.Tanh()), x)
    assert_runs_compiled(reloaded(outer), (x,), inner(x).tanh().detach())


class FormatSample(nn.Module):
    """tests/data/format_N.pt is `torch_braid.compile(FormatSample(), torch.ones(2, 3))`."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(12.0).reshape(4, 3) / 8)

    def forward(self, x):
        y = (x @ self.weight.t()).tanh()
        return y.reshape(x.size(0) * 2, -1) * 0.5, y.nonzero() + 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_format_still_loads(version):
    x = torch.randn(5, 3)
    with torch.no_grad():
        expected = FormatSample()(x)
    assert_runs_compiled(torchscript.load(DATA / f"format_{version}.pt"), (x,), expected)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda program: b"BRAID\x63" + program[6:], "newer Braid, in format 99"),
        (lambda program: program[:-1] + b"\x7f", "damaged.*checksum"),
        (lambda program: b"BRAIN" + program[5:], "damaged.*header"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_when_loaded(edit, message):
    file = io.BytesIO()
    with zipfile.ZipFile(DATA / "format_1.pt") as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, edit(data) if data.startswith(b"BRAID") else data)
    with pytest.raises(RuntimeError, match=message):
        torchscript.load(io.BytesIO(file.getvalue()))
