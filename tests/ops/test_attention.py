import pytest
import torch
from torch import nn, randn
from torch.nn.functional import scaled_dot_product_attention as attend

from checks import check
from torch_braid import torchscript


def heads(length, count=4, width=16, dtype=torch.float32):
    """Laid out as a model's head split leaves them."""
    return randn(2, length, count, width).to(dtype).transpose(1, 2)


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_attention_keeps_the_layout_of_the_queries(dtype):
    check(attend, *(heads(length, dtype=dtype) for length in (9, 21, 21)))


@pytest.mark.parametrize(("queries", "keys"), [(1, 7), (19, 19), (5, 40), (70, 33)])
def test_causal_attention_with_a_scale(queries, keys):
    def causal(q, k, v):
        return attend(q, k, v, is_causal=True, scale=0.3)

    check(causal, heads(queries), heads(keys), heads(keys))


@pytest.mark.parametrize("shape", [(9, 21), (2, 1, 1, 21), (4, 9, 21)])
def test_bool_and_additive_masks_broadcast(shape):
    inputs = heads(9), heads(21), heads(21)
    check(attend, *inputs, randn(shape), also=[(*inputs, randn(shape) > -0.5)])


def test_fully_masked_rows_are_zero():
    mask = randn(9, 21) > 0
    mask[3] = False
    check(attend, heads(9), heads(21), heads(21), mask)


def test_grouped_queries_share_keys_and_values():
    def grouped(q, k, v, mask):
        return attend(q, k, v, mask, enable_gqa=True)

    check(grouped, heads(9, count=6), heads(11, count=2), heads(11, count=2), randn(2, 6, 9, 11))


def test_values_may_be_wider_and_batches_may_broadcast():
    check(attend, randn(3, 5, 8), randn(1, 7, 8), randn(1, 7, 20))


def test_flash_form_gives_each_rows_logsumexp():
    def flash(q, k, v):
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0.0, True)

    check(flash, heads(9), heads(9), heads(9))


@pytest.mark.parametrize(("mask_shape", "mask_type"), [((5, 5), 0), ((2, 5), 1), ((2, 3, 5, 5), 2)])
def test_multi_head_fast_path_with_its_weights(mask_shape, mask_type):
    def native(q, k, mask, *weights):
        return torch._native_multi_head_attention(
            q, k, k, 12, 3, *weights, mask, True, mask_type != 2, mask_type
        )

    weights = randn(36, 12) / 4, randn(36), randn(12, 12) / 4, randn(12)
    check(native, randn(2, 5, 12), randn(2, 5, 12), randn(mask_shape) > 0.5, *weights)


class SelfAttention(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.attention = nn.MultiheadAttention(16, 2, batch_first=batch_first)

    def forward(self, x):
        return self.attention(x, x, x, need_weights=False)[0]


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("script", [False, True])
def test_multi_head_attention_module(batch_first, script):
    model = SelfAttention(batch_first).eval()
    x = randn(3, 7, 16)
    check(torchscript.script(model) if script else model, x, mode="compile")


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_encoder_layer_fast_path(norm_first, activation):
    layer = nn.TransformerEncoderLayer(
        16, 2, 24, activation=activation, norm_first=norm_first, batch_first=True
    )
    check(layer.eval(), randn(3, 7, 16), mode="compile")


@pytest.mark.parametrize("poisoned", [1, 2], ids=["key", "value"])
def test_a_nan_that_a_causal_mask_hides(poisoned):
    """It reaches every row that sees it. Which others it reaches is a known difference."""

    def causal(q, k, v):
        return attend(q, k, v, is_causal=True)

    inputs = [heads(600, count=1) for _ in range(3)]
    fast, clean = check(causal, *inputs), causal(*inputs)
    inputs[poisoned][:, :, 550] = torch.nan
    actual = fast(*inputs)
    assert actual[:, :, 550:].isnan().all()
    torch.testing.assert_close(actual, clean.masked_fill(actual.isnan(), torch.nan), equal_nan=True)
    assert poisoned == 2 or not actual[:, :, :550].isnan().any()
