"""TorchScript's entry points, without their deprecation warnings.

They come from the private modules that define them, which outlive the public names.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.jit import (
    _async,
    _builtins,
    _freeze,
    _fuser,
    _recursive,
    _script,
    _serialization,
    _trace,
)

Graph = torch._C.Graph
ScriptFunction = torch._C.ScriptFunction
ScriptModule = _script.ScriptModule


def _find_builtin(value: Any) -> str | None:
    """Torch knows each op by its address, and keeps the addresses of ops that it has freed.

    Importing its PT2E ops frees some. A list that a module then holds at such an address would be
    taken for the op, and scripting would fail at random.
    """
    return _find_by_address(value) if callable(value) else None


_find_by_address: Callable[[Any], str | None] = _builtins._find_builtin
for _user in (_builtins, _recursive):
    vars(_user)["_find_builtin"] = _find_builtin


def _quiet(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"`torch\.jit\.\w+` is (deprecated|not supported)")
            return function(*args, **kwargs)

    return call


def _script_here(target: Any) -> Any:
    """Torch looks for a class's names in its caller's frame, which would be this module's."""
    return _script.script(target, _frames_up=2)


trace = _quiet(_trace.trace)
trace_module = _quiet(_trace.trace_module)
script = _quiet(_script_here)
freeze = _quiet(_freeze.freeze)
optimize_for_inference = _quiet(_freeze.optimize_for_inference)
save = _quiet(_serialization.save)
load = _quiet(_serialization.load)


_REMOVED_IN_2_16: dict[str, Any] = {
    "fork": _async.fork,
    "freeze": _freeze.freeze,
    "interface": _script.interface,
    "load": _serialization.load,
    "optimize_for_inference": _freeze.optimize_for_inference,
    "save": _serialization.save,
    "script": _script.script,
    "script_method": _script.script_method,  # type: ignore[attr-defined]
    "set_fusion_strategy": _fuser.set_fusion_strategy,
    "trace": _trace.trace,
    "trace_module": _trace.trace_module,
    "wait": _async.wait,
}


def install() -> None:
    """Puts back the public `torch.jit` names that this torch lacks, for programs that use them.

    They are torch's own functions, which the script compiler recognises by identity.
    """
    for name, function in _REMOVED_IN_2_16.items():
        vars(torch.jit).setdefault(name, function)


def wrap(module: torch._C.ScriptModule) -> ScriptModule:
    """The Python module around a C++ one."""
    wrapped: ScriptModule = _recursive.wrap_cpp_module(module)  # type: ignore[no-untyped-call]
    return wrapped


def all_nodes(block: Any) -> Iterator[torch._C.Node]:
    """The nodes of a graph or block and of its control flow, but not those inside groups."""
    for node in block.nodes():
        yield node
        for nested in node.blocks():
            yield from all_nodes(nested)


def refresh(module: Any) -> None:
    """Makes a Python module forget the methods and hooks that its C++ module used to have."""
    for wrapper in (module, vars(module).get("_actual_script_module", module)):
        for name, value in list(vars(wrapper).items()):
            if isinstance(value, torch._C.ScriptMethod):
                del vars(wrapper)[name]
        for hooks, functions in (
            (wrapper._forward_hooks, module._c._get_forward_hooks()),
            (wrapper._forward_pre_hooks, module._c._get_forward_pre_hooks()),
        ):
            compiled = [key for key, hook in hooks.items() if isinstance(hook, ScriptFunction)]
            hooks.update(zip(compiled, functions, strict=False))
    inner = vars(module).get("_actual_script_module", module)
    inner._concrete_type = torch._C.ConcreteModuleType.from_jit_type(module._c._type())
    for name in ("_parameters", "_buffers", "_modules"):
        table = vars(inner)[name]
        table._c = type(table._c)(module._c)


def rewrap_child(module: Any, name: str) -> None:
    """Gives a Python module a new wrapper for a child that was replaced in its C++ module."""
    module._modules._python_modules[name] = wrap(module._c.getattr(name))
