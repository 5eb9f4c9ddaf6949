"""torch.compile(backend="braid"), for inference and for training."""

import copy
import importlib.metadata
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_braid
from checks import group_kinds, groups, unfused_kinds
from dynamo_checks import assert_same_gradients, aten_ops_run_by, compiled, on_kernels
from torch_braid.dynamo.convert import ConversionError


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def test_the_entry_point_names_the_backend():
    points = importlib.metadata.entry_points(group="torch_dynamo_backends", name="braid")
    if not points:
        pytest.skip("torch-braid is not installed; `make` installs it")
    result = on_kernels(
        lambda: torch.compile(lambda x: x.sin() + 1, backend="braid")(torch.zeros(3))
    )
    assert result.tolist() == [1, 1, 1]


def test_one_graph_serves_every_size_when_shapes_are_dynamic():
    def function(x):
        return x.reshape(x.shape[0] * 2, -1)[: x.shape[0] - 1].softmax(-1) / x.shape[0]

    dynamic = compiled(function, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (5, 9, 33):
            x = torch.randn(rows, 6)
            torch.testing.assert_close(on_kernels(lambda: dynamic(x)), function(x))


def test_numbers_promote_as_in_eager():
    def function(x, counts):
        return 2.5 - counts, torch.sub(2, x), x * 3, counts // 2, torch.where(x > 0, counts, 1)

    inputs = torch.randn(7).bfloat16(), torch.arange(7, dtype=torch.int16)
    torch.testing.assert_close(on_kernels(lambda: compiled(function)(*inputs)), function(*inputs))


def test_bool_scalars_keep_their_dtype():
    def function(x, keep):
        masks = keep == False, keep + True, keep & True, keep.masked_fill(x > 0, False)  # noqa: E712
        return *masks, torch.full((3,), True), torch.where(keep, True, x), x * (x.shape[0] > 4)

    inputs = torch.randn(7), torch.rand(7) > 0.5
    dynamic = compiled(function, dynamic=True)
    torch.testing.assert_close(on_kernels(lambda: dynamic(*inputs)), function(*inputs))


def test_arithmetic_on_sizes_is_computed_from_each_call():
    def function(x, y):
        n, m = x.shape[0], y.shape[0]
        integers = [min(n, m), max(n, 20, m), abs(n - m), torch.sym_sum([n, m, 3]), n << 1, n & m]
        integers += [round(n * 0.5), int(n / 3), math.ceil(n / 7), (m - n) // 4, (m - n) % 4, n**2]
        integers += [math.ceil(math.log2(n * 2**25)), torch.sym_ite(n > m, n, m + 1)]
        return [x + number for number in (*integers, math.sqrt(n), n / m, max(n / 2, 9.5))]

    dynamic = compiled(function, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for n, m in ((25, 6), (16, 31), (7, 7)):
            inputs = torch.randn(n), torch.randn(m)
            torch.testing.assert_close(on_kernels(lambda: dynamic(*inputs)), function(*inputs))


@torch.library.custom_op("braid_backend_test::blend_", mutates_args=("history", "counts"))
def blend_(history: torch.Tensor, counts: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    history.lerp_(x, 0.25)
    for count in counts:
        count.add_(1)
    return history - x


blend_.register_fake(lambda history, counts, x: torch.empty_like(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_custom_op_may_write_its_arguments_and_their_views(dynamic):
    def step(history, count, x):
        before, scratch = history * 2, x.exp()
        error = blend_(history[1:], [count, scratch[:, 0]], x.relu())
        return error, history + before, scratch

    fused = compiled(step, dynamic=dynamic)
    for rows in (4, 6):
        ours = torch.randn(rows + 1, 3), torch.zeros(2), torch.randn(rows, 3)
        eagers = copy.deepcopy(ours)
        torch.testing.assert_close(
            (on_kernels(lambda: fused(*ours)), ours), (step(*eagers), eagers)
        )


def test_a_delay_line_shifts_in_order():
    def step(older, newer, x):
        delayed = older.clone()
        older.copy_(newer)
        newer.copy_(x)
        return delayed

    state, fused = (torch.zeros(1), torch.zeros(1)), compiled(step)
    outputs = [on_kernels(lambda: fused(*state, x)).item() for x in torch.arange(1.0, 5)[:, None]]
    assert outputs == [0, 0, 1, 2]


def test_torchs_modes_are_accepted_and_a_misspelt_one_is_not():
    x = torch.randn(3)
    for mode in ("reduce-overhead", "max-autotune"):
        torch.testing.assert_close(on_kernels(lambda: compiled(torch.tanh, mode=mode)(x)), x.tanh())
    with pytest.raises(Exception, match="max-atuotune"):
        compiled(torch.tanh, mode="max-atuotune")(x)


def test_writes_reach_the_inputs():
    def step(weight, gradient):
        weight.sub_(0.5 * gradient)
        return weight.sum()

    weight = torch.ones(8)
    assert on_kernels(lambda: compiled(step)(weight, torch.ones(8))) == 4
    assert weight.tolist() == [0.5] * 8


@torch.no_grad()
def test_autocast_gives_eagers_dtypes():
    model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 4))
    x = torch.randn(5, 16)
    with torch.autocast("cpu", torch.bfloat16):
        actual, expected = on_kernels(lambda: compiled(model)(x)), model(x)
    assert actual.dtype == torch.bfloat16
    torch.testing.assert_close(actual, expected, atol=1e-2, rtol=2e-2)


@pytest.mark.parametrize("has_gradients", [False, True])
def test_norms_pooling_and_attention_stay_whole_going_forward(has_gradients, monkeypatch):
    functions = []
    fuse_ = torch_braid.fuse_
    monkeypatch.setattr(torch_braid, "fuse_", lambda f: functions.append(fuse_(f)))
    layers = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.MaxPool2d(2), nn.LayerNorm(4)
    ).eval()

    def function(x):
        y = layers(x)
        return F.scaled_dot_product_attention(
            y, y[:, :2], y[:, 2:], is_causal=True, enable_gqa=True
        )

    x = torch.randn(2, 3, 10, 10)
    with torch.set_grad_enabled(has_gradients):
        actual = on_kernels(lambda: compiled(function)(x))
    torch.testing.assert_close(actual, function(x), atol=1e-4, rtol=1e-4)
    (graph,) = (function.graph for function in functions)
    (group,) = groups(graph)
    assert not unfused_kinds(graph)
    for whole in ("batch_norm", "group_norm", "layer_norm", "max_pool2d", "flash_attention"):
        assert any(whole in kind for kind in group_kinds(group)), whole


def test_options_reach_the_fuser():
    blocked = compiled(lambda x: x.sin().cos(), options={"block": {"aten::sin"}})
    on_kernels(lambda: blocked(torch.randn(4)))
    ran = aten_ops_run_by(lambda: blocked(torch.randn(4)))
    assert "aten::sin" in ran and "aten::cos" not in ran


def test_a_graph_that_torchscript_cannot_hold_runs_eagerly_unless_strict():
    def count_up(x):
        return torch.while_loop(lambda x: x.sum() < 5, lambda x: (x + 1,), (x,))[0]

    with pytest.warns(UserWarning, match="while_loop"):
        assert compiled(count_up)(torch.zeros(2)).tolist() == [3, 3]
    torch.compiler.reset()
    with pytest.raises(Exception, match=ConversionError.__name__):
        compiled(count_up, options={"strict": True})(torch.zeros(2))


def test_a_graph_that_is_left_to_eager_is_left_as_it_was():
    def function(x):
        y = F.layer_norm(F.scaled_dot_product_attention(x, x, x), (8,))
        return torch.while_loop(lambda y: y.sum() < 500, lambda y: (y + 1,), (y,))[0]

    x = torch.randn(1, 2, 16, 8)
    with pytest.warns(UserWarning, match="while_loop"):
        torch.testing.assert_close(compiled(function)(x), function(x))


@pytest.mark.parametrize("masking", ["causal", "mask"])
def test_attention_has_eagers_gradients(masking):
    mask = torch.rand(5, 7) > 0.3
    mask[2] = False

    def attend(query, key, value):
        settings = {"is_causal": True} if masking == "causal" else {"attn_mask": mask, "scale": 0.3}
        heads = (tensor.transpose(1, 2) for tensor in (query, key, value))
        output = F.scaled_dot_product_attention(*heads, enable_gqa=True, **settings)
        return output.transpose(1, 2).view(2, 5, -1)

    assert_same_gradients(attend, torch.randn(2, 5, 4, 8), *torch.randn(2, 2, 7, 2, 8).unbind())


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_cross_entropy_has_eagers_gradients(reduction):
    weights = torch.rand(6)

    def loss(logits, labels):
        return F.cross_entropy(logits, labels, weights, ignore_index=2, reduction=reduction)

    assert_same_gradients(loss, torch.randn(5, 6), torch.tensor([0, 2, 5, 2, 1]))


def mlp():
    return nn.Sequential(nn.Linear(16, 32), nn.BatchNorm1d(32), nn.GELU(), nn.Linear(32, 10))


def transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
    return nn.Sequential(
        nn.Unflatten(1, (1, 16)), nn.Conv1d(1, 5, 1), layer, nn.Flatten(), nn.Linear(80, 10)
    )


@pytest.mark.parametrize("make_model", [mlp, transformer])
def test_training_follows_eagers_losses_with_both_directions_compiled(make_model):
    x, labels = torch.randn(12, 16), torch.randint(10, (12,))

    def train(model, run):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        losses = []
        for _ in range(8):
            optimizer.zero_grad()
            losses.append(F.cross_entropy(run(lambda: model(x)), labels))
            run(losses[-1].backward)
            optimizer.step()
        return torch.stack(losses).detach()

    model = make_model()
    twin = copy.deepcopy(model)
    expected = train(model, lambda call: call())
    assert expected[-1] < 0.7 * expected[0]
    torch.testing.assert_close(train(compiled(twin), on_kernels), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(twin.state_dict(), model.state_dict(), atol=1e-4, rtol=1e-4)
