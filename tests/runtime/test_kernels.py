"""Which kernels a model becomes, and what the faster algorithms must not cost."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

import torch_braid
from checks import check, fused
from models import make


def kernels_named(report, word):
    return [kernel for kernel in report.kernels if word in kernel.name]


def replaced_by(report, kernel):
    nodes = torch_braid.unfused_nodes(report.graph, kernel.inputs, kernel.outputs)
    return {node.kind().removeprefix("aten::") for node in nodes}


def test_each_layer_has_one_attention_kernel_and_two_for_its_norms():
    report = torch_braid.explain(*make("bert"))
    attention = [kernel for kernel in report.kernels if kernel.name == "attention"]
    assert len(attention) == 2
    assert "scaled_dot_product_attention" in replaced_by(report, attention[0])
    assert "linear" not in replaced_by(report, attention[0])
    norms = kernels_named(report, "layer_norm")
    assert len(norms) == 1 + 2 * 2
    assert replaced_by(report, norms[-1]) - {"prim::ListConstruct", "dropout"} == {
        "add",
        "layer_norm",
    }


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_attention_written_out_is_one_kernel(dtype):
    def attend(q, k, v, hidden):
        scores = (q @ k.transpose(-1, -2) / 4).masked_fill(hidden, -1e4)
        return scores.float().softmax(-1).type_as(q) @ v

    inputs = (*(randn(2, 3, 21, 16).to(dtype) for _ in range(3)), randn(21, 21) > 1)
    check(attend, *inputs)
    assert [kernel.name for kernel in torch_braid.explain(attend, inputs).kernels] == ["attention"]


class Projections(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = nn.Linear(24, 32), nn.Linear(24, 8, bias=False), nn.Linear(24, 8)

    def forward(self, x):
        return self.q(x), self.k(x), self.v(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_merged_projections_keep_every_bit(dtype):
    model, rows = Projections().to(dtype).eval(), torch.eye(24, dtype=dtype)
    for merged, separate in zip(check(model, rows, mode="compile")(rows), model(rows), strict=True):
        assert torch.equal(merged, separate)


@pytest.mark.every_target
@pytest.mark.parametrize(
    ("rows", "depth"), [(1, 128), (1, 1024), (4, 1024), (12, 4096), (64, 4096)]
)
def test_long_products_are_as_accurate_as_eager(rows, depth):
    layer = nn.Linear(depth, 512).eval()
    nn.init.normal_(layer.weight)
    check(layer, randn(rows, depth) * 3, mode="compile")


@pytest.mark.every_target
@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize("winograd", [False, True])
def test_a_nan_or_an_infinity_reaches_only_its_own_windows(averaged, winograd):
    model = nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.AvgPool2d(5 if averaged else 1))
    image = randn(1, 32, 20, 20)
    image[0, 3, 2, 2], image[0, 5, 12, 17] = float("nan"), float("inf")
    check(model.eval(), image, mode="compile", winograd=winograd)


def test_attention_over_a_long_sequence_is_exact_where_it_skips_keys():
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    check(attend, randn(1, 4, 333, 16), randn(1, 2, 333, 16), randn(1, 2, 333, 16))


SERVE_LENGTHS = """
import torch, torch_braid, models
model = models.hugging_face("BertModel", hidden_size=96, intermediate_size=192, num_hidden_layers=1)
model = models.FirstOutput(model, "input_ids", "attention_mask").eval()
tokens = lambda length: [torch.ones(1, length, dtype=torch.int64) for _ in range(2)]
compiled = torch_braid.compile(model, tokens(20))
for lengths in ([20], range(1, 201)):
    for length in lengths:
        compiled(*tokens(length))
    print(torch_braid.stats()["kernels_compiled"])
"""


def test_two_hundred_lengths_need_few_more_kernels():
    """In a process of its own, since earlier tests leave kernels behind."""
    output = subprocess.check_output(
        [sys.executable, "-c", SERVE_LENGTHS], cwd=Path(__file__).parents[1] / "support"
    )
    first, every = map(int, output.split())
    assert 0 < first < every <= first + 28


def test_the_parts_of_a_fused_encoder_layer_are_named():
    layer = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True).eval()
    report = torch_braid.explain(layer, randn(2, 9, 32))
    assert len(kernels_named(report, "attention")) == 1
    assert len(kernels_named(report, "layer_norm")) == 2


@pytest.mark.parametrize("first_freed", [0, 1])
def test_each_result_returns_to_its_own_memory(first_freed):
    """If they swapped, each thread would write to what is in another core's cache."""

    def f(x, y):
        return x + 1, y * 2

    inputs = torch.randn(300, 301), torch.randn(300, 301)
    program, addresses = fused(f, *inputs, strict=True), []
    for _ in range(4):
        results = list(program(*inputs))
        assert all(map(torch.equal, results, f(*inputs)))
        addresses.append([result.data_ptr() for result in results])
        del results[first_freed], results
    assert addresses[1] == addresses[2] == addresses[3]
    assert torch_braid.stats()["kernel_launches"] == 4
