"""`braid info`: versions, the CPU and the kernel cache."""

import argparse
import importlib.metadata
import json
import platform

import torch

import torch_braid
from torch_braid._native import _C


def version() -> str:
    try:
        return importlib.metadata.version("torch-braid")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def _describe_cache() -> str:
    cache = _C.cache_info()
    if cache.problem:
        return f"not used: {cache.problem}"
    used = f"{cache.bytes / 2**20:.1f} of {cache.capacity_bytes / 2**20:.0f} MiB"
    return f"{cache.directory} ({cache.entries} kernels, {used})"


def info(options: argparse.Namespace) -> int:
    host = _C.host_info()
    facts = {
        "braid": version(),
        "torch": torch.__version__,
        "llvm": host.llvm_version,
        "python": platform.python_version(),
        "cpu": host.cpu,
        "target": host.target + ("" if host.native else " (wider than this CPU, so emulated)"),
        "threads": torch.get_num_threads(),
        "cache": _describe_cache(),
        "library": torch_braid.library_path,
        "cmake": torch_braid.cmake_prefix_path,
    }
    lines = (f"{name:<9}{value}" for name, value in facts.items())
    print(json.dumps(facts, indent=1) if options.json else "\n".join(lines))
    return 0
