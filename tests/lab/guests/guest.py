"""A guest on the lab's bridge, reached by OpenSSH or by its agent. It boots once, and starts from that saved state."""

import inspect
import json
import shutil
import subprocess
import time
from pathlib import Path

from guests import qemu
from guests.network import BRIDGE, GATEWAY, Network
from harness import ssh
from harness.cache import cached
from harness.commands import run, say, wait_for, write
from parts.image import image
from parts.programs import DEBIAN

USER, DISK_SIZE, SNAPSHOT = "ops", "10G", "booted"
FIRST_BOOT_DONE = "/etc/cloud/cloud-init.disabled"


def use_mirror(url: str) -> str:
    """The command that points a guest's apt at it."""
    return f"sed -i 's|^URIs:.*|URIs: {url}|' /etc/apt/sources.list.d/debian.sources"


def write_seed(folder: Path, name: str, address: str, mirror: str) -> None:
    """Makes `seed.iso`, and `host_key.pub`. The guest gets an agent, and is left with the distribution's own sources."""
    public = ssh.new_key(folder / "host_key")
    login = {"name": USER, "shell": "/bin/bash", "sudo": "ALL=(ALL) NOPASSWD:ALL"}
    user_data = {
        "users": [login | {"ssh_authorized_keys": [ssh.public_half(ssh.login_key())]}],
        "manage_etc_hosts": "localhost",
        "ssh_keys": {"ed25519_private": (folder / "host_key").read_text(), "ed25519_public": public},
        "apt": {"primary": [{"arches": ["default"], "uri": mirror}]},
        "packages": ["qemu-guest-agent"],
        "runcmd": [
            "systemctl start qemu-guest-agent",
            f"{use_mirror(DEBIAN)}; apt-get distclean",
            # Later boots are much quicker without cloud-init.
            f"touch {FIRST_BOOT_DONE}",
        ],
    }
    interface = {"addresses": [f"{address}/24"], "routes": [{"to": "0.0.0.0/0", "via": GATEWAY}]}
    files = {
        "user-data": "#cloud-config\n" + json.dumps(user_data),
        "meta-data": json.dumps({"instance-id": name, "local-hostname": "unnamed"}),
        "network-config": json.dumps({"version": 2, "ethernets": {"eth0": interface}}),
    }
    for file, text in files.items():
        write(folder / file, text)
    run("genisoimage", "-quiet", "-V", "cidata", "-J", "-R", "-o", "seed.iso", *files, cwd=folder)


class Guest:
    """A running guest at 192.0.2.`number`, whose user has the login key and sudo. It ends with its network."""

    def __init__(
        self, network: Network, name: str, number: int, memory_mb: int = 2560, cores: int = 1, own_clock: bool = False
    ) -> None:
        self.network, self.name, self.address = network, name, f"192.0.2.{number}"
        self.folder, tap = network.folder / name, f"tap{number}"
        self.command = qemu.qemu_command("disk.qcow2", tap, f"mac=02:00:00:00:01:{number:02x}", memory_mb, cores)
        self.command += qemu.OWN_CLOCK if own_clock else ()
        network.site.ip(f"tuntap add {tap} mode tap", f"link set {tap} master {BRIDGE} up")
        ssh.write_config(network.folder, USER)

        inputs = (self.command, run(self.command[0], "--version"), ssh.login_key(), inspect.getsource(write_seed))
        shutil.copytree(
            cached(f"guest-{number}", inputs, self.boot_and_save), self.folder, ignore=shutil.ignore_patterns("*.sock")
        )
        ssh.trust(network.folder, self.address, ssh.public_half(self.folder / "host_key"))
        self.start(self.folder, "-loadvm", SNAPSHOT)
        wait_for(f"{name} to wake", lambda: self.is_alive(self.folder) and self.agent_sh("echo awake"), 120, 0.3)
        # It wakes at the time when it was saved.
        self.agent_sh(f"date -s @{time.time()}")
        if own_clock:
            # Or a reboot would set the time back, after which kubelet can't start its pods again.
            self.agent_sh("busybox hwclock -w -u")
        say(f"{name} is up")

    def start(self, folder: Path, *options: str) -> None:
        self.process = self.network.site.start(folder / "qemu.log", *self.command, *options)

    def is_alive(self, folder: Path) -> bool:
        assert self.process.poll() is None and not qemu.has_crashed(folder), (
            f"{self.name} died; see the logs in {folder}"
        )
        return True

    def boot_and_save(self, folder: Path) -> None:
        run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", image().disk, folder / "disk.qcow2", DISK_SIZE)
        write_seed(folder, self.name, self.address, f"{self.network.web}/debian")
        self.start(folder)
        done = f"ls {FIRST_BOOT_DONE} /run/cloud-init/result.json"
        wait_for(f"{self.name} to boot", lambda: self.is_alive(folder) and qemu.agent_sh(folder, done), 900, 2)
        if error := qemu.monitor(folder, "human-monitor-command", **{"command-line": f"savevm {SNAPSHOT}"}):
            raise RuntimeError(f"can't save {self.name}: {error}")
        self.stop(folder)

    def reset(self) -> None:
        """Presses the reset button."""
        qemu.monitor(self.folder, "system_reset")

    def stop(self, folder: Path | None = None) -> None:
        qemu.monitor(folder or self.folder, "quit")
        self.process.wait()

    def root_shell(self) -> list[str]:
        options = ["-o", "BatchMode=yes", "-o", "ConnectTimeout=30"]
        return ["ssh", "-F", f"{self.network.folder}/.ssh/config", *options, self.address, "sudo sh -eu"]

    def sh(self, script: str) -> str:
        """Runs a script as root, and returns what it printed."""
        return run(*self.root_shell(), stdin=script)

    def holds(self, script: str) -> bool:
        done = subprocess.run(self.root_shell(), input=script, capture_output=True, text=True, check=False)
        return done.returncode == 0

    def agent_sh(self, script: str) -> str:
        """Like `sh`, but needs no network."""
        return qemu.agent_sh(self.folder, script)


def write_inventory(folder: Path, **groups: list[Guest]) -> None:
    lines = []
    for group, guests in groups.items():
        lines += [f"[{group}]", *(f"{guest.name} ansible_host={guest.address} ansible_become=true" for guest in guests)]
    write(folder / "hosts", "\n".join([*lines, ""]))
