"""PyTorch's own operator samples: a seeded slice, and all of them as a soak test."""

import re
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_map_only

import torch_braid
from checks import assert_shares

SHARDS = 8
# Upper bounds on the share of all cases that each of these fates has.
MOST = {
    "fell back": 0.06,
    "not fused": 0.05,
    "dropped": 0.01,
    "generator failed": 0.001,
    "ran no kernel": 0.001,
    "differed as known": 0.005,
}


@pytest.fixture(scope="module")
def opinfo():
    import opinfo  # slow to import, so not at collection

    return opinfo


def assert_no_differences(tally, most=MOST):
    print(dict(tally.counts), dict(tally.reasons))
    assert tally.differences == []
    assert_shares(tally.counts, least={"compiled": 0.6}, most=most)


def test_a_slice_of_the_samples_agrees(opinfo):
    ops = opinfo.operators(one_in=5)
    assert len(ops) > 50
    tally = opinfo.sweep(ops, [torch.float32, torch.int32], most=1)
    # The samples of `item` and `__rpow__`, which TorchScript cannot express, are 1% of so few.
    assert_no_differences(tally, MOST | {"dropped": 0.015})


@pytest.mark.soak
@pytest.mark.parametrize("shard", range(SHARDS))
def test_every_sample_agrees(opinfo, shard):
    assert_no_differences(opinfo.sweep(opinfo.operators()[shard::SHARDS]))


# Views need no kernel, and an empty tensor that needs a gradient falls back.
MOST_FOR_GRADIENTS = MOST | {"fell back": 0.2, "ran no kernel": 0.2, "dropped": 0.015}


@pytest.mark.parametrize("order", [1, 2])
def test_a_slice_of_the_gradients_agrees(opinfo, order):
    tally = opinfo.sweep(opinfo.operators(one_in=8), [torch.float64], most=1, order=order)
    assert_no_differences(tally, MOST_FOR_GRADIENTS)


@pytest.mark.soak
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("shard", range(SHARDS))
def test_every_gradient_agrees(opinfo, shard, order):
    tally = opinfo.sweep(opinfo.operators()[shard::SHARDS], [torch.float64], most=50, order=order)
    assert_no_differences(tally, MOST_FOR_GRADIENTS)


@pytest.mark.soak
def test_samples_agree_under_autocast(opinfo):
    dtypes = [torch.float32, torch.bfloat16]
    tally = opinfo.sweep(opinfo.operators(), dtypes, most=10, autocast=True)
    assert_no_differences(tally, MOST | {"fell back": 0.1})


class Spoiled:
    """A fused function whose results pass through `spoil`."""

    def __init__(self, function, spoil):
        self.function, self.spoil = torch_braid.fuse_(function), spoil
        self.graph = function.graph

    def __call__(self, *inputs):
        return tree_map_only(torch.Tensor, self.spoil, self.function(*inputs))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("sort", lambda t: t if t.is_floating_point() else t.zero_()),
        ("argsort", torch.Tensor.zero_),
        ("masked.log_softmax", lambda t: t.add_(0.001)),
        ("nn.functional.scaled_dot_product_attention", lambda t: t.add_(0.001)),
    ],
)
def test_a_known_difference_excuses_no_other(opinfo, name, spoil, monkeypatch):
    ops = opinfo.operators(f"^{name}$")
    monkeypatch.setattr(opinfo, "fuse", lambda function: Spoiled(function, spoil))
    assert opinfo.sweep(ops, [torch.float32], most=3).differences


@pytest.mark.parametrize(
    ("fate", "step", "fault"),
    [("not fused", "fuse", lambda function: function), ("dropped", "_is_usable", lambda _: False)],
)
def test_samples_that_are_not_run_count_against_the_sweep(opinfo, fate, step, fault, monkeypatch):
    ops = opinfo.operators("^tril$")
    tally = opinfo.sweep(ops, [torch.float32], most=9)
    assert_no_differences(tally)
    monkeypatch.setattr(opinfo, step, fault)
    tally.counts += opinfo.sweep(ops, [torch.float32], most=2).counts
    with pytest.raises(AssertionError, match=f"too many {fate}"):
        assert_no_differences(tally)


@pytest.mark.skipif(torch.__version__ < "2.15", reason="older torches lack some schemas")
def test_every_entry_of_the_table_names_a_schema():
    page = (Path(__file__).parents[2] / "docs" / "supported-ops.md").read_text()
    listed = {
        (name if "::" in name else f"aten::{name}", overload)
        for name, overloads in re.findall(r"^`(\S+)`(?: \((.*)\))?", page.split("-->")[1], re.M)
        for overload in (overloads or "default").split(", ")
    }
    known = {(s.name, s.overload_name or "default") for s in torch._C._jit_get_all_schemas()}
    assert len(listed) > 500
    assert listed - known == set()
