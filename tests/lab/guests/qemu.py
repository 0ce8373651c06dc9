"""QEMU's command line for a guest, and the two sockets by which a running one is reached without its network."""

import base64
import json
import os
import re
import socket
from pathlib import Path
from typing import Any

from harness.commands import CommandFailed, wait_for
from parts.image import KERNEL_OPTIONS, image

# The instructions for hashing and ciphers, which are cheaper to emulate than the code that does without them.
PROCESSOR = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq,+sha-ni,+bmi1,+bmi2,+adx,+abm,+movbe"
# The clock of a busy guest then counts its instructions, a nanosecond each, so that it sees a steady processor however
# slow the emulation is. It falls behind every other clock, which only a guest that is alone can afford.
OWN_CLOCK = ("-icount", "shift=0,sleep=on", "-rtc", "clock=vm")


def qemu_command(disk: str, tap: str, card: str, memory_mb: object, cores: object) -> list[str]:
    """Run it in a folder that has the NoCloud ISO `seed.iso`. It makes `console.log`, `agent.sock` and `qmp.sock` there.

    `card` holds the network card's options.
    """
    parts = image()
    return [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none"),
        *("-machine", "q35,hpet=off,smm=off", "-cpu", PROCESSOR),
        *("-accel", "tcg,tb-size=1024", "-smp", str(cores), "-m", str(memory_mb)),
        *("-kernel", str(parts.kernel), "-initrd", str(parts.initrd), "-append", KERNEL_OPTIONS),
        *("-drive", f"file={disk},if=virtio,format=qcow2,cache=unsafe"),
        *("-drive", "file=seed.iso,if=virtio,format=raw,readonly=on"),
        *("-netdev", f"tap,id=lan,ifname={tap},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=lan,{card},romfile=", "-device", "virtio-rng-pci"),
        *("-chardev", "socket,id=agent,path=agent.sock,server=on,wait=off", "-device", "virtio-serial-pci"),
        *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        *("-qmp", "unix:qmp.sock,server=on,wait=off", "-serial", "file:console.log"),
    ]


def ask(path: Path, *requests: tuple[str, dict[str, Any]]) -> Any:
    """Sends requests to a guest agent or a monitor, and returns the last one's answer."""
    with socket.socket(socket.AF_UNIX) as channel, channel.makefile() as answers:
        channel.settimeout(30)
        channel.connect(str(path))
        for command, arguments in requests:
            # The id tells the answer from events, and from late answers to other clients.
            request = {"execute": command, "arguments": arguments, "id": os.urandom(8).hex()}
            channel.sendall(json.dumps(request).encode() + b"\n")
            answer = next((row for row in map(json.loads, answers) if row.get("id") == request["id"]), {})
            if "return" not in answer:
                raise CommandFailed(f"{command} at {path}: {answer.get('error', 'no answer')}")
    return answer["return"]


def monitor(folder: Path, command: str, **arguments: object) -> Any:
    return ask(folder / "qmp.sock", ("qmp_capabilities", {}), (command, arguments))


def agent_sh(folder: Path, script: str) -> str:
    """Runs a script as root through the guest agent, and returns what it printed."""
    program = {"path": "/bin/sh", "arg": ["-euc", script], "capture-output": True}
    started = ask(folder / "agent.sock", ("guest-exec", program))
    status: dict[str, Any] = {}

    def exited() -> bool:
        status.update(ask(folder / "agent.sock", ("guest-exec-status", started)))
        return bool(status["exited"])

    wait_for(f"the agent to run {script}", exited, 120, 0.3)
    printed, errors = (
        base64.b64decode(status.get(key, "")).decode(errors="replace") for key in ("out-data", "err-data")
    )
    if status.get("exitcode") != 0:
        raise CommandFailed(f"{script} failed: {errors}")
    return printed.strip()


def has_crashed(folder: Path) -> bool:
    console = folder / "console.log"
    return console.exists() and bool(re.search(b"Kernel panic|Freezing execution", console.read_bytes()))


def save_logs(folder: Path, to: Path) -> None:
    """Copies a guest's journal and the ends of its other logs, if its agent still answers."""
    script = (
        "journalctl -o short-precise -n 5000; tail -v -n 200 /var/log/cloud-init*.log /var/log/pods/*/*/*.log || true"
    )
    try:
        ask(folder / "agent.sock", ("guest-ping", {}))
        to.write_text(agent_sh(folder, script))
    except (CommandFailed, OSError) as error:
        to.write_text(f"The guest's agent did not answer: {error}\n")
