"""Published models give eager's answers. Skipped where the Hugging Face hub cannot be reached."""

import pytest
import torch

import torch_braid
from checks import assert_close, unfused_kinds
from models import FirstOutput

SENTENCES = [
    "The cat sleeps on the warm windowsill.",
    "A kitten is napping in the sun by the window.",
    "Interest rates rose by a quarter of a point on Tuesday, the third increase this year.",
    "Stop.",
    "How long does the train from Lyon to Turin take?",
]


def download(load, *arguments, **options):
    try:
        return load(*arguments, **options)
    except OSError as error:
        pytest.skip(f"cannot fetch {arguments[0]}: {error}")


@pytest.fixture(autouse=True)
def compiled_throughout():
    with torch.no_grad():
        yield
    assert torch_braid.stats()["fallback_ops"] == 0


def compile_whole(model, *inputs):
    compiled = torch_braid.compile(model.eval(), inputs)
    assert unfused_kinds(compiled.graph) == []
    compiled(*inputs)
    assert torch_braid.stats()["kernel_launches"] > 0
    return compiled


def test_minilm_embeds_sentences_at_any_batch_size():
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = download(AutoTokenizer.from_pretrained, name)
    model = FirstOutput(download(AutoModel.from_pretrained, name), "input_ids", "attention_mask")

    def tokenize(sentences):
        batch = tokenizer(sentences, padding=True, return_tensors="pt")
        return batch.input_ids, batch.attention_mask

    def embed(encoder, tokens, mask):
        return torch.nn.functional.normalize((encoder(tokens, mask) * mask[..., None]).sum(1))

    compiled = compile_whole(model, *tokenize(SENTENCES[:2]))
    for sentences in (SENTENCES[:2], SENTENCES[3:4], SENTENCES):
        assert_close(embed(compiled, *tokenize(sentences)), embed(model, *tokenize(sentences)))


def test_distilgpt2_writes_the_same_greedy_text():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    tokenizer = download(AutoTokenizer.from_pretrained, name)
    language_model = download(AutoModelForCausalLM.from_pretrained, name)
    model = FirstOutput(language_model, "input_ids", use_cache=False, logits_to_keep=1)
    prompt = tokenizer("The quickest way to the station is", return_tensors="pt").input_ids

    def continued(predict):
        tokens = prompt
        for _ in range(8):
            tokens = torch.cat([tokens, predict(tokens)[:, -1:].argmax(-1)], 1)
        return tokenizer.decode(tokens[0])

    assert continued(compile_whole(model, prompt)) == continued(model)


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_resnet_ranks_the_same_five_classes(name):
    import timm

    model = download(timm.create_model, name, pretrained=True)
    blotches = torch.nn.functional.interpolate(torch.randn(3, 3, 9, 9), (224, 224), mode="bicubic")
    compiled = compile_whole(model, blotches[:1])
    for images in (blotches[:1], blotches[1:]):
        actual, expected = compiled(images), model(images)
        assert actual.topk(5).indices.tolist() == expected.topk(5).indices.tolist()
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_an_accelerated_chat_model_gives_the_same_answer():
    from transformers import pipeline

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    chat = download(pipeline, "text-generation", name, dtype=torch.float32)
    question = [{"role": "user", "content": "What is the capital of Peru?"}]
    expected = chat(question, max_new_tokens=12, do_sample=False)
    torch_braid.accelerate(chat.model)
    assert chat(question, max_new_tokens=12, do_sample=False) == expected
    assert torch_braid.stats()["group_calls"] >= 8
