"""The backward passes of layers, random draws and optimisers, behind torch.compile."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_braid
from dynamo_checks import assert_same_gradients, aten_ops_run_by, compiled, on_kernels
from torch_braid.dynamo.backend import backend


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def saved_by(call):
    """The tensors that the call keeps for its backward pass."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        call()
    return saved


POOLS = {
    "max": (nn.MaxPool2d(3, 2, 1), (2, 9, 11, 12)),
    "max_dilated": (nn.MaxPool2d(2, 1, dilation=3), (5, 11, 12)),
    "max_1d": (nn.MaxPool1d(3, 2, ceil_mode=True), (2, 3, 12)),
    "max_3d": (nn.MaxPool3d(2), (2, 3, 5, 6, 7)),
    "adaptive_max": (nn.AdaptiveMaxPool2d((4, 7)), (2, 3, 11, 5)),
    "adaptive_max_3d": (nn.AdaptiveMaxPool3d(2), (2, 3, 5, 6, 7)),
    "average": (nn.AvgPool2d(2), (2, 3, 11, 12)),
    "average_padded": (nn.AvgPool2d((3, 5), (2, 1), (1, 2), ceil_mode=True), (2, 3, 12, 9)),
    "average_inside": (nn.AvgPool2d(3, 2, 1, True, count_include_pad=False), (3, 12, 9)),
    "average_with_gaps": (nn.AvgPool2d(2, 3, divisor_override=5), (2, 3, 12, 9)),
    "average_1d": (nn.AvgPool1d(4, 3, 2), (2, 3, 12)),
    "average_3d": (nn.AvgPool3d(3, 2, 1), (2, 3, 5, 6, 7)),
    "adaptive_average": (nn.AdaptiveAvgPool2d((4, 13)), (2, 3, 11, 5)),
    "adaptive_average_even": (nn.AdaptiveAvgPool2d((4, 1)), (2, 3, 12, 5)),
    "adaptive_average_3d": (nn.AdaptiveAvgPool3d(3), (2, 3, 5, 6, 7)),
}


@pytest.mark.parametrize("name", POOLS)
def test_pools_have_eagers_gradients(name):
    pool, shape = POOLS[name]
    assert_same_gradients(pool, torch.randn(shape).round())  # with many ties


@pytest.mark.parametrize("settings", [{}, {"padding_idx": 2}, {"scale_grad_by_freq": True}])
def test_embeddings_have_eagers_gradients(settings):
    def embed(indices, table):
        return F.embedding(indices, table, **settings)

    assert_same_gradients(embed, torch.randint(6, (4, 5)), torch.randn(9, 20))


def test_slices_of_one_tensor_have_eagers_gradients():
    assert_same_gradients(lambda x: x[0] * x[-1].sin() + x[1, :, -2, None], torch.randn(3, 5, 4))


def test_images_of_every_size_and_layout_share_both_graphs():
    def layers(x, first, second):
        y = F.batch_norm(F.conv2d(x, first, padding=1), None, None, training=True).relu()
        y = F.conv_transpose2d(F.avg_pool2d(F.max_pool2d(y, 3, 2, 1), 3, 1, 1), second, stride=2)
        return F.adaptive_avg_pool2d(F.dropout(y, 0.2), 1).view(x.size(0), -1)

    filters = torch.randn(16, 3, 3, 3).double(), torch.randn(16, 9, 2, 2).double()
    for layout in (torch.contiguous_format, torch.channels_last):
        torch.compiler.reset()
        fast = compiled(layers, dynamic=True)
        with torch._dynamo.config.patch(error_on_recompile=True):
            for shape in ((4, 3, 13, 18), (5, 3, 20, 11)):
                x = torch.randn(shape).double().contiguous(memory_format=layout)
                assert_same_gradients(layers, x, *filters, fast=fast)


RANDOM = {
    "dropout": lambda x: F.dropout(F.dropout(x.sin(), 0.3).cos(), 0.3),
    "transposed": lambda x: F.dropout(x.permute(2, 0, 3, 1) * 2, 0.5),
    "everything_dropped": lambda x: F.dropout(x.sin(), 1.0) + x,
    "one_number": lambda x: F.dropout(x.sum(), 0.1),
    "channels": lambda x: F.dropout2d(x.sin(), 0.4),
    "alpha": lambda x: F.alpha_dropout(x.sin(), 0.4, training=True),
    "noise": lambda x: (y := x.sin()) * torch.randn_like(y) * torch.rand(7) * torch.rand_like(y),
    "checkpoint": lambda x: checkpoint(lambda y: F.dropout(y.sin()).cos(), x, use_reentrant=False),
    "attention": lambda x: F.scaled_dot_product_attention(x, x.sin(), x, None, 0.2, True),
}


@pytest.mark.parametrize("name", RANDOM)
def test_a_seed_gives_eagers_draws_in_one_group(name):
    assert_same_gradients(RANDOM[name], torch.randn(3, 5, 9, 7))


