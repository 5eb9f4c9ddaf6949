"""Gives fused functions and modules a native `__call__`, which costs far less than torch's own."""

import functools
from typing import Any

from torch import nn

from torch_braid import torchscript
from torch_braid._native import _C

_ATTRIBUTE = "_braid_shortcut"
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def install(target: Any) -> None:
    """Makes `target` an instance of a subclass of its class, which differs only in `__call__`."""
    if isinstance(target, torchscript.ScriptFunction):
        shortcut = _C.function_shortcut(target)
    elif type(target).__module__.startswith("torch.jit") and target._c._has_method("forward"):
        hooks = [getattr(target, f"_{name}") for name in _HOOKS]
        hooks += [getattr(nn.modules.module, f"_global_{name}") for name in _HOOKS]
        forward = vars(target)["forward"] = target.forward
        shortcut = _C.module_shortcut(target._c, hooks, forward)
    else:
        return  # a user's subclass of ScriptModule keeps its class
    if _ATTRIBUTE not in vars(target):
        object.__setattr__(target, "__class__", _with_native_call(target.__class__))
    vars(target)[_ATTRIBUTE] = shortcut


@functools.cache
def _with_native_call(base: Any) -> type:
    def deepcopy(self: Any, memo: dict[int, Any]) -> Any:
        twin = torchscript.wrap(self._c.__deepcopy__(memo))
        install(twin)
        return twin

    members: dict[str, Any] = {"__module__": base.__module__, "__slots__": ()}
    if issubclass(base, nn.Module):
        members |= {"_disable_script_meta": True, "__deepcopy__": deepcopy}
    subclass: type = type(base)(base.__name__, (base,), members)
    subclass.__call__ = _C.call_method_for(subclass)  # type: ignore[method-assign]
    return subclass
