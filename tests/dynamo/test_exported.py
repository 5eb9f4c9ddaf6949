"""`compile` on torch.export programs."""

import copy
import dataclasses
import io
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim, export

import torch_braid
from torch_braid import torchscript

REFUSALS = (RuntimeError, torch.jit.Error)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def reloaded(value, save=torchscript.save, load=torchscript.load):
    file = io.BytesIO()
    save(value, file)
    return load(io.BytesIO(file.getvalue()))


def ran_on_kernels():
    counters = torch_braid.stats()
    return counters["kernel_launches"] > 0 and counters["fallback_ops"] == 0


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
    loaded = reloaded(torch_braid.compile(program))
    for rows in (3, 7, 1):
        x = torch.randn(rows, 4)
        torch.testing.assert_close(loaded(x), model(x))
    assert ran_on_kernels()
    assert program.state_dict["calls"] == 0


@pytest.mark.parametrize(
    ("shape", "message"),
    [((10, 4), "must be at most 9"), ((3, 8), "must be 4"), ((3, 4, 1), "2 dimensions")],
)
def test_a_shape_that_was_not_exported_is_refused(shape, message):
    fused = torch_braid.compile(export_tally(Tally()))
    with pytest.raises(REFUSALS, match=message):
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


class Windows(nn.Module):
    def forward(self, batch, *rest, **extras):
        x, y, z = batch["x"], rest[0], extras["z"]
        if x.shape[0] % 3 == 0 and min(y.shape[0], z.shape[0]) > 4:
            return x.sum() + y.sum() + z.sum()
        return x.sum()


@pytest.mark.parametrize("form", ["plain", "strict", "loaded"])
def test_the_conditions_that_python_tested_are_checked(form):
    arguments, keywords = ({"x": torch.ones(6)}, torch.ones(7)), {"z": torch.ones(8)}
    shapes = torch.export.ShapesCollection()
    for tensor in (arguments[0]["x"], arguments[1], keywords["z"]):
        shapes[tensor] = {0: Dim.AUTO}
    program = export(Windows(), arguments, keywords, dynamic_shapes=shapes, strict=form == "strict")
    if form == "loaded":
        program = reloaded(program, torch.export.save, torch.export.load)
    fused = reloaded(torch_braid.compile(program))
    assert fused(torch.ones(9), torch.ones(5), torch.ones(6)) == 20
    assert ran_on_kernels() and torch_braid.stats()["group_calls"] == 1
    for sizes in ((8, 5, 6), (9, 4, 6), (9, 5, 3)):
        with pytest.raises(REFUSALS, match="exported for inputs where|must be at least 5"):
            fused(*map(torch.ones, sizes))


def test_sizes_that_depend_on_each_other_are_checked():
    n, hidden = Dim("n"), Dim("hidden", max=50)
    shapes = {0: 2 * n + 1}, {0: n}, {0: n}, {0: 4 * hidden}
    model = Function(lambda a, b, c, d: (a * 2, b + c, d * 2))
    examples = tuple(map(torch.ones, (7, 3, 3, 8)))
    fused = torch_braid.compile(export(model, examples, dynamic_shapes=(shapes,)))
    inputs = tuple(map(torch.randn, (11, 5, 5, 12)))
    torch.testing.assert_close(fused(*inputs), model(*inputs))
    assert ran_on_kernels()
    for sizes, message in (
        ((12, 5, 5, 12), r"must be 2\*dimension 0 of input inputs_1 \+ 1"),
        ((11, 5, 1, 12), "inputs_2 must be dimension 0 of input inputs_1"),
        ((11, 5, 5, 13), r"must be 4\*n"),
    ):
        with pytest.raises(REFUSALS, match=message):
            fused(*map(torch.ones, sizes))


def test_a_dtype_whose_conversion_was_dropped_is_checked():
    program = export(Function(lambda x: x.float() * 2), (torch.ones(3),))
    assert torch_braid.compile(program)(torch.ones(3).double()).dtype == torch.float32
    fused = torch_braid.compile(program.run_decompositions())
    assert fused(torch.ones(3)).tolist() == [2, 2, 2] and ran_on_kernels()
    with pytest.raises(REFUSALS, match="exported as torch.float32"):
        fused(torch.ones(3).double())


