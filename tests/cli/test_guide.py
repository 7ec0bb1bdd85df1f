"""docs/guide.md, whose shell commands and Python examples build on each other."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def test_the_guide_runs_as_it_is_written(output):
    image = pytest.importorskip("matplotlib.image")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", GUIDE.read_text("utf-8"), re.M | re.S)
    assert {language for language, _ in blocks} == {"console", "pycon"}
    names, complaints = {}, []
    for language, text in blocks:
        if language == "console":
            command, shown = text.removeprefix("$ robustcore ").replace("\\\n", "").split("\n", 1)
            printed = output(*shlex.split(command))
            assert doctest.OutputChecker().check_output(shown, printed, FLAGS), printed
        else:
            examples = doctest.DocTestParser().get_doctest(text, names, GUIDE.name, None, 0)
            runner = doctest.DocTestRunner(verbose=False, optionflags=FLAGS)
            runner.run(examples, out=complaints.append, clear_globs=False)
            assert not complaints, "".join(complaints)
            names = examples.globs
    assert image.imread("why.png").std() > 0
