import pytest
import torch
from torch import Tensor, nn

import torch_braid
from checks import check, fused, group_kinds, groups, unfused_kinds
from torch_braid import torchscript
from torch_braid.demo import common_root, two_branches

UNSUPPORTED = {"block": {"aten::sin"}, "unfused": {"aten::sin"}}


@pytest.mark.parametrize("mode", ["trace", "script", "compile"])
@pytest.mark.parametrize("program", [common_root, two_branches])
def test_parallel_branches_are_one_group_and_one_launch(program, mode):
    result = check(program, torch.randn(2, 4), torch.randn(2, 4), mode=mode, launches=1)
    assert len(groups(result.graph)) == 1


def integers(count):
    return [torch.randint(-99, 99, (1,)) for _ in range(count)]


@pytest.mark.parametrize("kind", ["aten::add", "aten::sub"])
def test_one_group_where_greedy_merging_makes_two(kind):
    def program(i0, i1, i2):
        a1 = i0 + i1
        s1 = i0 - i1
        a2 = s1 + i1
        s2 = s1 - i1
        a3 = a1 + s2
        a4 = i1 + i2
        return a2, a3, a4

    others = {"aten::add", "aten::sub"} - {kind}
    assert len(groups(check(program, *integers(3), only={kind}, unfused=others).graph)) == 1


def test_nodes_go_to_their_earliest_group():
    def program(i0, i1, i2):
        s1 = i0 - i1
        a1 = s1 + i2
        a2 = a1 + i0
        s2 = a1 - i1
        a3 = a2 + i2
        a4 = a2 + s2
        a5 = a3 + i0
        a6 = a4 + i1
        a7 = a5 + a6
        return a7

    def names(block):
        nodes = [node for node in block.nodes() if node.kind() != "prim::Constant"]
        return [
            names(node.g("Subgraph")) if node.hasAttribute("Subgraph") else name_of(node)
            for node in nodes
        ]

    def name_of(node):
        return node.output().debugName().partition(".")[0]

    result = check(program, *integers(3), mode="script", only={"aten::add"}, unfused={"aten::sub"})
    *start, last = names(result.graph)
    assert start == ["s1", ["a1", "a2", "a3", "a5"], "s2"]
    assert last[:2] == ["a4", "a6"] and len(last) == 3


@pytest.mark.parametrize("depth", [4, 32])
def test_values_in_flight_do_not_grow_with_depth(depth):
    def program(x, bias):
        total = x.sum()
        for layer in range(depth):
            x = (x + bias * layer).sin()
            total = total + x.sum()
        return x, total

    result = check(program, torch.randn(8), torch.randn(8), **UNSUPPORTED)
    assert len(groups(result.graph)) == depth + 1
    assert max(group.outputsSize() for group in groups(result.graph)) <= 4


def test_a_short_tower_beside_a_tall_one_keeps_no_layer_waiting():
    def program(tall, short):
        for _ in range(16):
            tall = (tall * 2).sin()
        statistics = []
        for _ in range(8):
            short = (short * 2).sin()
            statistics += [short.sum(), short.amax()]
        return tall, torch.stack(statistics)

    result = check(program, torch.randn(8), torch.randn(8), **UNSUPPORTED)
    assert max(group_kinds(group).count("aten::sum") for group in groups(result.graph)) <= 2


def test_every_block_is_partitioned():
    def program(x: Tensor, steps: int):
        for i in range(steps):
            if x.sum() > 0:
                x = (x - i).tanh() - 1
            else:
                x = x.abs() + 0.5
        return x * 2

    x = torch.randn(5)
    outside = {"prim::Loop", "prim::If", "aten::Bool"}
    result = check(program, x, 3, mode="script", also=[(x, 0), (-x, 6)], unfused=outside)
    assert len(groups(result.graph)) == 4


def test_branches_on_sizes_and_modes_join_the_group():
    def program(x: Tensor, bias: Tensor | None, double: bool):
        if x.dim() > 2:
            raise ValueError("too many dimensions")
        if x.dim() == 1:
            x = x.unsqueeze(0)
        if bias is not None:
            x = x + bias
        return x.relu() * 2 if double else x.relu()

    calls = [(torch.randn(2, 3), None, False), (torch.randn(1, 2, 3), None, True)]
    result = check(
        program, torch.randn(3), torch.randn(3), True, mode="script", also=calls, raises=True
    )
    assert len(groups(result.graph)) == 1


def test_a_branch_with_an_unsupported_op_is_partitioned_inside():
    def program(x):
        if x.dim() == 1:
            x = (x * 2).sin() + 1
        return x - 1

    check(
        program,
        torch.randn(3),
        mode="script",
        block={"aten::sin"},
        unfused={"aten::sin", "prim::If", "aten::dim", "aten::eq"},
    )


