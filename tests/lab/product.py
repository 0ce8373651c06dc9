"""The kflow binary that a lab run tests, and how the run states what it found."""

import json
import os
from pathlib import Path

from cache import run, say

PROJECT = Path(__file__).resolve().parents[2]


def kflow_binary() -> str:
    """The one that `KFLOW` names, or else a fresh debug build. Call it before the lab closes the network."""
    if "KFLOW" not in os.environ:
        run("cargo", "build", "--bin", "kflow", cwd=PROJECT)
        target = json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=PROJECT))[
            "target_directory"
        ]
        os.environ["KFLOW"] = f"{target}/debug/kflow"
    return os.path.abspath(os.environ["KFLOW"])


def expect(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {what}")
    say(f"passed: {what}")
