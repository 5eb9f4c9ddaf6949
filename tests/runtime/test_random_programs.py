"""Random programs of pointwise ops, views, reductions, products, writes and control flow."""

import os
from collections import Counter

import pytest
from torch.utils._python_dispatch import BaseTorchDispatchMode

import torch_braid
from checks import assert_shares, fate_of_call, unoptimized
from gradients import differentiated, is_real
from program_builder import check_programs
from programs import draw_program
from torch_braid.tracing import copy_tensors

SLICE = range(100)


def braid(program):
    return torch_braid.fuse_(program.scripted())


def fates(program, fuse=braid):
    candidate, reference = fuse(program), unoptimized(program.scripted())
    return Counter(fate_of_call(candidate, reference, *call) for call in program.calls)


def assert_mostly_compiled(counts):
    print(dict(counts))
    assert_shares(counts, least={"compiled": 0.8}, most={"fell back": 0.05})


def test_a_seeded_slice_agrees_with_eager():
    assert_mostly_compiled(check_programs(draw_program, fates, SLICE))


@pytest.mark.soak
def test_many_agree_with_eager():
    """`make soak` runs this on four targets."""
    seeds = range(SLICE.stop, SLICE.stop + int(os.environ.get("BRAID_PROGRAMS", 12_500)))
    assert_mostly_compiled(check_programs(draw_program, fates, seeds))


def fates_of_gradients(program, order):
    reference = differentiated(unoptimized(program.scripted()), order)
    candidate = differentiated(braid(program), order)
    counts = Counter()
    for call in program.calls:
        # Eager's gradient at a NaN differs between its vector loops and their tails.
        call = [x.nan_to_num(0, 2, -2).float() if is_real(x) else x for x in call]
        try:
            reference(*copy_tensors(call))
        except RuntimeError:  # such as a write to a tensor that a derivative reads
            counts["has no gradient"] += 1
        else:
            counts[fate_of_call(candidate, reference, *call)] += 1
    return counts


@pytest.mark.parametrize(
    ("order", "seeds"),
    [(1, SLICE), (2, SLICE[:25]), pytest.param(1, range(100, 3000), marks=pytest.mark.soak)],
)
def test_their_gradients_agree_with_eager(order, seeds):
    counts = check_programs(draw_program, lambda p: fates_of_gradients(p, order), seeds)
    print(dict(counts))
    assert_shares(counts, least={"compiled" if order == 1 else "fell back": 0.3})


def loses_writes(program):
    return braid(program.rewritten(r"\.(\w+_)\(", r".clone().\1("))


def is_off_in_the_fourth_digit(program):
    return braid(program.rewritten(r"\.(tanh|sigmoid)\(\)", r"\g<0>.mul(1.0002)"))


@pytest.mark.parametrize("fault", [loses_writes, is_off_in_the_fourth_digit])
def test_a_planted_fault_is_found_and_reduced(fault):
    with pytest.raises(AssertionError, match="reduces to") as failure:
        check_programs(draw_program, lambda program: fates(program, fault), SLICE)
    assert str(failure.value).count(" = ") <= 2


def test_right_answers_from_the_fallback_do_not_pass():
    def falls_back(program):
        fused = braid(program)

        def call(*inputs):
            with BaseTorchDispatchMode():
                return fused(*inputs)

        return call

    counts = check_programs(draw_program, lambda program: fates(program, falls_back), range(5))
    with pytest.raises(AssertionError, match="too few compiled"):
        assert_mostly_compiled(counts)
