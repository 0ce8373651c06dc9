"""The lab's closed world: private network and process namespaces, a bridge, a web server and a registry."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cache import CACHE, run, say, write
from image import image
from programs import KUBERNETES_VERSIONS, install_host_packages
from registry import registry_storage
from repository import debian_mirror, kubernetes_repository

BRIDGE = "vmbr0"
GATEWAY = "192.0.2.1"
WEB = f"http://{GATEWAY}"
REGISTRY = f"http://{GATEWAY}:5000"
INSIDE = "KFLOW_LAB_INSIDE"


@dataclass(frozen=True)
class Lab:
    """`folder` holds this run's files and logs. What is put in `www` is served at WEB. `key` is an SSH key for guests."""

    folder: Path
    www: Path
    key: Path


def wait_for(what: str, ready: Callable[[], object], seconds: float, every: float = 1) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(every)


def listens(address: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(3)
        return probe.connect_ex((address, port)) == 0


@contextmanager
def closed_lab(name: str) -> Iterator[Lab]:
    """Builds what is missing, then starts this program again in new namespaces, so call it first.

    The network has no way out, and the kernel ends every process of the lab when this one ends. The run's folder is
    removed on success and kept on failure.
    """
    if os.geteuid() != 0:
        raise SystemExit("the lab needs root, for its namespaces and packages")
    if INSIDE not in os.environ:
        install_host_packages()
        image()
        registry_storage()
        served()
        os.environ[INSIDE] = "1"
        os.execvp("unshare", ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", sys.executable, *sys.argv])

    # The first process of a namespace ignores any signal that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
    run("ip", "address", "add", f"{GATEWAY}/24", "dev", BRIDGE)
    run("ip", "link", "set", BRIDGE, "up")
    folder = Path(tempfile.mkdtemp(prefix=f"run-{name}-", dir=CACHE))
    lab = Lab(folder, folder / "www", folder / "id_ed25519")
    say(f"logs are in {folder}")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", lab.key)
    serve(lab)
    yield lab
    shutil.rmtree(folder)


def served() -> dict[str, Path]:
    minors = {version.rpartition(".")[0]: version for version in KUBERNETES_VERSIONS}
    kubernetes = {f"kubernetes/v{minor}/deb": kubernetes_repository(version) for minor, version in minors.items()}
    return {"debian": debian_mirror(), **kubernetes}


def serve(lab: Lab) -> None:
    for name, target in served().items():
        (lab.www / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.www / name).symlink_to(target)
    registry = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(registry_storage())}, "maintenance": {"readonly": {"enabled": True}}},
        "http": {"addr": f"{GATEWAY}:5000"},
    }
    write(lab.folder / "registry.json", json.dumps(registry))
    # http.server's own command looks up its address by name first, which stalls where no name server answers.
    web = (
        "import http.server, socketserver;"
        f"socketserver.ThreadingTCPServer(('{GATEWAY}', 80), http.server.SimpleHTTPRequestHandler).serve_forever()"
    )
    for name, command in {
        "web": [sys.executable, "-c", web],
        "registry": ["docker-registry", "serve", str(lab.folder / "registry.json")],
    }.items():
        with open(lab.folder / f"{name}.log", "w") as log:
            subprocess.Popen(command, cwd=lab.www, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    wait_for("the web server and the registry", lambda: listens(GATEWAY, 80) and listens(GATEWAY, 5000), 120, 0.2)
