"""Guests that never boot. A disk is a JSON file of the little that matters: its size, its agent, its identity,
and what its first boot found.

An image is such a file too, such as {"size": 3758096384}.
"""

import base64
import json
import os
import shutil
from typing import Any

import host

KEY_FILE = "/etc/ssh/ssh_host_ed25519_key.pub"


def disk_size(file: str) -> int:
    return int(host.load(file)["size"])


def resize_disk(file: str, size: int) -> None:
    host.save(file, host.load(file) | {"size": size})


def copy_disk(source: str, target: str) -> None:
    shutil.copyfile(source, target)


def is_running(vmid: int) -> bool:
    return os.path.isdir(host.path("run", vmid))


def boot(vmid: int, config: host.Config, seed: dict[str, str]) -> None:
    """Faults of `boot`: `no-agent`, `cloud-init-error`, `cloud-init-warning`."""
    file = host.volume_file(config["scsi0"])
    disk, vendor, fault = host.load(file), seed["vendor-data"], host.fault("boot")
    # A newly installed agent runs only if something starts it.
    agent_runs = disk.get("agent", False) or ("qemu-guest-agent" in vendor and "systemctl" in vendor)
    disk["agent"] = disk.get("agent", False) or "qemu-guest-agent" in vendor
    if not disk.get("machine_id") and "qemu-guest-agent" in vendor:
        disk["set_up_with"] = {"size": disk["size"], "vendor_data": vendor}
    disk.setdefault("machine_id", os.urandom(16).hex())
    if disk.get("instance") != seed["meta-data"]:
        key = base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + os.urandom(32)).decode()
        disk |= {"instance": seed["meta-data"], "host_key": host.node()["guest_host_key"] or f"ssh-ed25519 {key}"}
    host.save(file, disk)
    os.mkdir(host.path("run", vmid))
    host.save(host.path("run", vmid, "boot"), {"agent": agent_runs and fault != "no-agent", "fault": fault})


def power_off(vmid: int) -> None:
    shutil.rmtree(host.path("run", vmid))


def shut_down(vmid: int, _seconds: int) -> bool:
    power_off(vmid)
    return True


def agent_answers(vmid: int) -> bool:
    return bool(host.load(host.path("run", vmid, "boot"))["agent"])


def execute(vmid: int, words: list[str], _seconds: int) -> dict[str, Any]:
    """Faults of `sh`: `fails`, `times-out`."""
    fault = host.fault("sh") if words[0] == "sh" else "pass"
    if fault == "times-out":
        return {"pid": 812}
    if fault == "fails":
        return {"exited": 1, "exitcode": 1, "err-data": "Read-only file system\n"}
    code, text = program(vmid, words)
    stream = "err-data" if code == 1 and words[0] != "cloud-init" else "out-data"
    return {"exited": 1, "exitcode": code} | ({stream: text} if text else {})


def program(vmid: int, words: list[str]) -> tuple[int, str]:
    file = host.volume_file(host.config(vmid)["scsi0"])
    disk = host.load(file)
    forgotten: list[str] = []
    match words:
        case ["sh", "-c", script]:
            return max(program(vmid, command.split()) for command in script.split("&&"))
        case ["test", "-e", "/run/cloud-init/result.json"]:
            return 0, ""
        case ["cat", name] if name == KEY_FILE:
            return (
                (0, f"{disk['host_key']} root@guest\n") if "host_key" in disk else (1, f"cat: {name}: No such file\n")
            )
        case ["cloud-init", "status", "--wait", "--format", "json"]:
            return cloud_init_status(host.load(host.path("run", vmid, "boot"))["fault"])
        case ["cloud-init", "clean", *flags] if set(flags) <= {"--logs", "--machine-id"}:
            forgotten = ["instance", "machine_id"] if "--machine-id" in flags else ["instance"]
        case ["rm", "-f", *paths]:
            forgotten = ["host_key"] if "/etc/ssh/ssh_host_*" in paths else []
        case _:
            raise host.Failure(f"the double's guest does not know: {' '.join(words)}")
    host.save(file, {key: value for key, value in disk.items() if key not in forgotten})
    return 0, ""


def cloud_init_status(fault: str) -> tuple[int, str]:
    recoverable = {"DEPRECATED": ["'user' of type string is deprecated in 22.2"]}
    if fault == "cloud-init-warning":
        recoverable["WARNING"] = ["Failed to resize the root filesystem"]
    errors = ["('package_update_upgrade_install', ProcessExecutionError())"] if fault == "cloud-init-error" else []
    status = {"status": "error" if errors else "done", "errors": errors, "recoverable_errors": recoverable}
    return 1 if errors else 2, json.dumps(status)