def test_a_draw_that_needs_data_keeps_its_turn():
    def sample(x):
        return F.dropout(torch.bernoulli(F.dropout(x, 0.1).sigmoid()) + x, 0.5)

    x = torch.randn(40)
    torch.manual_seed(1)
    expected = sample(x)
    torch.manual_seed(1)
    torch.testing.assert_close(on_kernels(lambda: compiled(sample)(x)), expected)


@pytest.mark.parametrize("p", [0.0, 0.3, 1.0])
def test_bits_are_atens_wherever_the_generator_stands(p):
    for count in (0, 1, 7, 311, 312, 313, 9001):
        torch.rand(1)  # so that a pair of words straddles the end of the generator's state
        with torch.random.fork_rng(devices=[]):
            expected, after = torch.empty(count).bernoulli_(p), torch.get_rng_state()
        bits = torch.ops.braid.random_bits([count], [0], p)
        flips = (bits >> torch.arange(8)[:, None] & 1).flatten()[:count]
        assert flips.tolist() == expected.tolist() and torch.equal(torch.get_rng_state(), after)


def test_the_last_bit_of_a_draw_decides_a_close_flip():
    torch.manual_seed(1)
    drawn = torch.rand((), dtype=torch.float64).item()
    for p in (drawn, drawn + 2**-53):
        torch.manual_seed(1)
        expected = torch.empty(1).bernoulli_(p).item()
        torch.manual_seed(1)
        assert torch.ops.braid.random_bits([1], [0], p).item() == expected


def test_attention_with_dropout_keeps_one_bit_for_each_score():
    def attend(query, key, value):
        return F.scaled_dot_product_attention(query, key, value, dropout_p=0.1)

    inputs = [torch.randn(2, 2, 256, 8, requires_grad=True) for _ in range(3)]
    saved = on_kernels(lambda: saved_by(lambda: compiled(attend)(*inputs)))
    scores = 2 * 2 * 256 * 256
    assert sum(t.nbytes for t in saved) <= scores // 8 + 4 * inputs[0].nbytes


def test_a_convolution_block_keeps_one_image_as_its_kernels_read_it():
    block = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 4, 3))
    saved = on_kernels(lambda: saved_by(lambda: compiled(block)(torch.randn(2, 3, 12, 12))))
    (image,) = (t for t in saved if t.shape == (2, 16, 10, 10))
    assert image.is_contiguous(memory_format=torch.channels_last)


def test_a_residual_network_learns_as_in_eager_with_no_layer_in_aten():
    from torchvision.models.resnet import BasicBlock, ResNet

    model = ResNet(BasicBlock, [1, 1, 1, 1], num_classes=5).double()
    twin = copy.deepcopy(model)
    x, labels = torch.randn(4, 3, 40, 40).double(), torch.randint(5, (4,))

    def step(network):
        F.cross_entropy(network(x), labels).backward()

    fast = compiled(twin)
    step(model)
    on_kernels(lambda: step(fast), groups=2)
    gradients = ([p.grad for p in network.parameters()] for network in (twin, model))
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(twin.state_dict(), model.state_dict())
    ran = aten_ops_run_by(lambda: step(fast))
    assert not [op for op in ran if any(s in op for s in ("conv", "mm", "pool", "norm"))]


OPTIMISERS = {
    "sgd": lambda p, **more: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.1, nesterov=True, **more),
    "adamw": lambda p, **more: torch.optim.AdamW(p, 0.1, amsgrad=True, **more),
    "rmsprop": lambda p, **more: torch.optim.RMSprop(p, momentum=0.5, centered=True, **more),
}


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimisers_step_is_a_few_launches_for_all_parameters(name, foreach):
    eagers = [torch.randn(size, 3 + size % 2, requires_grad=True) for size in range(5, 17)]
    ours = copy.deepcopy(eagers)
    reference, optimiser = (OPTIMISERS[name](each, foreach=foreach) for each in (eagers, ours))
    fast = torch.compile(optimiser.step, backend=backend)
    for step in (optimiser.step, fast, fast):
        for a, b in zip(eagers, ours, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        reference.step()
        torch_braid.reset_stats()
        step()
        torch.testing.assert_close(ours, eagers)
    counters = torch_braid.stats()
    assert counters["group_calls"] == 1 and counters["fallback_ops"] == 0, counters
    assert 0 < counters["kernel_launches"] <= 5, counters


def test_clipping_all_gradients_is_one_group():
    def clip(parameters):
        return nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)

    eagers = [torch.randn(size, requires_grad=True) for size in (5, 40, 17)]
    ours = copy.deepcopy(eagers)
    for a, b in zip(eagers, ours, strict=True):
        a.grad, b.grad = a.detach() * 2, b.detach() * 2
    torch.testing.assert_close(on_kernels(lambda: compiled(clip)(ours), groups=1), clip(eagers))
    torch.testing.assert_close([p.grad for p in ours], [p.grad for p in eagers])
