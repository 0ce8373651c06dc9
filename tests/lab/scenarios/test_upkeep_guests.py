"""Looks after a cluster of real guests with the unmodified recipes."""

import shutil
from collections.abc import Callable

from guests.cluster_settings import cluster_parameters, sources
from guests.guest import Guest, write_inventory
from guests.network import Network
from harness.commands import DOUBLES
from harness.kflow import PAUSED, Kflow
from parts.programs import KUBERNETES_VERSIONS

OLD, NEW = KUBERNETES_VERSIONS
KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf"
VERSIONS = f"{KUBECTL} get nodes -o jsonpath='{{.items[*].status.nodeInfo.kubeletVersion}}'"
SERVED = "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -noout -serial"


def test_upkeep_guests(kflow: Kflow, network: Network, new_guest: Callable[..., Guest]) -> None:
    """Adds a worker, upgrades both nodes, removes the worker, and renews the certificates."""
    plane = new_guest("cp1", 11, cores=2)
    settings = cluster_parameters(network) | {"kubernetes_version": OLD}
    write_inventory(kflow.folder, control_planes=[plane], workers=[])
    kflow.run("kubeadm-cluster", *kflow.without_undo(), "--until", "cilium", exits=PAUSED, **settings)
    # A paused run would keep every other cluster recipe off the host.
    kflow("abandon", kflow.run_id)
    # The lab's package cri-tools is empty, and the recipes reach etcd through crictl.
    shutil.copy(DOUBLES / "crictl-over-ctr", network.www / "crictl")
    plane.sh(f"curl -fsS -o /usr/local/bin/crictl {network.web}/crictl && chmod 755 /usr/local/bin/crictl")
    known = {
        "cluster_id": plane.sh(f"{KUBECTL} get namespace kube-system -o jsonpath={{.metadata.uid}}"),
        "patience": "20m",
    }

    worker = new_guest("node1", 21, memory_mb=1536)
    write_inventory(kflow.folder, control_planes=[plane], workers=[worker])
    kflow.run(
        "add-node",
        *kflow.without_undo(),
        name=worker.name,
        kubernetes_version=OLD,
        sources=sources(network),
        **known,
    )
    assert plane.sh(VERSIONS) == f"v{OLD} v{OLD}", "a worker is added"

    timeouts = dict.fromkeys(("controlPlaneComponentHealthCheck", "etcdAPICall", "upgradeManifests"), "20m")
    # The health check's Job has 15 seconds, which no emulated guest can keep to.
    overrides = {
        "UpgradeConfiguration": {"timeouts": timeouts}
        | {part: {"ignorePreflightErrors": ["CreateJob"]} for part in ("plan", "apply")}
    }
    upgrade = {"kubernetes_version": NEW, "sources": sources(network), "kubeadm_overrides": overrides} | known
    kflow.run("upgrade", *kflow.without_undo(), **upgrade)
    assert plane.sh(VERSIONS) == f"v{NEW} v{NEW}" and f"v{NEW}" in plane.sh(f"{KUBECTL} get --raw /version"), (
        f"all runs {NEW}"
    )
    assert plane.holds("grep -q 'failureThreshold: 60' /etc/kubernetes/manifests/kube-apiserver.yaml"), (
        "the patches are kept"
    )
    assert len(list((kflow.folder / "etcd-backups").glob("*.db"))) == 1, "a snapshot was fetched first"
    assert "SchedulingDisabled" not in plane.sh(f"{KUBECTL} get nodes"), "no node is left cordoned"

    kflow.run("remove-node", *kflow.without_undo(), name=worker.name, **known)
    assert plane.sh(VERSIONS) == f"v{NEW}" and not worker.holds("test -e /etc/kubernetes/kubelet.conf"), (
        "the worker is removed"
    )
    worker.stop()

    before = plane.sh(SERVED)
    kflow.run("renew-certs", *kflow.without_undo(), **known)
    assert plane.sh(SERVED) != before, "a new certificate is served"
