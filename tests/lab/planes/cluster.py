"""A kubeadm cluster of plain processes under test: what a scenario asks of it, and does to it through the recipes."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.cache import cached
from harness.commands import DOUBLES, run, wait_for, write
from harness.kflow import FAILED, Kflow
from harness.ssh import login_key
from planes import kubeadm_layout as layout
from planes import witness
from planes.nodes import MOST_NODES, Lab, Node

MANIFESTS, PKI = "/etc/kubernetes/manifests", "/etc/kubernetes/pki"
ETCDCTL = f"etcdctl --cacert {PKI}/etcd/ca.crt --cert {PKI}/etcd/peer.crt --key {PKI}/etcd/peer.key"
JOINING = {"kubeadm_overrides": layout.JOIN_OVERRIDES, "patience": "3m"}
KEEPALIVED = {"virtual_ip": layout.VIRTUAL_IP}


class Cluster:
    def __init__(self, lab: Lab, kflow: Kflow) -> None:
        self.lab, self.kflow = lab, kflow

    def start_one_plane(self) -> None:
        layout.first_control_plane(self.lab)
        self.write_inventory()

    def start_three_planes(self) -> None:
        """Boots a saved cluster, which is built again when its sources change, and long before its certificates end."""
        here = Path(__file__).parent
        sources = [
            here / "nodes.py",
            here / "kubeadm_layout.py",
            DOUBLES / "kubelet",
            *sorted(DOUBLES.glob("node/*.py")),
        ]
        inputs = ([path.read_text() for path in sources], self.lab.version, login_key(), time.strftime("%Y-%m"))
        run("cp", "-a", *cached("three-planes", inputs, self.build_and_save).glob("[!.]*"), self.lab.folder)
        booted = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
        self.lab.start()
        # Until their holders are back, every status in the API is the saved one.
        leases = "get leases --all-namespaces -o jsonpath={.items[*].spec.renewTime}"
        wait_for("every lease to be renewed", lambda: min(self.kubectl(leases).split()) > booted, every=2)
        self.settle()
        self.write_inventory()

    def build_and_save(self, folder: Path) -> None:
        self.start_one_plane()
        for _ in range(2):
            self.add_control_plane()
        self.settle()
        for node in self.lab.nodes():
            node.power_off()
        run("mv", *(node.root for node in self.lab.nodes()), self.lab.folder / "known_hosts", folder)

    def planes(self) -> list[Node]:
        manifest = f"{MANIFESTS}/kube-controller-manager.yaml"
        return [node for node in self.lab.nodes() if node.init.pid and node.path(manifest).exists()]

    def write_inventory(self, **groups: list[Node]) -> None:
        """Unless it is given, the group `control_planes` has those that run."""
        lines = []
        for group, nodes in ({"control_planes": self.planes()} | groups).items():
            lines += [f"[{group}]", *(f"{node.name} ansible_host={node.address}" for node in nodes)]
        write(self.lab.folder / "hosts", "\n".join([*lines, ""]))

    def kubectl(self, words: str, stdin: object = None) -> str:
        return layout.kubectl(self.planes()[0], words, json.dumps(stdin))

    def etcdctl(self, words: str) -> str:
        return self.planes()[0].sh(f"{ETCDCTL} {words}")

    def id(self) -> str:
        return self.kubectl("get namespace kube-system -o jsonpath={.metadata.uid}")

    def members(self) -> dict[str, int]:
        listed = json.loads(self.etcdctl("member list -w json"))["members"]
        return {member["name"]: member["ID"] for member in listed if not member.get("isLearner")}

    def node_names(self) -> list[str]:
        return self.kubectl("get nodes -o jsonpath={.items[*].metadata.name}").split()

    def settle(self) -> None:
        wanted, ready = 4 * len(self.planes()), "-n kube-system wait pods --for condition=Ready --timeout 20s"
        wait_for("the static pods", lambda: len(self.kubectl(f"{ready} -l tier=control-plane").splitlines()) == wanted)
        wait_for("the other pods", lambda: self.kubectl(f"{ready} --all"))

    def new_machine(self, number: int | None = None) -> Node:
        free = set(range(1, MOST_NODES + 1)) - {node.number for node in self.lab.nodes()}
        return layout.machine(self.lab, number or min(free))

    def scrap(self, node: Node) -> None:
        node.power_off()
        shutil.rmtree(node.root)
        run("ssh-keygen", "-R", node.address, "-f", self.lab.folder / "known_hosts")

    def add_control_plane(self) -> Node:
        new = self.new_machine()
        self.write_inventory(control_planes=[*self.planes(), new])
        self.kflow.run("add-node", name=new.name, **JOINING, **KEEPALIVED)
        assert new.name in self.members() and new.name in self.node_names(), "it is added as a voting control plane"
        return new

    def remove_control_plane(self, node: Node) -> None:
        with self.writes("removing a control plane"):
            self.kflow.run("remove-node", name=node.name, cluster_id=self.id(), endpoint_type="keepalived")
        assert node.name not in [*self.members(), *self.node_names()], "its member and its Node are gone"
        self.scrap(node)

    def back_up(self) -> None:
        node = self.planes()[0]
        # Events and the API servers' leases expire by themselves.
        listing = "get /registry --prefix --keys-only | grep -v -e /events/ -e /masterleases/ | grep ."
        keys = self.etcdctl(listing).split()
        self.kflow.run("etcd-backup")
        (snapshot,) = (self.lab.folder / "etcd-backups").iterdir()
        assert snapshot.stat().st_mode & 0o077 == 0, "the snapshot is private"
        assert node.sh("ls /var/lib/etcd") == "member", "no copy is left on the node"
        shutil.copy(snapshot, node.path("/root/snapshot.db"))
        node.own(node.path("/root/snapshot.db"))
        url = "http://127.0.0.1:12379"
        restored = node.sh(f"""
            etcdutl snapshot restore /root/snapshot.db --data-dir /tmp/scratch >/dev/null
            timeout 120 etcd --data-dir /tmp/scratch --listen-client-urls {url} --advertise-client-urls {url} \
                --listen-peer-urls http://127.0.0.1:12380 >/dev/null 2>&1 &
            etcdctl --endpoints {url} --dial-timeout 60s --command-timeout 60s {listing}
            kill $!; wait; rm -r /tmp/scratch /root/snapshot.db""")
        assert restored.split() == keys, "the snapshot restores into a scratch etcd with the same keys"

    def refuses(self, recipe: str, message: str, *words: str, exits: int = FAILED, **parameters: Any) -> None:
        ran = self.kflow.run(recipe, *words, exits=exits, **parameters)
        assert message in ran.text and not ran.steps("changed"), f"{recipe} refuses before any change: {message}"

    @contextmanager
    def writes(self, during: str) -> Iterator[None]:
        """A client writes through the virtual IP meanwhile, and nothing that was acknowledged may be missing afterwards."""
        ca = self.planes()[0].path(f"{PKI}/ca.crt")
        with witness.Writer(self.lab, [layout.VIRTUAL_IP], ca, self.kubectl) as writer:
            writer.wait_for_a_write()
            yield
            writer.assert_nothing_lost(during)

    @contextmanager
    def without(self, component: str, nodes: list[Node]) -> Iterator[None]:
        for node in nodes:
            node.sh(f"mv {MANIFESTS}/{component}.yaml /root/")
        wait_for(f"{component} to stop", lambda: not any(node.sh(f"crictl ps -q --name {component}") for node in nodes))
        yield
        for node in nodes:
            node.sh(f"mv /root/{component}.yaml {MANIFESTS}/")
        self.settle()
