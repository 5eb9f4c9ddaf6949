"""Very long, very wide and very large programs, and tensors at the edge of their memory."""

import ctypes
import mmap

import pytest
import torch
import torch.nn.functional as F

import torch_braid
from checks import assert_close, check, fused


def chain(length):
    """x, then alternately negated and multiplied by x, as a graph that is built directly."""
    graph = torch._C.Graph()
    x = value = graph.addInput().setType(torch._C.TensorType.get())
    for step in range(length):
        node = (
            graph.create("aten::mul", [value, x])
            if step % 2
            else graph.create("aten::neg", [value])
        )
        value = graph.insertNode(node).output().setType(torch._C.TensorType.get())
    graph.registerOutput(value)
    return torch._C._create_function_from_graph("chain", graph)


def test_a_chain_of_100_000_ops_compiles():
    x = torch.tensor([1.0, -1.0, 0.0] * 11)
    assert torch.equal(torch_braid.fuse_(chain(100_000), strict=True)(x), x)
    assert torch_braid.stats()["group_calls"] == 1


def test_a_cat_of_5000_inputs_compiles():
    def f(xs: list[torch.Tensor]):
        return torch.cat(xs) + 1

    xs = [torch.randn(index % 5, 3) for index in range(5000)]
    assert torch.equal(fused(f, mode="script", strict=True)(xs), f(xs))
    assert torch_braid.stats()["kernel_launches"] > 0


def test_a_tensor_of_20_dims_compiles():
    x, y = torch.rand([2] * 20).permute(*torch.randperm(20).tolist()), torch.rand([2] * 20)
    check(lambda x, y: ((x + y).sum((1, 5, 9, 19)), x * y), x, y)


def test_a_tensor_of_more_than_64_dims_falls_back():
    x = torch.ones([1] * 65)
    assert fused(lambda x: x + 1, x)(x).item() == 2
    assert torch_braid.stats()["fallback_ops"] == 1


def fenced(tensor, side):
    """A copy that starts right after, or ends right before, a page that may not be touched."""
    pages = -(-tensor.nbytes // mmap.PAGESIZE)
    memory = mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for page in (0, pages + 1):
        fence = ctypes.c_void_p(address + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE if side == "start" else (pages + 1) * mmap.PAGESIZE - tensor.nbytes
    flat = torch.frombuffer(memory, dtype=tensor.dtype, count=tensor.numel(), offset=start)
    return flat.view(tensor.shape).copy_(tensor)


@pytest.mark.every_target
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("shape", [(5, 3), (19, 35)])
def test_kernels_stay_inside_their_tensors(shape, dtype):
    def f(x, target):
        target[:, 1::2].add_(x[:, 1::2])
        target[-1].mul_(2)
        wide = x.float()
        moved = x.t().contiguous(), x.flip(1), x[:, ::2] + 1, F.pad(x, (2, 1)), x.roll(1, 1)
        return *moved, x.sum(0), x.amax(1), x.cumsum(1), wide.softmax(1), wide @ wide.t()

    x, target = torch.randint(0, 9, (2, *shape)).to(dtype)
    program = fused(f, x, target, strict=True)
    for side in ("start", "end"):
        written, expected = fenced(target, side), target.clone()
        for actual, wanted in zip(program(fenced(x, side), written), f(x, expected), strict=True):
            assert_close(actual, wanted)
        assert torch.equal(written, expected)


def test_offsets_beyond_32_bits():
    def f(x, total):
        return (
            x[:, -40:] + 1,
            x[:, :: 1 << 25].t().contiguous(),
            total[:, -3:].add_(x[:, -3:]).sum(0),
        )

    # Pages that are never touched take no memory.
    x, total = (
        torch.frombuffer(mmap.mmap(-1, 5 << 30), dtype=torch.uint8).view(5, -1) for _ in "xt"
    )
    x[:, -40:] = torch.randint(1, 99, (5, 40))
    x[:, :: 1 << 25] = torch.randint(1, 99, (5, 32))
    results = fused(f, mode="script", strict=True)(x, total)
    total[:, -3:] = 0
    assert all(map(torch.equal, results, f(x, total)))


@pytest.mark.soak
def test_more_than_2_to_the_31_elements():
    def f(x):
        return x + 1, x.sum(), x.argmax()

    x = torch.zeros(2**31 + 77, dtype=torch.uint8)
    x[5], x[-3] = 1, 9
    shifted, total, place = fused(f, mode="script", strict=True)(x)
    assert (shifted[-4:].tolist(), total.item(), place.item()) == ([1, 10, 1, 1], 10, len(x) - 3)
