"""Which built-in functions a capture may skip on later calls."""

import types
from typing import Any

# Their functions compute from their arguments, and change nothing that a snapshot does not see.
_PURE_PACKAGES = frozenset(
    "torch builtins math cmath numpy itertools collections functools re sys operator "  # noqa: SIM905
    "_abc _bisect _collections _contextvars _functools _heapq _operator _sre _string _struct "
    "_thread _typing _weakref typing weakref".split()
)
_EXCEPTIONS = frozenset(
    "print input open breakpoint exit start_new_thread start_joinable_thread "  # noqa: SIM905
    "manual_seed seed set_state get_state set_num_threads run_backward _set_default_dtype "
    # nn.TransformerEncoder asks this before a path that no trace can take, and that gives zeros
    # where the other gives values.
    "_nested_tensor_from_mask_left_aligned".split()
)


def _module_of(builtin: Any) -> str:
    """The module of a function, or of the class that defines a method."""
    owner = builtin.__self__
    if builtin.__module__ is not None or owner is None:
        return str(builtin.__module__ or "builtins")
    if isinstance(owner, types.ModuleType):
        return owner.__name__
    bases = (*owner.__mro__, type) if issubclass(type(owner), type) else type(owner).__mro__
    definers = [base for base in bases if builtin.__name__ in vars(base)]
    return str((definers or [type(owner)])[-1].__module__)


def is_pure(builtin: Any) -> bool:
    module = _module_of(builtin)
    return (
        module.partition(".")[0] in _PURE_PACKAGES
        and not module.startswith("numpy.random")
        and builtin.__name__ not in _EXCEPTIONS
    )
