"""Loads a model file, or says what it is instead."""

import copy
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, TensorArgument
from torch.utils._pytree import tree_leaves, tree_unflatten

import torch_braid
from torch_braid import torchscript
from torch_braid._native import _C
from torch_braid.cli.errors import UsageError
from torch_braid.explaining import with_own_state
from torch_braid.formatting import summarize_error
from torch_braid.tracing import copy_tensors

_WANTED = "Braid reads files from torch.jit.save or torch.export.save"


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # as TorchScript writes it, such as "Optional[int]"
    is_required: bool = True


@dataclass(frozen=True)
class Model:
    source: Any  # a ScriptModule or an ExportedProgram
    parameters: list[Parameter]
    example_inputs: tuple[Any, ...] | None = None

    def make_unfused(self) -> Any:
        """The model without Braid, with a state of its own."""
        if not isinstance(self.source, torchscript.ScriptModule):
            return _FlatProgram(self.source).eval()
        if _C.has_groups(self.source.inlined_graph):
            return torch_braid.compile(self.source, only=())
        return with_own_state(self.source)

    def run_unfused(self, inputs: tuple[Any, ...]) -> Any:
        try:
            with torch.jit.optimized_execution(False):
                return self.make_unfused()(*copy_tensors(inputs))
        except (AssertionError, IndexError, RuntimeError, torch.jit.Error) as error:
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


def _load_torchscript(path: Path) -> Model:
    module = torchscript.load(path, map_location="cpu").eval()
    if not hasattr(module, "forward"):
        raise UsageError(f"{path} has no forward method")
    parameters = [
        Parameter(argument.name, argument.type.annotation_str, not argument.has_default_value())
        for argument in module.forward.schema.arguments[1:]
    ]
    return Model(module, parameters)


def _load_export(path: Path) -> Model:
    with path.open("rb") as file:  # given a name, torch insists on the suffix .pt2
        program = torch.export.load(file)
    specs = [s for s in program.graph_signature.input_specs if s.kind == InputKind.USER_INPUT]
    names = [spec.arg.name for spec in specs if isinstance(spec.arg, TensorArgument)]
    examples = tuple(x for x in tree_leaves(program.example_inputs) if isinstance(x, torch.Tensor))
    return Model(program, [Parameter(name, "Tensor") for name in names], examples or None)


def _describe_other_file(path: Path, members: set[str]) -> str:
    with path.open("rb") as file:
        head = file.read(64)
    if "data.pkl" in members or head.startswith(b"\x80"):
        return "a state dict or other pickle from torch.save, which holds no graph"
    if head[8:9] == b"{":
        return "a safetensors file, which holds weights but no graph"
    if head.startswith(b"\x08") or path.suffix.lower() == ".onnx":
        return "an ONNX file"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, whose file `git lfs pull` fetches"
    if head.startswith(b"PK") and not members:
        return "a damaged or incomplete archive"
    return "not a model" if head else "empty"


def _archive_members(path: Path) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {Path(name).name for name in archive.namelist()}
    except zipfile.BadZipFile:
        return set()


def load_model(path: Path) -> Model:
    if not path.is_file():
        raise UsageError(f"{path} is a folder" if path.is_dir() else f"there is no file {path}")
    members = _archive_members(path)
    if "constants.pkl" in members:
        load = _load_torchscript
    elif members & {"archive_format", "serialized_exported_program.json"}:
        load = _load_export
    else:
        raise UsageError(f"{path} is {_describe_other_file(path, members)}; {_WANTED}")
    try:
        return load(path)
    except RuntimeError as error:
        raise UsageError(f"cannot load {path}: {summarize_error(error)}") from None
