"""Undoes writes to tensors."""

from collections.abc import Iterable

import torch


def has_memory(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a view of one storage that holds real data."""
    return (
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and not torch.nn.parameter.is_lazy(tensor)
        and tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_nested)
    )


def memory_of(tensor: torch.Tensor) -> int:
    """Equal for tensors that share a storage."""
    return int(tensor.untyped_storage()._cdata)


def version_of(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


class SavedTensors:
    """The contents, shapes and versions that some tensors have now.

    Contents are compared, since batch norm and writes through `.data` change no version.
    """

    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        self._views = [(t, t.detach(), version_of(t)) for t in tensors if has_memory(t)]
        spans = {_geometry(view): view for _, view, _ in self._views}
        self._contents = [(view, _span_of(view).clone()) for view in spans.values()]

    def restore(self) -> set[int]:
        """Gives the memory of each tensor that had been written."""
        changed = [pair for pair in self._contents if not torch.equal(_span_of(pair[0]), pair[1])]
        for view, contents in changed:
            _span_of(view).copy_(contents)
        written = {memory_of(view) for view, _ in changed}
        for tensor, view, version in self._views:
            if _geometry(tensor) != _geometry(view):
                tensor.data = view
                written.add(memory_of(view))
            if version is not None and version != tensor._version:
                torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))
                written.add(memory_of(view))
        return written


def _geometry(tensor: torch.Tensor) -> tuple[object, ...]:
    return memory_of(tensor), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _span_of(tensor: torch.Tensor) -> torch.Tensor:
    """The memory from a tensor's first element to its last, as integers, so that NaNs compare."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    start = tensor.storage_offset() * tensor.element_size()
    length = (last + 1) * tensor.element_size() if tensor.numel() > 0 else 0
    words = torch.int64 if start % 8 == length % 8 == 0 else torch.uint8  # wider compares faster
    span = torch.empty(0, dtype=words, device=tensor.device)
    offset, count = start // words.itemsize, length // words.itemsize
    return span.set_(tensor.untyped_storage(), offset, (count,), (1,))
