"""Loads the compiled half of the package, which serves one minor version of torch."""

from pathlib import Path

import torch

_PACKAGE = Path(__file__).resolve().parent

library_path = str(_PACKAGE / "libbraid.so")
cmake_prefix_path = str(_PACKAGE / "cmake")


def check_build(package: Path, torch_version: str) -> None:
    """Raises ImportError unless `package` holds a build for this version of torch."""
    stamp = package / "torch_version.txt"
    if not stamp.exists() or not (package / "libbraid.so").exists():
        raise ImportError("torch_braid is not built yet: run `make` in its checkout.")
    built_for = stamp.read_text().strip()
    if torch_version.split(".")[:2] != built_for.split("."):
        raise ImportError(
            f"torch_braid was built for torch {built_for}, but torch {torch_version} is installed, "
            f"and TorchScript has no stable ABI. Run `pip install 'torch=={built_for}.*'`, or "
            "rebuild Braid against this torch: `pip install --no-build-isolation "
            "--force-reinstall --no-deps .` in a clean checkout."
        )


check_build(_PACKAGE, torch.__version__)

import torch_braid._C as _C  # noqa: E402

__all__ = ["_C", "cmake_prefix_path", "library_path"]
