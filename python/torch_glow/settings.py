"""The pass and its settings. A change reaches only the plans that are built after it."""

import operator as _operator
from collections import abc as _abc

from torch_braid._native import _C
from torch_glow import _state


def enableFusionPass_DO_NOT_USE_THIS() -> None:
    _C.set_executor_pass(_state.state.for_braid())


def disableFusionPass() -> None:
    if _state.pass_is_on():
        _C.set_executor_pass(None)


def getFusionPassEnabled() -> bool:
    return _state.pass_is_on()


def setFusionBlocklist(kinds: _abc.Collection[str]) -> None:
    _state.update(blocklist=_state.kinds_in(kinds))


def getFusionBlocklist() -> list[str]:
    return sorted(_state.state.blocklist)


def clearFusionBlocklist() -> None:
    setFusionBlocklist([])


def setFusionStartIndex(index: int) -> None:
    _state.update(start_index=_operator.index(index))


def setFusionEndIndex(index: int) -> None:
    _state.update(end_index=_operator.index(index))


def clearFusionIndices() -> None:
    _state.update(start_index=-1, end_index=-1)


def setMinFusionGroupSize(size: int) -> None:
    _state.update(min_group_size=_operator.index(size))


def setMaxFusionMergeSize(size: int) -> None:
    _state.update(max_merge_size=_operator.index(size))


enable_remove_mutation, disable_remove_mutation = _state.switch("remove_mutation")
enable_jit_vs_glow_compare, disable_jit_vs_glow_compare = _state.switch("compare")
enable_dump_operator_inventory, disable_dump_operator_inventory = _state.switch("log_inventory")
enable_printing_jit_node_indices, disable_printing_jit_node_indices = _state.switch("print_indices")

enable_convert_to_fp16, disable_convert_to_fp16 = _state.switch("convert_to_fp16")
get_convert_to_fp16 = _state.getter("convert_to_fp16")

enable_clip_fp16, disable_clip_fp16 = _state.switch("clip_fp16")
get_clip_fp16 = _state.getter("clip_fp16")

enable_convert_fused_to_fp16, disable_convert_fused_to_fp16 = _state.switch("convert_fused_to_fp16")
get_convert_fused_to_fp16 = _state.getter("convert_fused_to_fp16")

enable_skip_bias_fp32tofp16_convert, disable_skip_bias_fp32tofp16_convert = _state.switch(
    "skip_bias_fp32tofp16_convert"
)
get_skip_bias_fp32tofp16_convert = _state.getter("skip_bias_fp32tofp16_convert")
