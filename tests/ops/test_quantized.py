"""Models that come quantised: torch.ao, torchao and PT2E. Each is compared with its own eager."""

import copy

import pytest
import torch
from torch import nn
from torch.ao import quantization as ao
from torch.ao.quantization import quantize_fx
from torch.nn import functional as F

import torch_braid
from checks import assert_same_layout, reloaded, unfused_kinds
from torch_braid import torchscript

pytestmark = pytest.mark.filterwarnings("ignore")
Q = torch.ops.quantized
STEP = 0.04


@pytest.fixture(autouse=True)
def without_gradients():
    # Where the default engine turns to AMX, its grouped and transposed convolutions are wrong.
    engine, torch.backends.quantized.engine = torch.backends.quantized.engine, "fbgemm"
    with torch.no_grad():
        yield
    torch.backends.quantized.engine = engine


def run_whole(compiled, *inputs):
    torch_braid.reset_stats()
    result = compiled(*inputs)
    counts = torch_braid.stats()
    assert counts["kernel_launches"] > 0
    assert (counts["group_calls"], counts["fallback_ops"]) == (1, 0)
    return result


def compile_whole(model, *inputs):
    compiled = torch_braid.compile(model, inputs)
    assert not [kind for kind in unfused_kinds(compiled.graph) if "quant" in kind]
    return compiled


def error(actual, expected):
    return (actual - expected).norm() / expected.norm()


def q(x, scale=STEP, zero_point=64, dtype=torch.quint8):
    # Seven bits, or eager's own sums would saturate on a CPU without VNNI.
    return torch.quantize_per_tensor(x.clamp(-2.5, 2.5), scale, zero_point, dtype)


def q_weight(w, by_channel=True):
    if not by_channel:
        return torch.quantize_per_tensor(w, 0.01, 0, torch.qint8)
    scales = w.flatten(1).abs().amax(1).double() / 127
    return torch.quantize_per_channel(w, scales, torch.zeros(len(w)).long(), 0, torch.qint8)


_MEAN, _VARIANCE, _GAIN, _SHIFT = (torch.rand(8) + 0.5 for _ in range(4))
_IMAGE, _VOLUME = (2, 8, 9, 7), (2, 8, 4, 5, 3)
_NORM = (_GAIN, _SHIFT, _MEAN, _VARIANCE, 1e-5, STEP, 60)

