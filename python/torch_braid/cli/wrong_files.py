"""Says what a file is that was given as a model, and what to do about it."""

import re
import zipfile
from pathlib import Path

from torch_braid.cli.errors import UsageError

_SAVE = "load it into its model in Python, and save that with torch.export.save or torch.jit.save"
_ORIGINAL = "give the PyTorch model that it was made from"
_AN_INPUT = "give it after the model"
_FETCH = "download or copy the model again"
_ANY_MODEL = (
    "give a file from torch.jit.save or torch.export.save, or a Hugging Face name or folder"
)

ONNX = "an ONNX file"
_PICKLE = ("a state dict or other pickle from torch.save, which holds no graph", _SAVE)

# A file's first bytes, what it then is, and what to do. The first match counts.
_BY_START = [
    (rb"\Z", "empty", _FETCH),
    (rb"PK", "a damaged or incomplete archive", _FETCH),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch its file with `git lfs pull`"),
    (rb"(?i)\s*<(!doctype|html)", "a web page", _FETCH),
    (rb".{5}\0{3}\{", "a safetensors file, which holds weights but no graph", _SAVE),
    (rb"\x80", *_PICKLE),
    (rb"\x08", ONNX, f"{_ORIGINAL}; `braid bench MODEL --onnx FILE` races the two"),
    (rb"GGUF", "a GGUF file for llama.cpp", _ORIGINAL),
    (rb".{4}ET\d\d", "an ExecuTorch program", _ORIGINAL),
    (rb".{4}TFL3", "a TensorFlow Lite model", "Braid runs only PyTorch models"),
    (rb"\x89HDF", "an HDF5 file, as Keras writes", "Braid runs only PyTorch models"),
    (rb"\x93NUMPY", "a NumPy array", _AN_INPUT),
    (rb"\x7fELF", "a program or library", "to load its custom ops, use --load-library"),
    (rb"\x1f\x8b|.{257}ustar", "a tar or gzip archive", "unpack it first"),
]


def archive_members(path: Path) -> list[str]:
    """None, unless the file is a zip archive."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        return []


def identify(path: Path) -> tuple[str, str]:
    """What the file is, and what to do."""
    members = archive_members(path)
    if any(name.endswith(("/constants.pkl", "/models/model.json")) for name in members):
        return "a PyTorch model", "give it as the model"
    if any("aotinductor" in name for name in members):
        return "an AOTInductor package, which holds machine code but no graph", _ORIGINAL
    if any(name.endswith("data.pkl") for name in members):
        return _PICKLE
    if members and all(name.endswith(".npy") for name in members):
        return "an archive of NumPy arrays", _AN_INPUT
    if members:
        return "a zip archive", "unpack it first"
    if path.suffix.lower() == ".py":
        return "Python source", "run it, and save its model with torch.export.save"
    with path.open("rb") as file:
        start = file.read(512)
    matches = (known for pattern, *known in _BY_START if re.match(pattern, start, re.DOTALL))
    what, remedy = next(matches, ("not a model", _ANY_MODEL))
    return what, remedy


def not_a_model(path: Path) -> UsageError:
    what, remedy = identify(path)
    if remedy in (_SAVE, _ANY_MODEL) and path.with_name("config.json").is_file():
        remedy = f"give its folder, {path.absolute().parent}"
    return UsageError(f"{path} is {what}; {remedy}")


def no_model_in(folder: Path) -> UsageError:
    inside = sorted([*folder.glob("*.pt"), *folder.glob("*.pt2"), *folder.glob("*/config.json")])
    guesses = [path.parent if path.suffix == ".json" else path for path in inside]
    remedy = f"did you mean {guesses[0]}?" if guesses else _ANY_MODEL
    return UsageError(f"{folder} is a folder with no config.json; {remedy}")
