import pytest
import torch
import torch.nn.functional as F
from torch import randint, randn, tensor

from checks import check


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_gathers(dtype):
    def gathers(x, rows, places):
        return (
            F.embedding(places, x),
            x.index_select(1, rows),
            x.gather(1, places),
            x.take(-places),
            x.take_along_dim(places[:1], 1),
        )

    check(gathers, randint(3, (11, 19)).to(dtype), randint(11, (21,)).int(), randint(11, (5, 23)))


@pytest.mark.parametrize(
    "select",
    [
        lambda x, i, j: x[i],
        lambda x, i, j: x[:, i, j],
        lambda x, i, j: x[i, :, j],
        lambda x, i, j: x[..., i.T],
        lambda x, i, j: x.permute(3, 1, 0, 2)[:, j],
        lambda x, i, j: x[1:, i, None, ::2, j],
    ],
)
def test_advanced_indexing_wraps_and_places_axes_as_eager(select):
    check(select, randn(4, 5, 6, 7), randint(-4, 4, (2, 3)), randint(-4, 4, (3,)))


@pytest.mark.parametrize(
    "program",
    [
        lambda x, i: x[i],
        lambda x, i: F.embedding(i, x),
        lambda x, i: x.index_select(0, i),
        lambda x, i: x.gather(0, i[:, None]),
        lambda x, i: x.index_add(0, i, x[:2]),
        lambda x, i: x.scatter(0, i[:, None], 1.0),
        lambda x, i: F.one_hot(i, 4),
    ],
)
def test_an_index_out_of_range_raises_and_the_program_still_works(program):
    x, good = randn(4, 3), tensor([0, 3])
    check(
        program, x, good, also=[(x, tensor([0, 4])), (x, tensor([-5, 0])), (x, good)], raises=True
    )


def test_differences_of_neighbours():
    check(
        lambda x: (x.diff(2, 0), x.diff(prepend=x[:, :1] - 1), (x > 4).diff()), randint(9, (4, 6))
    )


@pytest.mark.every_target
@pytest.mark.parametrize("how", ["sum", "prod", "mean", "amax", "amin"])
@pytest.mark.parametrize("include_self", [False, True])
def test_reducing_scatters(how, include_self):
    def program(x, index, terms):
        spread = index[:, None].expand_as(terms)
        return (
            x.scatter_reduce(0, spread, terms, how, include_self=include_self),
            x.index_reduce(0, index, terms, how.replace("sum", "mean"), include_self=include_self),
        )

    check(program, randn(30, 19), randint(25, (40,)), randn(40, 19))


def test_threads_share_a_scatter_into_a_small_table():
    def program(x, index, terms):
        return x[:, 1:].index_add_(0, index, terms), torch.bincount(index)

    def inputs(count):
        return randint(9, (50, 4)), randint(50, (count,)), randint(9, (count, 3))

    check(program, *inputs(100_001), also=[inputs(100_000), inputs(70_003)])


@pytest.mark.every_target
def test_searches():
    def program(x, rows):
        return torch.bucketize(x, rows[0], right=True), torch.searchsorted(rows, x, out_int32=True)

    x = randn(3, 50).round(decimals=1).index_fill(1, tensor(7), torch.nan)
    rows = [randn(3, n).round(decimals=1).sort().values for n in (1, 8, 37)]
    check(program, x, rows[0], also=[(x, rows[1]), (x, rows[2])])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
@pytest.mark.parametrize("descending", [False, True])
def test_threads_share_a_long_sort(dtype, descending):
    spread, tied = (randn(70_001) * 1e12).to(dtype), randint(3, (70_001,)).to(dtype)
    check(
        lambda x: x.argsort(stable=True, descending=descending), spread, also=[(tied,), (tied * 0,)]
    )


