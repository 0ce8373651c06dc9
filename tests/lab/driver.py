"""Runs kflow against lab guests, showing each step's end as it comes."""

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cache import say, write
from guest import USER, Guest
from network import Lab, wait_for
from product import kflow_binary


@dataclass(frozen=True)
class Ran:
    """`code` is negative if kflow was killed. `text` is all that it printed."""

    code: int
    events: list[dict[str, Any]]
    text: str

    @property
    def id(self) -> str:
        return str(next(event["run"] for event in self.events if "run" in event))

    def statuses(self) -> dict[str, str]:
        return {event["id"]: event["status"] for event in self.events if event["event"] == "step_finished"}

    def changed_nothing(self) -> bool:
        return self.code == 0 and bool(self.statuses()) and set(self.statuses().values()) <= {"ok", "skipped"}


class Kflow:
    """kflow, started in the lab's folder, which is also its home. Each call's output stays there as `kflow-N.log`."""

    def __init__(self, lab: Lab) -> None:
        self.folder, self.calls = lab.folder, 0
        write(lab.folder / ".ssh/config", f"IdentityFile {lab.key}\nUserKnownHostsFile {lab.folder}/known_hosts\n")
        folders = {"HOME": lab.folder, "KFLOW_STATE_DIR": lab.folder / "state", "KFLOW_HOST_STATE_DIR": lab.folder / "local"}
        self.environment = os.environ | {name: str(path) for name, path in folders.items()}

    def inventory(self, **groups: list[Guest]) -> None:
        """Writes the file `hosts`, which `run` passes."""
        lines = []
        for group, guests in groups.items():
            lines.append(f"[{group}]")
            lines += [f"{g.name} ansible_host={g.address} ansible_user={USER} ansible_become=true" for g in guests]
        write(self.folder / "hosts", "\n".join([*lines, ""]))

    def run(self, recipe: Path, *words: str, kill_when: Callable[[], bool] | None = None, **parameters: Any) -> Ran:
        write(self.folder / "vars.json", json.dumps(parameters, indent=1))
        return self("run", str(recipe), "-i", "hosts", "--vars", "vars.json", *words, kill_when=kill_when)

    def __call__(self, *words: str, kill_when: Callable[[], bool] | None = None) -> Ran:
        say(f"kflow {' '.join(words)}")
        self.calls += 1
        log = self.folder / f"kflow-{self.calls}.log"
        events: list[dict[str, Any]] = []
        with log.open("w") as output:
            command = [kflow_binary(), *words, "--json"]
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        lines_shown = 0

        def ended() -> bool:
            nonlocal lines_shown
            exited = process.poll() is not None
            for line in log.read_text().split("\n")[lines_shown:-1]:
                lines_shown += 1
                if not line.startswith("{"):
                    say(f"  {line}")
                    continue
                events.append(event := json.loads(line))
                if event["event"] == "step_finished":
                    say(f"  {event['status']:8} {event['id']}" + (f" {line}" if event["status"] == "failed" else ""))
            return exited or (kill_when is not None and kill_when())

        wait_for("kflow", ended, 4 * 3600)
        process.kill()
        return Ran(process.wait(), events, log.read_text())
