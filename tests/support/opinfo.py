"""Runs PyTorch's own operator samples (OpInfo) through Braid.

    python tests/support/opinfo.py [--only REGEX] [--most N] [--dtypes float32 int64]

Each sample becomes a TorchScript function, and the fused function must agree with the unfused one
in values, dtype, strides, aliasing, writes and errors.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import random
import re
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import torch_braid
from checks import assert_agrees, groups, unfused_kinds
from torch_braid import torchscript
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

# docs/numerics.md lists these. The sweep counts their differences apart.
KNOWN_DIFFERENCES = {
    "argsort": "ties come in stable order",
    "sort": "ties come in stable order",
    "masked.log_softmax": "eager rounds a half row's sum, and the graph has no float64 form to ask",
}
# A softmax magnifies the rounding of large scores, so either side may miss the other by chance.
ILL_CONDITIONED = re.compile(r"attention")


@dataclass
class Tally:
    """How many samples met each fate, why some fell back, and which differed."""

    autocast: bool
    counts: Counter = field(default_factory=Counter)
    reasons: Counter = field(default_factory=Counter)
    differences: list = field(default_factory=list)


def operators(pattern="", step=1):
    """Those among every `step`-th OpInfo entry whose graphs Braid fuses."""
    return [
        op
        for op in op_db[::step]
        if re.search(pattern, op.full_name) and not UNDETERMINED.search(op.name) and _is_fused(op)
    ]


def sweep(ops, dtypes=DTYPES, most=None, autocast=False):
    """At most `most` samples of each op for each dtype, picked with a fixed seed."""
    total = Tally(autocast)
    for op in ops:
        # Torch never frees a traced function, so each op has a process of its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            number = next(number for number, entry in enumerate(op_db) if entry is op)
            tally = child.submit(_sweep_one, number, dtypes, most, autocast).result()
        total.counts += tally.counts
        total.reasons += tally.reasons
        total.differences += tally.differences
    return total


def _sweep_one(number, dtypes, most, autocast):
    op, tally = op_db[number], Tally(autocast)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        for dtype in dtypes:
            for case in _pick(_cases(op, dtype), most, f"{op.full_name}{dtype}"):
                _run(tally, op, *case)
        for error in _pick(_error_inputs(op), most, op.full_name):
            _run(tally, op, op.full_name, op.op, error.sample_input, [_as_given])
    return tally


def _pick(cases, most, seed):
    return cases if most is None or most >= len(cases) else random.Random(seed).sample(cases, most)


def _cases(op, dtype):
    """The reference inputs begin with the sample inputs, and vary the layout by themselves."""
    samples = _collect(op, op.reference_inputs_func or op.sample_inputs_func, dtype, False)
    plain = len(_collect(op, op.sample_inputs_func, dtype, False))
    # Eager's private attention kernel reads stray memory unless its rows are contiguous.
    others = [] if "flash" in op.name else [_with_gaps, _in_reverse_order]
    cases = [
        (label, function, sample, [_as_given, *(others if index < plain else [])])
        for index, sample in enumerate(samples)
        for label, function in [(op.full_name, op.op), (f"{op.full_name}_", op.inplace_variant)]
        if function
    ]
    # Braid must reject the dtypes that eager does, which a few samples show as well as all.
    return cases if op.supports_dtype(dtype, "cpu") else _pick(cases, 8, op.full_name)


def _collect(op, generate, *arguments):
    """OpInfo's own wrappers walk the stack on every call, which takes longer than the checks."""
    torch.default_generator.manual_seed(0)
    samples = []
    try:
        for sample in generate(op, "cpu", *arguments):
            samples.append(sample)
    except Exception:
        pass  # The generator does not know this dtype.
    return samples


def _error_inputs(op):
    return _collect(op, op.error_inputs_func) if op.error_inputs_func else []


def _tensors(sample):
    leaves = tree_leaves((sample.input, sample.args, sample.kwargs))
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _as_given(tensor):
    return tensor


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
        for sample in _collect(op, op.sample_inputs_func, dtype, False)[:2]:
            function = _as_torchscript(op, op.op, sample)
            if function is not None and _fuses_whole(function):
                return True
    return False


def _fuses_whole(function):
    graph = torch_braid.fuse_(function).graph
    return bool(groups(graph)) and not unfused_kinds(graph)


