"""The back end that `torch.compile(model, backend="braid")` finds through its entry point."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import list_mode_options
from torch.utils._python_dispatch import _disable_current_modes

import torch_braid
from torch_braid.dynamo.builder import ConversionError
from torch_braid.dynamo.convert import to_script_function
from torch_braid.dynamo.decompositions import decompositions
from torch_braid.dynamo.draws import hoist_draws
from torch_braid.dynamo.partition import partition


@_disable_current_modes()  # AOTAutograd calls this among fake tensors, but fusing makes real ones
def _compile_aten_graph(
    module: fx.GraphModule, _inputs: Sequence[Any], options: Mapping[str, Any]
) -> Callable[..., Any]:
    rest, draw = hoist_draws(module)
    try:
        function = to_script_function(rest)
    except ConversionError as error:
        if options.get("strict"):
            raise
        warnings.warn(f"Braid leaves a graph to eager PyTorch: {error}", stacklevel=2)
        return make_boxed_func(module)
    torch_braid.fuse_(function, **options)

    def run(*inputs: Any) -> Any:
        if torch._C._len_torch_dispatch_stack():
            # AOTAutograd watches the first call through a mode, under which groups would fall back.
            with _disable_current_modes():
                return run(*inputs)
        if draw:
            inputs += draw.forward(*inputs)
        # The executor would otherwise rewrite the ops outside groups, and differentiate them anew.
        with torch.jit.optimized_execution(False):
            return function(*inputs)

    return make_boxed_func(run)


def backend(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs, and its backward graph. `options` are those of `fuse_`.

    `mode` and `name` are those of `torch.compile`. The modes tune only Inductor.
    """
    if options and options.get("precision"):
        raise ValueError(
            "precision needs frozen weights, and torch.compile passes them on each call; use "
            "torch_braid.accelerate or torch_braid.compile"
        )
    if mode is not None:
        list_mode_options(mode)  # raises for a mode that torch does not know
    return aot_autograd(
        fw_compiler=functools.partial(_compile_aten_graph, options=options or {}),
        decompositions=decompositions(),
        partition_fn=partition,
        keep_inference_input_mutations=True,
    )(module, inputs)
