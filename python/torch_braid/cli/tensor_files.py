"""Reads inputs from .npy, .npz, .pt and .safetensors files, without running pickled code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torch_braid.cli.errors import UsageError
from torch_braid.formatting import summarize_error


def _from_array(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))


def _read_numpy(path: Path) -> Any:
    contents = np.load(path, allow_pickle=False)
    if isinstance(contents, np.ndarray):
        return _from_array(contents)
    with contents:
        return {name: _from_array(array) for name, array in contents.items()}


def _read_torch(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UsageError(f"{path} holds more than tensors, and loading it could run code") from None


def _read_safetensors(path: Path) -> Any:
    try:
        from safetensors.torch import load_file
    except ImportError:
        raise UsageError(f"reading {path} needs a package: pip install safetensors") from None
    return load_file(path)


READERS = {
    ".npy": _read_numpy,
    ".npz": _read_numpy,
    ".pt": _read_torch,
    ".pth": _read_torch,
    ".safetensors": _read_safetensors,
}


def read_tensor_file(path: Path) -> Any:
    """A tensor, or a tuple, list or dictionary of them."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    if (read := READERS.get(path.suffix.lower())) is None:
        raise UsageError(f"{path} is not an input file; those end in {', '.join(READERS)}")
    try:
        return read(path)
    except UsageError:
        raise
    except Exception as error:  # each library has its own exceptions for a damaged file
        raise UsageError(f"cannot read {path}: {summarize_error(error)}") from None
