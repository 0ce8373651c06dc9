"""The state of a double of one Proxmox VE node, which the doubles of qm, pvesh and pvesm share.

They follow qemu-server 9.2, pve-storage and pve-manager, and refuse any command or option that they don't know.
`PVE_DOUBLE` names a folder:

    host/node.json           settings that replace those in DEFAULTS
    host/storage.json        the storages, by name
    host/qemu-server/ID      a VM's configuration, as JSON
    host/volumes/STORAGE/    its volumes
    host/run/ID/             present while the VM runs
    faults/NAME              one fault a line; each call of NAME takes the first that is left
    calls                    every command line, one a line

The faults are listed where they act; `pass` is none. Everything that a rollback must restore is under `host`.
"""

import fcntl
import json
import os
import sys
import time
from typing import Any

ROOT = os.environ["PVE_DOUBLE"]
GIB = 1 << 30
DEFAULTS: dict[str, Any] = {
    "name": "pve",
    "version": "9.0.10",
    "cpus": 8,
    "memory_mb": 32768,
    "memory_used_mb": 2048,
    "bridges": ["vmbr0"],
    # The MTU that is set on the bridges, if one is.
    "bridge_mtu": None,
    # Whether the processor offers hardware virtualisation.
    "hvm": True,
    # The host's /etc/resolv.conf.
    "resolver": {"dns1": "192.0.2.1", "search": "home.example"},
    # Containers, and VMs of other nodes: each has vmid, type, node, name, status and config.
    "other_guests": [],
    # The addresses that the double of ping finds a machine at, besides those of running VMs.
    "answering": [],
    # A QEMU command line, which makes the guests real. Without it they are simulated.
    "qemu": None,
    # The real guests that get all their cores. Any other has one, which is cheaper to emulate.
    "all_cores": [],
    # The host key that simulated guests report, so that a test can log in to one.
    "guest_host_key": None,
}

Config = dict[str, Any]


class Failure(Exception):
    """What Perl's `die` is to the real programs: a line on stderr, and exit status 255."""


def path(*parts: object) -> str:
    return os.path.join(ROOT, "host", *map(str, parts))


def load(file: str) -> Any:
    with open(file) as stream:
        return json.load(stream)


def save(file: str, data: object) -> None:
    with open(f"{file}.new", "w") as stream:
        json.dump(data, stream, sort_keys=True, separators=(",", ":"))
    os.rename(f"{file}.new", file)


def node() -> dict[str, Any]:
    return DEFAULTS | dict(load(path("node.json")))


def fault(name: str) -> str:
    """Takes the next fault for `name`. Under `hang`, waits here until `faults/hanging` is removed."""
    file = os.path.join(ROOT, "faults", name)
    if not os.path.exists(file):
        return "pass"
    with open(file, "r+") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        first, _, rest = stream.read().partition("\n")
        stream.seek(0)
        stream.write(rest)
        stream.truncate()
    if first == "hang":
        flag = os.path.join(ROOT, "faults", "hanging")
        open(flag, "w").close()
        while os.path.exists(flag):
            time.sleep(0.05)
    return first or "pass"


def vmids() -> list[int]:
    return sorted(int(name) for name in os.listdir(path("qemu-server")) if name.isdigit())


def config(vmid: int) -> Config:
    if vmid not in vmids():
        raise Failure(f"Configuration file 'nodes/{node()['name']}/qemu-server/{vmid}.conf' does not exist")
    return dict(load(path("qemu-server", vmid)))


def unlocked_config(vmid: int) -> Config:
    settings = config(vmid)
    if "lock" in settings:
        raise Failure(f"VM is locked ({settings['lock']})")
    return settings


def save_config(vmid: int, settings: Config) -> None:
    save(path("qemu-server", vmid), settings)


def storages() -> dict[str, dict[str, Any]]:
    return dict(load(path("storage.json")))


def storage(name: str, content: str) -> dict[str, Any]:
    found = storages().get(name)
    if found is None:
        raise Failure(f"storage '{name}' does not exist")
    if not found.get("active", 1):
        raise Failure(f"storage '{name}' is not online")
    if content not in found["content"].split(","):
        raise Failure(f"storage '{name}' does not support content-type '{content}'")
    return found


def volume_file(drive: str) -> str:
    """The file behind a drive such as `local-lvm:base-9-disk-0/vm-10-disk-0,size=4G`."""
    name, _, volume = drive.split(",")[0].partition(":")
    return path("volumes", name, os.path.basename(volume))


def free_bytes(name: str) -> int:
    folder = path("volumes", name)
    files = os.listdir(folder) if os.path.isdir(folder) else []
    return int(storages()[name].get("free_gb", 0)) * GIB - sum(os.path.getsize(f"{folder}/{file}") for file in files)


def main(program: str, run: Any) -> None:
    with open(os.path.join(ROOT, "calls"), "a") as calls:
        calls.write(" ".join([program, *sys.argv[1:]]) + "\n")
    try:
        run(sys.argv[1:])
    except Failure as failure:
        print(failure, file=sys.stderr)
        sys.exit(255)
