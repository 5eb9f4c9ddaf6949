"""Chooses what the forward pass saves for the backward pass, and how that lies in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch import config
from torch._functorch.partitioners import (
    OpTypes,
    get_default_op_list,
    min_cut_rematerialization_partition,
)
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils.checkpoint import CheckpointPolicy

from torch_braid.dynamo.draws import random_bits
from torch_braid.dynamo.layouts import inverse

aten = torch.ops.aten

_SOFTMAXES = (aten._softmax.default, aten._safe_softmax.default)
# With fewer channels, a convolution's lanes may run along the rows.
_LEAST_CHANNELS_LAST = 8

# Torch's rules save whatever a product reads, since its own products cannot fuse. Braid's copy
# their operands into panels or padded images, and elementwise work costs little on the way.
_RECOMPUTE_ELEMENTWISE_WORK = {
    "ban_recompute_materialized_backward": False,
    "ban_recompute_used_far_apart": False,
}


def _tensors_of(node: fx.Node) -> set[fx.Node]:
    return {source for source in node.all_input_nodes if torch.is_tensor(source.meta.get("val"))}


def _scores_of(softmax: fx.Node, ops: OpTypes) -> Iterator[fx.Node]:
    """The batched products that reach the softmax through elementwise work and views alone."""
    count = softmax.meta["val"].numel()
    reached = list(_tensors_of(softmax))
    for node in reached:
        if node.target is aten.bmm.default:
            yield node
        elif ops.is_recomputable(node):
            reached += [
                source
                for source in _tensors_of(node).difference(reached)
                if statically_known_true(source.meta["val"].numel() == count)
            ]


def _mark_what_to_keep(joint: fx.Graph) -> None:
    """A mask is kept as its bits. Attention with dropout is traced as plain products, and keeps no
    more than that."""
    ops = get_default_op_list()
    masks: set[fx.Node] = set()
    for node in joint.nodes:
        recomputed = []
        if node.target is random_bits:
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
            recomputed = list(node.users)
            masks.update(recomputed)
        elif _tensors_of(node) and _tensors_of(node) <= masks and ops.is_recomputable(node):
            recomputed = [node]
            masks.add(node)
        elif node.target in _SOFTMAXES and (scores := list(_scores_of(node, ops))):
            recomputed = [*scores, node]
        for each in recomputed:
            each.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)


def _images(forward: fx.Graph) -> set[fx.Node]:
    """The results of convolutions, and what is made of them with the same channels."""
    images: set[fx.Node] = set()

    def example(node: fx.Node) -> Any:
        value = node.meta.get("val")
        return value[0] if isinstance(value, Sequence) and value else value

    def continues(node: fx.Node, image: fx.Node) -> bool:
        new, old = example(node), example(image)
        is_alike = torch.is_tensor(new) and new.dim() == old.dim()
        return is_alike and statically_known_true(new.size(1) >= old.size(1))

    for node in forward.nodes:
        if node.target is aten.convolution.default:
            if statically_known_true(example(node).size(1) >= _LEAST_CHANNELS_LAST):
                images.add(node)
        elif any(source in images and continues(node, source) for source in node.all_input_nodes):
            images.add(node)
    return images


def _in_order(node: fx.Node, order: list[int]) -> fx.Node:
    """A copy, made just where the graph inserts, with its axes in that order in memory."""
    call = node.graph.call_function
    turned = call(aten.permute.default, (node, order))
    dense = call(aten.clone.default, (turned,), {"memory_format": torch.contiguous_format})
    result = call(aten.permute.default, (dense, inverse(order)))
    result.meta["val"] = node.meta["val"]
    return result


def _save_images_channels_last(forward: fx.Graph, backward: fx.Graph, first_saved: int) -> None:
    """Kernels make and read images channels-last, so eager's strides would cost a transposition in
    each pass. The backward graph copies them back, which inside a group moves nothing."""
    images = _images(forward)
    (output,) = forward.find_nodes(op="output")
    outputs = list(output.args[0])
    inputs = {node.name: node for node in backward.find_nodes(op="placeholder")}
    for index, node in enumerate(outputs[first_saved:], first_saved):
        is_private = node in images and node.name in inputs and node not in outputs[:first_saved]
        if not (is_private and node.meta["val"].is_contiguous()):
            continue
        batch, channels, *pixels = range(node.meta["val"].dim())
        with forward.inserting_before(node.next):
            outputs[index] = _in_order(node, [batch, *pixels, channels])

        saved = inputs[node.name]
        readers = list(saved.users)
        with backward.inserting_before(min(readers)):
            restored = _in_order(saved, [batch, channels, *pixels])
        for reader in readers:
            reader.replace_input_with(saved, restored)
    output.args = (tuple(outputs),)


def partition(
    joint: fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **options: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """The forward and backward graphs of one that AOTAutograd traced."""
    _mark_what_to_keep(joint.graph)
    with config.patch(_RECOMPUTE_ELEMENTWISE_WORK):
        forward, backward = min_cut_rematerialization_partition(
            joint, inputs, num_fwd_outputs=num_fwd_outputs, **options
        )
    _save_images_channels_last(forward.graph, backward.graph, num_fwd_outputs)
    forward.recompile()
    backward.recompile()
    return forward, backward
