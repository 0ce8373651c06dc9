"""A large upload, a large output and a long journal."""

import filecmp
import os
from collections import defaultdict
from pathlib import Path

from lab import Command, Fleet, Lab, Sample
from tables import heading, peak, row, seconds, time_ratio

GIB = 1 << 30
PAUSED = 4


def run(lab: Lab, rounds: int) -> None:
    heading("Large data", "work", "time", "peak memory", "ratio")
    fleet = lab.fleet(1)
    upload(lab, fleet, rounds)
    for label, size in {"1 KiB": 1024, "1 GiB": GIB}.items():
        printing = f"step loud on h1 {{\n run `yes | head -c {size}`\n rollback none\n}}"
        samples = [lab.time(run_steps(lab, fleet, printing))]
        row(f"a command prints {label}", seconds(samples), peak(samples), "")
    for changes in (1000, 5000, 10000):
        samples = [resume_after(lab, fleet, changes)]
        row(f"resume after {changes:,} changes", seconds(samples), peak(samples), "")


def run_steps(lab: Lab, fleet: Fleet, steps: str) -> Command:
    return lab.kflow(fleet, "run", lab.write("large.kf", f"host h1\n{steps}\n"), "--ssh-config", fleet.ssh_config)


def random_file(path: Path) -> Path:
    with path.open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(GIB >> 20))
    return path


def upload(lab: Lab, fleet: Fleet, rounds: int) -> None:
    source, copy = random_file(lab.folder / "large"), fleet.root / "h1" / "large"
    scp: Command = ["scp", "-F", fleet.ssh_config, source, f"h1:{copy}"]
    kflow = run_steps(lab, fleet, f'step upload on h1 {{ file "{copy}", source: "{source}" }}')
    samples: dict[str, list[Sample]] = defaultdict(list)
    for _ in range(rounds):
        for name, command in {"scp": scp, "kflow": kflow}.items():
            copy.unlink(missing_ok=True)
            fleet.clear()
            samples[name].append(lab.time(command))
            if not filecmp.cmp(source, copy, shallow=False):
                raise SystemExit(f"{name} changed the file on the way")
        before = copy.stat().st_ctime_ns
        samples["kflow, already there"].append(lab.time(kflow))
        if copy.stat().st_ctime_ns != before:
            raise SystemExit("kflow uploaded a file that the host already had")
    for name, taken in samples.items():
        row(f"1 GiB upload, {name}", seconds(taken), peak(taken), f"{time_ratio(taken, samples['scp'])} x scp")
    source.unlink()


def resume_after(lab: Lab, fleet: Fleet, changes: int) -> Sample:
    fleet.clear()
    steps = (
        f'for n in 0..{changes} {{\n step "dir{{{{ n }}}}" on h1 {{ dir "{fleet.root}/h1/{{{{ n }}}}" }}\n}}\n'
        'step last on h1 { confirm "Go on?" }'
    )
    lab.time(run_steps(lab, fleet, steps), status=PAUSED)
    return lab.time(lab.kflow(fleet, "resume", "--approve", "last"))
