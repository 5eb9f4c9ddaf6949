import os

# Before the first compile: tests neither read nor fill the user's kernel cache.
os.environ["TORCH_BRAID_CACHE_DIR"] = "off"

import pytest
import torch

import torch_braid

pytest.register_assert_rewrite("checks", "dynamo_checks")
torch.manual_seed(0)  # for the tensors that test modules draw as they are imported


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    torch_braid.reset_stats()
    yield
    torch_braid.disable()
