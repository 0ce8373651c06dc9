"""The lab's own verdicts, on a scenario whose recipe fails until a file is there."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.commands import PROJECT, wait_for, write
from harness.kflow import Kflow

SCENARIO = """
def test_inner(kflow):
    kflow.run(kflow.folder.parents[1] / "recipe.kf")
    print("it went on")
"""


@pytest.fixture
def inner(kflow: Kflow) -> list[object]:
    """The command that runs that scenario. Its folder will be under `kflow-lab` in this one's."""
    folder, lab = kflow.folder, PROJECT / "tests/lab"
    write(folder / "recipe.kf", f'step look {{ check exists("{folder}/mended") }}\n')
    write(folder / "scenarios/test_inner.py", SCENARIO)
    shutil.copy(lab / "pytest.ini", folder)
    variables = ["-u", "KFLOW_LAB_HOLD", f"KFLOW={kflow.binary}", f"KFLOW_LAB_DIR={folder}"]
    return ["env", *variables, sys.executable, "-m", "pytest", "-c", folder / "pytest.ini", "-o", f"pythonpath={lab}"]


def test_exit_code(folder: Path, inner: list[object]) -> None:
    """Only a scenario that passes exits 0, and only one that fails keeps its logs."""
    assert subprocess.run([*inner, "unknown"], capture_output=True, check=False).returncode != 0
    assert subprocess.run([*inner, "inner"], capture_output=True, check=False).returncode == 1
    (log,) = folder.glob("kflow-lab/*/kflow-1.log")
    (folder / "mended").touch()
    assert subprocess.run([*inner, "inner"], capture_output=True, check=False).returncode == 0
    assert list(folder.glob("kflow-lab/*")) == [log.parent]


def test_held(folder: Path, inner: list[object]) -> None:
    """A scenario that was held and mended goes on, and has failed."""
    log = folder / "inner.log"
    with log.open("w") as output:
        held = subprocess.Popen([*inner, "inner", "--hold"], stdout=output, stderr=output)
    try:
        wait_for("the hold", lambda: "HELD" in log.read_text(), 60, 0.1)
        (folder / "mended").touch()
        (next(folder.glob("kflow-lab/*")) / "go").touch()
        assert held.wait(60) == 1
    finally:
        held.kill()
    assert "it went on\n" in log.read_text() and "mended by hand" in log.read_text()