OPS = {
    "round_trip": lambda x: q(x),
    "signed": lambda x: q(x, zero_point=-3, dtype=torch.qint8),
    "per_channel": lambda x: torch.quantize_per_channel(
        x, _GAIN / 50, torch.arange(8) + 99, 1, torch.quint8
    ),
    "add": lambda x: Q.add(q(x), q(x.flip(0), 0.03, 90), STEP, 100),
    "add_relu": lambda x: Q.add_relu(q(x), q(x.flip(0)), STEP, 10),
    "mul": lambda x: Q.mul(q(x), q(x.flip(0)), STEP, 120),
    "mul_scalar": lambda x: Q.mul_scalar(q(x), 0.5),
    "mul_negative_scalar": lambda x: Q.mul_scalar(q(x), -0.75),
    "add_scalar": lambda x: Q.add_scalar(q(x), 1.0),
    "add_large_scalar": lambda x: Q.add_scalar(q(x, 0.02), 3.0),
    "cat": lambda x: Q.cat([q(x), q(x, 0.03, 100)], 1, STEP, 70),
    "aten_cat": lambda x: torch.cat([q(x), q(x * 2)], 2),
    "batch_norm2d": lambda x: Q.batch_norm2d(q(x), *_NORM),
    "batch_norm3d_relu": lambda x: Q.batch_norm3d_relu(q(x[..., None]), *_NORM),
    "layer_norm": lambda x: Q.layer_norm(q(x), [7], _GAIN[:7], _SHIFT[:7], 1e-5, STEP, 100),
    "group_norm": lambda x: Q.group_norm(q(x), 2, _GAIN, _SHIFT, 1e-5, STEP, 100),
    "instance_norm": lambda x: Q.instance_norm(q(x), _GAIN, _SHIFT, 1e-5, STEP, 100),
    "relu": lambda x: F.relu(q(x)),
    "relu_": lambda x: F.relu(q(x).view(2, -1), inplace=True),
    "relu6": lambda x: Q.relu6(q(x)),
    "hardtanh": lambda x: F.hardtanh(q(x)),
    "leaky_relu": lambda x: Q.leaky_relu(q(x), 0.1, False, STEP, 20),
    "hardswish": lambda x: Q.hardswish(q(x), STEP, 20),
    "elu": lambda x: Q.elu(q(x), STEP, 40),
    "gelu": lambda x: F.gelu(q(x)),
    "sigmoid": lambda x: torch.sigmoid(q(x)),
    "hardsigmoid": lambda x: F.hardsigmoid(q(x)),
    "tanh": lambda x: torch.tanh(q(x)),
    "softmax": lambda x: Q.softmax(q(x), 1, 1 / 256, 0),
    "max_pool2d": lambda x: F.max_pool2d(q(x), 3, 2, 1),
    "avg_pool2d": lambda x: F.avg_pool2d(q(x), 3, 2, 1),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(q(x), 2),
    "avg_pool3d": lambda x: F.avg_pool3d(q(x)[None], 2),
    "mean": lambda x: q(x).mean((2, 3)),
    "nearest": lambda x: F.interpolate(q(x), scale_factor=2),
    "views": lambda x: q(x).permute(0, 2, 3, 1).reshape(2, -1).chunk(2, 1)[1],
    "matmul": lambda x: Q.matmul(q(x), q(x).transpose(2, 3), 0.1, 128),
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_is_within_a_step_of_eager(name):
    x = torch.randn(_IMAGE)
    expected = OPS[name](x)
    step = expected.q_per_channel_scales().max() if name == "per_channel" else expected.q_scale()
    actual = run_whole(compile_whole(lambda x: OPS[name](x).dequantize(), x), x)
    torch.testing.assert_close(actual, expected.dequantize(), rtol=0, atol=1.001 * step)
    assert (actual - expected.dequantize()).abs().mean() < step / 5


LAYERS = {
    "linear": (lambda: nn.Linear(70, 130), (3, 5, 70)),
    "packed_linear": (lambda: nn.Linear(64, 128), (1, 64)),
    "conv1d": (lambda: nn.Conv1d(8, 20, 3, 2, 1), (2, 8, 21)),
    "conv2d": (lambda: nn.Conv2d(3, 24, 3, padding=2, dilation=2), (2, 3, 9, 7)),
    "grouped": (lambda: nn.Conv2d(18, 36, 3, padding=1, groups=2), (1, 18, 9, 7)),
    "depthwise": (lambda: nn.Conv2d(40, 40, 3, 2, 1, groups=40), (2, 40, 9, 7)),
    "conv3d": (lambda: nn.Conv3d(8, 16, 3, padding=1), _VOLUME),
    "transposed": (lambda: nn.ConvTranspose2d(8, 16, 4, 2, 1), _IMAGE),
}


def statically_quantized(model, *examples, config=None):
    wrapped = ao.QuantWrapper(model).eval()
    wrapped.qconfig = config or ao.get_default_qconfig()
    ao.prepare(wrapped, inplace=True)
    for example in examples:
        wrapped(example)
    return ao.convert(wrapped)


@pytest.mark.every_target
@pytest.mark.parametrize("name", LAYERS)
def test_a_static_layer_is_within_a_step_of_eager(name):
    make, shape = LAYERS[name]
    x = torch.randn(shape)
    config = ao.default_qconfig if name == "transposed" else None
    model = statically_quantized(make(), x, config=config)
    actual = run_whole(compile_whole(model, x), x)
    torch.testing.assert_close(actual, model(x), rtol=0, atol=1.001 * model.module.scale)
    assert (actual != model(x)).float().mean() < 0.01
    if len(shape) > 3:
        assert_same_layout(actual, model(x))


@pytest.mark.parametrize("by_channel", [False, True])
def test_a_graph_may_pack_its_own_weights(by_channel):
    def layers(x, w, v, bias):
        packed = Q.conv2d_prepack(q_weight(w, by_channel), bias, [1, 1], [1, 1], [1, 1], 1)
        y = Q.conv2d_relu(q(x), packed, STEP, 0)
        return Q.linear(y, Q.linear_prepack(q_weight(v, by_channel), None), STEP, 99).dequantize()

    inputs = (
        torch.randn(_IMAGE),
        torch.randn(16, 8, 3, 3) / 9,
        torch.randn(5, 7) / 3,
        torch.randn(16) / 4,
    )
    actual = run_whole(compile_whole(layers, *inputs), *inputs)
    torch.testing.assert_close(actual, layers(*inputs), rtol=0, atol=1.001 * STEP)


def small_resnet():
    from torchvision.models import resnet

    x = torch.randn(2, 3, 32, 32)
    model = resnet.ResNet(resnet.BasicBlock, [1, 1, 1, 1], num_classes=10).eval()
    observed = quantize_fx.prepare_fx(model, ao.get_default_qconfig_mapping(), (x,))
    observed(x)
    return quantize_fx.convert_fx(observed), x


ENTRIES = {
    "module": lambda model, x: compile_whole(model, x),
    "traced_file": lambda model, x: compile_whole(reloaded(torchscript.trace(model, x)), x),
    "scripted_file": lambda model, x: compile_whole(reloaded(torchscript.script(model)), x),
    "frozen": lambda model, x: compile_whole(torchscript.freeze(torchscript.script(model)), x),
    "saved": lambda model, x: reloaded(torch_braid.compile(model, x)),
    "accelerate": lambda model, x: torch_braid.accelerate(copy.deepcopy(model), strict=True),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_static_model_runs_whole(entry):
    model, x = small_resnet()
    fast = ENTRIES[entry](model, x)
    for batch in (x, x[:1]):
        fast(batch)
        assert error(run_whole(fast, batch), model(batch)) < 0.03


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        result = self.layer(x)
        return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("entry", ["module", "traced_file", "saved", "accelerate"])
@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_dynamic_linear_layers_round_as_eager_does(entry, dtype):
    model = ao.quantize_dynamic(nn.Sequential(nn.Linear(64, 128)).eval(), dtype=dtype)
    x = torch.randn(2, 9, 64)
    fast = ENTRIES[entry](model, x)
    for batch in (x, x[:1] * 1e-4, torch.zeros(2, 9, 64)):
        fast(batch)
        assert error(run_whole(fast, batch), model(batch)) < 1e-3


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(32, 48, 2, bidirectional=True),
        lambda: nn.GRU(32, 48, batch_first=True),
        lambda: nn.LSTMCell(32, 48),
        lambda: nn.GRUCell(32, 48),
        lambda: nn.RNNCell(32, 48),
    ],
)
def test_dynamic_recurrent_layers_are_no_further_from_floats_than_eager(make):
    floats = Recurrent(make()).eval()
    model = ao.quantize_dynamic(floats)
    x = torch.randn(5, 32) if isinstance(floats.layer, nn.RNNCellBase) else torch.randn(9, 3, 32)
    actual = run_whole(compile_whole(model, x), x)
    assert error(actual, model(x)) < 0.03
    assert error(actual, floats(x)) <= error(model(x), floats(x))


