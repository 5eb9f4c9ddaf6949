"""Random scripted programs, full of writes and unfused ops, keep their meaning when reordered."""

import random

import pytest
import torch

import torch_braid
from checks import assert_agrees

STATEMENTS = [
    "{new} = {a} + {b}",
    "{new} = {a} - {b}",
    "{new} = {a}.t()",
    "{new} = {a}.contiguous()",
    "{new} = {a}.to({b}.dtype)",
    "{new} = torch.cat([{a}, {b}])[1:4]",
    "{new} = items[-1]",
    "{new} = {a} * len(items)",
    "{new} = {a} if {a}.size(0) > 2 else {b}",
    "{new} = {a} if bool({b}.sum() > 0) else {b}",
    "{a}.add_(1)",
    "{a}.sub_(2)",
    "{a}[0].neg_()",
    "{a}.add_({b} * 1)",
    "items.append({a})",
    "items[0].add_(3)",
    "items[0] = {a}",
    "if bool({a}.sum() > 0):\n    {b}.add_({a} - 1)",
    "for i in range(2):\n    items.append({a} + i)",
    "for i in range(x.size(0)):\n    {a}[i].add_({b}.sum())",
]


def random_source(generator):
    names, lines = ["x", "y"], ["def f(x, y):", "items = [x + 1]"]
    for step in range(generator.randint(4, 14)):
        statement = generator.choice(STATEMENTS)
        a, b = generator.choices(names[-5:], k=2)
        lines.append(statement.format(new=f"v{step}", a=a, b=b))
        names += [f"v{step}"] * ("{new}" in statement)
    lines.append(f"return {', '.join(generator.sample(names, 2))}, {names[-1]}, items[-1]")
    return "\n  ".join(lines) + "\n"


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.soak)])
def test_random_programs_agree_with_eager(count):
    generator = random.Random(count)
    for _ in range(count):
        source, namespace = random_source(generator), {"torch": torch}
        exec(source, namespace)
        function = torch._C.CompilationUnit(source).f
        torch_braid.fuse_(function, block={"aten::sub", "aten::sub_"})
        x, y = torch.randint(-9, 9, (2, 3, 3)).unbind()
        for inputs in ((x, y), (x, x)):
            try:
                assert not assert_agrees(function, namespace["f"], *inputs).error
            except Exception as error:
                raise AssertionError(source) from error
    assert torch_braid.stats()["kernel_launches"] > count
