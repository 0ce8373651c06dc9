"""Keeps a failed scenario's machines up, so that looking into a fault costs no rebuild."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.commands import say, wait_for

HOURS = 2


@dataclass
class Hold:
    """A scenario with any `failures` has failed, however it goes on."""

    wanted: bool
    folder: Path
    failures: list[str] = field(default_factory=list)

    def wait(self, failure: str, then: str) -> list[str]:
        """Waits for the file `go`, and returns the words in it."""
        self.failures.append(failure.splitlines()[0])
        go = self.folder / "go"
        say(f"HELD: {failure}\nMake the file {go} {then}.")
        wait_for(str(go), go.exists, HOURS * 3600)
        words = go.read_text().split()
        go.unlink()
        return words
