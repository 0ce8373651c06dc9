"""Observers that owe nothing to kflow: a client that keeps writing, and a count of each node's processes."""

import ctypes
import http.client
import json
import os
import ssl
import threading
import time
from collections import Counter
from pathlib import Path

from nodes import Lab, Node

NAMESPACE = "writes"
CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
# As the kernel shortens them.
COMPONENTS = ("etcd", "kube-apiserver", "kube-controller", "kube-scheduler", "kube-proxy")
MOST_WRITES = 100_000


class Writer(threading.Thread):
    """Creates five ConfigMaps a second with a service-account token, and moves to the next master when one fails."""

    def __init__(self, lab: Lab, masters: list[str], ca: Path, token: str) -> None:
        super().__init__(daemon=True)
        self.lab, self.masters, self.token = lab, masters, token
        self.tls = ssl.create_default_context(cafile=ca)
        self.acknowledged: dict[str, str] = {}  # name to UID
        self.longest_gap = 0.0
        self.done = threading.Event()

    def run(self) -> None:
        # A network namespace is entered by one thread alone.
        with open(f"/proc/{self.lab.hub.pid}/ns/net") as network:
            if ctypes.CDLL(None).setns(network.fileno(), 0):
                raise OSError("can't enter the lab's network")
        links = [http.client.HTTPSConnection(master, 6443, context=self.tls, timeout=3) for master in self.masters]
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        last, prefix = time.monotonic(), f"w{int(time.time())}"
        for number in range(MOST_WRITES):
            if self.done.wait(0.2):
                return
            try:
                links[0].request("POST", CONFIG_MAPS, json.dumps({"metadata": {"name": f"{prefix}-{number}"}}), headers)
                answer = links[0].getresponse()
                status, body = answer.status, answer.read()
            except (OSError, http.client.HTTPException):
                status, body = 0, b""
            if status == 201:
                self.acknowledged[f"{prefix}-{number}"] = json.loads(body)["metadata"]["uid"]
                self.longest_gap, last = max(self.longest_gap, time.monotonic() - last), time.monotonic()
            else:
                links[0].close()
                links.append(links.pop(0))

    def take_gap(self) -> float:
        """The longest time between two acknowledged writes since this was last asked."""
        gap, self.longest_gap = self.longest_gap, 0.0
        return gap


def processes(node: Node) -> Counter[str]:
    """How many of each component run on a node, read from its own /proc."""
    found: Counter[str] = Counter()
    try:
        proc = f"/proc/{node.init.pid}/root/proc"
        # Early in its boot a node still has this machine's /proc, which shows every node.
        if os.path.samefile(proc, "/proc"):
            return found
        pids = [name for name in os.listdir(proc) if name.isdigit()]
    except OSError:
        return found
    states = {}
    for pid in pids:
        try:
            name, rest = Path(f"{proc}/{pid}/stat").read_text().split("(", 1)[1].rsplit(") ", 1)
        except (OSError, IndexError):
            continue
        states[pid] = (name, *rest.split()[:2])
    for name, state, parent in states.values():
        # Between fork and exec a child bears its parent's name.
        if name in COMPONENTS and state != "Z" and states.get(parent, [""])[0] != name:
            found[name] += 1
    return found


class Census(threading.Thread):
    """Notes any moment at which a node ran a component twice, or fewer than two etcd members ran."""

    def __init__(self, nodes: list[Node]) -> None:
        super().__init__(daemon=True)
        self.nodes = nodes
        self.faults: set[str] = set()
        self.done = threading.Event()

    def run(self) -> None:
        while not self.done.wait(0.5):
            counts = {node.name: processes(node) for node in self.nodes}
            self.faults |= {
                f"{node} ran {name} twice" for node, seen in counts.items() for name in seen if seen[name] > 1
            }
            if sum(seen["etcd"] for seen in counts.values()) < 2:
                self.faults.add("fewer than two etcd members ran")
