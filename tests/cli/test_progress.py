import io
import sys
import threading

import pytest
import torch
from torch import nn

import torch_braid
from torch_braid import progress, torchscript
from torch_braid.cli.main import main


def calibrate():
    examples = [torch.randn(2, 64) for _ in range(3)]
    torch_braid.compile(nn.Linear(64, 64), examples[0], precision="int8", calibration=examples)


def prepare():
    compiled = torch_braid.compile(nn.Tanh(), torch.ones(2))
    torch_braid.prepare(compiled, torch.ones, iter(range(2, 6)))


def race():
    torchscript.save(torchscript.script(nn.Tanh()), "model.pt")
    main(["bench", "model.pt", "4", "--quick", "--peers", "torchscript"])


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize(
    ("work", "sign"),
    [(calibrate, "calibrating"), (prepare, "0/4"), (race, "preparing torchscript  20%")],
)
def test_long_work_shows_only_on_a_terminal(work, sign, is_terminal, tmp_path, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_SECONDS_OF_SHORT_WORK", 0)
    monkeypatch.chdir(tmp_path)
    threads = threading.active_count()
    work()
    assert threading.active_count() == threads
    if is_terminal:
        assert sign in screen.getvalue() and screen.getvalue().endswith(" \r")
    else:
        assert not screen.getvalue()
