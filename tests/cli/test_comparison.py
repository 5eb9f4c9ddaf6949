import torch

from torch_braid import torchscript
from torch_braid.cli.comparison import differences


def cancels(x):
    return (x + 4096) - 4096


def judge(candidate):
    x = torch.rand(99)
    return list(differences(candidate, lambda: torchscript.script(cancels), (x,)))


def test_an_answer_nearer_to_float64_than_eagers_passes():
    assert judge(lambda x: x.clone()) == []


def test_an_answer_over_twice_as_far_from_float64_fails():
    (line,) = judge(lambda x: x + 1e-3)
    assert line.startswith("value 0: Mismatched")


def test_a_stray_write_to_an_input_fails():
    (line,) = judge(lambda x: (cancels(x), x.zero_())[0])
    assert line.startswith("value 1: Mismatched")
