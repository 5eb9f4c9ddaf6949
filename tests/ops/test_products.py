import pytest
import torch
import torch.nn.functional as F
from torch import randn

from checks import check

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((5, 7), (7,)),
        ((7,), (2, 7, 5)),
        ((2, 3, 7), (7, 19)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((5, 1), (1, 9)),
        ((5, 0), (0, 3)),
    ],
)
def test_matmul_follows_the_rules_for_each_rank(left, right):
    check(torch.matmul, randn(left), randn(right))


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", FLOATS)
def test_linear_rounds_once(dtype):
    check(F.linear, *(randn(shape).to(dtype) for shape in [(2, 5, 33), (19, 33), (19,)]))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64])
def test_integer_products_wrap(dtype):
    check(torch.mm, *(torch.randint(200, shape, dtype=dtype) for shape in [(5, 9), (9, 4)]))


def test_products_of_fixed_rank():
    def products(m, v, b):
        return m.mv(v), v.dot(v), b.bmm(b.mT), v.outer(v), m.inner(m), torch.tensordot(b, m.T, 1)

    check(products, randn(4, 6), randn(6), randn(3, 5, 6))


def test_accumulating_products_scale_both_terms():
    def accumulate(c, a, b):
        return (
            c.addmm(a[0], b[0], beta=0.5, alpha=2),
            c.baddbmm(a, b, alpha=-1),
            c.addbmm(a, b, beta=3),
            c.addmv(b[0].T, a[0, 0]),
        )

    check(accumulate, randn(5), randn(2, 3, 4), randn(2, 4, 5))


def test_zero_beta_hides_nan():
    nans = torch.full((3, 5), torch.nan)
    check(lambda c, a, b: c.addmm_(a, b, beta=0), nans, randn(3, 4), randn(4, 5))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqhd,bkhd->bqkh", [(2, 4, 3, 5), (2, 6, 3, 5)]),
        ("ij,jk->ki", [(3, 4), (4, 5)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i,j->ji", [(3,), (4,)]),
        ("bn,anm,bm->ba", [(2, 5), (3, 5, 4), (2, 4)]),
        ("ij,kl->ik", [(2, 3), (4, 5)]),
        ("iij->j", [(3, 3, 4)]),
        ("...ii->...i", [(2, 3, 3)]),
    ],
)
def test_einsum(equation, shapes):
    check(lambda *operands: torch.einsum(equation, *operands), *map(randn, shapes))


def test_bilinear():
    check(F.bilinear, randn(2, 3, 4), randn(2, 3, 5), randn(6, 4, 5), randn(6))


@pytest.mark.parametrize(
    ("p", "width"), [(0, 3), (1, 3), (2, 3), (2, 40), (2.5, 3), (torch.inf, 3)]
)
def test_cdist(p, width):
    check(lambda a, b: torch.cdist(a, b, p), randn(2, 30, width), randn(7, width))


def test_operands_that_do_not_fit_raise():
    a, b = randn(3, 4), randn(4, 5)
    check(torch.mm, a, b, also=[(a, a), (a, b.double()), (a[0], b)], raises=True)


@pytest.mark.every_target
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(17, 17, 17), (1, 300, 41), (8, 600, 300), (70, 300, 301), (300, 280, 3), (8, 40_001, 9)],
)
def test_arguments_are_multiplied_whichever_way_they_lie(rows, depth, columns):
    def layouts(*shape):  # whole numbers, so that every order of summing is exact
        matrix = torch.randint(-4, 5, shape).float()
        return matrix, matrix.T.contiguous().T

    bias = torch.arange(float(columns))
    first, *others = [(a, b, bias) for a in layouts(rows, depth) for b in layouts(depth, columns)]
    check(lambda a, b, bias: a @ b, *first, also=others)
    check(lambda a, b, bias: (a @ b + bias).relu(), *first, also=others)


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_batches_whose_right_operand_lies_transposed(dtype):
    def operands(rows, depth, columns):
        a, b = (torch.randint(-4, 5, (9, count, depth)).to(dtype) for count in (rows, columns))
        return a, b.mT

    others = [operands(*sizes) for sizes in [(7, 3, 5), (30, 9, 70), (20, 301, 33), (9, 16, 64)]]
    check(torch.bmm, *operands(10, 17, 18), also=others)
