"""Measures how much a process grows to serve a model, after calls at several shapes.

Each figure comes from a new process, which has served a tiny model first, so that the libraries
themselves are loaded. Braid compiles the model, which is then dropped. ONNX Runtime loads a file.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

import torch_braid
from benchmarks.processes import bytes_held_by, in_new_process
from benchmarks.results import save_json
from torch_braid.formatting import format_table
from torch_braid.racing.runtimes import import_onnxruntime


class Bert(nn.Module):
    def __init__(self) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.model = BertModel(BertConfig())

    def forward(self, tokens: Tensor) -> Any:
        return self.model(tokens).last_hidden_state


@dataclass(frozen=True)
class Served:
    make: Callable[[], nn.Module]
    requests: Callable[[], list[Tensor]]
    free_axes: tuple[int, ...]
    target: float | None = None  # times the weights


def _sentences() -> list[Tensor]:
    return [torch.randint(1000, shape) for shape in [(2, 64), (1, 128), (1, 20), (4, 100)]]


def _images() -> list[Tensor]:
    return [torch.randn(n, 3, side, side) for n, side in [(2, 224), (1, 224), (1, 160), (1, 320)]]


MODELS = {
    "bert_base": Served(Bert, _sentences, (0, 1), target=1.2),
    "resnet50": Served(torchvision.models.resnet50, _images, (0, 2, 3), target=2.5),
    "resnet18": Served(torchvision.models.resnet18, _images, (0, 2, 3)),
}
_TINY = Served(lambda: nn.Conv2d(3, 16, 3), _images, (0, 2, 3))


@torch.no_grad()
def serve_with_braid(served: Served, _: Path) -> Any:
    compiled = torch_braid.compile(served.make().eval(), served.requests()[0])
    for request in served.requests():
        compiled(request)
    return compiled


def serve_with_onnx_runtime(served: Served, file: Path) -> Any:
    session = import_onnxruntime().InferenceSession(str(file))
    for request in served.requests():
        session.run(None, {"x": request.numpy()})
    return session


def growth(serve: Callable[[Served, Path], Any], name: str, folder: Path) -> int:
    warnings.simplefilter("ignore")
    with torch.device("meta"):
        MODELS[name].make()  # imports its library
    serve(_TINY, folder / "tiny.onnx")
    return bytes_held_by(serve, MODELS[name], folder / f"{name}.onnx")


@torch.no_grad()
def export(served: Served, file: Path) -> int:
    """Gives the bytes of the weights."""
    model, axes = served.make().eval(), {"x": list(served.free_axes)}
    example = (served.requests()[0],)
    torch.onnx.export(model, example, file, input_names=["x"], dynamic_axes=axes, dynamo=False)
    return sum(tensor.nbytes for tensor in model.state_dict().values())


def measure(name: str, folder: Path) -> dict[str, int]:
    figures = {"weights": export(MODELS[name], folder / f"{name}.onnx")}
    for contestant, serve in ("braid", serve_with_braid), ("onnxruntime", serve_with_onnx_runtime):
        figures[contestant] = in_new_process(growth, serve, name, folder)
    return figures


def memory_rows(results: dict[str, dict[str, int]]) -> list[list[str]]:
    rows = [["growth", "weights", "braid", "onnxruntime", "target"]]
    for name, figures in results.items():
        weights, target = figures["weights"], MODELS[name].target
        grown = (f"{figures[c] >> 20} MB, {figures[c] / weights:.2f}x" for c in rows[0][2:4])
        rows.append([name, f"{weights >> 20} MB", *grown, f"{target}x" if target else "-"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("build/memory.json"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="braid-bench-") as scratch:
        export(_TINY, Path(scratch) / "tiny.onnx")
        results = {name: measure(name, Path(scratch)) for name in MODELS}
    save_json(options.json, results)
    print(format_table(memory_rows(results)))


if __name__ == "__main__":
    main()
