"""Turns a function into one that also gives its gradients, so that any check can compare them."""

import torch
from torch.utils._pytree import tree_leaves


def is_real(value):
    return torch.is_tensor(value) and value.is_floating_point()


def _weights_for(results):
    """Multiples of one half, which keep sums exact."""
    generator = torch.Generator().manual_seed(0)
    draws = [torch.randint(-4, 5, x.shape, generator=generator) for x in results]
    return [(draw / 2).to(x.dtype) for draw, x in zip(draws, results, strict=True)]


def _gradients(results, variables, create_graph):
    results = list(filter(is_real, tree_leaves(results)))
    pairs = [
        pair for pair in zip(results, _weights_for(results), strict=True) if pair[0].requires_grad
    ]
    if not pairs or not variables:
        return [torch.zeros_like(x) for x in variables]
    results, weights = zip(*pairs, strict=True)
    return torch.autograd.grad(
        results, variables, weights, create_graph=create_graph, materialize_grads=True
    )


def differentiated(function, order=1, flags=True):
    """Gives each float argument's gradients up to `order`, and which results need gradients."""

    @torch.enable_grad()
    def call(*arguments):
        arguments = [x.detach().requires_grad_() if is_real(x) else x for x in arguments]
        variables = list(filter(is_real, arguments))
        results = function(*arguments)
        found = [x.requires_grad for x in tree_leaves(results) if flags and torch.is_tensor(x)]
        for remaining in reversed(range(order)):
            results = _gradients(results, variables, create_graph=remaining > 0)
            found += [x.detach().clone(memory_format=torch.contiguous_format) for x in results]
        return found

    return call


def with_inner_gradient(function, arguments):
    """A script function that differentiates the sum of the arctangents of `function`'s results.
    None if there is nothing to differentiate."""
    names = [f"x{index}" for index in range(len(arguments))]
    variables = [name for name, x in zip(names, arguments, strict=True) if is_real(x)]
    with torch.enable_grad():
        results = function(*(x.detach().requires_grad_() if is_real(x) else x for x in arguments))
    parts = enumerate(results) if isinstance(results, tuple) else [(None, results)]
    terms = [
        f"y{'' if index is None else [index]}.atan().sum()"
        for index, x in parts
        if is_real(x) and x.requires_grad
    ]
    if not terms:
        return None
    source = f"""def f({", ".join(names)}):
  y = inner({", ".join(names)})
  total = {" + ".join(terms)}
  variables = [{", ".join(variables)}]
  return torch.autograd.grad([total], variables, create_graph=True, allow_unused=True)
"""
    unit = torch._C.CompilationUnit()
    unit.define(source, {"inner": function, "torch": torch}.get)
    return torch._C._create_function_from_graph("f", unit.f.inlined_graph)
