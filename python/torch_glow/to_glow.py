"""Lowering whole modules ahead of time."""

import copy
import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

import torch

from torch_braid import Report, fuse_, torchscript
from torch_braid._native import _C
from torch_braid.compiling import compile_with
from torch_braid.explaining import report_on, with_own_state
from torch_braid.torchscript import ScriptModule
from torch_braid.tracing import private_script_module
from torch_glow._state import State, check_backend, kinds_in, state
from torch_glow.graphs import fusible_kinds
from torch_glow.spec import CompilationGroup, CompilationSpec, InputSpec, input_specs_from_tensors

__all__ = ["Backend", "get_submod_inputs", "lower", "to_glow", "to_glow_selective"]


class Backend(enum.Enum):
    Interpreter = "Interpreter"
    CPU = "CPU"
    NNPI = "NNPI"


def to_glow(module: Any, spec: CompilationSpec | Mapping[str, CompilationSpec]) -> ScriptModule:
    """A frozen copy in eval mode, compiled for each listed set of inputs and taking no others."""
    specs = spec if isinstance(spec, Mapping) else {"forward": spec}
    source = with_own_state(torchscript.script(module)).eval()
    variants: list[tuple[State, ScriptModule]] = []
    methods = []
    for name, method_spec in specs.items():
        _check_spec(method_spec)
        if not source._c._has_method(name):
            raise RuntimeError(f"the module has no method named {name!r}")
        cases = []
        for group in method_spec.compilation_groups:
            variant = _variant_for(_state_for(method_spec, group), source, variants)
            for inputs in group.input_sets:
                _prepare(*variants[variant], name, inputs, method_spec.settings.enable_fuser)
                cases.append((inputs, variant))
        methods.append(_dispatcher(getattr(source, name).schema, cases))

    parts = {f"variant_{index}": compiled._c for index, (_, compiled) in enumerate(variants)}
    inner = _C.module_holding("Lowered", {"__processed_module": source._c, **parts})
    lowered = torchscript.wrap(_C.module_holding("Dispatcher", {"__loweredModule__": inner}))
    for method in methods:
        lowered.define(method)
    # Forms no new group, but keeps the executor's passes away from what is left outside them.
    return fuse_(lowered, only=())


def _check_spec(spec: CompilationSpec) -> None:
    if not isinstance(spec, CompilationSpec):
        raise TypeError(f"expected a CompilationSpec, not a {type(spec).__name__}")
    if not spec.settings.glow_backend:
        raise RuntimeError("the spec has no backend: call get_settings().set_glow_backend('CPU')")
    check_backend(spec.settings.glow_backend)
    for name in ("enable_serialize", "enable_deserialize", "use_max_size_compilation"):
        if getattr(spec.settings, name):
            raise NotImplementedError(f"Braid's torch_glow cannot lower a spec that sets {name}")
    if not any(group.input_sets for group in spec.compilation_groups):
        raise RuntimeError("the spec lists no set of inputs to compile for")


def _state_for(spec: CompilationSpec, group: CompilationGroup) -> State:
    fuser = spec.fuser_settings
    precisions = (group.settings, spec.default_compilation_group_settings)
    smallest, largest = fuser.min_fusion_group_size, fuser.max_fusion_merge_size
    return dataclasses.replace(
        state,
        blocklist=state.blocklist | kinds_in(fuser.op_blacklist),
        start_index=fuser.fusion_start_index,
        end_index=fuser.fusion_end_index,
        min_group_size=smallest if smallest > 0 else state.min_group_size,
        max_merge_size=largest if largest > 0 else state.max_merge_size,
        convert_to_fp16=any(settings.convert_to_fp16 for settings in precisions),
        clip_fp16=any(settings.clip_fp16 for settings in precisions),
        remove_mutation=False,
    )


def _variant_for(
    wanted: State, source: ScriptModule, variants: list[tuple[State, ScriptModule]]
) -> int:
    """Groups of inputs with equal settings share one compiled module."""
    states = [known for known, _ in variants]
    if wanted in states:
        return states.index(wanted)
    variants.append((wanted, compile_with(source, (), wanted.for_braid(glow_groups=False))))
    return len(states)


def _prepare(
    used: State, compiled: ScriptModule, name: str, inputs: list[InputSpec], partial: bool
) -> None:
    """Compiles a method for one set of inputs. Unless `partial`, all of it must compile."""

    def run_on(fill: int) -> Report:
        method = getattr(with_own_state(compiled), name)
        examples = [spec.example(fill) for spec in inputs]
        with torch.random.fork_rng(devices=[]):
            return report_on(method, lambda: method(*examples), errors={})

    try:
        report = run_on(0)  # a valid index
    except RuntimeError:
        report = run_on(1)  # a valid divisor
    allowed = fusible_kinds() - used.blocklist
    for entry in report.unfused:
        if not partial and (entry.group is not None or entry.kind not in allowed):
            reason = "it is blocklisted" if entry.kind in used.blocklist else entry.reason
            raise RuntimeError(
                f"cannot lower {entry.kind} in {name}: {reason}. With set_enable_fuser(True), "
                "TorchScript runs such ops."
            )


