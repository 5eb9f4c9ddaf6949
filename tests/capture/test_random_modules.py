"""Random modules with state, through every entry point, over several calls and a save and load."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
import torch

import torch_braid
import torch_glow
from checks import fate_of_call, reloaded
from random_modules import WIDTH, draw_source, load_class
from torch_braid import torchscript

COMMON = {"buffers", "hooks", "aliases", "returned buffers"}
TRACEABLE = COMMON | {"closures"}
SCRIPTABLE = COMMON | {"ties", "rebinding", "counters"}
COPIED = {"aliases", "closures"}
SLICE = range(6)


def rows(count, width=WIDTH):
    return torch.randint(-3, 4, (count, width)).float()


def traced(model):
    """Torch's tracer runs the model, and so advances its state."""
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    module = torchscript.trace(model, rows(2), check_trace=False)
    model.load_state_dict(state)
    return module


def exported(model):
    batch = torch.export.Dim("batch", max=99)
    return torch.export.export(model, (rows(2),), dynamic_shapes=({0: batch},))


def through_dynamo(model):
    torch.compiler.reset()
    return torch.compile(model, backend="braid")


@dataclass(frozen=True)
class EntryPoint:
    convert: Callable
    features: set
    copies: bool = False  # the model stays as it was
    saves: bool = True
    rejects_as_eager: bool = True  # and not by a guard of its own, before any write
    fates: tuple = ("compiled",)
    batches: tuple = (2, 2, 5, 1, 2)
    context: Callable = contextlib.nullcontext


COMPILE = EntryPoint(lambda m: torch_braid.compile(m, rows(2)), TRACEABLE - COPIED, copies=True)
EXPORT = replace(
    COMPILE, convert=lambda m: torch_braid.compile(exported(m)), rejects_as_eager=False
)
DYNAMO = EntryPoint(
    through_dynamo,
    TRACEABLE - {"aliases"} | {"rebinding"},
    saves=False,
    rejects_as_eager=False,
    batches=(2, 2, 2),
)
ENTRY_POINTS = {
    "compile": COMPILE,
    "compile scripted": replace(
        COMPILE,
        convert=lambda m: torch_braid.compile(torchscript.script(m)),
        features=SCRIPTABLE - COPIED,
    ),
    "compile traced": replace(
        COMPILE, convert=lambda m: torch_braid.compile(traced(m)), features=COMMON - COPIED
    ),
    "compile exported": EXPORT,
    # A functional program no longer says which tensors are the same.
    "compile functional": replace(
        EXPORT,
        convert=lambda m: torch_braid.compile(exported(m).run_decompositions()),
        features={"buffers", "hooks"},
    ),
    "fuse_ scripted": EntryPoint(lambda m: torch_braid.fuse_(torchscript.script(m)), SCRIPTABLE),
    "fuse_ traced": EntryPoint(lambda m: torch_braid.fuse_(traced(m)), COMMON),
    "enable": EntryPoint(torchscript.script, SCRIPTABLE, context=torch_braid.enabled),
    "torch.compile": DYNAMO,
    # Torch rebuilds buffers that overlap from absolute offsets, which fall back.
    "torch.compile aliased": replace(DYNAMO, features=COMMON, fates=("compiled", "fell back")),
    "torch_glow": replace(
        COMPILE,
        convert=lambda m: torch_glow.lower(m, [rows(2)], "CPU"),
        rejects_as_eager=False,
        batches=(2, 2, 2, 2),
    ),
}


def assert_equal(actual, expected, exact=None):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def recording(module, outputs):
    def call(x):
        outputs.append(module(x))
        return outputs[-1]

    return call


def fates(model_class, entry):
    eager, model = model_class().eval(), model_class().eval()
    candidate = entry.convert(model)
    calls = [rows(count) for count in entry.batches]
    if entry.rejects_as_eager:
        calls.insert(1, rows(2, WIDTH + 1))

    counts, ours, eagers = Counter(), [], []
    for index, x in enumerate(calls):
        if entry.saves and index == len(calls) - 2:
            candidate, ours, eagers = reloaded(candidate), [], []
        pair = recording(candidate, ours), recording(eager, eagers)
        counts[fate_of_call(*pair, x, close=assert_equal)] += 1
        assert_equal(ours, eagers)  # an earlier output that is a buffer shows the later writes
    if entry.copies:
        assert_equal(model.state_dict(), model_class().state_dict())
    return counts


@torch.no_grad()
def check_seeds(entry, seeds, folder):
    counts = Counter()
    for seed in seeds:
        torch.manual_seed(seed)
        source = draw_source(seed, sorted(entry.features))
        try:
            with entry.context():
                counts += fates(load_class(source, folder), entry)
        except Exception as error:
            raise AssertionError(f"seed {seed} fails:\n{source}") from error
    print(dict(counts))
    assert counts.pop("raised as eager", 0) == len(seeds) * entry.rejects_as_eager
    assert set(counts) <= set(entry.fates), f"not all compiled: {dict(counts)}"


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_a_seeded_slice_agrees_with_eager(name, tmp_path):
    check_seeds(ENTRY_POINTS[name], SLICE, tmp_path)


@pytest.mark.soak
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_many_agree_with_eager(name, tmp_path):
    count = int(os.environ.get("BRAID_PROGRAMS", 12_500)) // 100
    check_seeds(ENTRY_POINTS[name], range(SLICE.stop, SLICE.stop + count), tmp_path)


def parts_the_buffers(model):
    for module in model.modules():
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, buffer.clone())
    return torch_braid.fuse_(torchscript.script(model))


def drops_the_hooks(model):
    for module in model.modules():
        module._forward_hooks.clear()
    return torch_braid.fuse_(torchscript.script(model))


def advances_the_state(model):
    model(rows(2))
    return torch_braid.fuse_(torchscript.script(model))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"convert": parts_the_buffers}, "seed . fails"),
        ({"convert": drops_the_hooks}, "seed . fails"),
        ({"convert": advances_the_state}, "seed . fails"),
        ({"copies": True}, "seed . fails"),
        ({"convert": torchscript.script}, "not all compiled"),
    ],
)
def test_a_planted_fault_is_found(fault, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        check_seeds(replace(ENTRY_POINTS["fuse_ scripted"], **fault), SLICE, tmp_path)
