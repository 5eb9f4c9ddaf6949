"""`precision=` and `calibration=`."""

import copy
import io
import os
import subprocess
import sys

import pytest
import torch
from torch import nn

import models
import torch_braid
from torch_braid import torchscript

INTEGERS = ["int8", "int4"]
TOLERANCES = {"bfloat16": 0.01, "int8": 0.03, "int4": 0.15}


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def error(actual, expected):
    return (actual.float() - expected.float()).norm() / expected.float().norm()


def run_compiled(model, *inputs):
    torch_braid.reset_stats()
    result = model(*inputs)
    assert torch_braid.stats()["kernel_launches"] > 0
    assert torch_braid.stats()["fallback_ops"] == 0
    return result


def saved(module):
    file = io.BytesIO()
    torchscript.save(module, file)
    return file.getvalue()


def mlp():
    return nn.Sequential(nn.Linear(384, 512), nn.GELU(), nn.Linear(512, 384)).eval()


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.body = nn.Embedding(1001, 384), mlp()
        self.head = nn.Linear(384, 1001, bias=False)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        return self.head(self.body(self.table(tokens)))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU(True))
        self.depthwise = nn.Sequential(nn.Conv2d(32, 32, 3, padding=1, groups=32), nn.ReLU6())
        self.mix = nn.Conv2d(32, 32, 1)
        self.rest = nn.Sequential(
            nn.Conv2d(32, 30, 3, padding=1, groups=2), nn.ConvTranspose2d(30, 16, 4, 2, 1)
        )

    def forward(self, image):
        x = self.stem(image)
        return self.rest(self.mix(self.depthwise(x)) + x)


class First(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)[0]


MODELS = {
    "mlp": (mlp, lambda n: torch.randn(n, 384)),
    "odd_sizes": (
        lambda: nn.Sequential(nn.Linear(37, 51), nn.Linear(51, 3)),
        lambda n: torch.randn(2, n, 37),
    ),
    "tied": (Tied, lambda n: torch.randint(1001, (2, n))),
    "convolutions": (Residual, lambda n: torch.randn(2, 3, n + 6, 12)),
    "lstm": (lambda: First(nn.LSTM(48, 64, 2)), lambda n: torch.randn(n, 3, 48)),
}


@pytest.mark.every_target
@pytest.mark.parametrize("precision", [*TOLERANCES, "calibrated"])
@pytest.mark.parametrize("name", MODELS)
def test_the_result_is_near_float32_as_sizes_change(name, precision):
    make_model, make_input = MODELS[name]
    model = make_model().eval()
    calibration = [make_input(40) for _ in range(4)] if precision == "calibrated" else None
    precision = "int8" if calibration else precision
    compiled = torch_braid.compile(
        model, make_input(9), precision=precision, calibration=calibration
    )
    definitions = torch_braid.compile(compiled, only=())
    for size in (1, 40):
        x = make_input(size)
        actual = run_compiled(compiled, x)
        assert 0 < error(actual, model(x)) < TOLERANCES[precision]
        assert error(actual, definitions(x)) < TOLERANCES["int8"]


@pytest.mark.parametrize("name", ["bert", "gpt2", "transformer_encoder", "resnet", "gru"])
def test_library_models_stay_in_one_group(name):
    model, inputs = models.make(name)
    compiled = torch_braid.compile(model, inputs, precision="int8", calibration=[inputs])
    assert 0 < error(run_compiled(compiled, *inputs), model(*inputs)) < 0.08
    assert torch_braid.stats()["group_calls"] == 1


_EXACT_PRODUCTS = """
import torch, torch_braid
torch.manual_seed(0)
for precision in ("int8", "int4"):
    for rows in (1, 15):
        for is_extreme in (False, True):
            # Whole numbers that span each range, so that every scale is 1 and nothing rounds.
            if precision == "int8":
                w = torch.randint(-63, 64, (200, 768)) * (not is_extreme) + 63 * is_extreme
                x = torch.randint(0, 256, (rows, 768)) * (not is_extreme) + 255 * is_extreme
                w[:, :2], x[:, ::64], x[:, 1::64] = 63, 0, 255
            else:
                w = torch.randint(0, 16, (200, 768)) * (not is_extreme) + 15 * is_extreme
                x = torch.randint(-127, 128, (rows, 768)) * (not is_extreme) - 127 * is_extreme
                w[:, ::64], w[:, 1::64], x[:, ::64] = 0, 15, 127
            layer = torch.nn.Linear(768, 200, bias=False).requires_grad_(False)
            layer.weight.copy_(w)
            fast = torch_braid.compile(layer, x.float(), precision=precision, strict=True)
            assert torch.equal(fast(x.float()).long(), x @ w.T), (precision, rows, is_extreme)
a, b = torch.full((7, 999), 127).char(), torch.full((999, 37), -128).char()
assert torch.equal(torch_braid.compile(torch._int_mm, (a, b), strict=True)(a, b), a.int() @ b.int())
"""


