"""The contestants, each set up as its own manual recommends for speed.

A contestant yields one or more ways to run the subject, and races with the fastest of them.
"""

import copy
import functools
import importlib.util
import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

import torch_braid
from torch_braid import torchscript as jit
from torch_braid.racing.runtimes import onnx_runtime, openvino
from torch_braid.racing.subject import Subject
from torch_braid.racing.timing import Call

Contestant = Callable[[Subject], Iterator[Call]]


def _trace(model: Any, inputs: tuple[Any, ...]) -> Any:
    if isinstance(model, jit.ScriptModule):
        return model
    return jit.trace(model, inputs, check_trace=False, strict=False)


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

    torch.manual_seed(0)  # the first step is the one that is compared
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
    elif not isinstance(subject.model, jit.ScriptModule):
        yield Call(subject.model, subject.inputs)


def torchscript(subject: Subject) -> Iterator[Call]:
    if subject.trains:
        return
    traced = _trace(subject.source(), subject.inputs)
    if not isinstance(traced, jit.ScriptModule):
        yield Call(traced, subject.inputs)
        return

    def freeze() -> Any:
        is_frozen = not hasattr(traced, "training")
        return copy.deepcopy(traced) if is_frozen else jit.freeze(traced.eval())

    yield Call(freeze(), subject.inputs)
    yield Call(jit.optimize_for_inference(freeze()), subject.inputs)


def inductor(subject: Subject) -> Iterator[Call]:
    from torch._inductor import config, cpu_vec_isa

    if isinstance(subject.model, jit.ScriptModule):
        return
    if not cpu_vec_isa.valid_vec_isa_list():
        raise RuntimeError("Inductor's vector probe failed, so it would emit scalar code")
    compile_model = functools.partial(torch.compile, dynamic=bool(subject.dynamic_axes))
    # The first call compiles, and takes place while this generator is suspended.
    with config.patch(freezing=not subject.trains, cpp_wrapper=True):
        if subject.trains:
            yield replace(_training_step(subject, compile_model), has_own_draws=subject.draws)
            if subject.draws:
                with_eagers = functools.partial(compile_model, options={"fallback_random": True})
                yield _training_step(subject, with_eagers)
        else:
            yield Call(compile_model(subject.model), subject.inputs)


CONTESTANTS: dict[str, Contestant] = {
    "braid": braid,
    "eager": eager,
    "torchscript": torchscript,
    "inductor": inductor,
    "onnxruntime": onnx_runtime,
    "openvino": openvino,
}
PEERS = [name for name in CONTESTANTS if name != "braid"]
ONNX_PEERS = ("onnxruntime", "openvino")
_PACKAGES = {"onnxruntime": ("onnx", "onnxruntime"), "openvino": ("openvino",)}


def installed_peers() -> list[str]:
    return [name for name in PEERS if all(map(importlib.util.find_spec, _PACKAGES.get(name, ())))]
