"""Times pretrained models through their library's own calls, before and after `accelerate`.

It downloads them from the Hugging Face hub.
"""

import argparse
import os
import re
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

import torch_braid
from benchmarks.results import save_json
from torch_braid.formatting import format_seconds, format_table

# A model, and a function that serves a text with it.
Job = tuple[torch.nn.Module, Callable[[str], Any]]

_STORY = (
    "Ada Lovelace met Charles Babbage in London in 1833, and ten years later she published notes "
    "on his Analytical Engine, which held the first program written for a machine to carry out"
)
_TEXTS = [" ".join(_STORY.split()[:words]) for words in (21, 9, 30, 14, 25)]
_TIMED_ROUNDS = 4  # after one that warms up
_NEW_TOKENS = {"min_new_tokens": 32, "max_new_tokens": 32, "do_sample": False}


def embeddings(name: str) -> Job:
    model = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def embed(text: str) -> torch.Tensor:
        return model(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1)

    return model, embed


def entities(name: str) -> Job:
    pipeline = transformers.pipeline("ner", name)
    return pipeline.model, lambda text: [found["entity"] for found in pipeline(text)]


def _noise_for(text: str, *shape: int) -> torch.Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(len(text)))


def image_labels(name: str) -> Job:
    pipeline = transformers.pipeline("image-classification", name)

    def classify(text: str) -> list[str]:
        picture = Image.fromarray((_noise_for(text, 240, 320, 3) * 255).byte().numpy())
        return [found["label"] for found in pipeline(picture)]

    return pipeline.model, classify


def transcripts(name: str) -> Job:
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    processor = transformers.AutoProcessor.from_pretrained(name)

    def transcribe(text: str) -> list[int]:
        sound = _noise_for(text, 500 * len(text)).numpy() - 0.5
        features = processor(sound, sampling_rate=16000, return_tensors="pt")
        return model.generate(**features, language="en", **_NEW_TOKENS).tolist()

    return model, transcribe


def _generated(model: Any, name: str) -> Job:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def generate(text: str) -> list[int]:
        return model.generate(**tokenizer(text, return_tensors="pt"), **_NEW_TOKENS).tolist()

    return model, generate


def continuations(name: str) -> Job:
    kind = transformers.AutoModelForCausalLM
    return _generated(kind.from_pretrained(name, dtype=torch.float32), name)


def answers(name: str) -> Job:
    return _generated(transformers.AutoModelForSeq2SeqLM.from_pretrained(name), name)


_JOBS = {
    "sentence-transformers/all-MiniLM-L6-v2": embeddings,
    "dslim/bert-base-NER": entities,
    "google/vit-base-patch16-224": image_labels,
    "openai/whisper-tiny": transcripts,
    "openai-community/gpt2": continuations,
    "google/flan-t5-small": answers,
    "HuggingFaceTB/SmolLM2-135M-Instruct": continuations,
}


def _timed(serve: Callable[[str], Any], text: str, seconds: list[float]) -> Any:
    start = time.perf_counter()
    answer = serve(text)
    seconds.append(time.perf_counter() - start)
    return answer


@torch.no_grad()
def measure(name: str) -> dict[str, float]:
    """Two copies of the model take turns, so that a busy machine slows both alike."""
    _, serve_in_eager = _JOBS[name](name)
    model, serve_in_braid = _JOBS[name](name)
    torch_braid.accelerate(model)
    eager, braid = [], []
    for text in _TEXTS * (1 + _TIMED_ROUNDS):
        expected = _timed(serve_in_eager, text, eager)
        actual = _timed(serve_in_braid, text, braid)
        if isinstance(expected, torch.Tensor):
            torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
        elif actual != expected:
            raise AssertionError(f"Braid answered {actual}, and eager {expected}")
    return {
        "eager": statistics.mean(eager[len(_TEXTS) :]),
        "braid": statistics.mean(braid[len(_TEXTS) :]),
        "first": braid[0],
    }


def library_rows(results: dict[str, dict[str, float]]) -> list[list[str]]:
    return [["a request", "eager", "accelerated", "speed", "first answer"]] + [
        [
            name,
            *map(format_seconds, (times["eager"], times["braid"])),
            f"{times['eager'] / times['braid']:.2f}x",
            format_seconds(times["first"]),
        ]
        for name, times in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="among the models' names")
    parser.add_argument("--json", type=Path, default=Path("build/libraries.json"))
    options = parser.parse_args()
    os.environ["TORCH_BRAID_CACHE_DIR"] = ""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    chosen = [name for name in _JOBS if re.search(options.only, name)]
    results = {name: measure(name) for name in chosen}
    save_json(options.json, results)
    print(format_table(library_rows(results)))


if __name__ == "__main__":
    main()
