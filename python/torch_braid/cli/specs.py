"""Makes tensors from specs such as `float32[1,3,224,224]`, `1x3x224x224` or `int64[1,8]=0:100`."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

import torch

from torch_braid.cli.errors import UsageError

_SPELLINGS = {
    torch.float32: "float32 float f32 fp32",
    torch.float64: "float64 double f64 fp64",
    torch.float16: "float16 half f16 fp16",
    torch.bfloat16: "bfloat16 bf16",
    torch.int64: "int64 long i64",
    torch.int32: "int32 int i32",
    torch.int16: "int16 short i16",
    torch.int8: "int8 i8",
    torch.uint8: "uint8 byte u8",
    torch.bool: "bool boolean",
    torch.complex64: "complex64 cfloat",
    torch.complex128: "complex128 cdouble",
}
_DTYPES = {name: dtype for dtype, names in _SPELLINGS.items() for name in names.split()}

_SPEC = re.compile(
    r"""(?:torch\.)?(?P<dtype>[a-z][a-z0-9]*\b)?[\s:]*
        (?:\[(?P<square>[^][]*)\] | \((?P<round>[^()]*)\) | (?P<bare>[^][()=]+?))
        \s*(?:=(?P<values>.*))?""",
    re.VERBOSE,
)
_EXAMPLES = "float32[1,3,224,224] or 1x3x224x224"


def join_split_specs(words: Iterable[str]) -> list[str]:
    """Mends what the shell does to an unquoted `float32 [1, 3]` or `1 x 3`."""
    specs: list[str] = []
    for word in words:
        last = specs[-1].strip().lower() if specs else ""
        is_open = last.count("[") > last.count("]") or last in _DTYPES
        is_product = re.fullmatch(r"[\d\sx×]*\d\s*[x×]|[\d\sx×]*\d,", last) is not None
        if is_open or is_product or (specs and word.lower() in ("x", "×")):
            specs[-1] += f" {word}"
        else:
            specs.append(word)
    return specs


def _parse_dtype(name: str | None, spec: str) -> torch.dtype:
    if name is None or name in _DTYPES:
        return _DTYPES[name or "float32"]
    near = difflib.get_close_matches(name, _DTYPES, n=1)
    hint = f"did you mean {near[0]}?" if near else f"write it like {_EXAMPLES}"
    raise UsageError(f"{spec!r} has the unknown dtype {name!r}; {hint}")


def _parse_sizes(text: str, spec: str) -> list[int]:
    text = text.strip().removesuffix(",").strip()
    sizes = re.split(r"\s*[,;x×*]\s*|\s+", text) if text else []
    for size in sizes:
        if not re.fullmatch(r"[0-9]{1,18}", size):
            raise UsageError(
                f"{spec!r} has the size {size!r}; write whole numbers, as in {_EXAMPLES}"
            )
    return list(map(int, sizes))


def _fill(tensor: torch.Tensor, values: str | None, generator: torch.Generator) -> torch.Tensor:
    is_integral = not (tensor.is_floating_point() or tensor.is_complex())
    if values is None:
        # Zeros and ones are valid as tokens, as indices and as masks.
        if is_integral:
            return tensor.random_(0, 2, generator=generator)
        return tensor.normal_(generator=generator)
    low, *high = map(int if is_integral else float, values.split(":", 1))
    if not high:
        return tensor.fill_(low)
    if is_integral:
        return tensor.random_(int(low), int(high[0]), generator=generator)
    return tensor.uniform_(low, high[0], generator=generator)


def tensor_from_spec(spec: str, generator: torch.Generator) -> torch.Tensor:
    match = _SPEC.fullmatch(unicodedata.normalize("NFKC", spec).strip("\ufeff\"' \t\r\n").lower())
    if not match:
        raise UsageError(f"{spec!r} is neither a file nor a spec like {_EXAMPLES}")
    dtype = _parse_dtype(match["dtype"], spec)
    sizes = _parse_sizes(match["square"] or match["round"] or match["bare"] or "", spec)
    try:
        tensor = torch.empty(sizes, dtype=dtype)
    except RuntimeError:
        raise UsageError(f"{spec!r} is too large for this machine's memory") from None
    try:
        return _fill(tensor, match["values"], generator)
    except (ValueError, RuntimeError, OverflowError):
        raise UsageError(
            f"{spec!r} needs a value or LOW:HIGH that fits {dtype} after '='"
        ) from None
