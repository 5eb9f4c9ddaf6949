"""Builds random programs from tables of statements, and reduces those that fail.

Each statement is run eagerly on all the program's calls as it is drawn, so that later statements
can suit the shapes and dtypes that there are. Data are small multiples of one half, which keeps
most arithmetic exact. Inexact values never go where the last bit would decide the result: into a
comparison, a cast or a sum that cancels. So every output can be held to the numerical contract.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

import torch

from torch_braid import torchscript
from torch_braid.tracing import copy_tensors

# Larger results take too long, and a broadcast of a longer axis could take gigabytes.
MOST_ELEMENTS = 100_000
LONGEST_OPERAND = 1000
ATTEMPTS = 20
# The rounding error that an inexact op is assumed to make: two units in float32's last place.
ROUNDING = 2.0**-22

# Statements may call these, in Python and in TorchScript.
HELPERS = """
def alternating_sums(x):
  total = torch.zeros_like(x[0])
  steps = []
  for step in range(x.size(0)):
    total = x[step] - total
    steps.append(total)
  return torch.stack(steps)
"""


def entries(table):
    """The entries of a table, which lines or semicolons keep apart."""
    return [part.strip() for part in re.split(r"[;\n]", table) if part.strip()]


@dataclass
class Subject:
    """A table of statements, whose kind is "continuous", "discrete" or "inexact".

    In a statement, a and b are values, d and e are dims of a, and k is a small integer. A name such
    as w_8_3 is a constant weight of that shape.
    """

    table: str
    weight: int
    kind: str = "continuous"


@dataclass
class Program:
    parameters: list  # as a signature gives them, such as "gain: float"
    statements: dict  # each value's expression
    calls: list
    also_returned: list = field(default_factory=list)

    def source(self, extra_parameters=()):
        read = {name for text in self.statements.values() for name in _values_in(text)}
        unread = [name for name in self.statements if name not in read]
        outputs = [name for name in unread if not _writes(self.statements[name])]
        outputs += [name for name in self.also_returned if name in read or name in self.statements]
        lines = [
            f"def program({', '.join([*self.parameters, *extra_parameters])}):",
            *(f"{name} = {text}" for name, text in self.statements.items()),
            f"return {', '.join(outputs or ['v0'])},\n",
        ]
        return "\n  ".join(lines)

    def scripted(self):
        """A script function, with the weights as its constants."""
        weights = _weights_in(self.source())
        unit = torch.jit.CompilationUnit(HELPERS + self.source(weights))
        graph = unit.program.inlined_graph
        for weight in reversed(weights.values()):
            *others, last = graph.inputs()
            with graph.insert_point_guard(next(graph.nodes())):
                last.replaceAllUsesWith(graph.insertConstant(weight))
            graph.eraseInput(len(others))
        return torch._C._create_function_from_graph("program", graph)

    def traced(self):
        names = _globals_for(self.source())
        exec(self.source(), names)
        return torchscript.trace(names["program"], copy_tensors(self.calls[0]), check_trace=False)

    def rewritten(self, pattern, replacement):
        texts = {name: re.sub(pattern, replacement, text) for name, text in self.statements.items()}
        return replace(self, statements=texts)

    def without(self, name):
        """The program less one statement, and less those that depend on it."""
        gone, kept = {name}, {}
        for other, text in self.statements.items():
            if gone & {other, *_values_in(text)}:
                gone.add(other)
            else:
                kept[other] = text
        return replace(self, statements=kept)

    def bypassing(self, name):
        """The program less one statement, whose readers read its first operand instead."""
        operand = next(iter(_values_in(self.statements.get(name, ""))), "v0")
        return self.rewritten(rf"\b{name}\b", operand).without(name)

    def __str__(self):
        def describe(x):
            if not torch.is_tensor(x):
                return x
            return x.item() if x.dim() == 0 else (x.dtype, tuple(x.shape), x.stride())

        return "\n".join([self.source(), *(str(list(map(describe, call))) for call in self.calls)])


def check_programs(draw, check, seeds):
    """Adds up the counts that `check` gives for each seed's program. A failure is reduced."""
    counts = Counter()
    for seed in seeds:
        program = draw(seed)
        try:
            counts += check(program)
        except Exception as error:
            smallest = _reduced(program, check, type(error))
            raise AssertionError(f"seed {seed} fails, and reduces to\n{smallest}") from error
    return counts


def _reduced(program, check, error_type):
    def fails(smaller):
        try:
            check(smaller)
        except Exception as error:
            return type(error) is error_type
        return False

    # The first call stays, since a trace is made from it.
    for index in reversed(range(1, len(program.calls))):
        if fails(smaller := replace(program, calls=_less(program.calls, index))):
            program = smaller
    for name in reversed(program.statements):
        program = next(filter(fails, (program.without(name), program.bypassing(name))), program)
    return program


def _less(items, index):
    return items[:index] + items[index + 1 :]


