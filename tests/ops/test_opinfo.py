"""PyTorch's own operator samples: a seeded slice, and all of them as a soak test."""

import re
from pathlib import Path

import pytest
import torch

SHARDS = 8


@pytest.fixture(scope="module")
def opinfo():
    import opinfo  # slow to import, so not at collection

    return opinfo


def assert_no_differences(tally):
    print(dict(tally.counts))
    assert tally.differences == []
    assert tally.counts["compiled"] > 5 * tally.counts["fell back"]


def test_a_slice_of_the_samples_agrees(opinfo):
    ops = opinfo.operators(step=5)
    assert len(ops) > 50
    assert_no_differences(opinfo.sweep(ops, [torch.float32, torch.int32], most=1))


@pytest.mark.soak
@pytest.mark.parametrize("shard", range(SHARDS))
def test_every_sample_agrees(opinfo, shard):
    assert_no_differences(opinfo.sweep(opinfo.operators()[shard::SHARDS]))


@pytest.mark.soak
def test_samples_agree_under_autocast(opinfo):
    dtypes = [torch.float32, torch.bfloat16]
    assert_no_differences(opinfo.sweep(opinfo.operators(), dtypes, most=10, autocast=True))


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
