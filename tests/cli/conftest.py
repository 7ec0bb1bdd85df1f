import json

import pytest

from robustcore.cli import main


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def output(capsys):
    def run(*argv):
        status, (out, err) = main(argv), capsys.readouterr()
        assert status == 0, err
        return json.loads(out) if "--json" in argv else out

    return run


@pytest.fixture
def refusal(capsys):
    def run(*argv):
        status, (out, err) = main(argv), capsys.readouterr()
        assert (status, out, err.count("\n")) == (1, "", 1)
        return err

    return run
