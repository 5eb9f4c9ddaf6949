from collections.abc import Callable

import torch

class Options:
    only: set[str] | None
    block: set[str]
    min_group_size: int
    max_group_size: int | None
    start_index: int
    end_index: int | None
    strict: bool
    winograd: bool

class GlowSettings:
    groups: bool
    half_precision: bool
    clip_half: bool
    remove_mutation: bool
    print_indices: bool
    log_inventory: bool
    compare: bool

class Settings(Options):
    glow: GlowSettings
    absent_arguments: set[str]
    def support_exactly(self, kinds: set[str], /) -> None: ...

class HostInfo:
    cpu: str
    target: str
    native: bool
    llvm_version: str

class CacheInfo:
    directory: str
    problem: str
    entries: int
    bytes: int
    capacity_bytes: int

def checked_settings(options: Options, /) -> Settings: ...
def suggestion(word: str, candidates: list[str], /) -> str: ...
def fuse_graph(graph: torch._C.Graph, options: Options, /) -> None: ...
def fuse_function(function: torch._C.ScriptFunction, options: Options, /) -> None: ...
def fuse_module(module: torch._C.ScriptModule, options: Options, /) -> None: ...
def fuse_in_place(graph: torch._C.Graph, settings: Settings, /) -> None: ...
def freeze_and_fuse(
    module: torch._C.ScriptModule, settings: Settings, /
) -> torch._C.ScriptModule: ...
def module_around(function: torch._C.ScriptFunction, /) -> torch._C.ScriptModule: ...
def module_holding(
    name: str, submodules: dict[str, torch._C.ScriptModule], /
) -> torch._C.ScriptModule: ...
def replace_submodule(
    root: torch._C.ScriptModule, path: list[str], replacement: torch._C.ScriptModule, /
) -> None: ...
def set_executor_pass(settings: Settings | None, /) -> Settings | None: ...
def executor_pass() -> Settings | None: ...

# Nodes are given by their places in a walk of the graph.
def explain(
    fused: torch._C.Graph, settings: Settings, run: Callable[[], object], /
) -> tuple[
    torch._C.Graph,
    list[list[int]],
    list[tuple[list[int], tuple[str, list[str], list[str], int, int, int, float]]],
    list[tuple[int, tuple[str, str, int | None]]],
]: ...
def has_groups(graph: torch._C.Graph, /) -> bool: ...
def nodes_between(graph: torch._C.Graph, inputs: list[str], outputs: list[str], /) -> list[int]: ...
def module_between(
    graph: torch._C.Graph, inputs: list[str], outputs: list[str], /
) -> torch._C.ScriptModule: ...
def stats() -> dict[str, int]: ...
def reset_stats() -> None: ...
def supported_kinds() -> list[str]: ...
def host_info() -> HostInfo: ...
def cache_info() -> CacheInfo: ...
def function_shortcut(function: torch._C.ScriptFunction, /) -> object: ...
def module_shortcut(
    module: torch._C.ScriptModule, hooks: list[dict[int, object]], forward: object, /
) -> object: ...
def call_method_for(subclass: type, /) -> Callable[..., object]: ...
