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

# The real qm gives the agent 3 seconds, but an emulated guest is far slower.
AGENT_SECONDS = 30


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


def boot(vmid: int, config: host.Config, seed: dict[str, str]) -> None:
    folder, network, tap = host.path("run", vmid), properties(config["net0"]), f"tap{vmid}i0"
    os.mkdir(folder)
    for name, text in seed.items():
        Path(folder, name).write_text(text)
    run("genisoimage", "-quiet", "-iso-level", "3", "-J", "-R", "-V", "cidata", "-o", "seed.iso", *seed, cwd=folder)
    run("ip", "tuntap", "add", tap, "mode", "tap")
    run("ip", "link", "set", tap, "master", network["bridge"], "up")
    holes = {"disk": host.volume_file(config["scsi0"]), "tap": tap, "mac": network["virtio"], "folder": folder}
    command = [word.format(memory=config["memory"], **holes) for word in host.node()["qemu"]]
    with open(f"{folder}/qemu.log", "w") as log:
        qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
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
        channel.settimeout(AGENT_SECONDS)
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
