"""A loaded model, with what the commands need to know of it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils._pytree import tree_unflatten

import torch_braid
from torch_braid import torchscript
from torch_braid._native import _C
from torch_braid.cli.errors import UsageError
from torch_braid.explaining import with_own_state
from torch_braid.formatting import summarize_error
from torch_braid.tracing import copy_tensors


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # as TorchScript writes it, such as "Optional[int]"
    is_required: bool = True
    # If it is left out and the model has no default for it: makes one from the first input.
    stand_in: Callable[[torch.Tensor], torch.Tensor] | None = None


@dataclass(frozen=True)
class Model:
    source: Any  # a ScriptModule, an ExportedProgram, or an nn.Module that has no state
    parameters: list[Parameter]
    example_inputs: tuple[Any, ...] | None = None

    @property
    def needs_inputs(self) -> bool:
        """Whether it must be traced to be compiled."""
        return not isinstance(self.source, torchscript.ScriptModule | torch.export.ExportedProgram)

    def make_unfused(self) -> Any:
        """The model without Braid, with a state of its own."""
        if isinstance(self.source, torch.export.ExportedProgram):
            return _FlatProgram(self.source).eval()
        if not isinstance(self.source, torchscript.ScriptModule):
            return self.source
        if _C.has_groups(self.source.inlined_graph):
            return torch_braid.compile(self.source, only=())
        return with_own_state(self.source)

    def run_unfused(self, inputs: tuple[Any, ...]) -> Any:
        try:
            with torch.jit.optimized_execution(False):
                return self.make_unfused()(*copy_tensors(inputs))
        except Exception as error:  # a model in Python may raise anything
            raise UsageError(f"the model rejects these inputs: {summarize_error(error)}") from None


class _FlatProgram(torch.nn.Module):
    """Calls an exported program as its compiled form is called: with its tensors, by position."""

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        super().__init__()
        self.module = copy.deepcopy(program.module())
        self.structure = program.call_spec.in_spec
        specs = program.graph_signature.input_specs
        self.arguments = [spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT]

    def train(self, mode: bool = True) -> "_FlatProgram":
        self.training = mode  # the program's own module refuses: its mode is baked in
        return self

    def forward(self, *tensors: torch.Tensor) -> Any:
        remaining = iter(tensors)
        leaves = [
            a.value if isinstance(a, ConstantArgument) else next(remaining) for a in self.arguments
        ]
        arguments, keywords = tree_unflatten(leaves, self.structure)
        return self.module(*arguments, **keywords)
