"""Holds a program to Braid's contract with eager PyTorch.

check(lambda x, y: (x + y).relu(), torch.randn(3, 5), torch.randn(5))
check(function, x, mode="script", also=[(other_x,)], launches=1)
check(module, x, mode="compile")
"""

import copy
import functools
import io
import re
import warnings
from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_flatten, tree_leaves

import torch_braid
from torch_braid import contract, torchscript
from torch_braid.torchscript import all_nodes
from torch_braid.tracing import copy_tensors

GROUP_KINDS = {"braid::FusionGroup", "glow::FusionGroup"}
PLUMBING = {"prim::Constant", "prim::GetAttr", "prim::TupleConstruct", "prim::ListConstruct"}


def groups(graph):
    return [node for node in all_nodes(graph) if node.kind() in GROUP_KINDS]


def group_kinds(group):
    kinds = (node.kind() for node in all_nodes(group.g("Subgraph")))
    return [kind for kind in kinds if kind != "prim::Constant"]


def unfused_kinds(graph):
    return [node.kind() for node in all_nodes(graph) if node.kind() not in GROUP_KINDS | PLUMBING]


def fused(program, *inputs, mode="trace", **options):
    """`program` through Braid. `mode` is "trace" or "script" (both unfrozen), or "compile"."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        if mode == "compile":
            return torch_braid.compile(program, inputs, **options)
        if mode == "script":
            return torch_braid.fuse_(torchscript.script(_own(program)), **options)
        assert mode == "trace", mode
        traced = torchscript.trace(
            _own(program), copy_tensors(inputs), check_trace=False, strict=False
        )
    if isinstance(program, torch.nn.Module):
        traced.load_state_dict(program.state_dict())
    return torch_braid.fuse_(traced, **options)


def check(
    program,
    *inputs,
    mode="trace",
    also=(),
    unfused=(),
    launches=None,
    fallback=False,
    raises=False,
    **options,
):
    """Runs `program` through Braid and eagerly, on `inputs` and then on each tuple in `also`.

    Values, dtypes, shapes, strides, aliasing, writes to the inputs, and errors must agree. Only the
    kinds in `unfused` may stay outside groups. Each call must launch a kernel (or exactly
    `launches`; empty results need none) and fall back only if `fallback`. With `raises`, eager must
    raise on at least one of the calls; without it, on none. Returns the fused program.
    """
    with torch.no_grad():
        candidate = fused(program, *inputs, mode=mode, **options)
    assert set(unfused_kinds(candidate.graph)) <= set(unfused), candidate.graph
    assert groups(candidate.graph), candidate.graph

    eager = _own(program)
    raised = False
    for arguments in (inputs, *also):
        before = torch_braid.stats()
        outcome = assert_agrees(candidate, eager, *arguments)
        counts = {name: count - before[name] for name, count in torch_braid.stats().items()}
        if outcome.error:
            if not raises:
                raise outcome.error
            raised = True
            continue
        assert (counts["fallback_ops"] > 0) == fallback, counts
        if launches is not None:
            assert counts["kernel_launches"] == launches, counts
        elif not fallback:
            assert counts["group_calls"] > 0, counts
            assert counts["kernel_launches"] > 0 or not outcome.needs_a_kernel(), counts
    assert raised == raises
    return candidate


def assert_agrees(candidate, eager, *inputs, close=None):
    """One call of each on copies of `inputs`, compared as `check` does. Returns eager's outcome."""
    state = copy.deepcopy(eager) if _has_state(eager) else eager
    expected, actual = _run(eager, inputs), _run(candidate, inputs)
    if expected.error:
        assert actual.error, f"eager raised {expected.error!r}, and Braid did not"
        assert _cause(expected.error) in str(actual.error)
        return expected
    if actual.error:
        raise actual.error

    @functools.cache
    def exact_values():
        return _in_float64(state, inputs)

    assert tree_flatten(actual.result)[1] == tree_flatten(expected.result)[1]
    for index, (got, want) in enumerate(zip(actual.leaves(), expected.leaves(), strict=True)):
        if isinstance(want, torch.Tensor):
            assert_same_layout(got, want)
            (close or assert_close)(got, want, lambda: exact_values()[index])
        else:
            assert type(got) is type(want)
            assert got == want or torch.isclose(
                torch.tensor(got), torch.tensor(want), equal_nan=True
            )
    assert actual.aliasing() == expected.aliasing()
    assert actual.written == expected.written, "different inputs had their versions bumped"
    return expected


