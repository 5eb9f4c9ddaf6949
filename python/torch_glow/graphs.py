"""The functions that work on a graph directly."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch

from torch_braid import supported_kinds, torchscript
from torch_braid._native import _C
from torch_braid.tracing import copy_tensors
from torch_glow._state import kinds_in, state

__all__ = [
    "fuseBranchedLinearPattern_",
    "fuseKnownPatterns_",
    "glowCustomFuseDebug_",
    "glow_shape_inference",
    "glow_shape_inference_find_unsupported_symbols",
    "is_node_supported",
    "removeExceptions_",
    "to_glow_preview",
]

_GROUP = _C.GLOW_GROUP_KIND


def glowCustomFuseDebug_(graph: torch._C.Graph, kinds: Collection[str] | None = None) -> None:
    """Fuses in place. With `kinds`, a node is supported exactly when its kind is listed."""
    settings = state.for_braid()
    if kinds is not None:
        settings.support_exactly(set(kinds_in(kinds)))
    _C.fuse_in_place(graph, settings)


def fusible_kinds() -> set[str]:
    return {*supported_kinds(), "prim::If", "prim::Loop"}


def is_node_supported(node: torch._C.Node) -> bool:
    return node.kind() in fusible_kinds()


def to_glow_preview(module: Any) -> None:
    """Prints the supported and unsupported kinds of a script module's `forward`."""
    counts = Counter(node.kind() for node in torchscript.all_nodes(module.inlined_graph))
    fusible = fusible_kinds()
    for title, kinds in (
        ("Supported", counts.keys() & fusible),
        ("Unsupported", counts.keys() - fusible),
    ):
        print(f"{title} kinds:")
        for kind in sorted(kinds):
            print(f"  {kind}: {counts[kind]}")


def removeExceptions_(graph: torch._C.Graph) -> None:
    """Deletes every check that raises. The pass itself never does."""
    for node in graph.findAllNodes("prim::RaiseException"):  # type: ignore[attr-defined]
        node.destroy()
    torch._C._jit_pass_dce(graph)


def fuseBranchedLinearPattern_(graph: Any) -> None:
    """Turns old scripted F.linear, which branches on its input's rank, into aten::linear."""
    for branch in graph.findAllNodes("prim::If"):
        sides = [_linear_operands(side) for side in branch.blocks()]
        if sides[0] is None or sides[0] != sides[1]:
            continue
        linear = graph.create("aten::linear", sides[0]).insertBefore(branch)
        branch.output().replaceAllUsesWith(linear.output())
        branch.destroy()


def _linear_operands(side: Any) -> list[torch._C.Value] | None:
    """Input, weight and bias, if the block gives `input @ weight.t() + bias` and does no more."""
    nodes = [node for node in side.nodes() if node.kind() != "prim::Constant"]
    if len(nodes) != 3 or list(side.outputs()) != list(nodes[2].outputs()):
        return None
    transpose, product, total = nodes
    matches = (
        transpose.kind() == "aten::t"
        and product.kind() in ("aten::mm", "aten::matmul")
        and total.kind() in ("aten::add", "aten::add_")
        and product.inputsAt(1) == transpose.output()
        and total.inputsAt(0) == product.output()
        and isinstance(total.inputsAt(1).type(), torch._C.TensorType)
        and total.inputsAt(2).toIValue() == 1
    )
    return [product.inputsAt(0), transpose.input(), total.inputsAt(1)] if matches else None


def fuseKnownPatterns_(graph: Any, blocklist: Collection[str] = ()) -> None:
    """Removes exceptions, and makes those of Glow's rewrites that give standard kinds."""
    removeExceptions_(graph)
    blocked = kinds_in(blocklist)
    if not blocked & {
        "aten::t",
        "aten::mm",
        "aten::matmul",
        "aten::add",
        "aten::add_",
        "aten::linear",
    }:
        fuseBranchedLinearPattern_(graph)
    if not blocked & {"prim::NumToTensor", "aten::Int"}:
        for node in graph.findAllNodes("aten::Int"):
            maker = node.input().node()
            if maker.kind() == "prim::NumToTensor" and maker.input().type() == node.output().type():
                node.output().replaceAllUsesWith(maker.input())
    torch._C._jit_pass_dce(graph)


def glow_shape_inference(graph: Any, args: Sequence[torch.Tensor]) -> bool:
    """Fuses in place, and gives each top-level tensor the type that it has for `args`."""
    inputs = _tensor_inputs(graph, args)
    glowCustomFuseDebug_(graph)
    probe = graph.copy()
    if len(inputs) < len(list(probe.inputs())):
        if next(probe.inputs()).uses():
            raise RuntimeError("shapes depend on the module's attributes: pass a frozen graph")
        probe.eraseInput(0)
    for _ in list(probe.outputs()):
        probe.eraseOutput(0)
    for value in _tensor_results(probe):
        probe.registerOutput(value)
    probe.makeMultiOutputIntoTuple()
    with torch.no_grad():
        results = torch._C._jit_interpret_graph(probe, copy_tensors(tuple(args)))  # type: ignore[attr-defined]
    tensors = results if isinstance(results, tuple) else (results,)
    for value, tensor in zip([*inputs, *_tensor_results(graph)], [*args, *tensors], strict=True):
        value.inferTypeFrom(tensor)
    return True


def _tensor_inputs(graph: torch._C.Graph, args: Sequence[torch.Tensor]) -> list[Any]:
    inputs = list(graph.inputs())
    if inputs and isinstance(inputs[0].type(), torch._C.ClassType):
        inputs = inputs[1:]
    if len(args) != len(inputs):
        raise RuntimeError(f"the graph takes {len(inputs)} arguments, but {len(args)} were given")
    return inputs


def _tensor_results(graph: torch._C.Graph) -> list[Any]:
    results = (value for node in graph.nodes() for value in node.outputs())
    return [value for value in results if isinstance(value.type(), torch._C.TensorType)]


def glow_shape_inference_find_unsupported_symbols(
    graph: torch._C.Graph,
    args: Sequence[torch.Tensor],
    blocklist: Collection[str] = (),
    skip_last_fusion_node: bool = False,
) -> list[str]:
    """Fuses in place, and lists the kinds that Braid has no rule for, apart from `blocklist`."""
    _tensor_inputs(graph, args)
    glowCustomFuseDebug_(graph)
    nodes = list(graph.nodes())
    if skip_last_fusion_node:
        # Glow leaves a lone op unfused, so a group of one is not what its users mean.
        ends = [i for i, node in enumerate(nodes) if node.kind() == _GROUP and _size(node) > 1]
        nodes = nodes[: ends[-1] + 1] if ends else nodes
    known = fusible_kinds() | kinds_in(blocklist)
    return list(dict.fromkeys(kind for node in nodes for kind in _kinds(node) if kind not in known))


def _kinds(node: torch._C.Node) -> Iterator[str]:
    if node.kind() != _GROUP:
        yield node.kind()
    for block in [node.g("Subgraph")] if node.kind() == _GROUP else node.blocks():
        for nested in block.nodes():
            yield from _kinds(nested)


def _size(group: torch._C.Node) -> int:
    return sum(kind != "prim::Constant" for kind in _kinds(group))
