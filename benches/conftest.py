"""Gathers what the benchmarks measured, and ends the run with a table of ratios and a plot."""

import pytest

from .chart import draw_scaling
from .ratios import Run, describe_machine, ratio_table

RUN = Run()


def pytest_addoption(parser):
    parser.addoption(
        "--shrink",
        type=int,
        default=1,
        help="try the mean's benchmarks on tables this many times smaller; the figures are void",
    )


@pytest.fixture(scope="session")
def shrink(pytestconfig):
    return pytestconfig.getoption("shrink")


@pytest.fixture(autouse=True)
def figures(request):
    """What this test measured, by name. The `benchmark` fixture's findings are added to it."""
    found = {}
    timed = "benchmark" in request.fixturenames
    benchmark = request.getfixturevalue("benchmark") if timed else None
    yield found
    if timed and benchmark.stats:
        found.update(benchmark.extra_info, seconds=benchmark.stats.stats.min)
    callspec = getattr(request.node, "callspec", None)
    RUN.add(request.node.originalname, callspec.params if callspec else {}, found)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter, config):
    yield
    if lines := ratio_table(RUN):
        terminalreporter.section("ratios within this run")
        terminalreporter.line("\n".join([describe_machine(), "", *lines]))
    path = config.rootpath / ".benchmarks" / "scaling.png"
    if draw_scaling(RUN, path):
        terminalreporter.line(f"\nWrote {path.relative_to(config.rootpath)}")
