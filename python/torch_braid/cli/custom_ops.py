"""Registers the ops that a model needs and torch lacks."""

import importlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import torch

from torch_braid.cli.errors import UsageError
from torch_braid.formatting import summarize_error

# As TorchScript words a missing op and a missing class.
_UNKNOWN = re.compile(
    r"(?:Unknown builtin op: |Unknown type name '__torch__\.torch\.classes\.)(\w+)(?:::|\.)(\w+)"
)


def import_modules(names: Iterable[str]) -> None:
    """Each is a module's name, which may lie in the working folder, or the path of its file."""
    for name in names:
        path = Path(name)
        is_file = path.suffix == ".py"
        if is_file and not path.is_file():
            raise UsageError(f"there is no file {path}")
        sys.path.insert(0, str(path.absolute().parent if is_file else Path.cwd()))
        try:
            importlib.import_module(path.stem if is_file else name)
        except Exception as error:  # the module's own code may raise anything
            raise UsageError(f"cannot import {name}: {summarize_error(error)}") from None


def load_libraries(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            torch.ops.load_library(str(path))
        except OSError as error:
            cause = summarize_error(error.__cause__ or error)
            raise UsageError(f"cannot load the library {cause}") from None


def op_missing_for_torchscript(error: Exception) -> str | None:
    """What to tell the user, if loading failed for want of an op."""
    unknown = _UNKNOWN.search(str(error))
    return _advise(*unknown.groups()) if unknown else None


def op_missing_for_export(program: str) -> str | None:
    """Likewise, from the program's JSON, since torch's error does not name the op."""
    used = re.findall(r'"torch\.ops\.(\w+)\.(\w+)', program)
    missing = (op for op in used if not hasattr(getattr(torch.ops, op[0]), op[1]))
    return next((_advise(*op) for op in missing), None)


def _advise(namespace: str, name: str) -> str:
    if namespace in ("aten", "prim"):
        return f"it uses {namespace}::{name}, which torch {torch.__version__} lacks"
    return (
        f"it uses {namespace}::{name}, which is not registered; name the code that registers it, "
        f"as in --import {namespace} or --load-library lib{namespace}.so"
    )
