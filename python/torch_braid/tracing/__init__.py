"""Turns Python code into TorchScript graphs, and leaves whatever the code touched as it was."""

from torch_braid.tracing.examples import absent_arguments, copy_tensors, split_examples
from torch_braid.tracing.modules import private_script_module

__all__ = ["absent_arguments", "copy_tensors", "private_script_module", "split_examples"]
