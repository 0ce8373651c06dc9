"""A cluster of plain processes that is known only by its file, with two Kubernetes versions to run."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from harness.commands import run, write
from harness.kflow import Ran
from parts.programs import KUBERNETES_VERSIONS, kubernetes
from planes import kubeadm_layout as layout
from planes.cluster import Cluster
from planes.nodes import KUBERNETES_PROGRAMS, POD_CIDR, SERVICE_CIDR, Lab, Node

OLD, NEW = KUBERNETES_VERSIONS
LEASE = {"leader-elect-lease-duration": "30s", "leader-elect-renew-deadline": "25s", "leader-elect-retry-period": "3s"}
# These nodes have no kernel of their own for kubeadm to inspect, and pull no image for its test Job.
UNCHECKED = {"ignorePreflightErrors": ["SystemVerification", "CreateJob"]}


def publish_release(lab: Lab, version: str) -> None:
    """Adds a version's images to the registry, and serves its programs as dl.k8s.io/release does."""
    programs = lab.shared / version
    programs.mkdir()
    for name in KUBERNETES_PROGRAMS:
        if (kubernetes(version) / name).stat().st_dev == programs.stat().st_dev:
            os.link(kubernetes(version) / name, programs / name)
        else:
            shutil.copy(kubernetes(version) / name, programs)
    registry = json.loads((lab.shared / "registry.json").read_text())
    for image in run(programs / "kubeadm", "config", "images", "list", "--kubernetes-version", version).split():
        name = image.rsplit("/", 1)[1].split(":")[0]
        own = {"files": {f"/usr/local/bin/{name}": f"/lab/{version}/{name}"}, "entrypoint": [f"/usr/local/bin/{name}"]}
        registry[image] = own if name.startswith("kube-") else next(v for k, v in registry.items() if f"/{name}:" in k)
    (lab.shared / "registry.json").write_text(json.dumps(registry))
    commands = {name: f"/lab/{version}/{name}" for name in ("kubeadm", "kubectl")}
    for name, command in (
        commands | {"kubelet": f"env KUBELET_DOUBLE_VERSION=v{version} /lab/doubles/kubelet"}
    ).items():
        text, path = f'#!/bin/sh\nexec {command} "$@"\n', lab.shared / f"release/v{version}/bin/linux/amd64/{name}"
        write(path, text)
        write(Path(f"{path}.sha256"), hashlib.sha256(text.encode()).hexdigest())


def pool(nodes: list[Node], **more: object) -> dict[str, Any]:
    listed = {"machines": [node.address for node in nodes], "names": [node.name for node in nodes]}
    return listed | {"prepared": True, "binaries": "file:///lab/release"} | more


class Described(Cluster):
    """`file` is the description, which a scenario edits between runs."""

    def describe(self, first: Node) -> None:
        etcd = run(self.lab.shared / "bin/etcd", "--version").split()[2]
        unchecked = {"skipPhases": ["preflight"]}
        self.file: dict[str, Any] = {
            "name": "lab",
            "kubernetes": self.lab.version[1:],
            "endpoint": layout.VIRTUAL_IP,
            "network": {"pods": POD_CIDR, "services": SERVICE_CIDR},
            "network_plugin": "other",
            "kube_proxy": False,
            "pools": {"cp": pool([first], role="control-plane")},
            "etcd": {"args": {"heartbeat-interval": "250", "election-timeout": "2500"}},
            "controller_manager": {"args": LEASE | {"flex-volume-plugin-dir": "/var/lib/volume-plugins"}},
            "scheduler": {"args": LEASE},
            # The lab's CoreDNS is older than kubeadm's Corefile.
            "patches": {"corednsdeployment": {"spec": {"replicas": 0}}},
            "kubeadm": {
                "ClusterConfiguration": {
                    "encryptionAlgorithm": "ECDSA-P256",
                    "etcd": {"local": {"imageTag": f"{etcd}-0"}},
                },
                "InitConfiguration": unchecked,
                "JoinConfiguration": unchecked,
                "UpgradeConfiguration": dict.fromkeys(("plan", "apply", "node"), UNCHECKED),
            },
            "health": {"test_image": "", "patience": "3m", "restart_within": "2m"},
        }

    def run(self, recipe: str, *words: str, **settings: Any) -> Ran:
        return self.kflow.run(recipe, *words, cluster=self.file, **settings)

    def apply(self, *words: str) -> Ran:
        """Brings the cluster in line. Then a run that knows nothing of the earlier ones must find nothing to do."""
        ran = self.run("cluster", *words)
        self.assert_in_line()
        return ran

    def assert_in_line(self) -> None:
        shutil.rmtree(self.lab.folder / "state")
        again = self.run("cluster")
        assert again.changed_nothing() and "To do" not in again.text, "a run from an empty state folder changes nothing"

    def refuses(self, recipe: str, message: str, *words: str, **parameters: Any) -> None:
        super().refuses(recipe, message, *words, **{"cluster": self.file} | parameters)