@pytest.mark.parametrize("bits", ["byte", "4bit"])
def test_embedding_bags(bits):
    table = getattr(Q, f"embedding_bag_{bits}_prepack")(torch.randn(50, 24))
    look_up = getattr(Q, f"embedding_bag_{bits}_rowwise_offsets")

    def bags(table, indices, offsets, weights):
        return look_up(
            table, indices, offsets, per_sample_weights=weights, include_last_offset=True
        )

    inputs = table, torch.randint(50, (12,)), torch.tensor([0, 3, 3, 12]), torch.randn(12)
    torch.testing.assert_close(run_whole(compile_whole(bags, *inputs), *inputs), bags(*inputs))


@pytest.mark.parametrize(
    ("make", "config"),
    [
        (nn.Embedding, ao.float_qparams_weight_only_qconfig),
        (nn.EmbeddingBag, ao.float_qparams_weight_only_qconfig),
        (nn.EmbeddingBag, ao.float_qparams_weight_only_qconfig_4bit),
    ],
)
def test_embedding_modules(make, config):
    model = ao.quantize_dynamic(nn.Sequential(make(50, 24)).eval(), {make: config})
    indices = torch.randint(50, (4, 6))
    actual = run_whole(compile_whole(model, indices), indices)
    torch.testing.assert_close(actual, model(indices), rtol=0, atol=1e-2)


