"""A kubeasz lab under test: runs the takeover on it, and says what must hold before, during and after."""

import json
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hold
import kubeasz
import witness
from nodes import PROJECT, Lab, Node, wait_for

RECIPE = PROJECT / "recipes/kubeasz-to-kubeadm.kf"
APPROVAL = ("--approve", "dns.e.replace_service")
STARTED = time.monotonic()
OBJECTS = "namespaces,nodes,services,deployments,daemonsets,serviceaccounts,configmaps,roles,rolebindings"
OBJECTS += ",clusterroles,clusterrolebindings"
FILES = """cd /; find etc/kubernetes etc/systemd var/lib/kube-proxy var/lib/kubelet var/lib/kubeasz-takeover \
    -name pods -prune -o -type l -printf '%p -> %l\\n' -o -type f -exec sha256sum {} + 2>/dev/null | sort"""


def say(text: str) -> None:
    print(f"[{time.monotonic() - STARTED:5.0f} s] {text}", flush=True)


def expect(holds: object, what: str, otherwise: object = "") -> None:
    if holds:
        say(f"passed: {what}")
    else:
        hold.hold(f"{what}\n{otherwise}")


def expect_same(before: Any, after: Any, what: str) -> None:
    rows = [set(map(str, side.items() if isinstance(side, dict) else side)) for side in (before, after)]
    expect(before == after, what, f"only before: {sorted(rows[0] - rows[1])}\nonly after: {sorted(rows[1] - rows[0])}")


@dataclass
class Ran:
    code: int
    text: str

    def events(self, name: str) -> list[dict[str, Any]]:
        parsed = [json.loads(line) for line in self.text.splitlines() if line.startswith('{"') and line.endswith("}")]
        return [event for event in parsed if event["event"] == name]

    def steps(self, status: str) -> list[str]:
        return [event["id"] for event in self.events("step_finished") if event["status"] == status]


