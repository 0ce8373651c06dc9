"""From 100 to 5,000 hosts."""

import json
import subprocess
import time
from pathlib import Path

import workload
from lab import HARD_LIMIT, SILENT_PORT, SOFT_LIMIT, Lab, Sample
from tables import heading, memory_ratio, peak, row, seconds, time_ratio
from workload import FULL, SMALL


def run(lab: Lab, rounds: int) -> None:
    heading("Scale", "command", "100 hosts", "1,000 hosts", "growth in time", "growth in memory", "5,000 hosts")
    plan(lab, rounds)
    lab.descriptors = SOFT_LIMIT
    four_steps(lab, rounds, "direct, soft limit only")
    lab.descriptors = HARD_LIMIT
    four_steps(lab, rounds, "direct")
    four_steps(lab, rounds, "through one jump host", "Host h*\n ProxyJump 127.0.0.1\n")
    row("first run, 40 steps", *growth([converge(lab, 100, FULL)], [converge(lab, 1000, FULL)]), "")
    fleet = lab.fleet(1000)
    dry_run = lab.time([*workload.kflow(lab, fleet), "--dry-run"])
    row("dry run, 40 steps", "", cell([dry_run]), "", "", "")
    hung_host(lab)


def four_steps(lab: Lab, rounds: int, route: str, config: str = "") -> None:
    pairs = [(converge(lab, 100, SMALL, config), converge(lab, 1000, SMALL, config)) for _ in range(rounds)]
    most = cell([converge(lab, 5000, SMALL, config)])
    row(f"first run, 4 steps, {route}", *growth(*map(list, zip(*pairs, strict=True))), most)


def cell(samples: list[Sample]) -> str:
    return f"{seconds(samples)}, {peak(samples)}"


def growth(few: list[Sample], many: list[Sample]) -> list[str]:
    return [cell(few), cell(many), time_ratio(many, few), memory_ratio(many, few)]


def plan(lab: Lab, rounds: int) -> None:
    for command in (["check"], ["graph", "--format=json"], ["graph", "--format=text"]):
        samples: dict[int, list[Sample]] = {100: [], 1000: [], 5000: []}
        for _ in range(rounds):
            for count, taken in samples.items():
                fleet = lab.fleet(count)
                taken.append(lab.time(lab.kflow(fleet, *command, FULL, *workload.inputs(lab, fleet))))
        row(f"`{' '.join(command)}`, 40 steps", *growth(samples[100], samples[1000]), cell(samples[5000]))


def converge(lab: Lab, hosts: int, recipe: Path, config: str = "") -> Sample:
    fleet = lab.fleet(hosts, config=config)
    sample = lab.time(workload.kflow(lab, fleet, recipe))
    workload.check_files("kflow", fleet, recipe)
    return sample


def hung_host(lab: Lab) -> None:
    """h1 accepts the connection and never speaks, or never ends a command. The other 99 should be done long before it times out."""
    heading("A hung host among 100", "h1", "the other 99 are done after")
    stall = 'step stall on web {\n when host.name == "h1"\n run `sleep 600`\n rollback none\n}\n'
    stalling = lab.write("stalling.kf", SMALL.read_text().replace("step content", f"{stall}step content"))
    for state, config, recipe in [
        ("answers", "", SMALL),
        ("hangs before the login", f"Host h1\n Port {SILENT_PORT}\n", SMALL),
        ("hangs in a step", "", stalling),
    ]:
        fleet = lab.fleet(100, config=config)
        waiting = {f"once@{name}" for name in fleet.names[1:]}
        start = time.perf_counter()
        with subprocess.Popen(
            [*workload.kflow(lab, fleet, recipe), "--json"], env=lab.env, stdout=subprocess.PIPE
        ) as kflow:
            for event in map(json.loads, kflow.stdout or []):
                if event["event"] == "step_finished" and event["status"] == "changed":
                    waiting.discard(event["id"])
                if not waiting:
                    break
            elapsed = time.perf_counter() - start
            kflow.kill()
        if waiting:
            raise SystemExit(f"{len(waiting)} hosts did not finish while h1 {state}")
        row(state, f"{elapsed:.2f} s")
        # Its sessions are still ending, and the next fleet takes over their folders.
        time.sleep(2)
