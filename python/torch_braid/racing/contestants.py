"""The contestants, each set up as its own manual recommends for speed.

A contestant yields one or more ways to run the subject, and races with the fastest of them.
"""

import contextlib
import copy
import functools
import importlib.util
import inspect
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

import torch_braid
from torch_braid.racing.timing import Call


@dataclass
class Subject:
    """What is raced. Whatever is found in `directory` is reused, so the model is made lazily."""

    make_model: Callable[[], Any]
    inputs: tuple[Any, ...]
    directory: Path
    trains: bool = False  # the model returns a loss, and a call is one step of an optimiser
    options: dict[str, Any] = field(default_factory=dict)  # Braid's

    @functools.cached_property
    def model(self) -> Any:
        return self.make_model()

    @property
    def traced_path(self) -> Path:
        return self.directory / "traced.pt"

    def source(self) -> Any:
        """A kept trace of the model, or else the model."""
        return torch.jit.load(self.traced_path) if self.traced_path.exists() else self.model


Contestant = Callable[[Subject], Iterator[Call]]


class _FunctionModule(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def _as_module(model: Any) -> torch.nn.Module:
    return model if isinstance(model, torch.nn.Module) else _FunctionModule(model).eval()


def _trace(model: Any, inputs: tuple[Any, ...]) -> Any:
    if isinstance(model, torch.jit.ScriptModule):
        return model
    return torch.jit.trace(model, inputs, check_trace=False, strict=False)


def _training_step(subject: Subject, prepare: Callable[[Any], Any]) -> Call:
    model = copy.deepcopy(subject.model)
    parameters = list(model.parameters())
    optimizer = torch.optim.SGD(parameters, lr=1e-4, fused=True)
    compute_loss = prepare(model)

    @torch.enable_grad()
    def step(*inputs: Any) -> list[torch.Tensor]:
        optimizer.zero_grad()
        loss = compute_loss(*inputs)
        loss.backward()
        optimizer.step()
        return [loss.detach(), *(parameter.grad for parameter in parameters)]

    return Call(step, subject.inputs)


def braid(subject: Subject) -> Iterator[Call]:
    if subject.trains:
        from torch_braid.dynamo.backend import backend

        compile_model = functools.partial(torch.compile, backend=backend, dynamic=False)
        yield _training_step(subject, compile_model)
    elif inspect.isfunction(source := subject.source()):
        function = _trace(source, subject.inputs)
        torch_braid.fuse_(function, **subject.options)
        yield Call(function, subject.inputs)
    else:
        yield Call(torch_braid.compile(source, subject.inputs, **subject.options), subject.inputs)


def eager(subject: Subject) -> Iterator[Call]:
    if subject.trains:
        yield _training_step(subject, lambda model: model)
    elif not isinstance(subject.model, torch.jit.ScriptModule):
        yield Call(subject.model, subject.inputs)


def torchscript(subject: Subject) -> Iterator[Call]:
    if subject.trains:
        return
    traced = _trace(subject.source(), subject.inputs)
    if not isinstance(traced, torch.jit.ScriptModule):
        yield Call(traced, subject.inputs)
        return

    def freeze() -> Any:
        is_frozen = not hasattr(traced, "training")
        return copy.deepcopy(traced) if is_frozen else torch.jit.freeze(traced.eval())

    yield Call(freeze(), subject.inputs)
    yield Call(torch.jit.optimize_for_inference(freeze()), subject.inputs)


def inductor(subject: Subject) -> Iterator[Call]:
    from torch._inductor import config, cpu_vec_isa

    if isinstance(subject.model, torch.jit.ScriptModule):
        return
    if not cpu_vec_isa.valid_vec_isa_list():
        raise RuntimeError("Inductor's vector probe failed, so it would emit scalar code")
    compile_model = functools.partial(torch.compile, dynamic=False)
    # The first call compiles, and takes place while this generator is suspended.
    with config.patch(freezing=not subject.trains, cpp_wrapper=True):
        if subject.trains:
            yield _training_step(subject, compile_model)
        else:
            yield Call(compile_model(subject.model), subject.inputs)


def _export_onnx(subject: Subject, path: Path, *, dynamo: bool) -> None:
    refusal = path.with_suffix(".refused")
    if refusal.exists():
        raise RuntimeError(refusal.read_text())
    names = [f"input_{index}" for index in range(len(tree_leaves(subject.inputs)))]
    torch._C._jit_set_onnx_log_enabled(False)  # or a refusal prints the whole graph
    try:
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
            mock.patch.object(torch._C, "_jit_set_onnx_log_enabled"),  # the exporter turns it on
        ):
            torch.onnx.export(
                _as_module(subject.model),
                subject.inputs,
                path,
                input_names=names,
                dynamo=dynamo,
                opset_version=23 if dynamo else 20,  # the newest that each exporter writes
            )
    except Exception as error:
        refusal.write_text(str(error))
        raise


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # a benchmark should report to nobody
    return importlib.import_module("onnxruntime")


def _onnx_call(subject: Subject, *, dynamo: bool) -> Call:
    onnxruntime = import_onnxruntime()
    path = subject.directory / ("exported.onnx" if dynamo else "traced.onnx")
    if not path.exists():
        _export_onnx(subject, path, dynamo=dynamo)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    arrays = [tensor.numpy() for tensor in tree_leaves(subject.inputs)]
    feed = {arg.name: arrays[int(arg.name.removeprefix("input_"))] for arg in session.get_inputs()}
    return Call(session.run, ([output.name for output in session.get_outputs()], feed))


def onnx_runtime(subject: Subject) -> Iterator[Call]:
    if subject.trains:
        return
    # Each of torch's two exporters writes patterns that ONNX Runtime fuses and the other does not.
    errors = []
    for dynamo in (False, True):
        try:
            yield _onnx_call(subject, dynamo=dynamo)
        except Exception as error:
            errors.append(error)
    if len(errors) == 2:
        raise errors[0]


CONTESTANTS: dict[str, Contestant] = {
    "braid": braid,
    "eager": eager,
    "torchscript": torchscript,
    "inductor": inductor,
    "onnxruntime": onnx_runtime,
}
PEERS = [name for name in CONTESTANTS if name != "braid"]


def installed_peers() -> list[str]:
    has_onnx = all(importlib.util.find_spec(package) for package in ("onnx", "onnxruntime"))
    return [name for name in PEERS if name != "onnxruntime" or has_onnx]