def _as_torchscript(op, function, sample):
    """Traced if eager takes the sample, and otherwise spelt out as a call of the ATen op."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))

    def fill_in(tensors):
        rest = iter(tensors)
        filled = [next(rest) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        return tree_unflatten(filled, structure)

    def call(*tensors):
        first, arguments, keywords = fill_in(tensors)
        result = function(first, *arguments, **keywords)
        return tuple(result) if isinstance(result, tuple | list) else result

    try:
        return torchscript.trace(call, tuple(copy_tensors(_tensors(sample))), check_trace=False)
    except Exception:
        pass
    names = [_Name(f"x{index}") for index in range(len(_tensors(sample)))]
    first, arguments, keywords = fill_in(names)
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
    candidate = _as_torchscript(op, function, sample) if _is_usable(sample) else None
    if candidate is None:
        return
    unfused = torch._C._create_function_from_graph("unfused", candidate.graph.copy())
    if not _fuses_whole(candidate):
        tally.counts["not fused"] += 1
        return
    laid_out = ([layout(tensor) for tensor in _tensors(sample)] for layout in layouts)
    for tensors in {tuple(t.stride() for t in tensors): tensors for tensors in laid_out}.values():
        try:
            with torch.autocast("cpu") if tally.autocast else contextlib.nullcontext():
                _compare(tally, label, candidate, unfused, tensors)
        except Exception as error:
            if label in KNOWN_DIFFERENCES and "Tensor-likes" in str(error):
                tally.counts["differed as known"] += 1
                continue
            tally.counts["differed"] += 1
            message = " ".join(str(error).split())[:300]
            tally.differences.append((label, _describe(sample, tensors), message))


def _compare(tally, label, candidate, unfused, tensors):
    def reference(*inputs):
        with torch.jit.optimized_execution(False):
            return unfused(*inputs)

    fallbacks = torch_braid.stats()["fallback_ops"]
    try:
        outcome = assert_agrees(candidate, reference, *tensors)
    except AssertionError:
        if not ILL_CONDITIONED.search(label):
            raise
        assert_agrees(candidate, reference, *tensors, close=_assert_near)
        tally.counts["differed as known"] += 1
        return
    if outcome.error:
        tally.counts["raised as eager"] += 1
    elif torch_braid.stats()["fallback_ops"] == fallbacks:
        tally.counts["compiled"] += 1
    else:
        tally.counts["fell back"] += 1
        tally.reasons[_fallback_reason(unfused, tensors)] += 1


def _assert_near(actual, expected, exact):
    largest = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
    share = max(1e-4, 4 * torch.finfo(expected.dtype).eps)
    torch.testing.assert_close(actual, expected, rtol=0, atol=share * largest, equal_nan=True)


def _fallback_reason(unfused, tensors):
    strict = torch._C._create_function_from_graph("strict", unfused.graph.copy())
    try:
        torch_braid.fuse_(strict, strict=True)(*copy_tensors(tensors))
    except RuntimeError as error:
        return re.sub(r"-?\d[\d, ]*\b", "N", str(error).strip().split("strict is set: ")[-1])
    return "a kernel found bad data"


def _describe(sample, tensors):
    rest = iter(tensors)

    def brief(value):
        if not isinstance(value, torch.Tensor):
            return value
        value = next(rest)
        return _Name(f"{str(value.dtype)[6:]}{list(value.shape)}{value.stride()}")

    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    return repr(tree_unflatten(map(brief, leaves), structure))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="a regex on the names of the ops")
    parser.add_argument("--most", type=int, help="samples of each op for each dtype")
    parser.add_argument(
        "--dtypes", nargs="+", type=lambda name: getattr(torch, name), default=DTYPES
    )
    parser.add_argument("--autocast", action="store_true", help="run under CPU autocast")
    options = parser.parse_args()

    ops = operators(options.only)
    tally = sweep(ops, options.dtypes, options.most, options.autocast)
    for label, differences in itertools.groupby(sorted(tally.differences), lambda row: row[0]):
        rows = list(differences)
        print(f"{label}: {len(rows)} differ")
        for _, sample, message in random.Random(0).sample(rows, min(len(rows), 3)):
            print(f"    {sample}: {message}")
    for reason, count in tally.reasons.most_common():
        print(f"{count:6} fell back: {reason}")
    print(f"{len(ops)} ops:", dict(tally.counts))


if __name__ == "__main__":
    main()
