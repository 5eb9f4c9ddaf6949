"""A library's model, as it comes, runs its usual calls in Braid's kernels."""

import contextlib
import io

import pytest
import torch
import transformers
from torch.testing import assert_close

import torch_braid
from torch_braid import torchscript

PRODUCTS = {f"aten::{name}" for name in ("linear", "addmm", "mm", "bmm", "convolution")}
TOKENS = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def llama():
    sizes = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**TOKENS, **sizes, **heads, initializer_range=0.3)
    return transformers.LlamaForCausalLM(config).eval()


def gpt2():
    config = transformers.GPT2Config(**TOKENS, n_embd=32, n_layer=2, n_head=2)
    return transformers.GPT2LMHeadModel(config).eval()


def t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 40, "num_layers": 2, "num_heads": 4}
    config = transformers.T5Config(**TOKENS, **sizes, decoder_start_token_id=0)
    return transformers.T5ForConditionalGeneration(config).eval()


@contextlib.contextmanager
def no_product_in_aten():
    torch_braid.reset_stats()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        yield
    assert not PRODUCTS & {event.name for event in profile.events()}
    assert torch_braid.stats()["kernel_launches"] > 0 == torch_braid.stats()["fallback_ops"]


@pytest.mark.parametrize(
    ("make", "search"),
    [
        (llama, {}),
        (llama, {"num_beams": 3}),
        (gpt2, {"do_sample": True}),
        (t5, {}),
        (t5, {"num_beams": 2}),
    ],
)
def test_generate_gives_the_same_tokens_for_padded_prompts_of_any_length(make, search):
    def generate(length):
        torch.manual_seed(length)
        prompts = torch.randint(3, 99, (2, length))
        prompts[0, :2] = 0
        limits = {"min_new_tokens": 6, "max_new_tokens": 6}
        return model.generate(prompts, attention_mask=(prompts != 0).long(), **limits, **search)

    model = make()
    expected = [generate(length) for length in (9, 14, 40)]
    torch_braid.accelerate(model)
    first = generate(9)
    with no_product_in_aten():
        assert_close([first, generate(14), generate(40)], expected)


def test_save_pretrained_writes_the_ordinary_model(tmp_path):
    model, tokens = torch_braid.accelerate(llama()), torch.randint(99, (1, 7))
    result = model(tokens)
    model.save_pretrained(tmp_path)
    expected = type(model).from_pretrained(tmp_path)(tokens)
    assert type(result) is type(expected)
    assert_close(result.logits, expected.logits, atol=1e-4, rtol=1e-4)


def test_a_saved_decoder_generates_from_its_own_cache():
    model, prompt = llama(), torch.randint(3, 99, (1, 9))
    expected = model.generate(prompt, min_new_tokens=8, max_new_tokens=8)
    cache = model(prompt[:, :-1]).cache
    compiled = torch_braid.compile(model, {"input_ids": prompt[:, -1:], "cache": cache})
    file = io.BytesIO()
    torchscript.save(compiled, file)
    loaded = torchscript.load(io.BytesIO(file.getvalue()))

    tokens, past = prompt, [x for layer in cache.layers for x in (layer.keys, layer.values)]
    with no_product_in_aten():
        for _ in range(8):
            result = loaded(input_ids=tokens[:, -1:], cache=past)
            tokens = torch.cat([tokens, result["logits"].argmax(-1)], 1)
            past = result["cache"]
    assert_close(tokens, expected)
