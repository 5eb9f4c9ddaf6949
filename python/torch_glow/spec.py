"""The classes that describe what `to_glow` compiles."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

__all__ = [
    "CompilationGroup",
    "CompilationGroupSettings",
    "CompilationSpec",
    "CompilationSpecSettings",
    "FuserSettings",
    "InputSpec",
    "input_spec_from_tensor",
    "input_specs_from_tensors",
]


class _Record:
    """Gives each dataclass field `f` torch_glow's accessors.

    A map has `f_insert` and `f_at`. Any other field has `get_f` and `set_f`, and a list also
    `f_append` and `f_at`.
    """

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            default = vars(cls)[name]
            factory = default.default_factory if isinstance(default, dataclasses.Field) else None
            for title, accessor in _accessors(name, factory).items():
                setattr(cls, title, accessor)


def _accessors(name: str, factory: object) -> dict[str, Callable[..., Any]]:
    at = {f"{name}_at": lambda self, key: getattr(self, name)[key]}
    if factory is dict:
        return at | {f"{name}_insert": lambda self, k, v: getattr(self, name).update({k: v})}
    if factory is list:
        return at | {
            f"get_{name}": lambda self: list(getattr(self, name)),
            f"set_{name}": lambda self, items: setattr(self, name, list(items)),
            f"{name}_append": lambda self, item: getattr(self, name).append(item),
        }
    return {
        f"get_{name}": lambda self: getattr(self, name),
        f"set_{name}": lambda self, value: setattr(self, name, value),
    }


@dataclass
class InputSpec:
    dims: tuple[int, ...] = ()
    dtype: torch.dtype = torch.float32
    scale: float = 1.0
    offset: int = 0

    def set_same_as(self, tensor: torch.Tensor) -> None:
        if tensor.is_quantized:
            self.set_quantized_tensor(
                tensor.shape, tensor.dtype, tensor.q_scale(), tensor.q_zero_point()
            )
        else:
            self.set_non_quantized_tensor(tensor.shape, tensor.dtype)

    def set_non_quantized_tensor(self, dims: Sequence[int], dtype: torch.dtype) -> None:
        self.set_quantized_tensor(dims, dtype, 1.0, 0)

    def set_quantized_tensor(
        self, dims: Sequence[int], dtype: torch.dtype, scale: float, offset: int
    ) -> None:
        if not isinstance(dtype, torch.dtype):
            raise TypeError(f"dtype must be a torch.dtype, not {dtype!r}")
        self.dims, self.dtype, self.scale, self.offset = tuple(dims), dtype, scale, offset

    def get_dims(self) -> list[int]:
        return list(self.dims)

    def get_elem_type(self) -> int:
        """The number of the ScalarType."""
        return int(torch.ops.prim.dtype(self.example(0, dims=[0])))

    def example(self, fill: int, dims: Sequence[int] | None = None) -> torch.Tensor:
        size = self.dims if dims is None else dims
        if self.dtype not in (torch.qint8, torch.quint8, torch.qint32):
            return torch.full(size, fill, dtype=self.dtype)
        values = torch.full(size, float(fill))
        return torch.quantize_per_tensor(values, self.scale, self.offset, self.dtype)


def input_spec_from_tensor(tensor: torch.Tensor) -> InputSpec:
    spec = InputSpec()
    spec.set_same_as(tensor)
    return spec


def input_specs_from_tensors(tensors: Iterable[torch.Tensor]) -> list[InputSpec]:
    return [input_spec_from_tensor(tensor) for tensor in tensors]


@dataclass
class CompilationSpecSettings(_Record):
    glow_backend: str = ""
    enable_fuser: bool = False
    enable_serialize: bool = False
    enable_deserialize: bool = False
    use_dag_optimizer: bool = False
    use_max_size_compilation: bool = False
    apl_parallelization_alg: str = "ParallelizeCVHeuristicData"
    apl_num_parallel_chunks: int = 2


@dataclass
class FuserSettings(_Record):
    op_blacklist: list[str] = field(default_factory=list)
    min_fusion_group_size: int = -1
    max_fusion_merge_size: int = -1
    fusion_start_index: int = -1
    fusion_end_index: int = -1


@dataclass
class CompilationGroupSettings(_Record):
    convert_to_fp16: bool = False
    clip_fp16: bool = False
    convert_fused_to_fp16: bool = False
    skip_bias_fp32tofp16_convert: bool = False
    enable_convert_8bit_fused_to_fp32: bool = False
    enable_convert_4bit_fused_to_fp32: bool = False
    num_devices_to_use: int = -1
    replication_count: int = 1
    backend_specific_opts: dict[str, str] = field(default_factory=dict)


@dataclass
class CompilationGroup(_Record):
    settings: CompilationGroupSettings = field(default_factory=CompilationGroupSettings)
    input_sets: list[list[InputSpec]] = field(default_factory=list)


@dataclass
class CompilationSpec(_Record):
    settings: CompilationSpecSettings = field(default_factory=CompilationSpecSettings)
    fuser_settings: FuserSettings = field(default_factory=FuserSettings)
    default_compilation_group_settings: CompilationGroupSettings = field(
        default_factory=CompilationGroupSettings
    )
    compilation_groups: list[CompilationGroup] = field(default_factory=list)