def _dispatcher(schema: Any, cases: list[tuple[list[InputSpec], int]]) -> str:
    """The source of a method that passes each listed set of inputs to its compiled module."""
    counts = {len(inputs) for inputs, _ in cases}
    if len(counts) > 1:
        raise RuntimeError(f"the input sets of {schema.name} differ in their number of inputs")
    names = [argument.name for argument in schema.arguments[1 : 1 + counts.pop()]]
    lines = [f"def {schema.name}({', '.join(['self', *names])}):"]
    for inputs, variant in cases:
        tests = [
            f"{name}.size() == torch.jit.annotate(List[int], {spec.get_dims()}) "
            f"and {name}.dtype == {spec.get_elem_type()}"
            for name, spec in zip(names, inputs, strict=True)
        ]
        lines += [
            f"  if {' and '.join(tests) or 'True'}:",
            f"    return self.__loweredModule__.variant_{variant}.{schema.name}"
            f"({', '.join(names)})",
        ]
    listed = "; ".join(", ".join(f"{s.dtype}{s.get_dims()}" for s in specs) for specs, _ in cases)
    message = f"{schema.name} was compiled only for the inputs {listed}"
    lines += [f"  torch.ops.braid.fail('{message}')", "  raise AssertionError()"]
    return "\n".join(lines) + "\n"


def lower(
    model: Any,
    example_inputs: Any,
    backend: Backend | str,
    convert_to_fp16: bool | None = None,
    num_devices: int | None = None,
    replication_count: int | None = None,
    backend_specific_options: Mapping[str, str] | None = None,
) -> ScriptModule:
    """Traces a model, unless it is a script module, and lowers it for inputs like the examples."""
    inputs = (example_inputs,) if torch.is_tensor(example_inputs) else tuple(example_inputs)
    group = CompilationGroup(input_sets=[input_specs_from_tensors(inputs)])
    group.settings.convert_to_fp16 = bool(convert_to_fp16)
    spec = CompilationSpec(compilation_groups=[group])
    spec.settings.glow_backend = check_backend(Backend(backend).value)
    return to_glow(_as_script_module(model, inputs), spec)


def _as_script_module(model: Any, inputs: Any) -> ScriptModule:
    try:
        return torchscript.wrap(private_script_module(model, inputs))
    except Exception as error:
        raise RuntimeError(f"the model could not be traced: {error}") from error


def to_glow_selective(
    model: torch.nn.Module, specs_and_examples: Mapping[str, Any], inplace: bool = False
) -> torch.nn.Module:
    """Replaces the submodules at the given dotted paths with lowered ones.

    Each value is `(spec, example_inputs)` for an eager model, and a spec for a script module.
    """
    _check_paths(list(specs_and_examples))
    lowered = {}
    for path, entry in specs_and_examples.items():
        spec, examples = entry if isinstance(entry, tuple | list) else (entry, ())
        lowered[path] = to_glow(_as_script_module(_submodule(model, path), examples), spec)
    if not inplace:
        model = copy.deepcopy(model)
    if isinstance(model, ScriptModule):
        return _replace_scripted(model, lowered)
    for path, module in lowered.items():
        parent, _, name = path.rpartition(".")
        setattr(_submodule(model, parent), name, module)
    return model


def _replace_scripted(model: ScriptModule, lowered: Mapping[str, ScriptModule]) -> ScriptModule:
    for path, module in lowered.items():
        _C.replace_submodule(model._c, path.split("."), module._c)
    torchscript.refresh(model)
    for name in {path.partition(".")[0] for path in lowered}:
        torchscript.rewrap_child(model, name)
    return model


def _check_paths(paths: list[str]) -> None:
    for path in paths:
        if not path:
            raise AssertionError("a path must name a submodule; to_glow lowers a whole model")
        for other in paths:
            if other.startswith(f"{path}."):
                raise AssertionError(f"{other!r} lies inside {path!r}, which is lowered too")


def _submodule(model: Any, path: str) -> Any:
    for name in filter(None, path.split(".")):
        model = getattr(model, name)
    return model


def get_submod_inputs(mod: torch.nn.Module, path: str, example_inputs: Any) -> tuple[Any, ...]:
    """Runs an eager model once, and returns the positional inputs that a submodule received."""
    received: list[tuple[Any, ...]] = []
    inputs = (example_inputs,) if torch.is_tensor(example_inputs) else example_inputs
    with _submodule(mod, path).register_forward_pre_hook(lambda _, args: received.append(args)):
        mod(*inputs)
    if not received:
        raise RuntimeError(f"the model never called {path!r}")
    return received[-1]
