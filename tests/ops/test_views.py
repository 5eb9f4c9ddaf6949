"""Views and copies: they fold into indexing, and outputs alias as they do in eager."""

import pytest
import torch
import torch.nn.functional as F

import torch_braid
from checks import check, fused


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


@pytest.mark.every_target
def test_views_between_ops_cost_no_launch():
    def f(x):
        heads = (x * 2).view(3, 5, 4, 6).permute(0, 2, 1, 3)
        return heads[:, 1:, ::2].unsqueeze(1).expand(-1, 2, -1, -1, -1) + 1

    check(f, torch.randn(3, 5, 24), launches=1)


def test_views_of_inputs_alias_them_and_need_no_kernel():
    def f(x):
        return x[1:, ::2].t(), x.diagonal(1), x.unfold(1, 3, 2), x.select(0, -1), x.detach(), x * 2

    check(f, torch.randn(5, 7), also=[(torch.randn(8, 9)[2:7, 1:8],), (torch.randn(7, 5).t(),)])


def test_an_output_can_be_the_input_itself():
    def f(x):
        return x.contiguous(), x.float(), F.dropout(x, 0.5, training=False), x + 1

    x = torch.randn(4, 3)
    assert all(result is x for result in check(f, x)(x)[:3])


def test_outputs_that_view_each_other_share_memory_and_versions():
    def f(x):
        y = x.exp()
        return y[:, 1], y.t(), y, y

    column, _, whole, again = check(f, torch.randn(4, 3))(torch.randn(4, 3))
    column.zero_()
    assert whole is again
    assert whole[:, 1].count_nonzero() == 0
    assert whole._version == column._version > 0


def test_reshape_copies_exactly_when_eager_does():
    def f(x):
        return x.reshape(-1), x.reshape(2, 2, -1), x.flatten(1), x + 1

    others = [torch.randn(6, 4).t(), torch.randn(4, 12)[:, ::2], torch.randn(4, 9)[:, :6]]
    check(f, torch.randn(4, 6), also=[(x,) for x in others], mode="script")


def test_an_impossible_view_raises():
    def f(x):
        return (x + 1).view(-1) * 2

    check(f, torch.randn(4, 6), also=[(torch.randn(6, 4).t(),)], mode="script", raises=True)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_splitting_and_joining(dim):
    def f(x):
        a, b, c = x.chunk(3, dim)
        head, tail = x.split([1, x.size(dim) - 1], dim)
        return torch.cat([c, a * b, head.int()], dim), torch.stack(tail.unbind(dim)[:2], dim) + 1

    check(f, torch.randn(7, 8, 10))


def test_cat_keeps_a_memory_format_only_if_every_piece_has_it():
    def f(a, b):
        return torch.cat([a, b + 1], 1)

    last = channels_last(2, 3, 4, 5)
    check(f, last, last, also=[(last, last.contiguous())])


def test_rearranging_copies():
    def f(x):
        return (
            x.flip(1, 3) + x.roll((1, -2), (2, 3)),
            x.repeat(1, 2, 1, 2),
            x.repeat_interleave(3, 1),
            x.triu(1) - x.tril(-1),
            F.pixel_unshuffle(F.pixel_shuffle(x, 2) * 2, 2),
            F.channel_shuffle(x, 2),
            x.slice_scatter(x[:, :2] * 3, 1, 1, 3),
        )

    check(f, torch.randn(2, 4, 5, 6), also=[(channels_last(2, 4, 5, 6),)])


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding_in_every_mode(mode):
    def f(x):
        return F.pad(x * 2, (2, 1, 0, 3), mode), F.pad(x, (-1, 2, 1, -2), mode) + 1

    check(f, torch.randn(2, 3, 5, 6), also=[(channels_last(2, 3, 5, 6),)])


def test_traced_size_arithmetic_folds_for_each_shape():
    def f(x):
        rows, columns = x.shape
        padding = (4 - columns % 4) % 4
        return F.pad(x, (0, padding)).view(rows * 2, (columns + padding) // 2) / columns

    check(f, torch.randn(3, 6), also=[(torch.randn(5, 9),), (torch.randn(1, 8),)])


def test_in_place_view_ops_change_the_tensor_for_every_user():
    def f(x):
        y = x + 1
        before = y.t()
        y.t_().unsqueeze_(0)
        return y * 2, before, y.size(1)

    check(f, torch.randn(3, 5), mode="script")


def test_only_scalars_that_decide_a_shape_need_plans_for_their_classes():
    def f(x, start: int, gain: float):
        return x[start:] * max(gain, 1.0)

    x = torch.randn(9)
    check(f, x, 2, 0.5, also=[(x, 2, 3.0), (x, 4, 3.0), (x, 1, 3.0), (x, 2, 70.0)], mode="script")
    assert torch_braid.stats()["plans_built"] == 2


def test_lists_and_tuples_pass_in_and_out():
    def f(xs: list[torch.Tensor], gains: list[float], pair: tuple[torch.Tensor, int]):
        shift, size = pair
        scaled = [xs[0] * gains[0] + shift, xs[1] * gains[1]]
        return scaled, list(xs[0].split(size)), size

    xs, shift = [torch.randn(6), torch.randn(3, 2)], torch.randn(6)
    check(f, xs, [2.0, 3.0], (shift, 2), also=[(xs, [0.5, -1.0], (shift, 2))], mode="script")
    assert torch_braid.stats()["plans_built"] == 1


def test_a_branch_on_identity_follows_each_call():
    def f(a, b):
        y = a + 1
        if a is b.contiguous():
            y = y * 2
        return y

    program, x = fused(f, mode="script"), torch.randn(5)
    for other in (x, x.clone(), x[:], x):
        assert torch.equal(program(x, other), f(x, other))
    assert torch_braid.stats()["fallback_ops"] == 0


def test_outputs_can_be_resized():
    small, large = check(lambda x: (x[:3] + 1, x * 2), torch.ones(50_000))(torch.ones(50_000))
    for result in (small, large):
        assert result.data_ptr() % 64 == 0
        assert result.resize_(200_000)[:3].tolist() == [2, 2, 2]


def test_a_scripted_tensor_of_floats_is_rounded_as_torchscript_rounds_it():
    def program(x):
        return x + torch.tensor([0.1], dtype=x.dtype), x + torch.as_tensor(0.1, dtype=x.dtype)

    for result in fused(program, mode="script")(torch.zeros(1, dtype=torch.float64)):
        assert result.item() == torch.tensor(0.1).item()
    assert torch_braid.stats()["kernel_launches"] > 0


def test_as_tensor_takes_numbers_lists_and_tensors():
    def program(x):
        sizes = torch.as_tensor([x.size(0), 3], dtype=x.dtype)
        return (
            torch.as_tensor(x),
            torch.as_tensor(x, dtype=torch.int32) + torch.as_tensor(2.5),
            sizes,
        )

    check(program, torch.randn(5, 2), mode="script")
