"""A folder of many small files, against tar piped through ssh."""

import json
import os
import random
import subprocess
from collections import defaultdict
from pathlib import Path

from lab import Command, Lab, Sample
from tables import heading, row, seconds, time_ratio

FILES, FOLDERS = 1000, 20
TAR, SYNCED_TAR, FIRST, AGAIN = "tar through ssh", "the same, and sync", "kflow", "kflow, already there"


def write_files(source: Path) -> None:
    chance = random.Random(1)
    for number in range(FILES):
        path = source / f"folder{number % FOLDERS}" / f"file{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.randrange(100, 4000)))


def round_trips(sample: Sample) -> int:
    return int(json.loads(sample.output.splitlines()[-1])["cost"]["round_trips"])


def run(lab: Lab, rounds: int) -> None:
    heading(f"A folder of {FILES:,} files", "tool", "time", "ratio", "round trips")
    fleet, source = lab.fleet(1), lab.folder / "source"
    copy = fleet.root / "h1" / "copy"
    write_files(source)
    recipe = lab.write("folder.kf", f'host h1\nstep copy on h1 {{ dir "{copy}", source: "{source}" }}\n')
    kflow = lab.kflow(fleet, "run", recipe, "--ssh-config", fleet.ssh_config, "--json")

    def tar(afterwards: str) -> Command:
        unpack = f"mkdir {copy} && tar -xf - -C {copy}{afterwards}"
        return ["sh", "-c", f"tar -cf - -C {source} . | ssh -F {fleet.ssh_config} h1 '{unpack}'"]

    samples: dict[str, list[Sample]] = defaultdict(list)
    for _ in range(rounds):
        for name, command in {TAR: tar(""), SYNCED_TAR: tar(f" && sync -f {copy}"), FIRST: kflow}.items():
            fleet.clear()
            samples[name].append(lab.time(command))
            subprocess.run(["diff", "-rq", source, copy], check=True)
        os.sync()
        samples[AGAIN].append(lab.time(kflow))
    for name, taken in samples.items():
        trips = max(map(round_trips, taken)) if name in (FIRST, AGAIN) else 1
        row(name, seconds(taken), time_ratio(taken, samples[TAR]), trips)
