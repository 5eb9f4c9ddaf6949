"""Loads whatever the command is given as its model."""

import re
import zipfile
from pathlib import Path

import torch
from torch.export.graph_signature import InputKind, TensorArgument
from torch.utils._pytree import tree_leaves

from torch_braid import torchscript
from torch_braid.cli.custom_ops import op_missing_for_export, op_missing_for_torchscript
from torch_braid.cli.errors import UsageError
from torch_braid.cli.hugging_face import load_pretrained
from torch_braid.cli.models import Model, Parameter
from torch_braid.cli.wrong_files import archive_members, no_model_in, not_a_model
from torch_braid.formatting import summarize_error

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_EXPORTED_PROGRAM = re.compile(r"(.*/models/[^/]*|serialized_exported_program)\.json")
_EXPORT_AGAIN = f"export it again with torch {torch.__version__}, or --import its classes"
_FILE_SUFFIXES = {".pt", ".pt2", ".pth", ".ptl", ".ts", ".jit", ".zip", ".onnx", ".safetensors"}


def _load_torchscript(path: Path) -> Model:
    try:
        module = torchscript.load(path, map_location="cpu").eval()
    except RuntimeError as error:
        cause = op_missing_for_torchscript(error) or summarize_error(error)
        raise UsageError(f"cannot load {path}: {cause}") from None
    if not hasattr(module, "forward"):
        raise UsageError(f"{path} has no forward method; save a module that has one")
    parameters = [
        Parameter(argument.name, argument.type.annotation_str, not argument.has_default_value())
        for argument in module.forward.schema.arguments[1:]
    ]
    return Model(module, parameters)


def _load_export(path: Path, program_member: str) -> Model:
    try:
        with path.open("rb") as file:  # given a name, torch insists on the suffix .pt2
            program = torch.export.load(file)
    except Exception as error:  # torch's reader lets out whatever it meets
        with zipfile.ZipFile(path) as archive:
            missing = op_missing_for_export(archive.read(program_member).decode())
        cause = missing or f"{summarize_error(error).partition('. Please')[0]}; {_EXPORT_AGAIN}"
        raise UsageError(f"cannot load {path}: {cause}") from None
    specs = [s for s in program.graph_signature.input_specs if s.kind == InputKind.USER_INPUT]
    names = [spec.arg.name for spec in specs if isinstance(spec.arg, TensorArgument)]
    examples = tuple(x for x in tree_leaves(program.example_inputs) if isinstance(x, torch.Tensor))
    return Model(program, [Parameter(name, "Tensor") for name in names], examples or None)


def _load_file(path: Path) -> Model:
    members = archive_members(path)
    if any(name.endswith("/constants.pkl") for name in members):
        return _load_torchscript(path)
    if program_member := next(filter(_EXPORTED_PROGRAM.fullmatch, members), None):
        return _load_export(path, program_member)
    raise not_a_model(path)


def _may_be_on_the_hub(path: Path) -> bool:
    """A mistyped path should not be sent anywhere."""
    is_local = path.parent.exists() or path.suffix.lower() in _FILE_SUFFIXES
    return not is_local and _HUB_NAME.fullmatch(str(path)) is not None


def load_model(path: Path) -> Model:
    if path.is_file():
        return _load_file(path)
    if (path / "config.json").is_file() or _may_be_on_the_hub(path):
        return load_pretrained(str(path))
    if path.is_dir():
        raise no_model_in(path)
    hint = "" if path.suffix else "; a Hugging Face name is written OWNER/NAME"
    raise UsageError(f"there is no file {path}{hint}")