class Trial:
    def __init__(self, name: str, **shape: Any) -> None:
        self.lab = Lab(name)
        hold.folder = self.lab.folder
        try:
            self.layout = kubeasz.build(self.lab, **shape)
        except BaseException:
            self.lab.stop()
            raise
        self.nodes = self.lab.nodes()
        self.sittings, self.run_id, self.recipe = 0, "", RECIPE
        self.writer: witness.Writer | None = None
        self.census = witness.Census(self.nodes)
        say(f"the cluster is up in {self.lab.folder}")

    def kubectl(self, words: str, stdin: str | None = None) -> str:
        return kubeasz.kubectl(self.nodes[0], words, stdin)

    def etcdctl(self, words: str) -> str:
        member = next(node for node in self.nodes if node.address in self.layout.etcd)
        tls = f"--cacert {kubeasz.SSL}/ca.pem --cert {kubeasz.SSL}/etcd.pem --key {kubeasz.SSL}/etcd-key.pem"
        return member.sh(f"etcdctl --endpoints https://{member.address}:2379 {tls} {words}")

    def start_witnesses(self) -> None:
        here = f"--namespace {witness.NAMESPACE}"
        self.kubectl(f"create namespace {witness.NAMESPACE}")
        self.kubectl(f"{here} create serviceaccount writer")
        self.kubectl(f"{here} create role writer --verb create --resource configmaps")
        self.kubectl(f"{here} create rolebinding writer --role writer --serviceaccount {witness.NAMESPACE}:writer")
        token = self.kubectl(f"{here} create token writer --duration 24h")
        writer = self.writer = witness.Writer(self.lab, list(self.layout.masters), self.layout.folder / "ca.pem", token)
        writer.start()
        self.census.start()
        wait_for("the first write", lambda: writer.acknowledged)
        wait_for("the namespace's account", lambda: self.kubectl(f"{here} get serviceaccount default"))
        writer.take_gap()

    def hear_witnesses(self, during: str) -> None:
        assert self.writer
        writes = self.writer.acknowledged
        count = len(writes)
        wait_for("the token from before to write again", lambda: len(writes) > count, 60)
        acknowledged = dict(writes)
        columns = "--no-headers -o custom-columns=:metadata.name,:metadata.uid"
        stored = dict(
            row.split() for row in self.kubectl(f"-n {witness.NAMESPACE} get configmaps {columns}").splitlines()
        )
        lost = [name for name, uid in acknowledged.items() if stored.get(name) != uid]
        expect(not lost, f"{during}: all {len(acknowledged)} acknowledged writes are there", lost)
        expect(
            not self.census.faults, f"{during}: no component ran twice, and two members always ran", self.census.faults
        )
        say(f"{during}: the longest gap between writes was {self.writer.take_gap():.1f} s")

    def identity(self) -> dict[str, str]:
        """The CA that is served, etcd's ids, and the UID of each object but the DNS Service."""
        members = json.loads(self.etcdctl("member list -w json"))
        found = {"cluster": str(members["header"]["cluster_id"])} | {
            m["name"]: str(m["ID"]) for m in members["members"]
        }
        found["CA"] = self.kubectl("get configmap kube-root-ca.crt -o jsonpath='{.data}'")
        columns = "--no-headers -o custom-columns=:kind,:metadata.namespace,:metadata.name,:metadata.uid"
        rows = [row.split() for row in self.kubectl(f"get {OBJECTS} -A {columns}").splitlines()]
        found |= {"/".join(row[:3]): row[3] for row in rows if row[1] != witness.NAMESPACE}
        return found | {"Service/kube-system/kube-dns": "replaced"}

    def bystander(self) -> str:
        return self.kubectl(
            "get pods -l k8s-app=bystander -o jsonpath='{.items[*].status.containerStatuses[*].containerID}'"
        )

    def files(self) -> list[str]:
        return [f"{node.name}: {row}" for node in self.nodes for row in node.sh(FILES).splitlines()]

    def units(self, node: Node) -> list[str]:
        names = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"]
        states = node.sh(f"systemctl is-active {' '.join(names)}", check=False).split()
        return [name for name, state in zip(names, states, strict=True) if state == "active"]

    def run_words(self, *more: object, **settings: object) -> list[object]:
        given = {
            "endpoint": "127.0.0.1:6443",
            "backup_to": str(self.lab.folder / "backup"),
            "sample_every": "3s",
            # These nodes have no cgroups for kubeadm to inspect.
            "upgrade_flags": ["--ignore-preflight-errors=SystemVerification"],
        } | settings
        (self.lab.folder / "vars.json").write_text(json.dumps(given))
        return ["run", RECIPE, "-i", self.lab.folder / "hosts", "--vars", self.lab.folder / "vars.json", *more]

    def kflow(self, *words: object, exits: int = 0, kill_when: Callable[[], object] | None = None) -> Ran:
        """Runs kflow to its end, or sends it SIGKILL as soon as `kill_when` holds."""
        if words[0] == "resume":
            words = ("resume", self.run_id, *words[1:])
        while (ran := self.sitting(words, kill_when)).code != (-9 if kill_when else exits):
            hold.hold(f"kflow {words[0]} ended with {ran.code} in sitting {self.sittings}\n{ran.text[-3000:]}")
            words = hold.again(words, self.run_id if words[0] == "run" else str(words[1]), self.recipe)
        return ran

    def sitting(self, words: Sequence[object], kill_when: Callable[[], object] | None) -> Ran:
        if words[0] == "run":
            self.recipe = Path(str(words[1]))
        self.sittings += 1
        log = self.lab.folder / f"kflow-{self.sittings}.log"
        with open(log, "w") as output:
            command = self.lab.kflow(*words, "--json")
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            if kill_when:
                wait_for("the moment to kill", lambda: process.poll() is not None or kill_when(), 3600, 0.1)
            else:
                process.wait(7200)
        finally:
            process.kill()
        ran = Ran(process.wait(), log.read_text())
        for event in ran.events("run_started"):
            self.run_id = event["run"]
        watches = [watch for event in ran.events("run_finished") for watch in event.get("watches", [])]
        say(f"kflow {words[0]} ended with {ran.code}")
        for watch in watches:
            if watch["failures"]:
                say("  {id} on {host} lost {failures} of {samples} samples; longest gap {longest_gap_ms} ms".format(**watch))
        return ran

    def close(self) -> None:
        self.census.done.set()
        if self.writer:
            self.writer.done.set()
        self.lab.stop()
