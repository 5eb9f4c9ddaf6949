"""One compiled random program at many sizes: each call agrees with eager, whatever came before."""

import os
from collections import Counter

import pytest
import torch

import torch_braid
from checks import assert_agrees, assert_same_bits, assert_shares, fate_of_call, unoptimized
from program_builder import Program, check_programs
from sized_programs import draw_sized_program
from torch_braid.tracing import copy_tensors

SLICE = range(20)

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


def with_noise(call):
    """Sums of the programs' integers are exact in any order, so they hide a change of order."""
    noisy = copy_tensors(call)
    generator = torch.Generator().manual_seed(0)
    for tensor in noisy[:3]:
        tensor += torch.rand(tensor.shape, generator=generator)
    return noisy


def fates(program, script, fuse=torch_braid.compile):
    forwards, backwards = fuse(script(program)), fuse(script(program))
    reference = unoptimized(script(program))
    counts = Counter(fate_of_call(forwards, reference, *call) for call in program.calls)
    for call in reversed(program.calls):
        assert_agrees(backwards, forwards, *with_noise(call), close=assert_same_bits)
    return counts


def check_seeds(seeds, traced):
    script = Program.traced if traced else Program.scripted
    counts = check_programs(
        lambda seed: draw_sized_program(seed, traced), lambda program: fates(program, script), seeds
    )
    print(dict(counts))
    assert_shares(counts, least={"compiled": 0.7}, most={"fell back": 0.02})


@pytest.mark.parametrize("traced", [False, True])
def test_a_seeded_slice_agrees_with_eager(traced):
    check_seeds(SLICE, traced)


@pytest.mark.soak
@pytest.mark.parametrize("traced", [False, True])
def test_many_agree_with_eager(traced):
    count = int(os.environ.get("BRAID_PROGRAMS", 12_500)) // 10
    check_seeds(range(SLICE.stop, SLICE.stop + count), traced)


def test_a_plan_that_is_used_for_another_integer_is_found():
    def keeps_the_first_integers(function):
        fused, first = torch_braid.compile(function), {}

        def call(*inputs):
            shapes = tuple(tensor.shape for tensor in inputs[:3])
            return fused(*inputs[:3], *first.setdefault(shapes, inputs[3:]))

        return call

    with pytest.raises(AssertionError):
        for seed in SLICE:
            fates(draw_sized_program(seed), Program.scripted, keeps_the_first_integers)


def test_bits_that_depend_on_the_earlier_calls_are_found():
    def sums_in_blocks_of_the_first_length(function):
        fused, lengths = torch_braid.compile(function), []

        def call(x, *others):
            lengths.append(len(x))
            return (sum(fused(block, *others)[0] for block in x.split(lengths[0])),)

        return call

    calls = [(*torch.ones(3, length, 9).unbind(), 0, 0) for length in (100, 7)]
    program = Program(["v0", "v1", "v2", "n: int", "m: int"], {"v3": "v0.sum(0)"}, calls)
    with pytest.raises(AssertionError, match="the bits differ"):
        fates(program, Program.scripted, sums_in_blocks_of_the_first_length)
