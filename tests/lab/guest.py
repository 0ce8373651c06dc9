"""Boots a guest on the lab's bridge under software emulation, and reaches it by OpenSSH or by its guest agent."""

import base64
import json
import re
import socket
import subprocess
from pathlib import Path
from typing import Any

from cache import run, say, write
from image import KERNEL_OPTIONS, image
from network import BRIDGE, GATEWAY, Lab, listens, wait_for

USER = "ops"
# The clock of a busy guest then counts its instructions, a nanosecond each, so that it sees a steady processor however
# slow the emulation is. It falls behind every other clock, which only a guest that is alone can afford.
OWN_CLOCK = ("-icount", "shift=0,sleep=on", "-rtc", "clock=vm")


def qemu_command(disk: Path, seed: Path, tap: str, mac: str, memory_mb: int, folder: Path) -> list[str]:
    """`seed` is a NoCloud ISO. The console goes to `folder`/console.log, and the agent listens on `folder`/agent.sock.

    There is one processor whatever the machine has: with two, QEMU must emulate atomic instructions and barriers too.
    """
    parts = image()
    return [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-machine", "q35", "-cpu", "qemu64"),
        *("-accel", "tcg,tb-size=1024", "-smp", "1", "-m", str(memory_mb)),
        *("-kernel", str(parts.kernel), "-initrd", str(parts.initrd), "-append", KERNEL_OPTIONS),
        *("-drive", f"file={disk},if=virtio,format=qcow2,cache=unsafe"),
        *("-drive", f"file={seed},if=virtio,format=raw,readonly=on"),
        *("-netdev", f"tap,id=lan,ifname={tap},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=lan,mac={mac},romfile=", "-device", "virtio-rng-pci"),
        *("-chardev", f"socket,id=agent,path={folder}/agent.sock,server=on,wait=off", "-device", "virtio-serial-pci"),
        *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        *("-serial", f"file:{folder}/console.log"),
    ]


def add_tap(name: str) -> None:
    run("ip", "tuntap", "add", name, "mode", "tap")
    run("ip", "link", "set", name, "master", BRIDGE, "up")


class Guest:
    """A guest at 192.0.2.`number`, whose user has the lab's key and sudo. It starts booting at once."""

    def __init__(self, lab: Lab, name: str, number: int, memory_mb: int = 2560, own_clock: bool = False) -> None:
        self.lab, self.name, self.address = lab, name, f"192.0.2.{number}"
        self.folder = lab.folder / name
        self.folder.mkdir()
        disk = self.folder / "disk.qcow2"
        run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", image().disk, disk)
        add_tap(f"tap{number}")
        command = qemu_command(disk, self.seed(), f"tap{number}", f"02:00:00:00:01:{number:02x}", memory_mb, self.folder)
        self.process = subprocess.Popen([*command, *(OWN_CLOCK if own_clock else ())], stdin=subprocess.DEVNULL)

    def seed(self) -> Path:
        host_key = self.folder / "host_key"
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", host_key)
        public = host_key.with_suffix(".pub").read_text().strip()
        with open(self.lab.folder / "known_hosts", "a") as known:
            known.write(f"{self.address} {public}\n")
        login = {
            "name": USER,
            "shell": "/bin/bash",
            "sudo": "ALL=(ALL) NOPASSWD:ALL",
            "ssh_authorized_keys": [self.lab.key.with_suffix(".pub").read_text().strip()],
        }
        user_data = {
            "users": [login],
            "manage_etc_hosts": "localhost",
            "ssh_keys": {"ed25519_private": host_key.read_text(), "ed25519_public": public},
            # Later boots are much quicker without cloud-init.
            "runcmd": ["touch /etc/cloud/cloud-init.disabled"],
        }
        interface = {"addresses": [f"{self.address}/24"], "routes": [{"to": "0.0.0.0/0", "via": GATEWAY}]}
        files = {
            "user-data": "#cloud-config\n" + json.dumps(user_data),
            "meta-data": json.dumps({"instance-id": self.name, "local-hostname": "unnamed"}),
            "network-config": json.dumps({"version": 2, "ethernets": {"eth0": interface}}),
        }
        for name, text in files.items():
            write(self.folder / name, text)
        run("genisoimage", "-quiet", "-V", "cidata", "-J", "-R", "-o", "seed.iso", *files, cwd=self.folder)
        return self.folder / "seed.iso"

    def wait(self) -> None:
        def booted() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"QEMU for {self.name} exited {self.process.returncode}")
            console = self.folder / "console.log"
            if console.exists() and re.search(b"Kernel panic|Freezing execution", console.read_bytes()):
                raise RuntimeError(f"{self.name} did not boot; see {console}")
            return listens(self.address, 22) and self.holds("test -e /etc/cloud/cloud-init.disabled")

        wait_for(f"{self.name} to boot", booted, 1200, every=3)
        say(f"{self.name} is up")

    def ssh(self) -> list[str]:
        options = [f"UserKnownHostsFile={self.lab.folder}/known_hosts", "BatchMode=yes", "ConnectTimeout=60"]
        flags = [word for option in options for word in ("-o", option)]
        return ["ssh", "-F", "none", "-i", str(self.lab.key), *flags, f"{USER}@{self.address}"]

    def sh(self, script: str) -> str:
        """Runs a script as root, and returns what it printed."""
        return run(*self.ssh(), "sudo sh -eu", stdin=script).strip()

    def holds(self, script: str) -> bool:
        done = subprocess.run([*self.ssh(), "sudo sh -eu"], input=script, capture_output=True, text=True, check=False)
        return done.returncode == 0

    def agent_sh(self, script: str) -> str:
        """Like `sh`, but needs no network."""
        started = self.agent("guest-exec", {"path": "/bin/sh", "arg": ["-euc", script], "capture-output": True})
        status: dict[str, Any] = {}

        def exited() -> bool:
            status.update(self.agent("guest-exec-status", started))
            return bool(status["exited"])

        wait_for(f"the agent to run {script}", exited, 300)
        if status.get("exitcode") != 0:
            raise RuntimeError(f"{script} failed: {base64.b64decode(status.get('err-data', '')).decode()}")
        return base64.b64decode(status.get("out-data", "")).decode().strip()

    def agent(self, command: str, arguments: dict[str, Any]) -> dict[str, Any]:
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(300)
            channel.connect(str(self.folder / "agent.sock"))
            channel.sendall(json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n")
            reply: dict[str, Any] = json.loads(channel.makefile().readline())["return"]
            return reply

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
