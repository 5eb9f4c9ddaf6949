"""Reductions, softmax and the norms over rows."""

import math

import pytest
import torch
import torch.nn.functional as F

from checks import check, fused

INF, NAN = math.inf, math.nan


@pytest.mark.every_target
@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_folds_over_any_dims(dims):
    def f(x):
        y = x * 2
        return y.sum(dims), y.mean(dims, keepdim=True), y.amax(dims), (y > 3).any(dims)

    x = torch.randn(5, 3, 37) + 1
    check(f, x, also=[(x.permute(2, 1, 0).contiguous().permute(2, 1, 0),)])


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.bfloat16])
def test_result_dtypes_follow_eager(dtype):
    def f(x):
        return x.sum(1), x.prod(0), x.cumsum(1), x.all(1), x.max(), x.sum(dtype=torch.float64)

    check(f, torch.randint(0, 4, (3, 70)).to(dtype))


def test_statistics_and_norms():
    def f(x):
        norms = [torch.linalg.vector_norm(x, order, 1) for order in (0, 1, 2, 3, INF, -INF)]
        return x.var(1), x.std((0, 1), correction=0), *torch.var_mean(x, 0), x.logsumexp(1), *norms

    check(
        f, torch.randn(6, 45), also=[(torch.randn(6, 45).double(),), (torch.randn(6, 45).half(),)]
    )


def test_a_long_sum_does_not_drift():
    x = torch.full((3_000_001,), 0.1)
    total = check(lambda x: (x * 3).sum(), x)(x)
    assert total.item() == pytest.approx((x * 3).double().sum().item(), rel=2e-7)


@pytest.mark.parametrize("length", [4 * 8192 + 1, 4 * 8192 + 77, 4 * 8192 * 8192 + 77])
def test_a_sum_in_blocks_counts_its_tail_once(length):
    x = torch.ones(length, dtype=torch.uint8)
    assert fused(lambda x: x.sum(), x[:1], strict=True)(x) == length


def test_variance_survives_a_large_mean_and_large_squares():
    check(lambda x: x.std(1), torch.randn(3, 200) + 1e4, also=[(torch.randn(3, 200) * 1e25,)])


def test_layer_norm_survives_a_large_mean():
    check(lambda x: F.layer_norm(x, (200,)), torch.randn(3, 200) + 1e3)


@pytest.mark.parametrize("dim", [0, 1, None])
def test_the_first_extreme_wins_and_nan_beats_all(dim):
    x = torch.randint(0, 3, (19, 41)).float()
    holed = x.clone()
    holed[4, 33] = holed[4, 40] = holed[17, 33] = NAN

    def f(x):
        return x.argmax(dim), x.argmin(dim), *(x.min(dim) if dim is not None else [x.min()])

    check(f, x, also=[(holed,), (torch.full_like(x, -INF),), (x.int(),)])


def test_folds_over_nothing_give_the_identity_or_raise():
    def totals(x):
        return x.sum(1) + 1, x.prod(1), x.mean(1), x.any(1), x.all(1), x.logsumexp(1), x.softmax(1)

    def peak(x):
        return x.amax(1) + 1

    check(totals, torch.randn(3, 0), mode="script")
    check(peak, torch.randn(0, 3), also=[(torch.randn(3, 0),)], mode="script", raises=True)


def test_zero_dim_tensors_are_rows_of_one():
    def f(x):
        return x.sum(0), x.softmax(-1), x.cumsum(0), x.argmax(0), x.max(0)[0]

    check(f, torch.tensor(2.5))


@pytest.mark.every_target
@pytest.mark.parametrize("dim", [0, -1])
def test_softmax_of_non_finite_rows(dim):
    x = torch.randn(21, 21) * 30
    x[0], x[:, 1], x[5, 7], x[9, 20] = -INF, -INF, INF, NAN
    check(lambda x: (x.softmax(dim), x.log_softmax(dim)), x)


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_norms_fuse_with_their_neighbours(dtype):
    def f(x, skip, weight, bias):
        normed = F.layer_norm(x + skip, (3, 23), weight, bias, eps=1e-3)
        return F.rms_norm(normed, (3, 23), weight).relu()

    shapes = [(4, 3, 23), (4, 3, 23), (3, 23), (3, 23)]
    check(f, *(torch.randn(shape).to(dtype) for shape in shapes), launches=1)
