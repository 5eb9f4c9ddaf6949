"""Times a model's first result from a frozen module, with the kernel cache cold and then warm.

Beside them stands ONNX Runtime's from an exported file. Each figure comes from a new process, and
leaves out its imports.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import torch

import torch_braid
from benchmarks.processes import in_new_process
from benchmarks.results import save_json
from benchmarks.subjects import keep_trace, make_subject, select_suites
from torch_braid import torchscript
from torch_braid.formatting import format_seconds, format_table
from torch_braid.racing.runtimes import import_onnxruntime, onnx_runtime
from torch_braid.racing.subject import Subject


@torch.no_grad()
def time_braid(directory: Path, inputs: tuple[Any, ...]) -> float:
    frozen = torchscript.freeze(torchscript.load(directory / "traced.pt"))
    start = time.perf_counter()
    torch_braid.compile(frozen, inputs)(*inputs)
    return time.perf_counter() - start


def time_onnx_runtime(directory: Path, inputs: tuple[Any, ...]) -> float:
    import_onnxruntime()
    start = time.perf_counter()
    next(onnx_runtime(Subject(lambda: None, inputs, directory)))()
    return time.perf_counter() - start


# In order: the first fills the cache for the second.
_TIMERS = {
    "braid, cold cache": time_braid,
    "braid, warm cache": time_braid,
    "onnxruntime": time_onnx_runtime,
}


@torch.no_grad()
def measure(subject: Subject) -> dict[str, float]:
    keep_trace(subject)
    next(onnx_runtime(subject))  # exports the file
    with tempfile.TemporaryDirectory(prefix="braid-kernels-") as kernel_cache:
        os.environ["TORCH_BRAID_CACHE_DIR"] = kernel_cache
        return {
            name: in_new_process(timer, subject.directory, subject.inputs)
            for name, timer in _TIMERS.items()
        }


def startup_rows(results: dict[str, dict[str, float]]) -> list[list[str]]:
    header = ["first result", *next(iter(results.values()))]
    return [header, *([name, *map(format_seconds, row.values())] for name, row in results.items())]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--only", default="transformers/(bert|minilm_1x)|resnet50|mobilenet")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep traces and ONNX files")
    parser.add_argument("--json", type=Path, default=Path("build/startup.json"))
    options = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore"
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="braid-bench-") as scratch:
        root = Path(options.cache or scratch)
        results = {
            workload.name: measure(make_subject(workload, root / suite.name / workload.name))
            for suite in select_suites(options.only)
            for workload in suite.workloads
        }
    save_json(options.json, results)
    print(format_table(startup_rows(results)))


if __name__ == "__main__":
    main()