def test_an_op_with_no_translation_gets_a_quantised_tensor():
    def program(x):
        y = Q.add(q(x), q(x), STEP, 128)
        return y, Q.mul(y, y, STEP, 0).sort(1)[0].dequantize()

    x = torch.randn(_IMAGE)
    (y, sorted_squares), expected = torch_braid.compile(program, x)(x), program(x)
    assert torch_braid.stats()["kernel_launches"] > 0
    assert torch.equal(y, expected[0])
    torch.testing.assert_close(sorted_squares, expected[1], rtol=0, atol=1.001 * STEP)


def test_a_write_that_has_no_translation_leaves_the_graph_as_it_is():
    def program(x):
        y = q(x)
        y[0].fill_(1.0)
        return y.dequantize()

    x = torch.randn(_IMAGE)
    assert torch.equal(torch_braid.compile(program, x)(x), program(x))


def torchao_model(name):
    from torchao import quantization as tq

    by_group = (torch.int4, tq.PerGroup(32))
    configs = {
        "weights": tq.Int8WeightOnlyConfig(),
        "dynamic": tq.Int8DynamicActivationInt8WeightConfig(),
        "grouped_weights": tq.IntxWeightOnlyConfig(*by_group),
        "asymmetric_weights": tq.IntxWeightOnlyConfig(*by_group, tq.MappingType.ASYMMETRIC),
        "grouped_dynamic": tq.Int8DynamicActivationIntxWeightConfig(*by_group),
    }
    model = nn.Sequential(nn.Linear(128, 70)).eval()
    tq.quantize_(model, configs[name])
    return model


@pytest.mark.parametrize("entry", ["module", "saved", "accelerate", "exported"])
@pytest.mark.parametrize(
    "name", ["weights", "dynamic", "grouped_weights", "asymmetric_weights", "grouped_dynamic"]
)
def test_torchao_tensors(name, entry):
    model, x = torchao_model(name), torch.randn(2, 3, 128)
    if entry == "exported":
        fast, batches = compile_whole(torch.export.export(model, (x,)), x), [x]
    else:
        fast, batches = ENTRIES[entry](model, x), [x, torch.randn(2, 40, 128)]
    for batch in batches:
        fast(batch)
        assert error(run_whole(fast, batch), model(batch)) < 1e-3


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_pt2e_graphs(is_dynamic):
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    model = nn.Sequential(
        nn.Conv2d(8, 32, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32 * 35, 40)
    ).eval()
    x = torch.randn(_IMAGE)
    config = x86.get_default_x86_inductor_quantization_config(is_dynamic=is_dynamic)
    observed = quantize_pt2e.prepare_pt2e(
        torch.export.export(model, (x,)).module(), x86.X86InductorQuantizer().set_global(config)
    )
    observed(x)
    converted = quantize_pt2e.convert_pt2e(observed)
    compiled = compile_whole(torch.export.export(converted, (x,)), x)
    assert error(run_whole(compiled, x), converted(x)) < 2e-3
    assert "int8" in {layer.weights for layer in torch_braid.explain(compiled, x).layers}
    assert error(run_whole(compile_whole(converted, x), x), converted(x)) < 2e-3


@pytest.mark.every_target
@pytest.mark.parametrize("rows", [1, 7, 50])
def test_int_mm_is_exact_at_the_extremes(rows):
    for fill in (
        lambda *shape: torch.randint(-128, 128, shape),
        lambda *shape: torch.full(shape, -128),
    ):
        a, b = fill(rows, 2051).char(), fill(2051, 37).char()
        actual = run_whole(compile_whole(torch._int_mm, a, b), a, b)
        assert torch.equal(actual, a.int() @ b.int())
