"""Runs PyTorch's own operator samples (OpInfo) through Braid.

    python tests/support/opinfo.py [--only REGEX] [--most N] [--dtypes float32 int64] [--order 1]

Each sample becomes a TorchScript function, and the fused function must agree with the unfused one
in values, dtype, strides, aliasing, writes and errors. With an order, they must agree in their
gradients: those taken from outside, and for order 2 those of a gradient taken inside.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import random
import re
import warnings
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import torch_braid
from checks import assert_agrees, assert_close, fate_of_call, groups, unfused_kinds, unoptimized
from gradients import differentiated, with_inner_gradient
from torch_braid import contract, torchscript
from torch_braid.formatting import summarize_error
from torch_braid.tracing import copy_tensors

DTYPES = (
    torch.float32,
    torch.float64,
    torch.float16,
    torch.bfloat16,
    torch.int64,
    torch.int32,
    torch.int16,
    torch.int8,
    torch.uint8,
    torch.bool,
)

# Their results are not a function of their inputs.
UNDETERMINED = re.compile(
    r"empty|rand|dropout|rrelu|normal|uniform|bernoulli|multinomial|fractional"
)


def _sorted_stably(function):
    def call(tensor, dim=-1, descending=False, stable=None):
        return function(tensor, dim=dim, descending=descending, stable=True)

    return call


# docs/numerics.md lists two differences that these samples show, and the sweep counts them apart.
# Eager puts ties in any order. Braid must then give exactly what eager gives when asked for one.
SETTLED_TIES = {
    "sort": _sorted_stably(torch.sort),
    "argsort": _sorted_stably(torch.argsort),
    "msort": lambda tensor: _sorted_stably(torch.sort)(tensor, 0)[0],
}
# A softmax magnifies the rounding of large scores, so a few outputs miss the contract by chance.
MAGNIFIES_ROUNDING = {
    "nn.functional.multi_head_attention_forward",
    "nn.functional.scaled_dot_product_attention",
}
TIMES_EAGERS_ERROR = 4


@dataclass
class Tally:
    """How many cases met each fate, why some fell back or were dropped, and which differed."""

    autocast: bool
    order: int = 0
    counts: Counter = field(default_factory=Counter)
    reasons: Counter = field(default_factory=Counter)
    differences: list = field(default_factory=list)

    def count(self, fate, reason):
        self.counts[fate] += 1
        self.reasons[f"{fate}: {reason}"] += 1


def operators(pattern="", one_in=1):
    """The OpInfo entries whose graphs Braid fuses. A part of them is picked by name, so that it is
    the same part in each version of torch."""
    picked = [op for op in op_db if zlib.crc32(op.full_name.encode()) % one_in == 0]
    return [
        op
        for op in picked
        if re.search(pattern, op.full_name) and not UNDETERMINED.search(op.name) and _is_fused(op)
    ]


def sweep(ops, dtypes=DTYPES, most=None, autocast=False, order=0):
    """At most `most` samples of each op for each dtype, picked with a fixed seed."""
    numbers = [next(n for n, entry in enumerate(op_db) if entry is op) for op in ops]
    if not order:
        return _sweep_each(numbers, dtypes, most, autocast, order)
    # Autograd refuses to run in the fork of a process that has used it.
    return _in_child("spawn", _sweep_each, numbers, dtypes, most, autocast, order)


def _in_child(start_method, function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context(start_method)) as child:
        return child.submit(function, *arguments).result()


def _sweep_each(numbers, dtypes, most, autocast, order):
    total = Tally(autocast, order)
    for number in numbers:
        # Torch never frees a traced function, so each op has a process of its own.
        tally = _in_child("fork", _sweep_one, number, dtypes, most, autocast, order)
        total.counts += tally.counts
        total.reasons += tally.reasons
        total.differences += tally.differences
    return total


def _sweep_one(number, dtypes, most, autocast, order):
    op, tally = op_db[number], Tally(autocast, order)
    if order and not op.supports_autograd:
        return tally
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        for dtype in dtypes:
            for case in _pick(_cases(tally, op, dtype), most, f"{op.full_name}{dtype}"):
                _run(tally, op, *case)
        for error in [] if order else _pick(_error_inputs(tally, op), most, op.full_name):
            _run(tally, op, op.full_name, op.op, error.sample_input, [_as_given])
    return tally


def _pick(cases, most, seed):
    return cases if most is None or most >= len(cases) else random.Random(seed).sample(cases, most)


def _cases(tally, op, dtype):
    """The reference inputs begin with the sample inputs, and vary the layout by themselves."""
    samples, error = _collect(op, op.reference_inputs_func or op.sample_inputs_func, dtype, False)
    # A generator need not know the dtypes that its op rejects.
    if error and op.supports_dtype(dtype, "cpu"):
        tally.count("generator failed", f"{op.full_name}: {summarize_error(error)}")
    plain = len(_collect(op, op.sample_inputs_func, dtype, False)[0])
    # Eager's private attention kernel reads stray memory unless its rows are contiguous.
    others = [] if "flash" in op.name else [_with_gaps, _in_reverse_order]
    if tally.order:
        others = [_on_kinks, *others]
    cases = [
        (label, function, sample, [_as_given, *(others if index < plain else [])])
        for index, sample in enumerate(samples)
        for label, function in [(op.full_name, op.op), (f"{op.full_name}_", op.inplace_variant)]
        if function is op.op or (function and not tally.order)
    ]
    # Braid must reject the dtypes that eager does, which a few samples show as well as all.
    return cases if op.supports_dtype(dtype, "cpu") else _pick(cases, 8, op.full_name)


def _collect(op, generate, *arguments):
    """The samples, and the error that cut them short, if one did.

    OpInfo's own wrappers walk the stack on every call, which takes longer than the checks.
    """
    torch.default_generator.manual_seed(0)
    samples = []
    try:
        for sample in generate(op, "cpu", *arguments):
            samples.append(sample)
    except Exception as error:
        return samples, error
    return samples, None


def _error_inputs(tally, op):
    samples, error = _collect(op, op.error_inputs_func) if op.error_inputs_func else ([], None)
    if error:
        tally.count("generator failed", f"{op.full_name}: {summarize_error(error)}")
    return samples


def _tensors(sample):
    leaves = tree_leaves((sample.input, sample.args, sample.kwargs))
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _as_given(tensor):
    return tensor


def _on_kinks(tensor):
    """Whole numbers, among which are many zeros, ties and bounds."""
    return (tensor / 3).round() if tensor.is_floating_point() else tensor


def _with_gaps(tensor):
    return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]


def _in_reverse_order(tensor):
    backwards = list(reversed(range(tensor.dim())))
    return tensor.permute(backwards).contiguous().permute(backwards)


def _is_fused(op):
    dtype = next((dtype for dtype in DTYPES if op.supports_dtype(dtype, "cpu")), None)
    if dtype is None:
        return False
    if f"aten::{op.aten_name}" in torch_braid.supported_kinds():
        return True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for sample in _collect(op, op.sample_inputs_func, dtype, False)[0][:2]:
            function = _as_torchscript(op, op.op, sample)
            if function is not None and _is_whole(fuse(function).graph):
                return True
    return False


def fuse(function):
    """The tests of this sweep replace it, to plant their faults."""
    return torch_braid.fuse_(function)


def _is_whole(graph):
    return bool(groups(graph)) and not unfused_kinds(graph)


def _with_tensors(sample, tensors):
    """The sample's first argument, other arguments and keywords, with other tensors in them."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    rest = iter(tensors)
    filled = [next(rest) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
    return tree_unflatten(filled, structure)


def _of_tensors(function, sample):
    def call(*tensors):
        first, arguments, keywords = _with_tensors(sample, tensors)
        result = function(first, *arguments, **keywords)
        return tuple(result) if isinstance(result, tuple | list) else result

    return call


def _as_torchscript(op, function, sample):
    """Traced if eager takes the sample, and otherwise spelt out as a call of the ATen op."""
    call = _of_tensors(function, sample)
    try:
        return torchscript.trace(call, tuple(copy_tensors(_tensors(sample))), check_trace=False)
    except Exception:
        pass
    names = [_Name(f"x{index}") for index in range(len(_tensors(sample)))]
    first, arguments, keywords = _with_tensors(sample, names)
    spelt = [
        *map(repr, (first, *arguments)),
        *(f"{key}={value!r}" for key, value in keywords.items()),
    ]
    name = op.aten_name + ("_" if function is op.inplace_variant else "")
    source = f"def f({', '.join(names)}):\n  return torch.{name}({', '.join(spelt)})\n"
    try:
        return torch.jit.CompilationUnit(source).f
    except Exception:
        return None


class _Name(str):
    __repr__ = str.__str__


def _is_usable(sample):
    return all(t.layout == torch.strided and not t.requires_grad for t in _tensors(sample))


def _run(tally, op, label, function, sample, layouts):
    if not _is_usable(sample):
        return tally.count("dropped", f"{label} on a tensor that is sparse or needs a gradient")
    script = _as_torchscript(op, function, sample)
    if script is None:
        is_rejected = _raises(_of_tensors(function, sample), _tensors(sample))
        fate = "rejected in Python" if is_rejected else "dropped"
        return tally.count(fate, f"{label}, which TorchScript cannot express")
    if tally.order == 2:
        with contextlib.suppress(RuntimeError):  # eager rejects it, which order 1 checks
            script = with_inner_gradient(script, _tensors(sample))
        if script is None or script.name != "f":
            return tally.count("has no gradient", label)
    graph, reference = script.graph.copy(), unoptimized(script)
    candidate = fuse(script)
    if not _is_whole(candidate.graph):
        kinds = sorted(set(unfused_kinds(candidate.graph)))
        return tally.count("not fused", ", ".join(kinds) or f"{label} computes nothing")
    if tally.order:
        # Whether a gradient that is always zero needs one itself depends on how eager spells it.
        candidate, reference = (
            differentiated(f, flags=tally.order == 1) for f in (candidate, reference)
        )
    distinct = {}
    for layout in layouts:
        tensors = [layout(tensor) for tensor in _tensors(sample)]
        # Eager's gradient at a NaN differs between its vector loops and their tails.
        if tally.order:
            tensors = [t if t.isfinite().all() else t.nan_to_num(0, 9, -9) for t in tensors]
        distinct[layout is _on_kinks, tuple(t.stride() for t in tensors)] = tensors
    for tensors in distinct.values():
        try:
            with torch.autocast("cpu") if tally.autocast else contextlib.nullcontext():
                fate = _fate(label, candidate, reference, sample, tensors, tally.order)
                if fate == "fell back":
                    tally.count(fate, _fallback_reason(graph, tensors, tally.order))
                elif fate in ("compiled", "raised as eager"):
                    tally.counts[fate] += 1
                else:
                    tally.count(fate, label)
        except Exception as error:
            tally.counts["differed"] += 1
            message = " ".join(str(error).split())[:300]
            tally.differences.append((label, _describe(sample, tensors), message))


def _raises(function, tensors):
    try:
        function(*copy_tensors(tensors))
    except Exception:
        return True
    return False


def _fate(label, candidate, reference, sample, tensors, order):
    if order and _raises(reference, tensors):
        return "has no gradient"
    try:
        close = _assert_close_where_defined if order == 2 else None
        return fate_of_call(candidate, reference, *tensors, close=close)
    except AssertionError:
        if order == 2 and _has_odd_second_derivative(label, sample, tensors):
            return "differed as known"
        if label in SETTLED_TIES and not sample.kwargs.get("stable"):
            settled = _of_tensors(SETTLED_TIES[label], sample)
            assert_agrees(
                candidate, differentiated(settled, flags=order == 1) if order else settled, *tensors
            )
        elif label in MAGNIFIES_ROUNDING:
            assert_agrees(candidate, reference, *tensors, close=_assert_nearly_as_accurate)
        else:
            raise
    return "differed as known"


def _assert_close_where_defined(actual, expected, exact):
    """Eager's second derivative is NaN at some points where there is one, as that of sinc at 0."""
    assert_close(torch.where(expected.isnan(), expected, actual), expected, exact)


def _has_odd_second_derivative(label, sample, tensors):
    """Eager's 0-norm has no gradient, not a zero one. At 0, its prelu takes one slope for the first
    derivative and the other for the second."""
    order = sample.args[0] if sample.args else None
    is_count = "norm" in label and isinstance(order, int | float) and order == 0
    return is_count or (label == "nn.functional.prelu" and not tensors[0].all())


def _assert_nearly_as_accurate(actual, expected, exact):
    try:
        assert_close(actual, expected)
    except AssertionError:
        if not contract.is_as_accurate(actual, expected, exact, TIMES_EAGERS_ERROR):
            raise


def _fallback_reason(graph, tensors, order):
    strict = torch._C._create_function_from_graph("strict", graph.copy())
    torch_braid.fuse_(strict, strict=True)
    try:
        (differentiated(strict) if order else strict)(*copy_tensors(tensors))
    except RuntimeError as error:
        return re.sub(r"-?\d[\d, ]*\b", "N", str(error).strip().split("strict is set: ")[-1])
    return "a kernel found bad data"


def _describe(sample, tensors):
    briefs = [_Name(f"{str(t.dtype)[6:]}{list(t.shape)}{t.stride()}") for t in tensors]
    return repr(_with_tensors(sample, briefs))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a regex on the names of the ops")
    parser.add_argument("--most", type=int, help="samples of each op for each dtype")
    parser.add_argument(
        "--dtypes", nargs="+", type=lambda name: getattr(torch, name), default=DTYPES
    )
    parser.add_argument("--autocast", action="store_true", help="run under CPU autocast")
    parser.add_argument("--order", type=int, choices=[0, 1, 2], default=0, help="of the gradients")
    options = parser.parse_args()

    ops = operators(options.only)
    tally = sweep(ops, options.dtypes, options.most, options.autocast, options.order)
    for label, differences in itertools.groupby(sorted(tally.differences), lambda row: row[0]):
        rows = list(differences)
        print(f"{label}: {len(rows)} differ")
        for _, sample, message in random.Random(0).sample(rows, min(len(rows), 3)):
            print(f"    {sample}: {message}")
    for reason, count in sorted(tally.reasons.items()):
        print(f"{count:6} {reason}")
    print(f"{len(ops)} ops:", dict(tally.counts))


if __name__ == "__main__":
    main()
