"""Convolutions, pools, resizes and the norms by channel."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

import torch_braid
from checks import assert_agrees, check, unfused_kinds
from torch_braid import torchscript


def check_layouts(program, *shape, **options):
    x = randn(shape)
    check(program, x, also=[(x.movedim(1, -1).contiguous().movedim(-1, 1),)], **options)


CONVOLUTIONS = {
    "1d": lambda: nn.Conv1d(6, 9, 5, stride=2, padding=3),
    "1d same": lambda: nn.Conv1d(6, 9, 4, dilation=3, padding="same"),
    "1d transposed": lambda: nn.ConvTranspose1d(6, 4, 5, stride=3, padding=1, output_padding=2),
    "3x3": lambda: nn.Conv2d(6, 20, 3, padding=1),
    "1x1 strided": lambda: nn.Conv2d(6, 20, 1, stride=2, bias=False),
    "grouped": lambda: nn.Conv2d(6, 9, (2, 3), stride=(2, 1), dilation=(1, 2), groups=3),
    "depthwise": lambda: nn.Conv2d(6, 6, 5, stride=2, padding=2, groups=6),
    "depth multiplier": lambda: nn.Conv2d(6, 12, 3, padding="valid", groups=6),
    "reflected": lambda: nn.Conv2d(6, 5, 3, padding=(2, 1), padding_mode="reflect"),
    "transposed": lambda: nn.ConvTranspose2d(6, 4, 3, 2, 1, (1, 0), groups=2, dilation=(1, 2)),
    "3d": lambda: nn.Conv3d(6, 5, (2, 3, 3), stride=(1, 2, 1), padding=1),
    "3d transposed": lambda: nn.ConvTranspose3d(6, 5, 2, stride=2),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name):
    layer = CONVOLUTIONS[name]().eval()
    check_layouts(layer, 2, 6, *(5, 9, 11)[5 - layer.weight.dim() :], mode="compile")


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("groups", "members", "side"), [(5, 2, 3), (9, 4, 3), (3, 8, 1), (2, 16, 3)]
)
def test_small_groups_keep_a_nan_to_themselves(dtype, groups, members, side):
    channels = groups * members
    layer = nn.Conv2d(channels, channels, side, padding=1, groups=groups, dtype=dtype).eval()
    x = randn(2, channels, 7, 5, dtype=dtype)
    x[0, members, 3, 2] = torch.nan
    check(layer, x, mode="compile")


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_scripted_convolution_takes_run_time_weights_and_no_batch(dtype):
    def convolve(x, weight, bias):
        return F.conv2d(x, weight, bias, padding=1)

    x, weight, bias = (randn(shape).to(dtype) for shape in [(2, 3, 7, 8), (5, 3, 3, 3), (5,)])
    also = [(x[0], weight, bias), (x[:, :2], weight, bias), (x, weight, bias[:4])]
    check(convolve, x, weight, bias, mode="script", also=also, raises=True)


@pytest.mark.every_target
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 1},
        {"kernel_size": 3, "stride": 2},
        {"kernel_size": (2, 3), "dilation": 2, "groups": 2},
    ],
)
def test_bfloat16_convolution_pairs_its_channels(options):
    layer = nn.Conv2d(12, 70, padding=1, **options).bfloat16().eval()
    check(layer, randn(2, 12, 9, 8).bfloat16(), mode="compile")


def in_any_order(generator, shape, dtype):
    axes = list(range(len(shape)))
    order = generator.choice([axes, [0, *axes[2:], 1], generator.sample(axes, len(axes))])
    return torch.empty_permuted(shape, order, dtype=dtype).fill_(1)


@pytest.mark.parametrize("count", [150, pytest.param(4000, marks=pytest.mark.soak)])
def test_convolutions_lay_out_their_results_as_eager(count):
    """Eager's choice hangs on the strides of axes of size 1, and on its use of oneDNN."""

    def convolve(x, weight, step: list[int], zeros: list[int], transposed: bool, groups: int):
        return torch.convolution(x, weight, None, step, zeros, step, transposed, zeros, groups)

    candidate = torch_braid.fuse_(torchscript.script(convolve))
    generator = random.Random(count)
    pick = generator.choice
    for _ in range(count):
        axes, groups, transposed = pick([1, 2, 3]), pick([1, 2]), pick([False, True])
        dtype = pick([torch.float32, torch.float64, torch.bfloat16, torch.float16])
        ins, outs = pick([1, 3]), pick([1, 2])
        image = [pick([1, 2, 16]), groups * ins, *(pick([1, 7]) for _ in range(axes))]
        taps = [pick([1, 4]) if size > 1 else 1 for size in image[2:]]
        filters = [groups * ins, outs, *taps] if transposed else [groups * outs, ins, *taps]
        x, weight = (in_any_order(generator, shape, dtype) for shape in (image, filters))
        options = [pick([1, 2])] * axes, [0] * axes, transposed, groups
        with torch.backends.mkldnn.flags(enabled=pick([True, True, False]), allow_tf32=None):
            assert not assert_agrees(candidate, convolve, x, weight, *options).error
    assert torch_braid.stats()["group_calls"] > 0.8 * count


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_size": 2},
        {"kernel_size": 3, "stride": 2, "padding": 1},
        {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
    ],
)
def test_sliding_pools(axes, window):
    maximum, average = getattr(F, f"max_pool{axes}d"), getattr(F, f"avg_pool{axes}d")

    def pools(x):
        return (
            maximum(x, **window),
            *maximum(x, dilation=2, return_indices=True, **window),
            average(x, **window),
            average(x, count_include_pad=False, **window),
        )

    check_layouts(pools, 2, 5, *(4, 7, 10)[-axes:])


