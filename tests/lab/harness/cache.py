"""Builds each of the lab's parts once, in a folder outside the checkout."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from harness.commands import say

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kflow-lab"
# Other users must be able to enter this one, since a node of plain processes is unprivileged.
RUNS = Path(os.environ.get("KFLOW_LAB_DIR", "/var/tmp")) / "kflow-lab"


def cached(name: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """Returns the folder that `build` fills, building it unless that was done for the same inputs."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".built").exists():
            say(f"building {name}")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            (folder / ".built").touch()
    return folder
