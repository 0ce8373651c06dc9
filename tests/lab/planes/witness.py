"""Observers that owe nothing to kflow: a client that keeps writing, and a count of each node's processes."""

import http.client
import json
import os
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Self

from harness.commands import say, wait_for
from harness.namespace import join_network
from planes.nodes import Lab, Node

NAMESPACE = "writes"
CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
# As the kernel shortens them.
COMPONENTS = ("etcd", "kube-apiserver", "kube-controller", "kube-scheduler", "kube-proxy")
MOST_WRITES = 100_000


class Witness(threading.Thread):
    """Watches for the length of a `with` block."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.done = threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.join()


def make_account(kubectl: Callable[[str], str]) -> str:
    """Returns the token of a new account that may create ConfigMaps."""
    here = f"--namespace {NAMESPACE}"
    kubectl(f"create namespace {NAMESPACE}")
    kubectl(f"{here} create serviceaccount writer")
    kubectl(f"{here} create role writer --verb create --resource configmaps")
    kubectl(f"{here} create rolebinding writer --role writer --serviceaccount {NAMESPACE}:writer")
    wait_for("the namespace's own account", lambda: kubectl(f"{here} get serviceaccount default"))
    return kubectl(f"{here} create token writer --duration 24h")


class Writer(Witness):
    """Creates five ConfigMaps a second with a service-account token, and moves to the next master when one fails."""

    def __init__(self, lab: Lab, masters: list[str], ca: Path, kubectl: Callable[[str], str]) -> None:
        super().__init__()
        self.lab, self.masters, self.kubectl = lab, masters, kubectl
        self.token = make_account(kubectl)
        self.tls = ssl.create_default_context(cafile=ca)
        self.acknowledged: dict[str, str] = {}  # name to UID
        self.longest_gap = 0.0

    def run(self) -> None:
        with open(f"/proc/{self.lab.hub.pid}/ns/net") as network:
            join_network(network.fileno())
        links = [http.client.HTTPSConnection(master, 6443, context=self.tls, timeout=3) for master in self.masters]
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        last = 0.0
        for number in range(MOST_WRITES):
            if self.done.wait(0.2):
                return
            try:
                links[0].request("POST", CONFIG_MAPS, json.dumps({"metadata": {"name": f"write-{number}"}}), headers)
                answer = links[0].getresponse()
                status, body = answer.status, answer.read()
            except (OSError, http.client.HTTPException):
                status, body = 0, b""
            if status == 201:
                self.acknowledged[f"write-{number}"] = json.loads(body)["metadata"]["uid"]
                now = time.monotonic()
                self.longest_gap, last = max(self.longest_gap, now - (last or now)), now
            else:
                links[0].close()
                links.append(links.pop(0))

    def wait_for_a_write(self) -> None:
        count = len(self.acknowledged)
        wait_for("the client to write", lambda: len(self.acknowledged) > count, 60, 0.2)

    def assert_nothing_lost(self, during: str) -> None:
        self.wait_for_a_write()
        acknowledged = set(self.acknowledged.copy().items())
        columns = "--no-headers -o custom-columns=:metadata.name,:metadata.uid"
        stored = {tuple(row.split()) for row in self.kubectl(f"-n {NAMESPACE} get configmaps {columns}").splitlines()}
        assert acknowledged - stored == set(), f"{during}: no acknowledged write is lost"
        say(f"{during}: all {len(acknowledged)} writes are there, with a longest gap of {self.longest_gap:.1f} s")
        self.longest_gap = 0.0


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


class Census(Witness):
    """Notes any moment at which a node ran a component twice, or fewer than two etcd members ran."""

    def __init__(self, nodes: list[Node]) -> None:
        super().__init__()
        self.nodes = nodes
        self.faults: set[str] = set()

    def run(self) -> None:
        while not self.done.wait(0.5):
            counts = {node.name: processes(node) for node in self.nodes}
            self.faults |= {
                f"{node} ran {name} twice" for node, seen in counts.items() for name in seen if seen[name] > 1
            }
            if sum(seen["etcd"] for seen in counts.values()) < 2:
                self.faults.add("fewer than two etcd members ran")
