import pytest

from torch_braid.cli.main import main


@pytest.fixture
def braid(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        actual = main(arguments)
        out, err = capsys.readouterr()
        assert actual == status, (out, err)
        if status == 2:
            assert not out and err.count("\n") == 1
            return err
        return out

    return run
