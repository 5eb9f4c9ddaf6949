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
WHEEL_BUILD = "build-wheel"  # as deep as build/, so that ccache sees the same relative paths


def cmake(*arguments: object) -> None:
    if not shutil.which("cmake"):
        sys.exit("Building Braid needs CMake and LLVM 19: run scripts/install_system_packages.sh.")
    subprocess.run(["cmake", *map(str, arguments)], check=True)


class CMakeBuild(build_ext):
    def run(self) -> None:
        # An editable install is the build that `make` does. A wheel's leaves that one alone.
        build = ROOT / ("build" if self.editable_mode else WHEEL_BUILD)
        options = shlex.split(os.environ.get("CMAKE_ARGS", ""))
        if not self.editable_mode:
            options += ["-DBRAID_TESTS=OFF", f"-DBRAID_PACKAGE_DIR={build / 'package'}"]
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
    install_requires=[f"torch=={major}.{minor}.*", "numpy", "tqdm"],
    ext_modules=[Extension("torch_braid._C", sources=[])],
    options={"build": {"build_base": WHEEL_BUILD}},
    cmdclass={"build_ext": CMakeBuild},
)