@pytest.mark.parametrize(
    ("target", "ways"),
    [
        ("avx512+avx512vnni", "bytes_avx512vnni nibbles_avx512vnni"),
        ("avx2+avxvnni", "bytes_avxvnni nibbles_avxvnni"),
        ("avx512", "pairs_avx512 words_avx512 nibbles_avx512"),
        ("avx2", "pairs_avx2 words_avx2 nibbles_avx2"),
        ("portable", "words nibbles"),
    ],
)
def test_each_path_is_exact_and_never_saturates(target, ways):
    environment = os.environ | {"TORCH_BRAID_TARGET": target, "TORCH_BRAID_LOG": "ir"}
    command = [sys.executable, "-c", _EXACT_PRODUCTS]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr[-400:]
    for way in ways.split():
        assert f"by={way} " in run.stderr


def test_an_outlier_coarsens_only_its_neighbours():
    layer, x = nn.Linear(1536, 64, bias=False), torch.randn(4, 1536)
    layer.weight[:, :192], x[:, 5] = 0, 1e4
    assert error(run_compiled(torch_braid.compile(layer, x, precision="int8"), x), layer(x)) < 0.02


@pytest.mark.parametrize(
    ("precision", "share"), [("bfloat16", 0.51), ("int8", 0.27), ("int4", 0.21)]
)
def test_a_saved_model_is_small_and_gives_the_same_bits(precision, share):
    model, tokens = Tied().eval(), torch.randint(1001, (2, 9))
    compiled = torch_braid.compile(model, tokens, precision=precision)
    assert len(saved(compiled)) < share * sum(weight.nbytes for weight in model.parameters())
    loaded = torchscript.load(io.BytesIO(saved(compiled)))
    assert torch.equal(run_compiled(loaded, tokens), compiled(tokens))