def test_a_cell_in_a_loop_costs_one_launch_a_step_and_few_plans():
    def program(x: Tensor, h: Tensor):
        outputs: list[Tensor] = []
        for t in range(x.size(0)):
            h = (x[t] * h + t).tanh()
            outputs.append(h)
        return h, outputs

    result = fused(program, mode="script")
    x, h = torch.randn(20, 5), torch.randn(5)
    torch.testing.assert_close(result(x, h), program(x, h))
    counts = torch_braid.stats()
    assert (counts["kernel_launches"], counts["fallback_ops"]) == (20, 0)
    assert counts["plans_built"] <= 2


def test_a_loop_over_a_list_of_tensors_is_one_launch():
    def step(parameters: list[Tensor], gradients: list[Tensor], rate: float):
        for parameter, gradient in zip(parameters, gradients):
            parameter.sub_(gradient * rate)

    tensors = [[torch.randn(size) for size in (3, 40, 7)] for _ in range(2)]
    check(step, *tensors, 0.1, mode="script", also=[(*tensors, 0.2)], launches=1)


def test_a_list_that_grows_across_levels():
    def program(x):
        parts = [x + 1]
        parts.append(parts[0].sin() * 2)
        first = len(parts)
        parts.append(parts[-1].sin() * 3)
        return torch.cat(parts) * first, parts

    lists = {"aten::append", "aten::__getitem__", "aten::len", "aten::sin"}
    check(program, torch.randn(4), mode="script", block={"aten::sin"}, unfused=lists)


def test_prints_and_random_ops_keep_their_order(capfd):
    def program(x):
        a = torch.rand_like(x * 2)
        print("first", x.size(0))
        b = torch.rand_like(x)
        print("second")
        return a - b * 3

    outside = {"aten::rand_like", "prim::Print", "aten::size"}
    check(program, torch.randn(4), mode="script", unfused=outside)
    assert capfd.readouterr().out.split() == ["first", "4", "second"] * 2


def test_a_write_does_not_cross_a_check():
    def program(x, y, gate):
        x.add_(1)
        if gate.sum() > 0:
            raise ValueError("stop")
        y.add_(1)

    result = fused(program, mode="script")
    x, y = torch.zeros(2), torch.zeros(2)
    with pytest.raises(torch.jit.Error, match="stop"):
        result(x, y, torch.ones(1))
    assert (x.tolist(), y.tolist()) == ([1, 1], [0, 0])


def test_nothing_crosses_a_change_of_grad_mode():
    def program(x):
        a = x * 2
        with torch.no_grad():
            b = x * 3
        return a, b, x * 4

    results = fused(program, mode="script")(torch.ones(2, requires_grad=True))
    assert [result.requires_grad for result in results] == [True, False, True]


def test_writes_are_ordered_against_unfused_reads_of_overlapping_inputs():
    def program(a, b):
        before = b.sin()
        a[1:].mul_(2)
        return before + b.sin()

    shared = torch.randn(9)
    calls = [(shared, shared), (shared[:5], shared[2:7])]
    check(program, torch.randn(5), torch.randn(5), mode="script", also=calls, **UNSUPPORTED)


def test_attributes_are_read_and_set_in_order():
    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = torch.zeros(3)
            self.count = 0

        def forward(self, x):
            before = self.total * 2
            self.total = self.total + x
            self.count += 1
            return self.total / self.count + before

    x = torch.randn(3)
    outside = {"prim::SetAttr", "aten::add"}
    result = check(Average(), x, mode="script", also=[(x,), (-x,)], unfused=outside)
    assert result.count == 3
    result = torch_braid.compile(torchscript.script(Average()))
    eager = Average()
    for _ in range(3):
        torch.testing.assert_close(result(x), eager(x))


def test_traced_size_arithmetic_folds_in_each_group():
    def program(x):
        half = x.size(1) // 2
        y = (x[:, :half] * 2).sin()
        return y.reshape(y.size(0) * half) + 1

    check(program, torch.randn(2, 6), also=[(torch.randn(3, 10),)], **UNSUPPORTED)


def test_views_between_unfused_ops_form_no_group():
    result = fused(lambda x: x.sin().t().sin(), torch.randn(2, 3), block={"aten::sin"})
    assert unfused_kinds(result.graph) == ["aten::sin", "aten::t", "aten::sin"]


def test_a_scripted_transformer_encoder_is_one_group():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).eval()
    scripted, x = torchscript.script(model), torch.randn(2, 5, 16)
    assert len(groups(check(scripted, x, mode="compile").graph)) == 1

    mask = nn.Transformer.generate_square_subsequent_mask(5)
    torch_braid.reset_stats()
    with torch.no_grad():
        torch.testing.assert_close(
            torch_braid.compile(scripted, (x, mask))(x, mask), model(x, mask)
        )
    assert torch_braid.stats()["fallback_ops"] == 0
