"""Starts the guests named on the command line, from 192.0.2.10 up, and opens a shell where `ssh -F ssh_config NAME` works."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from guests.guest import Guest
from guests.network import closed_network
from harness.cache import RUNS
from harness.commands import write

if os.geteuid() != 0:
    raise SystemExit("the lab needs root, for its namespaces and packages")
RUNS.mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory(prefix="shell-", dir=RUNS) as folder, closed_network(Path(folder)) as network:
    guests = [Guest(network, name, number) for number, name in enumerate(sys.argv[1:] or ["guest"], start=10)]
    hosts = "".join(f"Host {guest.name}\n  HostName {guest.address}\n" for guest in guests)
    write(network.folder / "ssh_config", (network.folder / ".ssh/config").read_text() + hosts)
    subprocess.run([os.environ.get("SHELL", "sh")], cwd=folder, check=False)