def assert_same_layout(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.requires_grad == expected.requires_grad
    if expected.layout == torch.strided and expected.numel() > 0:
        assert _strides(actual) == _strides(expected)


def assert_close(actual, expected, exact=lambda: None):
    """The numerical contract. Equal tensors, which most are, skip its slower comparison."""
    if expected.layout != torch.strided or not torch.equal(actual, expected):
        contract.assert_close(actual, expected, exact)


def assert_same_bits(actual, expected, exact=None):
    def as_bytes(tensor):
        return tensor.reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8)

    assert torch.equal(as_bytes(actual), as_bytes(expected)), "the bits differ"


def fate_of_call(candidate, eager, *inputs, close=None):
    """Compares one call as `assert_agrees` does, and says how Braid came by its answer."""
    before = torch_braid.stats()
    outcome = assert_agrees(candidate, eager, *inputs, close=close)
    counts = {name: count - before[name] for name, count in torch_braid.stats().items()}
    if outcome.error:
        return "raised as eager"
    if counts["fallback_ops"]:
        return "fell back"
    has_run = counts["kernel_launches"] or (counts["group_calls"] and not outcome.needs_a_kernel())
    return "compiled" if has_run else "ran no kernel"


def assert_shares(counts, least=(), most=()):
    """Bounds the share of a Counter's total that each of its keys has."""
    for key, share in dict(least).items():
        assert counts[key] >= share * counts.total() > 0, f"too few {key}: {dict(counts)}"
    for key, share in dict(most).items():
        assert counts[key] <= share * counts.total(), f"too many {key}: {dict(counts)}"


def unoptimized(function):
    """A copy of a script function that runs its ops as they are written, as eager would."""
    twin = torch._C._create_function_from_graph("unfused", function.graph.copy())

    def call(*inputs):
        with torch.jit.optimized_execution(False):
            return twin(*inputs)

    return call


@dataclass
class Outcome:
    inputs: tuple
    result: object = None
    error: Exception | None = None
    written: list | None = None

    def leaves(self):
        return tree_leaves((self.inputs, self.result))

    def aliasing(self):
        """For each tensor, the first that shares its memory, and how far apart the two start."""
        first = {}
        pattern = []
        for index, tensor in enumerate(_tensors(self.leaves())):
            if tensor.layout == torch.strided and tensor.numel() > 0:
                key = tensor.untyped_storage().data_ptr()
                owner, start = first.setdefault(key, (index, tensor.storage_offset()))
                pattern.append((owner, tensor.storage_offset() - start))
        return pattern

    def needs_a_kernel(self):
        """Whether the call made data, as views and empty tensors do not."""
        inputs = len(Outcome(self.inputs).aliasing())
        return any(owner >= len(_tensors(self.inputs)) for owner, _ in self.aliasing()[inputs:])


def _run(program, inputs):
    return _run_on(program, copy_tensors(inputs))


def _in_float64(program, inputs):
    copies = copy_tensors(inputs)

    def run():
        outcome = _run_on(program, copies)
        if outcome.error:
            raise outcome.error
        return outcome.leaves()

    return contract.in_float64(run)


def _run_on(program, inputs):
    outcome = Outcome(inputs)
    tensors = _tensors(outcome.inputs)
    versions = _versions(tensors)
    with torch.random.fork_rng(devices=[]):
        try:
            with torch.set_grad_enabled(any(tensor.requires_grad for tensor in tensors)):
                outcome.result = program(*outcome.inputs)
        except Exception as error:
            outcome.error = error
    outcome.written = [now != then for now, then in zip(_versions(tensors), versions, strict=True)]
    return outcome


def _versions(tensors):
    return [0 if tensor.is_inference() else tensor._version for tensor in tensors]


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def _cause(error):
    """TorchScript begins every message alike, and gives the op's own after its traceback."""
    text = str(error).strip()
    if text.startswith("The following operation failed in the TorchScript interpreter"):
        text = re.split(r"<--- HERE.*?^[\w.]*(?:Error|Exception): ", text, flags=re.S | re.M)[-1]
    return text.partition("\n")[0]


def _has_state(program):
    return isinstance(program, torch.nn.Module) and next(program.buffers(), None) is not None


def _own(program):
    return copy.deepcopy(program) if isinstance(program, torch.nn.Module) else program


def reloaded(module):
    file = io.BytesIO()
    torchscript.save(module, file)
    file.seek(0)
    return torchscript.load(file)
