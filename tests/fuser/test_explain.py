import inspect
import io

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_braid
from torch_braid import explain, torchscript, unfused_nodes


def kinds(nodes):
    return [node.kind().removeprefix("aten::") for node in nodes]


def value_named(graph, name):
    values = [*graph.inputs(), *(v for n in torchscript.all_nodes(graph) for v in n.outputs())]
    return next(v.debugName() for v in values if v.debugName().partition(".")[0] == name)


def between(graph, inputs, outputs, **keywords):
    names = ([value_named(graph, name) for name in side.split()] for side in (inputs, outputs))
    return unfused_nodes(graph, *names, **keywords)


def two_levels(x, y):
    a = (x + y).relu()
    return a.lgamma() * 2


def test_the_report_lists_groups_kernels_and_what_was_left_out():
    report = explain(two_levels, (torch.randn(5), torch.ones(5)))
    assert [group.kinds for group in report.groups] == [["aten::add", "aten::relu"], ["aten::mul"]]
    first, second = report.kernels
    assert first.inputs == ["x", "y"] and first.kinds == ["aten::add", "aten::relu"]
    assert (first.group, second.group) == (0, 1) and first.seconds > 0
    assert second.outputs == [next(report.graph.outputs()).debugName()]
    (entry,) = report.unfused
    assert entry.kind == "aten::lgamma" and "no lowering" in entry.reason
    assert entry.source == f"{__file__}:{inspect.getsourcelines(two_levels)[1] + 2}"
    assert all(text in str(report) for text in ("2 groups", first.name, entry.reason, entry.source))


@pytest.mark.parametrize("pool", [nn.AdaptiveAvgPool2d(1), nn.AvgPool2d(3, 2, 1, True, False)])
def test_ops_that_share_a_constant_keep_their_own_reads(pool):
    def two_pools(x, y):
        return pool(x), pool(y)

    report = explain(two_pools, (torch.randn(1, 8, 28, 28), torch.randn(1, 24, 28, 28)))
    assert {tuple(kernel.inputs) for kernel in report.kernels} == {("x",), ("y",)}


def test_a_compiled_or_loaded_model_is_reported_as_it_is():
    x = torch.randn(5)
    compiled = torch_braid.compile(two_levels, (x, x), block={"aten::relu"})
    file = io.BytesIO()
    torchscript.save(compiled, file)
    for model in (compiled, torchscript.load(io.BytesIO(file.getvalue()))):
        report = explain(model, (x, x))
        assert [entry.kind for entry in report.unfused] == ["aten::relu", "aten::lgamma"]
        assert [kernel.kinds for kernel in report.kernels] == [["aten::add"], ["aten::mul"]]
    assert "block" in explain(compiled, (x, x)).unfused[0].reason
    assert len(explain(compiled, (x, x), only={"aten::relu"}).groups) == 1


def test_a_fallback_has_a_reason():
    report = explain(lambda x: x * 2, torch.ones(3, dtype=torch.complex64))
    (entry,) = report.unfused
    assert entry.group == 0 and "Complex" in entry.reason and not report.kernels


def test_explaining_changes_no_state():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x):
            return x.add_(self.calls.add_(1)) + torch.rand(1)

    x = torch.zeros(1)
    compiled = torch_braid.compile(Counter(), x)
    generator = torch.get_rng_state()
    explain(compiled, x)
    assert (compiled.calls.item(), x.item()) == (0, 0)
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_kernel_in_a_loop_is_listed_once():
    def program(x: Tensor, steps: int):
        while steps > 0:
            x, steps = (x * 2).tanh(), steps - 1
        return x

    report = explain(torchscript.script(program), (torch.randn(3), 5))
    (kernel,) = report.kernels
    assert kernel.calls == 5
    assert kinds(unfused_nodes(report.graph, kernel.inputs, kernel.outputs)) == ["mul", "tanh"]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down, self.norm = nn.Linear(8, 16), nn.Linear(8, 8), nn.LayerNorm(8)

    def forward(self, x):
        gate, value = self.up(x).chunk(2, -1)
        y = self.down(F.silu(gate) * value)
        y[:, 0].mul_(3)
        return self.norm(x + y).t().softmax(-1)


def test_the_kernels_reproducers_chain_into_the_model():
    model, x = Block().eval(), torch.randn(5, 8)
    report = explain(model, x)
    assert len(report.kernels) > 2
    values = {list(report.graph.inputs())[1].debugName(): x}
    for kernel in report.kernels:
        replaced = unfused_nodes(report.graph, kernel.inputs, kernel.outputs)
        assert set(kernel.kinds) <= {node.kind() for node in replaced}
        if kernel.outputs[0] in values:
            continue  # another part of the same node
        reproducer = unfused_nodes(report.graph, kernel.inputs, kernel.outputs, as_module=True)
        results = reproducer(*(values[name] for name in kernel.inputs))
        values.update(zip(kernel.outputs, results if len(kernel.outputs) > 1 else [results]))
    torch.testing.assert_close(values[next(report.graph.outputs()).debugName()], model(x).detach())


def test_only_nodes_that_depend_on_the_inputs_are_kept():
    def program(x, y):
        a = x.neg()
        side = y.exp()
        b = a.abs()
        c = b * side
        return c.tanh(), b.sqrt()

    graph = torchscript.script(program).graph
    assert kinds(between(graph, "a", "c")) == ["abs", "mul"]
    module = between(graph, "a", "c", as_module=True)
    file = io.BytesIO()
    torchscript.save(module, file)
    a, side = torch.randn(3), torch.randn(3)
    torch.testing.assert_close(
        torchscript.load(io.BytesIO(file.getvalue()))(a, side), a.abs() * side
    )


def test_writes_through_views_come_along():
    def program(x):
        y = x * 2
        y[0].add_(1)
        z = torch.zeros(3, 2)
        z[1].copy_(y[0])
        y.neg_()
        return z

    graph, x = torchscript.script(program).graph, torch.randn(3, 2)
    assert kinds(between(graph, "x", "z")) == ["mul", "select", "add_", "select", "copy_"]
    torch.testing.assert_close(between(graph, "x", "z", as_module=True)(x), program(x))


def test_control_flow_comes_along_whole():
    def program(x, gate):
        a = x + 1
        if gate.sum() > 0:
            a = a * 2
        b = a.tanh()
        return b

    graph, x = torchscript.script(program).graph, torch.randn(3)
    assert kinds(between(graph, "x", "b")) == ["add", "prim::If", "tanh"]
    torch.testing.assert_close(between(graph, "x gate", "b", as_module=True)(x, x), program(x, x))


def test_an_unknown_name_lists_near_matches():
    graph = torchscript.trace(lambda hidden: hidden * 2, torch.ones(1)).graph
    with pytest.raises(ValueError, match="no value named 'hiden'; did you mean 'hidden'"):
        unfused_nodes(graph, ["hiden"], ["hidden"])
