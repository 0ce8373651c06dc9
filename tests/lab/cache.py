"""Builds each of the lab's parts once, in a folder outside the checkout."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kflow-lab"
STARTED = time.monotonic()


def say(message: str) -> None:
    print(f"[lab {time.monotonic() - STARTED:5.0f} s] {message}", file=sys.stderr, flush=True)


def run(*words: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    """Returns what a command printed. If it fails, the error holds all of its output."""
    done = subprocess.run(words, cwd=cwd, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, words))} exited {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)
    path.chmod(mode)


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
