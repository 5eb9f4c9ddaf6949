"""Races int8, each runtime quantising the float model as its own manual recommends."""

import contextlib
import io
import logging
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import torch_braid
from benchmarks.machine import has_vnni
from torch_braid.contract import relative_error
from torch_braid.formatting import summarize_error
from torch_braid.racing import runtimes
from torch_braid.racing.race import MOST_LOSS, Entry, fastest, flatten_outputs, note_counters
from torch_braid.racing.subject import Subject
from torch_braid.racing.timing import Call

Inputs = tuple[Any, ...]


@dataclass(frozen=True)
class Quantization:
    """With no `make_calibration`, the model is quantised already, and eager is the only peer."""

    make_held_out: Callable[[], list[Inputs]]  # to measure the error on
    make_calibration: Callable[[], list[Inputs]] | None = None
    is_transformer: bool = False  # its activations are best scaled as they come


Contestant = Callable[[Subject, Quantization, list[Inputs]], Iterator[Call]]


def _braid(subject: Subject, task: Quantization, calibration: list[Inputs]) -> Iterator[Call]:
    options = {"precision": "int8", "calibration": calibration} if calibration else {}
    yield Call(torch_braid.compile(subject.model, subject.inputs, **options), subject.inputs)


def _eager(subject: Subject, task: Quantization, calibration: list[Inputs]) -> Iterator[Call]:
    yield Call(subject.model, subject.inputs)


def _feeds(examples: list[Inputs]) -> list[dict[str, Any]]:
    return [{runtimes.input_name(i): x.numpy() for i, x in enumerate(e)} for e in examples]


def _onnx_runtime(subject: Subject, task: Quantization, examples: list[Inputs]) -> Iterator[Call]:
    runtimes.import_onnxruntime()
    from onnx import TensorProto
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    class Reader(quantization.CalibrationDataReader):
        feeds = iter(_feeds(examples))

        def get_next(self) -> Any:
            return next(self.feeds, None)

    # Without VNNI its sums of 8-bit weights saturate, so it advises 7 bits there.
    weights = {"per_channel": True, "reduce_range": not has_vnni()}

    def quantized(source: Path) -> Call:
        target = source.with_suffix(".int8.onnx")
        if task.is_transformer:
            extra = {"DefaultTensorType": TensorProto.FLOAT}
            quantization.quantize_dynamic(source, target, extra_options=extra, **weights)
        else:
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                source, target, Reader(), activation_type=unsigned, **weights
            )
        return runtimes.onnx_runtime_call(subject, target)

    exported, prepared = runtimes.onnx_file(subject, dynamo=False), subject.directory / "plain.onnx"
    quantization.quant_pre_process(exported, prepared, skip_symbolic_shape=True)
    yield quantized(prepared)
    if task.is_transformer:
        fused = subject.directory / "fused.onnx"
        optimizer.optimize_model(str(exported), "bert").save_model_to_file(str(fused))
        yield quantized(fused)


def _openvino(subject: Subject, task: Quantization, examples: list[Inputs]) -> Iterator[Call]:
    runtimes.import_openvino()
    os.environ["NNCF_CI"] = "1"  # or it reports its use
    import nncf

    nncf.set_log_level(logging.ERROR)
    model = nncf.quantize(
        runtimes.convert_for_openvino(subject),
        nncf.Dataset(_feeds(examples)),
        model_type=nncf.ModelType.TRANSFORMER if task.is_transformer else None,
        subset_size=len(examples),
    )
    # For the layers that are not int8. Bfloat16 is its default where that is fast.
    for in_bfloat16 in (False, True):
        yield runtimes.openvino_call(subject, lambda core: model.clone(), in_bfloat16=in_bfloat16)


_OF_FLOAT_MODELS: dict[str, Contestant] = {"onnxruntime": _onnx_runtime, "openvino": _openvino}


def _enter(calls: Iterator[Call], error_of: Callable[[Call], float]) -> Entry:
    entry, ready = Entry(), []
    start = time.perf_counter()
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            for call in calls:
                call()
                if not ready:
                    entry.score.first_result_seconds = time.perf_counter() - start
                ready.append(call)
    except Exception as error:  # a peer may fail in any way, and the race goes on without it
        entry.score.note = summarize_error(error)
    if right := [call for call in ready if error_of(call) < MOST_LOSS]:
        best: Any = fastest(right)
        entry.calls, entry.score.error = [best], error_of(best)
    elif ready:
        entry.score.note = f"wrong answer: the relative error is {error_of(ready[0]):.0%}"
    return entry


@torch.no_grad()
def enter_all(subject: Subject, task: Quantization, peers: Sequence[str]) -> dict[str, Entry]:
    calibration = task.make_calibration() if task.make_calibration else []
    held_out = [(inputs, subject.model(*inputs)) for inputs in task.make_held_out()]

    def error_of(call: Call) -> float:
        return statistics.mean(
            relative_error(flatten_outputs(call.on(inputs)())[0], expected)
            for inputs, expected in held_out
        )

    others = _OF_FLOAT_MODELS if calibration else {"eager": _eager}
    contestants = {"braid": _braid} | {name: others[name] for name in others if name in peers}
    entries = {
        name: _enter(contestant(subject, task, calibration), error_of)
        for name, contestant in contestants.items()
    }
    for call in entries["braid"].calls:
        note_counters(call, entries["braid"].score)
    return entries
