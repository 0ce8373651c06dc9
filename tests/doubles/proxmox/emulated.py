"""Real guests under QEMU, with real disks, a NoCloud seed and their own guest agent."""

import base64
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

import host
from options import properties

# As long as the real qm waits for the agent.
PING_SECONDS, COMMAND_SECONDS = 3, 5


def run(*words: str, cwd: str | None = None) -> str:
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise host.Failure(f"command '{' '.join(words)}' failed: {done.stderr}")
    return done.stdout


def disk_size(file: str) -> int:
    return int(json.loads(run("qemu-img", "info", "-U", "--output=json", file))["virtual-size"])


def resize_disk(file: str, size: int) -> None:
    run("qemu-img", "resize", file, str(size))


def copy_disk(source: str, target: str) -> None:
    shutil.copyfile(source, target)


def process_id(vmid: int) -> int:
    return int(Path(host.path("run", vmid, "pid")).read_text())


def is_running(vmid: int) -> bool:
    try:
        return Path(f"/proc/{process_id(vmid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def links() -> dict[str, dict[str, Any]]:
    return {link["ifname"]: link for link in json.loads(run("ip", "-json", "link"))}


def bridge_for(network: dict[str, str]) -> str:
    """As upstream does on a bridge that is not VLAN-aware, a tag gets a bridge of its own."""
    name = f"{network['bridge']}v{network['tag']}" if "tag" in network else network["bridge"]
    if name not in links():
        run("ip", "link", "add", "name", name, "up", "type", "bridge")
    return name


def card_options(network: dict[str, str]) -> str:
    """The guest learns its MTU from the card. An MTU of 1 stands for the bridge's."""
    most, mtu = links()[network["bridge"]]["mtu"], int(network.get("mtu", 1))
    if mtu > most:
        raise host.Failure(f"netdev net0: MTU '{mtu}' is bigger than the bridge MTU '{most}'")
    return f"mac={network['virtio']},host_mtu={most if mtu == 1 else mtu}"


def boot(vmid: int, config: host.Config, seed: dict[str, str]) -> None:
    folder, network, tap = host.path("run", vmid), properties(config["net0"]), f"tap{vmid}i0"
    card, cores = card_options(network), config.get("cores", 1) if vmid in host.node()["all_cores"] else 1
    os.mkdir(folder)
    for name, text in seed.items():
        Path(folder, name).write_text(text)
    run("genisoimage", "-quiet", "-iso-level", "3", "-J", "-R", "-V", "cidata", "-o", "seed.iso", *seed, cwd=folder)
    run("ip", "tuntap", "add", tap, "mode", "tap")
    run("ip", "link", "set", tap, "master", bridge_for(network), "up")
    holes = {"disk": host.volume_file(config["scsi0"]), "tap": tap, "card": card}
    command = [word.format(memory=config["memory"], cores=cores, **holes) for word in host.node()["qemu"]]
    with open(f"{folder}/qemu.log", "w") as log:
        qemu = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    Path(folder, "pid").write_text(str(qemu.pid))
    while not os.path.exists(f"{folder}/agent.sock"):
        if qemu.poll() is not None:
            reason = Path(folder, "qemu.log").read_text()
            power_off(vmid)
            raise host.Failure(f"{reason}start failed: QEMU exited with code {qemu.returncode}")
        time.sleep(0.1)


def has_stopped(vmid: int, seconds: int) -> bool:
    deadline = time.monotonic() + seconds
    while is_running(vmid) and time.monotonic() < deadline:
        time.sleep(0.2)
    return not is_running(vmid)


def power_off(vmid: int) -> None:
    if is_running(vmid):
        # On this signal QEMU writes out the disk's metadata before it ends.
        os.kill(process_id(vmid), signal.SIGTERM)
        has_stopped(vmid, 60)
    run("ip", "link", "delete", f"tap{vmid}i0")
    shutil.rmtree(host.path("run", vmid))


def shut_down(vmid: int, seconds: int) -> bool:
    try:
        ask(vmid, "guest-shutdown", {})
    except (OSError, json.JSONDecodeError):
        pass  # This command has no answer, and the agent goes down with the guest.
    if not has_stopped(vmid, seconds):
        return False
    power_off(vmid)
    return True


def ask(vmid: int, command: str, arguments: dict[str, Any]) -> dict[str, Any]:
    with open(host.path("run", vmid, "agent.lock"), "w") as lock, socket.socket(socket.AF_UNIX) as channel:
        fcntl.flock(lock, fcntl.LOCK_EX)
        channel.settimeout(PING_SECONDS if command == "guest-ping" else COMMAND_SECONDS)
        channel.connect(host.path("run", vmid, "agent.sock"))
        # The id tells this answer from late ones to requests that were given up.
        request = {"execute": command, "arguments": arguments, "id": os.urandom(8).hex()}
        channel.sendall(json.dumps(request).encode() + b"\n")
        answers = channel.makefile()
        while (answer := json.loads(answers.readline())).get("id") != request["id"]:
            pass
    if "error" in answer:
        raise host.Failure(f"Agent error: {answer['error']['desc']}")
    return dict(answer["return"])


def agent_answers(vmid: int) -> bool:
    try:
        ask(vmid, "guest-ping", {})
    except (OSError, json.JSONDecodeError):
        return False
    return True


def execute(vmid: int, words: list[str], seconds: int) -> dict[str, Any]:
    deadline = time.monotonic() + seconds
    try:
        started = ask(vmid, "guest-exec", {"path": words[0], "arg": words[1:], "capture-output": True})
        while not (status := ask(vmid, "guest-exec-status", started))["exited"]:
            if seconds and time.monotonic() > deadline:
                return started
            time.sleep(1)
    except OSError as error:
        raise host.Failure(f"VM {vmid} qga command 'guest-exec' failed - got timeout") from error
    for stream in {"out-data", "err-data"} & status.keys():
        status[stream] = base64.b64decode(status[stream]).decode()
    return {key: int(value) if isinstance(value, bool) else value for key, value in status.items()}
