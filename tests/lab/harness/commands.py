"""Running commands, writing files and waiting, with errors that say what happened."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[3]
DOUBLES = PROJECT / "tests/doubles"
STARTED = time.monotonic()


class CommandFailed(Exception):
    pass


def say(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:5.0f} s] {message}", file=sys.stderr, flush=True)


def run(*words: object, cwd: Path | None = None, stdin: str = "", check: bool = True) -> str:
    """Returns what a command printed, stripped. If it fails, the error holds all of its output."""
    command = [str(word) for word in words]
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, errors="replace", check=False)
    if check and done.returncode != 0:
        raise CommandFailed(f"{' '.join(command)} exited {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)
    path.chmod(mode)


def wait_for(what: str, holds: Callable[[], object], seconds: float = 300, every: float = 1) -> None:
    """A command or a connection that fails counts as "not yet". Any other error ends the wait."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except (CommandFailed, OSError) as error:
            last = error
        time.sleep(every)
    raise TimeoutError(f"waited {seconds} s for {what}") from last


def listens(address: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(3)
        return probe.connect_ex((address, port)) == 0
