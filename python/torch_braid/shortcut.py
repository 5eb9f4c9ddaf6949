"""Gives fused functions and modules a native `__call__`, which costs far less than torch's own."""

import functools
from typing import Any

from torch import nn

from torch_braid import torchscript
from torch_braid._native import _C

_ATTRIBUTE = "_braid_shortcut"
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def install(target: Any, owns_tensors: bool = False) -> None:
    """Makes `target` an instance of a subclass of its class, which differs only in `__call__`.

    A module that `owns_tensors` shares none with other objects. Its deep copies then need not be
    torch's own, which part tensors that share a storage.
    """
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
        object.__setattr__(target, "__class__", _with_native_call(target.__class__, owns_tensors))
    vars(target)[_ATTRIBUTE] = shortcut


@functools.cache
def _with_native_call(base: Any, owns_tensors: bool) -> type:
    def deepcopy(self: Any, memo: dict[int, Any]) -> Any:
        copied = _C.private_copy(self._c) if owns_tensors else self._c.__deepcopy__(memo)
        twin = torchscript.wrap(copied)
        install(twin, owns_tensors)
        return twin

    members: dict[str, Any] = {"__module__": base.__module__, "__slots__": ()}
    if issubclass(base, nn.Module):
        members |= {"_disable_script_meta": True, "__deepcopy__": deepcopy}
    subclass: type = type(base)(base.__name__, (base,), members)
    subclass.__call__ = _C.call_method_for(subclass)  # type: ignore[method-assign]
    return subclass
