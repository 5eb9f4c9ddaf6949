"""Warns once if an accelerated model is no faster, because its calls reach no kernel."""

from collections.abc import Callable
from typing import Any

from torch import nn

from torch_braid._native import _C
from torch_braid.accelerating.listener import Listener, listening
from torch_braid.accelerating.structure import Structure
from torch_braid.accelerating.variant import NEEDS_GRADIENTS, Refusal, Variant


class IdleWatch:
    """All units of a model share one. It follows calls from outside, until one of them tells."""

    def __init__(self, settings: _C.Settings) -> None:
        self.is_over = settings.only == set()  # no kernel is wanted

    def follow(self, call: Callable[[], Any]) -> Any:
        launches = _C.stats()["kernel_launches"]
        with listening(_Causes()) as causes:
            result = call()
        # With gradients on, a submodule that has no parameters may still run a kernel or two.
        if _C.stats()["kernel_launches"] != launches and not causes.needs_gradients:
            self.is_over = True
        elif causes.met and not self.is_over:
            self.is_over = True
            if reason := next(filter(None, map(_reason_of, causes.met)), None):
                _C.warn_of_no_kernel("call", reason)
        return result


class _Causes(Listener):
    def __init__(self) -> None:
        self.met: list[Variant | Refusal] = []

    @property
    def needs_gradients(self) -> bool:
        return self.met[:1] == [NEEDS_GRADIENTS]

    def captured(self, variant: Variant) -> None:
        self.met.append(variant)

    def run(self, layer: str, variant: Variant, arguments: Structure) -> Any:
        self.met.append(variant)
        return variant.run(arguments)

    def run_in_python(
        self, layer: str, module: nn.Module, refusal: Refusal, call: Callable[[], Any]
    ) -> Any:
        self.met.append(refusal)
        return call()


def _reason_of(cause: Variant | Refusal) -> str:
    if isinstance(cause, Variant):
        return cause.why_no_kernel()
    return cause.reason + (f" ({cause.source})" if cause.source else "")