@dataclass
class _Frame:
    """One call's values. `shaken` holds the inexact ones, with rounding errors added on purpose."""

    values: dict
    shaken: dict = field(default_factory=dict)


class Builder:
    """Draws statements that the first call, and at least `least_calls` in all, get through."""

    def __init__(self, rng, parameters, calls, least_calls, greatest_value):
        self.rng, self.least_calls, self.greatest_value = rng, least_calls, greatest_value
        self.program = Program(parameters, {}, calls)
        names = [parameter.split(":")[0] for parameter in parameters]
        self.frames = [_Frame(dict(zip(names, copy_tensors(call)))) for call in calls]
        self.operands = [name for name in names if _values_in(name)]
        self.tensor_count = len(self.operands)

    def build(self, subjects, count):
        """Keeps trying each subject drawn, or those whose statements seldom fit would die out."""
        for subject in self.rng.choices(subjects, [s.weight for s in subjects], k=count):
            for _ in range(ATTEMPTS):
                if self._try(subject.kind, self.pick(subject.table)):
                    break
        self.program.also_returned = self.rng.choices(self.operands, k=self.rng.randint(0, 2))
        return self.program

    def pick(self, table):
        return self.rng.choice(entries(table))

    def fields(self, values):
        """What to fill a statement in with, given the values of one of the calls."""
        a, b = self.rng.choices([*self.operands, *self.operands[-2:] * 2], k=2)
        d, e = self.rng.choices(range(max(values[a].dim(), 1)), k=2)
        return {"a": a, "b": b, "d": d, "e": e, "k": self.rng.randint(-1, 2)}

    def _try(self, kind, template):
        text = template.format(**self.fields(self.rng.choice(self.frames).values))
        reads_inexact = any(name in self.frames[0].shaken for name in _values_in(text))
        # Which values share memory depends on the sizes, so inexact data is never written.
        if reads_inexact and (kind == "discrete" or _writes(text)):
            return False
        code, names = compile(text, "<statement>", "eval"), _globals_for(text)

        def evaluate(values):
            return eval(code, names, values)

        name, survivors = f"v{self.tensor_count}", []
        for index, frame in enumerate(self.frames):
            try:
                result = evaluate(_safe_to_write(frame.values, text))
            except (RuntimeError, IndexError, ValueError, ZeroDivisionError):
                if index == 0 or len(survivors) + len(self.frames) - index <= self.least_calls:
                    return False
                continue
            if not self._is_small(result):
                return False
            shaken = frame.shaken
            if reads_inexact or kind == "inexact":
                shaken = shaken | {name: evaluate(_with_rounding_errors(frame, text))}
                if not _is_well_conditioned(result, shaken[name]):
                    return False
            survivors.append(_Frame(frame.values | {name: result}, shaken))

        self.frames = survivors
        self.tensor_count += 1
        self.program.statements[name] = text
        if _writes(text):
            for frame in survivors:
                frame.values[name] = evaluate(frame.values)
        extents = (extent for frame in survivors for extent in frame.values[name].shape)
        if max(extents, default=0) <= LONGEST_OPERAND:
            self.operands.append(name)
        return True

    def _is_small(self, result):
        if result.numel() > MOST_ELEMENTS or result.dim() > 6:
            return False
        return not (result.float().nan_to_num(0, 0, 0).abs() > self.greatest_value).any()


def _safe_to_write(values, text):
    if not _writes(text):
        return values
    return values | copy_tensors({name: values[name] for name in _values_in(text)})


def _with_rounding_errors(frame, text):
    """Equal numbers get equal errors, as from a real function, so that errors can add up."""

    def shake(x):
        if not x.is_floating_point():
            return x
        signs = (x.float() * 12345).sin().nan_to_num().sign()
        return (x.double() * (1 + ROUNDING * signs)).to(x.dtype)

    values = frame.values | frame.shaken
    return values | {name: shake(values[name]) for name in _values_in(text)}


def _is_well_conditioned(result, shaken):
    """Float32's error would be far outside float64's tolerance, so it must not be widened."""
    if result.dtype != torch.float32 or result.shape != shaken.shape:
        return False
    return torch.allclose(shaken, result, rtol=1.3e-6, atol=1e-5, equal_nan=True)


def _values_in(text):
    return re.findall(r"\bv\d+\b", text)


def _writes(text):
    return "_(" in text


def _weights_in(text):
    """Mostly zeros, so that long products stay small."""
    weights = {}
    for name in re.findall(r"\bw(?:_\d+)+", text):
        shape = [int(extent) for extent in name.split("_")[1:]]
        draws = torch.randint(6, shape, generator=torch.Generator().manual_seed(sum(shape)))
        weights[name] = (draws == 0).float() - (draws == 1).float()
    return weights


def _globals_for(text):
    names = {"__name__": __name__, "torch": torch, **_weights_in(text)}
    exec(_HELPERS_CODE, names)
    return names


_HELPERS_CODE = compile(HELPERS, "<helpers>", "exec")
