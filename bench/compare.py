"""The same 40 steps through each tool, in interleaved rounds."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import peers
import workload
from lab import DELAYED_PORT, PORT, TRACED_PORT, Command, Fleet, Lab, Sample, Trace
from tables import heading, peak, row, seconds, time_ratio

Tools = dict[str, Callable[[Lab, Fleet], Command]]

SETTINGS = {"3 hosts": (3, PORT), "10 hosts": (10, PORT), "3 hosts, 20 ms each way": (3, DELAYED_PORT)}
BASIC: Tools = {"script": workload.script, "kflow": workload.kflow}


def against_script(lab: Lab, settings: list[str], rounds: int) -> None:
    race(lab, "Against a script", BASIC, settings, rounds)
    count(lab)


def against_peers(lab: Lab, environment: Path, settings: list[str], rounds: int) -> None:
    others: Tools = {
        "pyinfra": partial(peers.pyinfra, environment),
        "Ansible with Mitogen": partial(peers.ansible, environment, mitogen=True),
        "Ansible": partial(peers.ansible, environment),
    }
    race(lab, "Against other tools", BASIC | others, settings, rounds)


def race(lab: Lab, title: str, tools: Tools, settings: list[str], rounds: int) -> None:
    heading(title, "hosts", "tool", "first run", "x script", "re-run", "x script", "peak memory")
    for setting in settings:
        fleet = lab.fleet(*SETTINGS[setting])
        first: dict[str, list[Sample]] = {name: [] for name in tools}
        again: dict[str, list[Sample]] = {name: [] for name in tools}
        for _ in range(rounds):
            for name, command in tools.items():
                fleet.clear()
                for samples in (first, again):
                    samples[name].append(lab.time(command(lab, fleet)))
                    workload.check_files(name, fleet)
        for name in tools:
            times = [
                cell for run in (first, again) for cell in (seconds(run[name]), time_ratio(run[name], run["script"]))
            ]
            row(setting, name, *times, peak(first[name] + again[name]))


def count(lab: Lab) -> None:
    heading("Counts for one host", "tool", "run", "round trips", "journal syncs", "host processes", "host syncs")
    trace = Trace(lab)
    fleet = lab.fleet(1, TRACED_PORT)
    for run in ("first", "re-run"):
        lab.time(workload.script(lab, fleet))
        row("script", run, 1, 0, *trace.take())
    fleet.clear()
    for run in ("first", "re-run"):
        cost = workload.cost(lab.time([*workload.kflow(lab, fleet), "--json"]).output)
        row("kflow", run, cost["round_trips"], cost["journal_syncs"], *trace.take())
