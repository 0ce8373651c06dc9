#!/usr/bin/env python3
"""Builds kflow, starts a real sshd in a private network, and prints the benchmark's tables as Markdown."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import compare
import folder
import large
import page
import peers
import scale
from lab import Lab

PARTS = ["script", "peers", "scale", "data", "folder", "page"]
PACKAGES = {"/usr/sbin/sshd": "openssh-server", "/usr/bin/time": "time", "strace": "strace", "ip": "iproute2"}
PROJECT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kflow-lab" / "bench"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--kflow", type=Path, help="measure this binary instead of building one")
    parser.add_argument("--rounds", type=int, help="runs of each measurement (script, folder: 7; the others: 3)")
    parser.add_argument("--on", choices=compare.SETTINGS, help="run script and peers in this setting only")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    options.parts = options.parts or PARTS
    return options


def install_programs() -> None:
    missing = [package for program, package in PACKAGES.items() if not shutil.which(program)]
    if missing:
        as_root = ["sudo"] if os.geteuid() else []
        subprocess.run([*as_root, "apt-get", "install", "-y", "-qq", *missing], check=True, stdout=sys.stderr)


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", "--bin", "kflow"], cwd=PROJECT, check=True)
    return PROJECT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "kflow"


def prepare_and_enter(options: argparse.Namespace) -> int:
    """Starts this script again in namespaces that no traffic leaves and no process outlives."""
    install_programs()
    CACHE.mkdir(parents=True, exist_ok=True)
    kflow = options.kflow or build()
    if "peers" in options.parts:
        peers.install(CACHE / "peers")
    if "page" in options.parts:
        page.install()
    unshare = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    if os.geteuid():
        unshare += ["--map-current-user", "--keep-caps"]
    else:
        Path("/run/sshd").mkdir(exist_ok=True)
    # The shell is process 1 there, and reaps what sshd's sessions leave behind.
    init = ["sh", "-c", 'ip link set lo up && "$@"; exit', "sh"]
    # Not under /tmp, which may be in memory, where a sync is free.
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        again = [sys.executable, "-uB", __file__, *sys.argv[1:], f"--kflow={kflow.resolve()}", f"--inside={scratch}"]
        return subprocess.run([*unshare, *init, *again], check=False).returncode


def describe_machine() -> None:
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in cpuinfo if line.startswith("model name")), platform.machine())
    ssh = subprocess.run(["ssh", "-V"], capture_output=True, text=True, check=True).stderr.split()[0]
    print(f"{os.cpu_count()} cores of {model}; {ssh}; load {os.getloadavg()[0]:.1f} at the start")


def measure(options: argparse.Namespace) -> None:
    describe_machine()
    lab = Lab(options.inside, options.kflow)
    settings = [options.on] if options.on else list(compare.SETTINGS)
    if "script" in options.parts:
        compare.against_script(lab, settings, options.rounds or 7)
    if "peers" in options.parts:
        compare.against_peers(lab, CACHE / "peers", settings, options.rounds or 3)
    if "scale" in options.parts:
        scale.run(lab, options.rounds or 3)
    if "data" in options.parts:
        large.run(lab, options.rounds or 3)
    if "folder" in options.parts:
        folder.run(lab, options.rounds or 7)
    if "page" in options.parts:
        page.run(lab, options.rounds or 3)


if __name__ == "__main__":
    parsed = arguments()
    if parsed.inside:
        measure(parsed)
    else:
        sys.exit(prepare_and_enter(parsed))
