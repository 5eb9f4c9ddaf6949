"""Random modules with state, buffers that share memory, and hooks, written out as Python source.

Every value is a batch of rows of small integers, and every piece of state is one such row. So any
statement fits anywhere, and results are exact however many calls the state has been through.
"""

import importlib.util
import random
import sys

from program_builder import entries

WIDTH = 4

# In a statement, x is the latest value, which nothing may skip, and y is any earlier one. s and r
# are buffers. Each table is a feature, which an entry point takes or does not.
FEATURES = {
    "buffers": """
        {new} = {x} + {s}; {new} = wrap({x} * {s} - {y}); {new} = torch.where({x} > {s}, {y}, {r})
        {new} = wrap(self.linear({x})); {s}.add_(wrap({x}.sum(0))); {s}.copy_(wrap({x}.amax(0)))
        {s}.neg_(); {s}[1:].add_(1); {s}.copy_({s}.roll(1, 0)); {new} = {x} - {s}.mul_(-1)
        self.older.copy_(self.newer) then self.newer.copy_(wrap({x}.amin(0))); {x}.add_({s})
        {new} = {x} + self.older
    """,
    "rebinding": "self.last = wrap({x}.sum(0)); {new} = {x} + self.last; self.last = {x}[0] * 2",
    "counters": "self.calls += 1; {new} = {x} + self.calls; "
    "{new} = -{x} if self.calls > 1 else {y}",
}
# What a parent may do to a child as it builds it.
HOOKS = {
    "hooks": [
        "child.register_forward_hook(shift_output)",
        "child.register_forward_pre_hook(scale_input)",
        "child.register_forward_hook(count_in_buffer)",
    ],
    "closures": [
        "child.register_forward_hook(lambda _, inputs, output: output - self.newer)",
        "child.forward = lambda x, plain=child.forward: plain(x) + self.older",
    ],
}

PRELUDE = f"""
from typing import Tuple

import torch
from torch import Tensor, nn


def wrap(x):
    return x.remainder(7)


def shift_output(module, inputs: Tuple[Tensor], output: Tensor) -> Tensor:
    return output + inputs[0]


def scale_input(module, inputs: Tuple[Tensor]) -> Tuple[Tensor]:
    return (inputs[0] * 2,)


def count_in_buffer(module, inputs: Tuple[Tensor], output: Tensor) -> None:
    module.newer.add_(1)


class Stateful(nn.Module):
    def __init__(self, seed):
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.linear, self.calls = nn.Linear({WIDTH}, {WIDTH}), 0
        for parameter in self.linear.parameters():
            parameter.detach().random_(-2, 3, generator=generator)
        for name, width in dict(older=1, newer=1, last=1, memory=2).items():
            row = torch.empty(width * {WIDTH}).random_(-2, 3, generator=generator)
            self.register_buffer(name, row)
"""
BUFFERS = ["self.older", "self.newer", f"self.memory[:{WIDTH}]"]
ALIASES = {
    "middle": f"self.memory[2:{WIDTH + 2}]",
    "odd": "self.memory[1::2]",
    "same": "self.newer[:]",
}


def draw_source(seed, features):
    """The source of a class `Model`, and of its children's classes.

    `features` are keys of the tables above, or "aliases" (buffers that overlap), "ties" (one buffer
    under two names) and "returned buffers".
    """
    rng = random.Random(seed)
    children = [f"Child{index}" for index in range(rng.randint(1, 2))]
    classes = [_draw_class(rng, name, [], features) for name in children]
    return "\n\n".join([PRELUDE, *classes, _draw_class(rng, "Model", children, features)])


def _draw_class(rng, name, children, features):
    setup, buffers = [f"super().__init__({rng.randrange(100)})"], list(BUFFERS)
    if "aliases" in features:
        for alias in rng.sample(list(ALIASES), 2):
            setup.append(f"self.register_buffer('{alias}', {ALIASES[alias]})")
            buffers.append(f"self.{alias}")

    choices = [text for key in features if key in FEATURES for text in entries(FEATURES[key])]
    templates = rng.choices(choices, k=rng.randint(2, 6))
    hooks = [hook for key in features for hook in HOOKS.get(key, [])]
    for child in children:
        setup.append(f"child = self.{child.lower()} = {child}()")
        setup += rng.sample(hooks, min(len(hooks), rng.randint(0, 2)))
        if "aliases" in features and rng.random() < 0.5:
            # Torch's tracer refuses one tensor under two names, but takes a view of it.
            setup.append(f"child.older = self.newer{'' if 'ties' in features else '[:]'}")
        templates += [f"{{new}} = wrap(self.{child.lower()}({{x}}))"] * rng.randint(1, 2)
    # A row of the wrong width is rejected here at the latest.
    templates.append("{new} = wrap(self.linear({x}))")
    rng.shuffle(templates)

    values, body = ["x"], []
    for template in templates:
        s, r = rng.choices(buffers, k=2)
        new = f"v{len(values)}"
        text = template.format(new=new, x=values[-1], y=rng.choice(values), s=s, r=r)
        body += text.split(" then ")
        values += [new] * ("{new}" in template)
    result = f"{values[-1]} + {rng.choice(values)}"
    if children:
        uses = [" * 2", " * 2", *[""] * ("returned buffers" in features)]
        result += "".join(f", {s}{rng.choice(uses)}" for s in rng.sample(buffers, 2))

    def method(signature, lines):
        return "\n        ".join([f"    def {signature}:", *lines]) + "\n"

    forward = method("forward(self, x)", [*body, f"return {result}"])
    return "\n".join([f"class {name}(Stateful):", method("__init__(self)", setup), forward])


def load_class(source, folder):
    """TorchScript and Dynamo read a class's source from its file."""
    name = f"random_module_{len(sys.modules)}"
    path = folder / f"{name}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Model
