"""The peers that run a converted model outside PyTorch: ONNX Runtime and OpenVINO."""

import contextlib
import functools
import importlib
import io
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from torch_braid import torchscript
from torch_braid.racing.subject import Subject
from torch_braid.racing.timing import Call


class _FunctionModule(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def _as_module(model: Any) -> torch.nn.Module:
    return model if isinstance(model, torch.nn.Module) else _FunctionModule(model).eval()


def input_name(index: int) -> str:
    return f"input_{index}"


def _input_places(subject: Subject, names: Sequence[str]) -> list[int]:
    """A converter may drop or reorder inputs, so they go by their names if those are known."""
    count = len(tree_leaves(subject.inputs))
    known = list(
        subject.onnx.input_names[:count] if subject.onnx else map(input_name, range(count))
    )
    if set(names) <= set(known):
        return list(map(known.index, names))
    if len(names) != count:
        raise ValueError(f"it takes {', '.join(names)}, but the model is given {', '.join(known)}")
    return list(range(count))


def _those_that_work(set_ups: Sequence[Callable[[], Call]]) -> Iterator[Call]:
    errors = []
    for set_up in set_ups:
        try:
            yield set_up()
        except Exception as error:
            errors.append(error)
    if len(errors) == len(set_ups):
        raise errors[0]


def _dynamic_onnx_axes(subject: Subject, module: torch.nn.Module, dynamo: bool) -> dict[str, Any]:
    if not subject.dynamic_axes:
        return {}
    if not dynamo:
        return {"dynamic_axes": {input_name(i): a for i, a in enumerate(subject.dynamic_axes)}}
    shapes = torch.export.ShapesCollection()
    for tensor, axes in zip(tree_leaves(subject.inputs), subject.dynamic_axes, strict=True):
        shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    return {"dynamic_shapes": shapes.dynamic_shapes(module, subject.inputs)}


def onnx_file(subject: Subject, *, dynamo: bool) -> Path:
    path = subject.directory / ("exported.onnx" if dynamo else "traced.onnx")
    refusal = path.with_suffix(".refused")
    if refusal.exists():
        raise RuntimeError(refusal.read_text())
    if path.exists():
        return path
    module = _as_module(subject.model)
    torch._C._jit_set_onnx_log_enabled(False)  # or a refusal prints the whole graph
    try:
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
            mock.patch.object(torch._C, "_jit_set_onnx_log_enabled"),  # the exporter turns it on
        ):
            torch.onnx.export(
                module,
                subject.inputs,
                path,
                input_names=list(map(input_name, range(len(tree_leaves(subject.inputs))))),
                dynamo=dynamo,
                opset_version=23 if dynamo else 20,  # the newest that each exporter writes
                **_dynamic_onnx_axes(subject, module, dynamo),
            )
    except Exception as error:
        refusal.write_text(str(error))
        raise
    return path


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # a benchmark should report to nobody
    return importlib.import_module("onnxruntime")


def onnx_runtime_call(subject: Subject, path: Path) -> Call:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [argument.name for argument in session.get_inputs()]
    places = dict(zip(names, _input_places(subject, names), strict=True))
    outputs = [output.name for output in session.get_outputs()]

    def convert(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        tensors = tree_leaves(inputs)
        return outputs, {name: tensors[place].numpy() for name, place in places.items()}

    return Call(session.run, convert=convert).on(subject.inputs)


def onnx_runtime(subject: Subject) -> Iterator[Call]:
    if subject.onnx:
        yield onnx_runtime_call(subject, subject.onnx.path)
    elif not subject.trains:
        # Each of torch's exporters writes patterns that ONNX Runtime fuses and the other does not.
        def call(*, dynamo: bool) -> Call:
            return onnx_runtime_call(subject, onnx_file(subject, dynamo=dynamo))

        yield from _those_that_work([lambda: call(dynamo=False), lambda: call(dynamo=True)])


def import_openvino() -> Any:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # or the import itself is reported
    return importlib.import_module("openvino")


def convert_for_openvino(subject: Subject) -> Any:
    tensors, structure = tree_flatten(subject.inputs)

    def flat_model(*leaves: Any) -> tuple[Any, ...]:
        outputs = tree_leaves(subject.model(*tree_unflatten(leaves, structure)))
        return tuple(output for output in outputs if output is not None)

    module = _FunctionModule(flat_model)
    module.model = subject.model  # the tracer must find the parameters among the submodules
    module.training = False
    torchscript.install()  # the converter calls torch.jit.trace and torch.jit.freeze
    model = import_openvino().convert_model(module, example_input=tuple(tensors))
    for index, port in zip(range(len(tensors)), model.inputs, strict=True):
        port.get_tensor().set_names({input_name(index)})
    return model


def openvino_call(
    subject: Subject, make_model: Callable[[Any], Any], *, in_bfloat16: bool = False
) -> Call:
    openvino = import_openvino()
    core = openvino.Core()
    model = make_model(core)
    places = _input_places(subject, [port.get_any_name() for port in model.inputs])
    examples = tree_leaves(subject.inputs)

    def shape(place: int) -> Any:
        varying = subject.dynamic_axes[place] if subject.dynamic_axes else {}
        sizes = enumerate(examples[place].shape)
        return openvino.PartialShape([-1 if axis in varying else size for axis, size in sizes])

    model.reshape({index: shape(place) for index, place in enumerate(places)})
    bfloat16 = openvino.Type.bf16
    wants_bfloat16 = in_bfloat16 or any(
        port.get_element_type() == bfloat16 for port in model.outputs
    )
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,  # or it may take fewer threads than the others
        "ENABLE_CPU_PINNING": False,  # which would bind the other contestants too
        # Left alone, it computes a float32 model in bfloat16 on some CPUs.
        "INFERENCE_PRECISION_HINT": "bf16" if wants_bfloat16 and has_bfloat16 else "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    # NumPy has no bfloat16, so those tensors cross as 16-bit integers.
    def to_openvino(tensor: torch.Tensor) -> Any:
        if tensor.dtype != torch.bfloat16:
            return tensor.numpy()
        return openvino.Tensor(tensor.view(torch.int16).numpy(), list(tensor.shape), bfloat16)

    def to_torch(tensor: Any) -> torch.Tensor:
        if tensor.element_type != bfloat16:
            return torch.tensor(tensor.data)
        return torch.tensor(tensor.data.view("int16")).view(torch.bfloat16)

    def convert(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        tensors = tree_leaves(inputs)
        return ([to_openvino(tensors[place]) for place in places],)

    def read(_: Any) -> list[torch.Tensor]:
        return list(map(to_torch, request.output_tensors))

    infer = functools.partial(request.infer, share_inputs=True, share_outputs=True)
    return Call(infer, convert=convert, read=read).on(subject.inputs)


def openvino(subject: Subject) -> Iterator[Call]:
    if onnx := subject.onnx:
        yield openvino_call(subject, lambda core: core.read_model(onnx.path))
    elif not subject.trains:
        sources = (
            lambda core: convert_for_openvino(subject),
            lambda core: core.read_model(onnx_file(subject, dynamo=False)),
        )
        yield from _those_that_work([functools.partial(openvino_call, subject, s) for s in sources])
