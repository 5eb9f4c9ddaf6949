"""torch.compile(backend="braid"), for inference and for training."""

import copy
import importlib.metadata

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_braid
from torch_braid.dynamo.backend import backend
from torch_braid.dynamo.convert import ConversionError


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def compiled(model, **settings):
    return torch.compile(model, backend=backend, fullgraph=True, **settings)


def on_kernels(call):
    """The call's result, which must have come from kernels."""
    torch_braid.reset_stats()
    result = call()
    counters = torch_braid.stats()
    assert counters["kernel_launches"] > 0 and counters["fallback_ops"] == 0, counters
    return result


def aten_ops_run_by(call):
    with torch.profiler.profile() as profile:
        call()
    return {event.name for event in profile.events()}


def assert_same_gradients(function, *inputs):
    inputs = [tensor.requires_grad_(tensor.is_floating_point()) for tensor in inputs]
    sources = [tensor for tensor in inputs if tensor.requires_grad]
    expected = function(*inputs)
    actual = on_kernels(lambda: compiled(function)(*inputs))
    torch.testing.assert_close(actual, expected)
    upstream = torch.randn_like(expected)
    gradients = on_kernels(lambda: torch.autograd.grad(actual, sources, upstream))
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, sources, upstream))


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


@torch.no_grad()
def test_inference_keeps_norms_pooling_and_attention_whole():
    layers = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.MaxPool2d(2), nn.LayerNorm(4)
    ).eval()

    def function(x):
        y = layers(x)
        return F.scaled_dot_product_attention(
            y, y[:, :2], y[:, 2:], is_causal=True, enable_gqa=True
        )

    x = torch.randn(2, 3, 10, 10)
    fused = compiled(function)
    torch.testing.assert_close(on_kernels(lambda: fused(x)), function(x), atol=1e-4, rtol=1e-4)
    assert torch_braid.stats()["group_calls"] == 1
    computing = ("conv", "norm", "pool", "attention", "softmax")
    ran = aten_ops_run_by(lambda: fused(x))
    assert not [op for op in ran if op.startswith("aten::") and any(c in op for c in computing)]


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
