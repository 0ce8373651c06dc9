"""The graph's page of a large fleet, in Chromium."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from statistics import median

from lab import Lab
from tables import heading, row

HERE = Path(__file__).resolve().parent
HOSTS, STEPS = 1000, 40
# One host, every host, one diff, and nothing, which has to read everything.
QUERIES = ["web777", "web", "step 7 of web777", "no such text"]
RECIPE = """
for n in 1..=HOSTS { host "web{{ n }}", local: true, groups: ["web"] }
for n in 1..=STEPS {
  step "file{{ n }}" on web { file "ROOT/{{ host.name }}-{{ n }}", content: "step {{ n }} of {{ host.name }}\\n" }
}
"""


def install() -> Path:
    """Gives the folder of npm packages."""
    script = HERE.parent / "tests" / "browser" / "install"
    return Path(subprocess.run([script], check=True, stdout=subprocess.PIPE, text=True).stdout.strip())


def milliseconds(times: list[float]) -> str:
    return f"{median(times):.0f} ms ({min(times):.0f}-{max(times):.0f})"


def run(lab: Lab, rounds: int) -> None:
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium")) or "chromium"
    env = {**os.environ, "NODE_PATH": str(install()), "CHROMIUM": chromium}
    fleet = lab.fleet(1)
    text = RECIPE.replace("HOSTS", str(HOSTS)).replace("STEPS", str(STEPS)).replace("ROOT", str(fleet.root))
    recipe = lab.write("page.kf", text)
    heading(f"The page, {STEPS} steps on {HOSTS:,} hosts", "page of", "size", "opens in", "slowest search")
    for label, flags in {"the plan": [], "a dry run, every diff different": ["--dry-run"]}.items():
        page = lab.write("page.html", lab.time(lab.kflow(fleet, "graph", recipe, "--format=html", *flags)).output)
        command = ["node", str(HERE / "page.cjs"), str(page), str(rounds), *QUERIES]
        times = json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)
        row(label, f"{page.stat().st_size / 2**20:.1f} MiB", milliseconds(times["open"]), milliseconds(times["search"]))