def test_weights_stay_narrow_in_every_group():
    class Split(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = mlp()

        def forward(self, x):
            return self.layers(torch.special.bessel_j0(self.layers(x)))

    x = torch.randn(3, 384)
    report = torch_braid.explain(Split().eval(), x, precision="int8")
    assert [group.kinds.count("braid::dequantize_packed") for group in report.groups] == [2, 2]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_in_half_precision_is_lowered_too(dtype):
    model, tokens = Tied().eval().to(dtype), torch.randint(1001, (2, 9))
    actual = run_compiled(torch_braid.compile(model, tokens, precision="int8"), tokens)
    assert actual.dtype == dtype
    assert error(actual, model(tokens)) < 0.03


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("precision", [*TOLERANCES, "calibrated"])
@pytest.mark.parametrize("name", ["mlp", "convolutions"])
def test_a_nan_reaches_the_result(name, precision, bad):
    make_model, make_input = MODELS[name]
    model, x = make_model().eval(), make_input(9)
    options = (
        {"precision": "int8", "calibration": [x]}
        if precision == "calibrated"
        else {"precision": precision}
    )
    compiled = torch_braid.compile(model, x, **options)
    x.view(-1)[5] = bad
    actual, expected = compiled(x), model(x)
    assert expected.isnan().any()
    assert actual[expected.isnan()].isnan().all()
    assert actual[1:].isfinite().all()


def test_a_weight_that_is_not_finite_stays_in_floats():
    model, x = mlp(), torch.randn(3, 384)
    model[2].weight[7, 3] = torch.nan
    for precision in INTEGERS:
        actual = run_compiled(torch_braid.compile(model, x, precision=precision), x)
        assert torch.equal(actual.isnan(), model(x).isnan())


def formats(report):
    return {layer.name: (layer.weights, layer.inputs) for layer in report.layers}


def test_explain_shows_each_layers_format_and_error():
    model, tokens = Tied().eval(), torch.randint(1001, (2, 9))
    report = torch_braid.explain(model, tokens, precision="int4", keep_float32=["body.2"])
    assert formats(report) == {
        "table": ("int8", "as they come"),
        "body.0": ("int4", "as they come"),
        "body.2": ("float32", "floats"),
    }
    errors = {layer.name: layer.error for layer in report.layers}
    assert 0.002 < errors["table"] < 0.02 < errors["body.0"] < 0.12
    assert errors["body.2"] is None
    assert f"{errors['body.0']:.2%}" in repr(report)
    assert torch_braid.explain(model, tokens).layers == []


@pytest.mark.parametrize("form", ["module", "script", "export"])
def test_layers_are_kept_in_float32_by_name(form):
    model, x = mlp(), torch.randn(3, 384)
    source = {
        "module": model,
        "script": torchscript.script(model),
        "export": torch.export.export(model, (x,)),
    }[form]
    compiled = torch_braid.compile(source, x, precision="int4", keep_float32=["0", "2.w*"])
    torch.testing.assert_close(run_compiled(compiled, x), model(x))


def test_calibration_takes_each_form_of_example_and_changes_nothing():
    model, x = Residual().eval(), torch.randn(2, 3, 12, 12)
    before = copy.deepcopy(model.state_dict())
    examples = iter([x, (x * 2,), [x[:1]], {"image": x}])
    report = torch_braid.explain(model, x, precision="int8", calibration=examples)
    assert formats(report)["depthwise.0"] == ("int8", "calibrated")
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_accelerate_lowers_and_sees_a_write_to_a_weight():
    model, x = mlp(), torch.randn(3, 384)
    twin = copy.deepcopy(model)
    torch_braid.accelerate(model, precision="int8", strict=True)
    for _ in range(2):
        first = model(x)
        assert torch.equal(run_compiled(model, x), first)
        assert 1e-3 < error(first, twin(x)) < 0.03
        for each in (model, twin):
            each[0].weight.neg_()
    assert all(0 < layer.error < 0.03 for layer in torch_braid.explain(model, x).layers)
    assert torch.equal(torch_braid.restore(model)(x), twin(x))


def test_accelerate_takes_calibration():
    model, x = Residual().eval(), torch.randn(2, 3, 12, 12)
    expected = model(x)
    torch_braid.accelerate(model, precision="int8", calibration=[x], keep_float32=["rest"])
    model(x)
    assert error(run_compiled(model, x), expected) < 0.03
    found = formats(torch_braid.explain(model, x))
    assert (found["mix"], found["rest.0"]) == (("int8", "calibrated"), ("float32", "floats"))


_X = torch.ones(3, 384)


@pytest.mark.parametrize(
    "entry", [lambda m, **o: torch_braid.compile(m, _X, **o), torch_braid.accelerate]
)
@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"precision": "int9"}, ValueError, "must be 'bfloat16', 'int8' or 'int4', but is 'int9'"),
        ({"precision": torch.int8}, TypeError, "precision must be a string"),
        ({"calibration": []}, ValueError, "calibration has no examples"),
        ({"calibration": _X}, TypeError, "iterable of examples"),
        ({"calibration": [_X, 3]}, TypeError, r"calibration\[1\] must be a tensor"),
        ({"calibration": [_X * torch.nan]}, ValueError, r"calibration\[0\] is not finite"),
        (
            {"calibration": [_X * torch.inf]},
            ValueError,
            "an infinity reaches the layer of 0.weight",
        ),
        ({"calibration": [_X, _X[:, :9]]}, ValueError, r"rejects calibration\[1\]"),
        ({"precision": None, "calibration": [_X]}, ValueError, "needs a precision of 'int8'"),
        ({"precision": None, "keep_float32": ["0"]}, ValueError, "keep_float32 needs a precision"),
        ({"keep_float32": ["head"]}, ValueError, "has no layer 'head'"),
    ],
)
def test_bad_options_are_named(entry, options, kind, message):
    model = mlp()
    expected = model(_X)
    with pytest.raises(kind, match=message):
        entry(model, **{"precision": "int8"} | options)
    assert torch.equal(model(_X), expected)


def test_weights_that_are_not_frozen_are_refused():
    with pytest.raises(ValueError, match="precision needs frozen weights"):
        torch_braid.fuse_(torchscript.script(mlp()), precision="int8")
    with pytest.raises(Exception, match="precision needs frozen weights"):
        torch.compile(mlp(), backend="braid", options={"precision": "int8"})(_X)
    frozen = torchscript.freeze(torchscript.script(model := mlp()))
    assert (
        1e-3
        < error(run_compiled(torch_braid.fuse_(frozen, precision="int8"), _X), model(_X))
        < 0.03
    )
