"""Settings for Glow's own back ends. Each is remembered, ignored, or refused."""

import typing as _typing
from collections import abc as _abc

from torch_glow import _state


def setGlowBackend(name: str) -> None:
    _state.update(backend=_state.check_backend(name))


def getGlowBackendName() -> str:
    return _state.state.backend


def setGlowBackendNumDevices(count: int) -> None:
    _state.update(num_devices=count)


def getGlowBackendNumDevices() -> int:
    return _state.state.num_devices


def set_available_devices(ids: _abc.Iterable[int]) -> None:
    _state.update(available_devices=tuple(ids))


def get_available_devices() -> list[int]:
    return list(_state.state.available_devices)


def clear_available_devices() -> None:
    set_available_devices([])


def _ignore() -> None:
    """Accepted for torch_glow's sake. It changes no result, so Braid has nothing to do."""


def _ignore_value(value: object) -> None:
    """Accepted for torch_glow's sake. It changes no result, so Braid has nothing to do."""


def _refuse(what: str) -> _abc.Callable[..., _typing.NoReturn]:
    def refuse(*args: object, **kwargs: object) -> _typing.NoReturn:
        raise NotImplementedError(f"Braid's torch_glow cannot {what}")

    return refuse


loadBackendSpecificOptions = set_replication_count = set_interpreter_memory = _ignore_value
set_debug_layers = set_num_traces_per_dump = set_onnx_file_name_prefix = _ignore_value

enable_lazy_compile = _ignore
enable_accept_all_layout = disable_accept_all_layout = _ignore
enable_saturate_host = disable_saturate_host = _ignore
enable_shape_inference_engine = disable_shape_inference_engine = _ignore
enable_debug_continuously_verify_during_model_loading = _ignore
disable_debug_continuously_verify_during_model_loading = _ignore
enable_int64_constant_to_int32_convert = disable_int64_constant_to_int32_convert = _ignore
enable_convert_8bit_fused_to_fp32 = disable_convert_8bit_fused_to_fp32 = _ignore
enable_convert_4bit_fused_to_fp32 = disable_convert_4bit_fused_to_fp32 = _ignore
enable_ignore_div_rounding_args = disable_ignore_div_rounding_args = _ignore
enable_debug_fuser = disable_debug_fuser = _ignore
enable_onnx_zip_mode = disable_onnx_zip_mode = _ignore
enable_write_without_randomize = disable_write_without_randomize = _ignore

enable_write_to_onnx = onnx_capture = _refuse("write ONNX files; use torch.onnx.export")
enable_randomize_constants = _refuse("scramble weights")
enable_dump_serialized_model = enable_deserialize = _refuse(
    "read or write Glow's serialized models; use torch.jit.save and torch.jit.load"
)
enableDumpGlowDag = enable_dump_final_glow_graph = _refuse(
    "dump a Glow graph; use torch_braid.explain, or set TORCH_BRAID_LOG=graph,ir"
)
enable_glow_tracing = enable_device_tracing = _refuse("write Glow's traces; use torch.profiler")
enable_nnpi_custom_ia_kernels = enable_nnpi_custom_dsp_kernels = _refuse("run on an accelerator")

disable_write_to_onnx = disable_randomize_constants = _ignore
disable_dump_serialized_model = disable_deserialize = _ignore
disableDumpGlowDag = disable_dump_final_glow_graph = _ignore
disable_glow_tracing = disable_device_tracing = _ignore
