"""Measures how much a process grows to load and run a saved, quantised language model.

Each figure comes from a new process, which has run a tiny saved model first, so that the libraries
themselves are loaded.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

import torch_braid
from benchmarks.generating import PRETRAINED, PROMPT_TOKENS
from benchmarks.processes import bytes_held_by, in_new_process
from benchmarks.results import save_json
from torch_braid import torchscript
from torch_braid.formatting import format_table

_PRECISIONS = ("int8", "int4")
_LENGTHS = (PROMPT_TOKENS, 1, 20, 70)
_TINY_VOCABULARY = 1000


class NextToken(nn.Module):
    def __init__(self) -> None:
        from transformers import AutoModelForCausalLM

        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=torch.float32)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens, use_cache=False, logits_to_keep=1).logits


def _prompt(length: int) -> Tensor:
    return torch.randint(_TINY_VOCABULARY, (1, length))


@torch.no_grad()
def save(model: nn.Module, precision: str, file: Path) -> None:
    torch_braid.compile(model.eval(), _prompt(PROMPT_TOKENS), precision=precision).save(file)


@torch.no_grad()
def serve(file: Path) -> torchscript.ScriptModule:
    model = torchscript.load(file)
    for length in _LENGTHS:
        model(_prompt(length))
    return model


def growth(file: Path, tiny: Path) -> int:
    serve(tiny)
    return bytes_held_by(serve, file)


def measure(precision: str, folder: Path) -> dict[str, int]:
    file, tiny = folder / "model.pt", folder / "tiny.pt"
    save(nn.Sequential(nn.Embedding(_TINY_VOCABULARY, 256), nn.Linear(256, 256)), precision, tiny)
    save(NextToken(), precision, file)
    return {"file": file.stat().st_size, "growth": in_new_process(growth, file, tiny)}


def saved_memory_rows(results: dict[str, dict[str, int]]) -> list[list[str]]:
    return [["SmolLM2-135M", "file", "growth", "ratio"]] + [
        [
            name,
            f"{x['file'] >> 20} MB",
            f"{x['growth'] >> 20} MB",
            f"{x['growth'] / x['file']:.2f}x",
        ]
        for name, x in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.saved_memory", description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("build/saved_memory.json"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="braid-bench-") as scratch:
        results = {precision: measure(precision, Path(scratch)) for precision in _PRECISIONS}
    save_json(options.json, results)
    print(format_table(saved_memory_rows(results)))


if __name__ == "__main__":
    main()
