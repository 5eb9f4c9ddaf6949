"""Builds Braid's libraries with CMake. pyproject.toml holds the rest of the metadata."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


def cmake(*arguments: object) -> None:
    if not shutil.which("cmake"):
        sys.exit("Building Braid needs CMake and LLVM 19: run scripts/install_system_packages.sh.")
    subprocess.run(["cmake", *map(str, arguments)], check=True)


class CMakeBuild(build_ext):
    def run(self) -> None:
        # CMake puts the libraries into python/torch_braid, which is all that an editable install
        # needs. It shares the folder that `make` builds in.
        build = ROOT / "build"
        options = shlex.split(os.environ.get("CMAKE_ARGS", ""))
        options += ["-GNinja"] if shutil.which("ninja") else []
        cmake("-S", ROOT, "-B", build, f"-DPython_EXECUTABLE={sys.executable}", *options)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0)))
        cmake("--build", build, "--target", "_C", "--parallel", jobs)
        if not self.editable_mode:
            cmake("--install", build, "--strip", "--prefix", Path(self.build_lib, "torch_braid"))

    def get_output_mapping(self) -> dict[str, str]:
        return {}


# TorchScript's C++ interface has no stable ABI, so one binary serves one minor version.
major, minor, *_ = importlib.metadata.version("torch").split(".")

setup(
    install_requires=[f"torch=={major}.{minor}.*", "numpy"],
    ext_modules=[Extension("torch_braid._C", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
)