@pytest.mark.parametrize("size", [(1, 1), (4,), (3, 13), (2, 3, 5)])
def test_adaptive_pools(size):
    maximum = getattr(F, f"adaptive_max_pool{len(size)}d")
    average = getattr(F, f"adaptive_avg_pool{len(size)}d")
    check_layouts(
        lambda x: (average(x, size), *maximum(x, size, True)), 2, 5, *(4, 7, 10)[-len(size) :]
    )


def test_max_pool_finds_the_first_tie_and_the_last_nan():
    x = torch.randint(2, (1, 2, 6, 6)).float()
    x[0, 0, 2, 1:3] = torch.nan
    x[0, 1, :3] = -torch.inf
    check(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x)


def test_padding_adds_zeros_to_an_average_of_infinities():
    check(lambda x: F.avg_pool2d(x, 3, 1, 1, divisor_override=2), randn(1, 2, 4, 4) / 0)


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        (1, {"mode": "nearest", "size": 17}),
        (2, {"mode": "nearest", "scale_factor": 2}),
        (3, {"mode": "nearest-exact", "scale_factor": 0.7}),
        (1, {"mode": "linear", "scale_factor": 1.7}),
        (2, {"mode": "bilinear", "scale_factor": 2}),
        (2, {"mode": "bilinear", "size": (5, 23), "align_corners": True}),
        (3, {"mode": "trilinear", "size": (4, 9, 3)}),
        (2, {"mode": "bicubic", "size": (11, 6)}),
    ],
)
def test_resize(axes, options):
    check_layouts(lambda x: F.interpolate(x, **options), 2, 5, *(4, 7, 10)[-axes:])


@pytest.mark.filterwarnings("ignore:The default behavior for interpolate")
def test_scripted_interpolate_rounds_factors_as_torchscript_does():
    # Older versions of torch script F.interpolate as this op, and their saved models hold it.
    interpolate = torch.ops.aten.__interpolate

    @torchscript.script
    def resizes(x):
        return (
            interpolate(x, size=9),
            interpolate(x, size=[3, 12], mode="area"),
            interpolate(x, scale_factor=1.7, mode="bilinear", align_corners=False),
            interpolate(x, scale_factor=[1.7, 0.55], recompute_scale_factor=False),
            interpolate(x, scale_factor=2.0, mode="bicubic", align_corners=True),
        )

    x = randn(2, 3, 7, 10)
    compiled = torch_braid.compile(resizes, (x,), strict=True)
    assert unfused_kinds(compiled.graph) == []
    assert assert_agrees(compiled, resizes, x).error is None
    assert torch_braid.stats()["kernel_launches"] > 0


