"""The pytest plugin behind `run`: it takes scenarios' names in place of paths, and says how long each took."""

import inspect
import os
import signal
from collections import defaultdict

import pytest

pytest.register_assert_rewrite("guests", "planes")
NAMES = pytest.StashKey[list[str]]()


def scenario_name(node_id: str) -> str:
    """`system/deadman` for `scenarios/test_system.py::test_deadman`, and only `cluster` where both parts agree."""
    module, _, function = node_id.rpartition("/")[2].partition(".py::")
    parts = [part.removeprefix("test_").replace("_", "-") for part in (module, function)]
    return "/".join(dict.fromkeys(parts)).replace("[", "/").removesuffix("]")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--within", metavar="NAME", help="the names are parts of this scenario; none means all of them")


def pytest_configure(config: pytest.Config) -> None:
    given = [name.replace("_", "-") for name in config.getoption("file_or_dir")]
    if within := config.getoption("within"):
        given = [f"{within}/{name}" for name in given if name != "all"] or [within]
    config.stash[NAMES] = given
    config.args = [str(config.rootpath / "scenarios")]
    # Fixtures are then torn down, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.stash[NAMES]:
        for item in items:
            print(f"{scenario_name(item.nodeid):36} {inspect.getdoc(item.function).splitlines()[0]}")
        pytest.exit("name the scenarios to run; `pve` stands for all that start with `pve/`", 0)
    chosen = []
    for name in config.stash[NAMES]:
        found = [item for item in items if f"{scenario_name(item.nodeid)}/".startswith(f"{name}/")]
        if not found:
            raise pytest.UsageError(f"no scenario is named {name}; tests/lab/run lists them")
        chosen += found
    if os.geteuid() != 0:
        raise pytest.UsageError("the lab needs root, for its namespaces and packages")
    items[:] = dict.fromkeys(chosen)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = defaultdict(list)
    for outcome in ("passed", "failed", "error", ""):
        for report in terminalreporter.getreports(outcome):
            if isinstance(report, pytest.TestReport):
                reports[report.nodeid].append(report)
    for node_id, phases in reports.items():
        passed = {phase.when for phase in phases if phase.passed} == {"setup", "call", "teardown"}
        minutes = sum(phase.duration for phase in phases) / 60
        name = scenario_name(node_id)
        terminalreporter.line(f"passed {name:36} {minutes:5.1f} min" if passed else f"FAILED {name}")