def test_a_number_is_stored_under_a_mask():
    def clear(x, mask):
        x[:, mask] = 0
        return x + 1

    check(clear, randn(2, 4, 3), randn(4) > 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_scatters_add_up_repeated_indices(dtype):
    def scatters(x, i, source):
        return (
            x.index_add(1, i, source, alpha=2),
            x.scatter_add(1, i.expand(3, -1), source),
            x.index_put((i[:4, None], i), source, accumulate=True),
            x.index_fill(1, -i, 7),
        )

    check(scatters, randint(9, (4, 6)).to(dtype), randint(4, (9,)), randint(9, (4, 9)).to(dtype))


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_threads_share_a_scatter_without_meeting(dim):
    x, source = randint(9, (2, 7, 50, 70))
    check(lambda x, i, source: x.scatter_add(dim, i, source), x, randint(3, x.shape), source)


def test_a_cache_is_written_in_place_and_read_back():
    def append(cache, positions, fresh):
        before = cache.sum()
        cache[0].index_copy_(1, positions, fresh)
        cache[1, :, positions] = -fresh
        return before, cache.sum(2)

    check(append, randn(2, 3, 8, 5), tensor([6, 2]), randn(3, 2, 5))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"include_last_offset": True}])
def test_embedding_bag_with_empty_and_uneven_bags(mode, options):
    def bags(indices, weight, offsets):
        return F.embedding_bag(indices, weight, offsets, mode=mode, **options)

    check(bags, randint(5, (13,)), randn(5, 9), tensor([0, 0, 1, 7, 7, 13]))


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("width", [1, 23, 128, 301])
def test_embedding_bags_of_any_width(dtype, width):
    def bags(indices, weight, offsets):
        return F.embedding_bag(indices, weight[:, :width], offsets, mode="mean")

    offsets = randint(900, (70,)).sort().values
    offsets[0] = 0
    check(bags, randint(50, (900,)), randint(-4, 5, (50, width + 3)).to(dtype), offsets)


def test_embedding_bag_weighs_samples_and_checks_offsets():
    def bags(indices, weight, factors, offsets):
        return F.embedding_bag(indices, weight, offsets, mode="sum", per_sample_weights=factors)

    inputs = randint(5, (6,)), randn(5, 9), randn(6)
    bad = [(*inputs, tensor([1, 4])), (*inputs, tensor([0, 7]))]
    check(bags, *inputs, tensor([0, 4]), also=bad, raises=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64, torch.bool])
@pytest.mark.parametrize("length", [23, 300])
def test_sort_is_stable_and_puts_nan_last(dtype, length):
    x = randint(4, (5, length)).to(dtype)
    x[0] = 1
    if dtype.is_floating_point:
        x[1, 3] = x[1, 9] = torch.nan
    check(lambda x: (*x.sort(stable=True), x.T.argsort(dim=0, descending=True, stable=True)), x)


def test_sort_spans_the_whole_range_of_its_keys():
    integers = randint(-(2**63), 2**63 - 1, (500,))
    floats = torch.cat((randn(500) * 1e30, tensor([0.0, -0.0, torch.inf, -torch.inf, 1e-45])))
    check(lambda *xs: tuple(x.argsort(stable=True) for x in xs), integers, floats, floats.double())


@pytest.mark.parametrize(
    "options", [{"k": 3}, {"k": 40, "largest": False}, {"k": 9, "sorted": False}]
)
def test_topk_breaks_ties_as_eager(options):
    check(lambda x: tuple(x.topk(dim=0, **options)), randint(20, (200, 3)).float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("shape", "dim"), [((2,), 0), ((2, 20), 0), ((3, 2), 1), ((2, 2, 3), 1)])
def test_many_halves_add_up_as_in_eager(shape, dim, dtype):
    """Eager sums some of these in float32, and the others stop growing at 256 or 2048."""

    def add(table, rows, places, ones):
        return (
            table.index_add(dim, rows, ones),
            table.index_add(dim, rows, ones, alpha=2),
            table.index_add(dim, rows.int(), ones),
            table.transpose(0, dim).index_put((rows,), ones.transpose(0, dim), accumulate=True),
            table.scatter_add(dim, places, ones),
            table.scatter_add_(dim, places, ones),
        )

    ones = torch.ones(*shape[:dim], 3000, *shape[dim + 1 :], dtype=dtype)
    inputs = torch.zeros(shape, dtype=dtype), torch.zeros(3000).long(), (ones - 1).long(), ones
    actual = check(add, *inputs)(inputs[0].clone(), *inputs[1:])
    torch.testing.assert_close(actual, add(*inputs), rtol=0, atol=0)