def randomized(module):
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2)
    return module


NORMS = {
    "batch": lambda: nn.BatchNorm2d(6),
    "batch without statistics": lambda: nn.BatchNorm2d(6, affine=False, track_running_stats=False),
    "group": lambda: nn.GroupNorm(2, 6),
    "instance": lambda: nn.InstanceNorm2d(6, affine=True),
    "instance with statistics": lambda: nn.InstanceNorm2d(6, track_running_stats=True),
    "weight": lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(6, 4, 1), dim=1),
}


@pytest.mark.parametrize("name", NORMS)
def test_norm(name):
    check_layouts(randomized(NORMS[name]()).eval(), 2, 6, 5, 7)


@pytest.mark.parametrize("norm", [F.batch_norm, F.instance_norm])
def test_training_moves_the_running_statistics(norm):
    def train(x, mean, variance):
        mean, variance = mean.clone(), variance.clone()
        y = norm(x, mean, variance, None, None, True, 0.25)
        return y, mean, variance

    check(train, randn(3, 4, 5), randn(4), torch.rand(4))


def test_half_input_takes_float32_parameters():
    check(randomized(nn.BatchNorm1d(6)).eval(), randn(4, 6).bfloat16())


def infinitely_scaled(norm):
    norm.running_mean.fill_(1)
    norm.weight.data[0] = torch.inf
    return norm.eval()


def test_an_infinite_batch_norm_scale_follows_eager_in_each_layout():
    x = torch.randn(2, 3, 4, 10) * 2
    others = x.contiguous(memory_format=torch.channels_last), x[..., ::2], x.mT
    check(infinitely_scaled(torch.nn.BatchNorm2d(3)), x, also=[(other,) for other in others])


def test_an_infinite_scale_folded_into_a_convolution_spoils_only_its_own_channel():
    """Whether that channel holds NaN or infinities is a known difference."""
    norm = infinitely_scaled(torch.nn.BatchNorm2d(3))
    model, x = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), norm), torch.randn(1, 2, 6, 6)
    with torch.no_grad():
        actual, expected = torch_braid.compile(model, (x,), strict=True)(x), model(x)
    assert not actual[:, 0].isfinite().any()
    assert not expected[:, 0].isfinite().any()
    torch.testing.assert_close(actual[:, 1:], expected[:, 1:])


@pytest.mark.every_target
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv2d(20, 2, 3, padding=1),
        lambda: nn.Conv2d(20, 40, 1),
        lambda: nn.Conv2d(20, 20, 3, padding=1, groups=20),
        lambda: nn.ConvTranspose2d(20, 2, 4, 2, 1),
        lambda: nn.AvgPool2d(7, 2, 3, ceil_mode=True, count_include_pad=False),
        lambda: nn.MaxPool2d(5, 3, 2, dilation=2, ceil_mode=True),
        lambda: nn.AdaptiveAvgPool2d((2, 7)),
        lambda: nn.Upsample(scale_factor=2),
        lambda: nn.Upsample(scale_factor=0.2, mode="bicubic"),
        lambda: nn.Upsample(scale_factor=(0.7, 1.5), mode="bilinear"),
    ],
)
def test_wide_images(make):
    check_layouts(make().eval(), 2, 20, 11, 70, mode="compile")


@pytest.mark.every_target
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_warping(mode, padding):
    def warp(x, theta):
        grid = F.affine_grid(theta, [2, 1, 9, 13], align_corners=False)
        return F.grid_sample(x, grid, mode, padding, align_corners=False)

    theta = randn(2, 2, 3, dtype=torch.float64)
    check(warp, randn(2, 3, 7, 8).double(), theta, also=[(randn(2, 40, 5, 6).double(), theta)])
