"""Images and containers of a plain-process node.

An image is an entry of /lab/registry.json that names real programs. A container is such a program under bubblewrap,
where it sees /usr and the mounts that its pod declares, and none of the node's other files. It outlives the kubelet.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import quote

IMAGES = Path("/var/lib/cri/images")
CONTAINERS = Path("/run/cri")


def image(name):
    path = IMAGES / quote(name, safe="")
    return json.loads(path.read_text()) if path.exists() else None


def pull(name):
    registry = json.loads(Path("/lab/registry.json").read_text())
    if name not in registry:
        raise LookupError(f'failed to pull and unpack image "{name}": failed to resolve reference "{name}": not found')
    store(name, registry[name])
    return registry[name]


def store(name, entry):
    IMAGES.mkdir(parents=True, exist_ok=True)
    (IMAGES / quote(name, safe="")).write_text(json.dumps(entry))


def containers():
    found = []
    for path in sorted(CONTAINERS.glob("*/container.json")):
        with contextlib.suppress(FileNotFoundError):
            found.append(json.loads(path.read_text()))
    return found


def running(container):
    try:
        os.killpg(container["pid"], 0)
    except ProcessLookupError:
        return False
    return True


def exit_code(container):
    path = CONTAINERS / container["id"] / "exit"
    return int(path.read_text()) if path.exists() else 137


def start(record, words, env, mounts, network):
    """Starts a container. `mounts` holds (source, target, read-only); `network` is a namespace's name, or None."""
    found = image(record["image"]) or pull(record["image"])
    record = {**record, "id": uuid.uuid4().hex * 2, "started": time.time()}
    folder = CONTAINERS / record["id"]
    folder.mkdir(parents=True)
    sandbox = ["nsenter", f"--net=/run/netns/{network}"] if network else []
    sandbox += ["bwrap", "--ro-bind", "/usr", "/usr", "--tmpfs", "/usr/local", "--tmpfs", "/tmp"]
    sandbox += ["--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc", "--ro-bind", "/sys", "/sys"]
    for name in ("bin", "sbin", "lib", "lib64"):
        sandbox += ["--symlink", f"usr/{name}", f"/{name}"]
    for name in ("/etc/hosts", "/etc/resolv.conf", "/etc/protocols", "/etc/alternatives"):
        sandbox += ["--ro-bind", name, name]
    for target, source in found["files"].items():
        sandbox += ["--ro-bind", source, target]
    for source, target, read_only in sorted(mounts, key=lambda mount: mount[1]):
        sandbox += ["--ro-bind" if read_only else "--bind", source, target]
    with open(record["log"], "a") as log:
        process = subprocess.Popen(
            ["sh", "-c", '"$@"; echo $? >"$0"', folder / "exit", *sandbox, *words(found["entrypoint"])],
            env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", **env},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    record["pid"] = process.pid
    (folder / "new").write_text(json.dumps(record))
    (folder / "new").rename(folder / "container.json")
    return record


def stop(container, grace):
    deadline = time.monotonic() + grace
    with contextlib.suppress(ProcessLookupError):
        os.killpg(container["pid"], signal.SIGTERM)
        while running(container) and time.monotonic() < deadline:
            time.sleep(0.1)
        os.killpg(container["pid"], signal.SIGKILL)
        # Like containerd, it returns only when the container has exited.
        while running(container) and time.monotonic() < deadline + 60:
            time.sleep(0.1)


def remove(container):
    shutil.rmtree(CONTAINERS / container["id"])


def program_pid(container):
    """The process that runs the image's program, below the shell and bubblewrap."""
    pid = container["pid"]
    for _ in range(2):
        pid = int(subprocess.check_output(["pgrep", "-o", "-P", str(pid)]))
    return pid
