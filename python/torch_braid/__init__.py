"""Braid: a TorchScript fuser with its own compiled CPU back end."""

from torch_braid._native import cmake_prefix_path, library_path
from torch_braid.accelerating import accelerate, restore
from torch_braid.compiling import compile, fuse_
from torch_braid.explaining import explain, unfused_nodes
from torch_braid.preparing import prepare
from torch_braid.report import Report
from torch_braid.state import disable, enable, enabled, reset_stats, stats, supported_kinds

__all__ = [
    "Report",
    "accelerate",
    "cmake_prefix_path",
    "compile",
    "disable",
    "enable",
    "enabled",
    "explain",
    "fuse_",
    "library_path",
    "prepare",
    "reset_stats",
    "restore",
    "stats",
    "supported_kinds",
    "unfused_nodes",
]
