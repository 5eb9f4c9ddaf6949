import pytest
import torch

from torch_braid.cli.errors import UsageError
from torch_braid.cli.specs import join_split_specs, tensor_from_spec


def make(spec):
    return tensor_from_spec(spec, torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "spec",
    [
        "float32[1,3,24]",
        "1x3x24",
        "1X3X24",
        " 1 x 3 x 24 ",
        "1×3×24",
        "1,3,24",
        "FLOAT32 [ 1, 3, 24 ]",
        "torch.Float(1, 3, 24,)",
        "[1 3 24]",
        "f32:1x3x24",
        "fp32 1x3x24",
        "\ufefffloat32[1,\u00a03,24]\r",
    ],
)
def test_every_spelling_gives_the_same_tensor(spec):
    expected = torch.randn(1, 3, 24, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(make(spec), expected, rtol=0, atol=0)


def test_values_follow_the_dtype_or_the_spec():
    assert make("long[99]").unique().tolist() == [0, 1]
    assert make("int64[99]=5:8").unique().tolist() == [5, 6, 7]
    assert make("bool[2]=1").tolist() == [True, True]
    assert make("bf16[]=-2.5").item() == -2.5
    assert make("uint8[0,3]").shape == (0, 3)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("flaot32[2]", "did you mean float32"),
        ("float32[-1,3]", "the size '-1'"),
        ("float32[batch,3]", "the size 'batch'"),
        ("1xx3", "the size ''"),
        ("float32[1,3", "neither a file nor a spec"),
        ("", "neither a file nor a spec"),
        ("999999999999x999999999999", "too large"),
        ("uint8[2]=0:999", "fits torch.uint8"),
        ("int32[2]=0.5", "fits torch.int32"),
    ],
)
def test_a_bad_spec_names_its_cause(spec, cause):
    with pytest.raises(UsageError, match=cause):
        make(spec)


def test_specs_that_the_shell_split_are_joined():
    words = "float32 [1, 3] 1 x 8 2x4 5 int64[2, 2]=1".split()
    assert join_split_specs(words) == ["float32 [1, 3]", "1 x 8", "2x4", "5", "int64[2, 2]=1"]


def test_mangled_specs_give_a_tensor_or_a_usage_error():
    pieces = [
        "int8",
        "f32",
        "bool",
        "[",
        "]",
        "(",
        ")",
        ",",
        "x",
        " ",
        "=",
        ":",
        "-",
        "0",
        "7",
        "²",
    ]
    pieces += ["nan", "inf", "1e999", ".", "\0"]
    outcomes = set()
    for choices in torch.randint(len(pieces), (4000, 6)).tolist():
        try:
            outcomes.add(
                type(make("".join(pieces[choice] for choice in choices[: 1 + choices[0] % 6])))
            )
        except UsageError as error:
            outcomes.add(type(error))
    assert outcomes == {torch.Tensor, UsageError}
