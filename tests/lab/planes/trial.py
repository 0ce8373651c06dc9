"""A kubeasz lab under test: runs the takeover on it, and says what must hold before, during and after."""

import json
from contextlib import ExitStack
from typing import Any

from harness.commands import PROJECT, say
from harness.kflow import Kflow, Ran
from planes import kubeasz, witness
from planes.nodes import Lab, Node

RECIPE = "kubeasz-to-kubeadm"
APPROVAL = ("--approve", "dns.e.replace_service")
OBJECTS = "namespaces,nodes,services,deployments,daemonsets,serviceaccounts,configmaps,roles,rolebindings"
OBJECTS += ",clusterroles,clusterrolebindings"
FILES = """cd /; find etc/kubernetes etc/systemd var/lib/kube-proxy var/lib/kubelet var/lib/kubeasz-takeover usr/local/bin \
    -name pods -prune -o -type l -printf '%p -> %l\\n' -o -type f -exec sha256sum {} + 2>/dev/null | sort"""


class Trial(ExitStack):
    """Builds the cluster, in a `shape` that `kubeasz.build` takes. Its witnesses end with the `with` block."""

    def __init__(self, lab: Lab, kflow: Kflow, **shape: Any) -> None:
        super().__init__()
        self.lab, self.kflow = lab, kflow
        self.layout = kubeasz.build(lab, **shape)
        self.nodes = lab.nodes()
        say("the cluster is up")

    def kubectl(self, words: str, stdin: str = "") -> str:
        return kubeasz.kubectl(self.nodes[0], words, stdin)

    def etcdctl(self, words: str) -> str:
        member = next(node for node in self.nodes if node.address in self.layout.etcd)
        tls = f"--cacert {kubeasz.SSL}/ca.pem --cert {kubeasz.SSL}/etcd.pem --key {kubeasz.SSL}/etcd-key.pem"
        return member.sh(f"etcdctl --endpoints https://{member.address}:2379 {tls} {words}")

    def start_witnesses(self) -> None:
        masters, ca = list(self.layout.masters), self.layout.folder / "ca.pem"
        self.writer = self.enter_context(witness.Writer(self.lab, masters, ca, self.kubectl))
        self.census = self.enter_context(witness.Census(self.nodes))
        self.writer.wait_for_a_write()

    def hear_witnesses(self, during: str) -> None:
        self.writer.assert_nothing_lost(during)
        assert self.census.faults == set(), f"{during}: no component ran twice, and two members always ran"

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

    def cordoned(self) -> list[str]:
        return self.kubectl("get nodes --field-selector spec.unschedulable=true -o jsonpath={..metadata.name}").split()

    def with_file(self, recipe: str, *words: str) -> Ran:
        """Runs a recipe with the cluster's file that the takeover wrote, and nothing else."""
        return self.kflow("run", str(PROJECT / f"recipes/{recipe}.kf"), "--vars", "cluster.toml", *words)

    def assert_file_agrees(self) -> None:
        ran = self.with_file("cluster", "--dry-run")
        assert ran.changed_nothing() and "To do" not in ran.text, "the cluster's file shows no difference"

    def files(self) -> list[str]:
        return [f"{node.name}: {row}" for node in self.nodes for row in node.sh(FILES).splitlines()]

    def units(self, node: Node) -> list[str]:
        names = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"]
        states = node.sh(f"systemctl is-active {' '.join(names)}", check=False).split()
        return [name for name, state in zip(names, states, strict=True) if state == "active"]

    def take_over(self, *words: str, **settings: Any) -> Ran:
        given = {
            "endpoint": "127.0.0.1:6443",
            "backup_to": self.lab.folder / "backup",
            "sample_every": "3s",
            # These nodes have no cgroups for kubeadm to inspect.
            "upgrade_flags": ["--ignore-preflight-errors=SystemVerification"],
        }
        return self.kflow.run(RECIPE, *words, **given | settings)
