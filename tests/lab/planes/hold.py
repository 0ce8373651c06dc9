"""With KFLOW_LAB_HOLD=1 a failed takeover scenario keeps its cluster up, so that a fault costs no rebuild."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

HOURS = 2
folder = Path()  # the lab's
failures: list[str] = []


def hold(failure: str) -> None:
    """Ends the scenario, or waits until the file `go` is made in the lab's folder."""
    if not os.environ.get("KFLOW_LAB_HOLD"):
        raise SystemExit(f"FAILED: {failure}")
    failures.append(failure.splitlines()[0])
    go = folder / "go"
    print(f"HELD: {failure}\nMend it, then: touch {go}", flush=True)
    deadline = time.monotonic() + HOURS * 3600
    while not go.exists():
        if time.monotonic() > deadline:
            raise SystemExit("FAILED: nobody mended it")
        time.sleep(2)
    go.unlink()


def again(words: Sequence[object], run: str, recipe: Path) -> tuple[object, ...]:
    """The words that take a failed kflow command further, with the recipe and modules as they are now."""
    kept = [word for at, word in enumerate(words) if {str(word), str(words[at - 1])} & {"--until", "--approve"}]
    return ("rollback" if words[0] == "rollback" else "resume", run, "--recipe", recipe, *kept)


def finish() -> None:
    """A scenario that had to be mended on its way has not passed."""
    if failures:
        raise SystemExit("FAILED, and went on after: " + "; ".join(failures))