def test_a_dynamic_integer_stays_an_input():
    model = Function(lambda x, n: (x * n).masked_fill(x > 1, True) + min(n, x.shape[0]))
    shapes = ({0: Dim.DYNAMIC}, Dim.DYNAMIC)
    program = export(model, (torch.ones(3), 5), dynamic_shapes=(shapes,))
    fused, x = reloaded(torch_braid.compile(program)), torch.randn(9)
    for n in (4, 12):
        torch.testing.assert_close(fused(x, n), model(x, n))
    assert ran_on_kernels()


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


@dataclasses.dataclass
class Detection:
    box: Pair
    scores: list


torch.export.register_dataclass(Detection, serialized_type_name="tests.Detection")


def test_outputs_keep_their_structure():
    def heads(x):
        found = Detection(Pair(x - 1, x + 1), [x * 2, None])
        return {"found": found, "maps": {0: [x.exp()], 1: []}, "rows": x.shape[0], "tag": (x, "a")}

    program = export(Function(heads), (torch.ones(3),), dynamic_shapes=(({0: Dim("n")},),))
    fused, x = torch_braid.compile(program), torch.randn(5)
    for module in (fused, reloaded(fused)):
        actual, expected = module(x), heads(x)
        found = actual["found"]
        torch.testing.assert_close((found.box.low, found.box.high), expected["found"].box)
        torch.testing.assert_close(found.scores, expected["found"].scores)
        torch.testing.assert_close(actual["maps"], expected["maps"])
        assert actual["rows"] == 5 and actual["tag"][1] == "a" and type(found.scores) is list
    assert ran_on_kernels()


class DelayLine(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("first", "second", "third"):
            self.register_buffer(name, torch.randn(2, 2))

    def forward(self, x):
        delayed = self.third.clone()
        self.third.copy_(self.second.t())
        self.second.copy_(self.first)
        self.first.copy_(x)
        x.copy_(delayed)
        return delayed


@pytest.mark.parametrize("functional", [False, True])
def test_a_delay_line_shifts_in_order(functional):
    model = DelayLine()
    program = export(copy.deepcopy(model), (torch.ones(2, 2),))
    fused = torch_braid.compile(program.run_decompositions() if functional else program)
    for x in torch.randn(5, 2, 2):
        ours, eagers = x.clone(), x.clone()
        torch.testing.assert_close((fused(ours), ours), (model(eagers), eagers))
    assert ran_on_kernels()


@pytest.mark.parametrize("is_loaded", [False, True])
def test_autocast_blocks_give_eagers_dtypes(is_loaded):
    def mixed(x, weight):
        with torch.autocast("cpu", torch.bfloat16):
            low = F.linear(x, weight)
            with torch.autocast("cpu", enabled=False):
                full = x @ weight.t()
            scores = torch.einsum("bnk,mk->bnm", x, weight)
        return low, full, scores

    weight, shapes = torch.randn(6, 8), (({1: Dim("n", max=99)}, None),)
    program = export(Function(mixed), (torch.ones(2, 3, 8), weight), dynamic_shapes=shapes)
    if is_loaded:
        program = reloaded(program, torch.export.save, torch.export.load)
    fused, x = reloaded(torch_braid.compile(program)), torch.randn(5, 2, 8).transpose(0, 1)
    torch.testing.assert_close(fused(x, weight), mixed(x, weight))
    assert ran_on_kernels()
    with torch.autocast("cpu"), pytest.raises(REFUSALS, match="cannot run under autocast"):
        fused(x, weight)


def test_a_no_grad_block_stops_gradients():
    def normalize(x):
        with torch.no_grad():
            scale = x.abs().max()
        return (x / scale).sum()

    fused = torch_braid.compile(export(Function(normalize), (torch.ones(3),)))
    x = torch.randn(3, requires_grad=True)
    torch.testing.assert_close(
        torch.autograd.grad(fused(x), x), torch.autograd.grad(normalize(x), x)
    )


@torch.library.custom_op("braid_export_test::halve_", mutates_args=("x",))
def halve_(x: torch.Tensor) -> None:
    x.div_(2)


@pytest.mark.parametrize("functional", [False, True])
def test_a_custom_op_may_write_its_argument(functional):
    def step(x):
        before = x + 1
        halve_(x[1:])
        return before * x

    program = export(Function(step), (torch.ones(3),))
    fused = reloaded(torch_braid.compile(program.run_decompositions() if functional else program))
    ours, eagers = torch.arange(5.0)[2:], torch.arange(5.0)[2:]
    torch.testing.assert_close((fused(ours), ours), (step(eagers), eagers))
    assert ran_on_kernels()
