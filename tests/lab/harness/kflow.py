"""Runs the kflow under test, showing each step's end as it comes."""

import functools
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.commands import PROJECT, run, say, write
from harness.hold import Hold

FAILED, REFUSED, PAUSED, KILLED = 1, 2, 4, -signal.SIGKILL
LONGEST_SITTING_SECONDS = 2 * 3600
Event = dict[str, Any]


@functools.cache
def kflow_binary() -> Path:
    """The one that `KFLOW` names, or else a fresh debug build."""
    if "KFLOW" in os.environ:
        return Path(os.environ["KFLOW"]).absolute()
    built = run("cargo", "build", "--bin", "kflow", "--message-format=json-render-diagnostics", cwd=PROJECT)
    return next(Path(row["executable"]) for row in map(json.loads, built.splitlines()) if row.get("executable"))


def environment(folder: Path) -> dict[str, str]:
    """With this, kflow reads the SSH configuration in a lab's folder, and keeps its state there."""
    return {"HOME": str(folder), "KFLOW_STATE_DIR": f"{folder}/state", "KFLOW_HOST_STATE_DIR": f"{folder}/local"}


@dataclass
class Ran:
    """One sitting of kflow, which may still go on. `text` is all that it has printed."""

    log: Path
    code: int | None = None
    text: str = ""
    events: list[Event] = field(default_factory=list)

    @property
    def id(self) -> str:
        return str(self.named("run_started")[0]["run"])

    def named(self, name: str) -> list[Event]:
        return [event for event in self.events if event["event"] == name]

    def steps(self, status: str) -> list[str]:
        return [event["id"] for event in self.named("step_finished") if event["status"] == status]

    def changed_nothing(self) -> bool:
        statuses = {event["status"] for event in self.named("step_finished")}
        return bool(statuses) and statuses <= {"ok", "skipped"}

    def take(self, more: str) -> None:
        *lines, _ = (self.text[self.text.rfind("\n") + 1 :] + more).split("\n")
        self.text += more
        for line in lines:
            if line.startswith("{"):
                self.events.append(json.loads(line))
                show(self.events[-1])


# It is called ten times a second while kflow runs.
Watcher = Callable[[Ran], object]


def never(_: Ran) -> bool:
    return False


def show(event: Event) -> None:
    match event:
        case {"event": "step_finished" | "undo_finished", "failure": failure}:
            say(f"  failed   {event['id']}: {json.dumps(failure)}")
        case {"event": "step_finished"}:
            say(f"  {event['status']:8} {event['id']} in {event['duration_ms'] / 1000:.0f} s")
        case {"event": "undo_finished"}:
            say(f"  undone   {event['id']}")
        case {"event": "run_finished", "watches": watches}:
            lost = "  {id} on {host} lost {failures} of {samples} samples; longest gap {longest_gap_ms} ms"
            for watch in watches:
                if watch["failures"]:
                    say(lost.format(**watch))
        case {"event": "waiting"} if not event["what"].startswith(("`", "a connection")):
            say(f"  waiting  {event['id']}: {event['what'][:300]}")


class Kflow:
    """kflow, started in a lab's folder after the words of `prefix`. Each sitting's output stays there as `kflow-N.log`."""

    def __init__(self, folder: Path, hold: Hold) -> None:
        self.folder, self.hold = folder, hold
        self.prefix: list[str] = []
        self.binary = kflow_binary()
        self.sittings = 0
        self.run_id, self.recipe = "", Path()

    def run(
        self,
        recipe: Path | str,
        *words: str,
        exits: int = 0,
        kill_when: Watcher = never,
        meanwhile: Watcher = never,
        inventory: bool = True,
        **parameters: object,
    ) -> Ran:
        """Runs a file, or a recipe of the project by its name, with the folder's inventory `hosts` if it has one."""
        self.recipe = PROJECT / f"recipes/{recipe}.kf" if isinstance(recipe, str) else recipe
        write(self.folder / "vars.json", json.dumps(parameters, indent=1, default=str))
        hosts = ("-i", "hosts") if inventory and (self.folder / "hosts").exists() else ()
        words = ("run", str(self.recipe), *hosts, "--vars", "vars.json", *words)
        return self(*words, exits=exits, kill_when=kill_when, meanwhile=meanwhile)

    def without_undo(self) -> tuple[str, ...]:
        """The words that leave a failed step as it is, in a lab that will then be held."""
        return ("--rollback", "none") if self.hold.wanted else ()

    def resume(self, *words: str, exits: int = 0, kill_when: Watcher = never) -> Ran:
        return self("resume", self.run_id, *words, exits=exits, kill_when=kill_when)

    def roll_back(self, run_id: str) -> Ran:
        return self("rollback", run_id)

    def __call__(self, *words: str, exits: int = 0, kill_when: Watcher = never, meanwhile: Watcher = never) -> Ran:
        """Fails unless kflow ends with the code `exits`, or still runs when `kill_when` holds and it gets SIGKILL."""
        wanted = exits if kill_when is never else KILLED

        def must_end(ran: Ran) -> object:
            meanwhile(ran)
            # An undo that nobody expects would take minutes, and remove the evidence.
            if wanted != FAILED and not self.hold.wanted:
                assert not ran.steps("failed"), f"a step failed; see {ran.log}"
            return kill_when(ran)

        while (ran := self.sitting(words, must_end)).code != wanted:
            failure = f"kflow {words[0]} ended with {ran.code}, not {wanted}; see {ran.log}\n{ran.text[-3000:]}"
            assert self.hold.wanted, failure
            then = "to go on with the recipe as it is then, or write kflow's next arguments in it"
            words = tuple(self.hold.wait(failure, then)) or self.continuation(words)
        return ran

    def continuation(self, words: Sequence[str]) -> tuple[str, ...]:
        kept = [word for at, word in enumerate(words) if {word, words[at - 1]} & {"--until", "--approve"}]
        start = words[:2] if words[0] == "rollback" else ("resume", self.run_id)
        return (*start, "--recipe", str(self.recipe), *kept)

    def sitting(self, words: Sequence[str], must_end: Watcher) -> Ran:
        say(f"kflow {' '.join(words)}")
        self.sittings += 1
        ran = Ran(self.folder / f"kflow-{self.sittings}.log")
        deadline = time.monotonic() + LONGEST_SITTING_SECONDS
        command, variables = [*self.prefix, self.binary, *words, "--json"], os.environ | environment(self.folder)
        with ran.log.open("w") as output, ran.log.open() as printed:
            process = subprocess.Popen(
                command, cwd=self.folder, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            try:
                while process.poll() is None and not must_end(ran):
                    assert time.monotonic() < deadline, f"kflow hangs; see {ran.log}"
                    time.sleep(0.1)
                    ran.take(printed.read())
            finally:
                process.kill()
                ran.code = process.wait()
            ran.take(printed.read())
        self.run_id = next((event["run"] for event in ran.named("run_started")), self.run_id)
        return ran
