"""Random programs of pointwise ops, views, reductions, products, writes and control flow."""

import os

import pytest
import torch
from hypothesis import HealthCheck, Phase, given, settings

import torch_braid
from checks import assert_agrees, assert_close
from programs import programs


def assert_roughly_close(actual, expected, exact):
    """In a long program rounding errors add up while values cancel. Real faults are far larger."""
    if expected.dtype in (torch.float32, torch.float64):
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True)
    else:
        assert_close(actual, expected, exact)


def agrees(program, plant_a_bug=lambda source: source):
    unfused = torch.jit.CompilationUnit(program.source).program
    candidate = torch_braid.fuse_(torch.jit.CompilationUnit(plant_a_bug(program.source)).program)

    def reference(*inputs):
        with torch.jit.optimized_execution(False):
            return unfused(*inputs)

    for call in program.calls:
        assert_agrees(candidate, reference, *call, close=assert_roughly_close)


def search(test, examples, **options):
    quietly = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    settings(max_examples=examples, **quietly, **options)(given(programs())(test))()


def test_a_seeded_slice_agrees_with_eager():
    search(lambda program: agrees(program), 100, derandomize=True)
    counts = torch_braid.stats()
    assert counts["group_calls"] > 100
    assert counts["kernel_launches"] > 100


@pytest.mark.soak
def test_many_agree_with_eager():
    """`make soak` runs this on four targets."""
    search(lambda program: agrees(program), int(os.environ.get("BRAID_PROGRAMS", 12_500)))


def test_the_check_finds_a_lost_write():
    def lose_writes(source):
        return source.replace(".add_(", ".add(").replace(".neg_(", ".neg(")

    with pytest.raises(AssertionError):
        search(
            lambda program: agrees(program, lose_writes),
            200,
            derandomize=True,
            phases=[Phase.generate],
            report_multiple_bugs=False,
        )
