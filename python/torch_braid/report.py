"""What `explain` returns. Every node and value name belongs to `Report.graph`."""

from dataclasses import dataclass, field

import torch


@dataclass(frozen=True)
class Group:
    """`kinds` has an entry for each of its nodes, constants apart, in order."""

    kinds: list[str]
    nodes: list[torch._C.Node] = field(repr=False)


@dataclass(frozen=True)
class Kernel:
    """It reads `inputs`, writes `outputs`, and computes all or part of each of `nodes`.

    Kernels of one `group` and `launch` start together and share its time by their work.
    `seconds`, `flops` and `bytes` cover all `calls`, of which a kernel in a loop has several.
    """

    name: str
    inputs: list[str]
    outputs: list[str]
    group: int
    launch: int
    calls: int
    seconds: float
    kinds: list[str]
    nodes: list[torch._C.Node] = field(repr=False)
    layers: list[str] = field(default_factory=list)  # several if it joins their products
    input_shape: list[int] = field(default_factory=list)
    output_shapes: list[list[int]] = field(default_factory=list)  # one for each of the layers
    flops: float = 0  # of its products, as the float32 operations that take as long
    bytes: float = 0  # that it reads or writes
    weight_bytes: float = 0  # the part of those that is constant
    weights: str = ""  # how a product's right operand is stored, such as "f32" or "i8"


@dataclass(frozen=True)
class Unfused:
    """A node left out of the groups or, if `group` is set, the reason that one fell back."""

    kind: str
    reason: str
    source: str
    group: int | None
    node: torch._C.Node | None = field(repr=False)  # None for a module that runs in Python
    layer: str = ""
    calls: int = 0  # of PyTorch's ops; none for work on numbers and lists, or a branch not taken
    seconds: float = 0
    input_shape: list[int] = field(default_factory=list, hash=False)
    output_shape: list[int] = field(default_factory=list, hash=False)
    is_whole_group: bool = False  # all of the group fell back, and not only the node

    @property
    def work(self) -> str:
        return f"all of group {self.group}" if self.is_whole_group else self.kind


@dataclass(frozen=True)
class Plan:
    """What served a call of `group`. It also serves any other sizes within `free_sizes`.

    `cause` names the guard that the call failed in the plan before. It is empty for the first.
    """

    group: int
    free_sizes: list[str]
    cause: str


@dataclass(frozen=True)
class Layer:
    """The formats of a layer's weights and inputs, in a model that is not all floats.

    `error` is the norm of what lowering this layer alone changes in its result, over the norm of
    that result. It is None if the layer was not lowered, or its floats are gone.
    """

    name: str
    weights: str
    inputs: str
    error: float | None


@dataclass(frozen=True, repr=False)
class Report:
    """`graph` is the model's graph without its groups: inlined and, after `compile`, frozen."""

    graph: torch._C.Graph
    groups: list[Group]
    kernels: list[Kernel]
    unfused: list[Unfused]
    plans: list[Plan] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    seconds: float = 0  # of the whole call
    threads: int = field(default_factory=torch.get_num_threads)

    def text(self, *, whole: bool = False) -> str:
        """Where the time goes and what to change. Unless `whole`, long tables are cut short."""
        from torch_braid.reporting.text import format_report  # which reads this module's classes

        return format_report(self, whole=whole)

    def __repr__(self) -> str:
        return self.text()
