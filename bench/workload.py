"""How kflow and the script are given the work, and the files that every tool must leave."""

import json
import stat
from pathlib import Path

from lab import Command, Fleet, Lab

WORK = Path(__file__).resolve().parent / "work"
FULL, SMALL = WORK / "work.kf", WORK / "small.kf"


def inputs(lab: Lab, fleet: Fleet) -> Command:
    inventory = lab.write("inventory.ini", "\n".join(["[web]", *fleet.names, ""]))
    return ["-i", inventory, "--set", f"root={fleet.root}"]


def kflow(lab: Lab, fleet: Fleet, recipe: Path = FULL) -> Command:
    return lab.kflow(fleet, "run", recipe, *inputs(lab, fleet), "--ssh-config", fleet.ssh_config)


def script(lab: Lab, fleet: Fleet) -> Command:
    ssh = f"ssh -F {fleet.ssh_config} $host sh -s {fleet.root} $host <{WORK}/work.sh"
    return ["sh", "-c", f"for host in {' '.join(fleet.names)}; do {ssh} & done; wait"]


def cost(events: str) -> dict[str, int]:
    """The counts at the end of kflow's `--json` output."""
    finished = json.loads(events.splitlines()[-1])
    return dict(finished["cost"])


def check_files(tool: str, fleet: Fleet, recipe: Path = FULL) -> None:
    folders, files, others = (5, 15, 10) if recipe == FULL else (1, 1, 1)
    for name in fleet.names:
        expected = {f"d{n}": ("drwxr-xr-x", "") for n in range(folders)}
        texts = {f"d{n % 5}/f{n}.conf": f"name = {name}\nport = {8000 + n}\n" for n in range(files)}
        texts["settings.conf"] = "".join(f"key{n} = {n}\n" for n in range(others))
        texts |= {f"done{n}": "" for n in range(others)}
        expected |= {path: ("-rw-r--r--", text) for path, text in texts.items()}
        here = fleet.root / name
        found = {
            str(path.relative_to(here)): (
                stat.filemode(path.lstat().st_mode),
                path.read_text() if path.is_file() else "",
            )
            for path in here.rglob("*")
        }
        if found != expected:
            raise SystemExit(f"{tool} left other files on {name}: {sorted(found.items() ^ expected.items())}")
