"""recipes/kubeadm-cluster.kf, unmodified, on real guests."""

from collections.abc import Callable

import pytest

from guests.cluster import assert_cluster_of
from guests.cluster_settings import cluster_parameters
from guests.guest import Guest, write_inventory
from guests.network import Network
from harness.kflow import Kflow

RECIPE = "kubeadm-cluster"
STATE = (
    "uname -n; cat /etc/hosts /etc/apt/sources.list.d/*; sysctl net.ipv4.ip_forward; apt-mark showhold; "
    "ls /usr/bin/kube* /usr/bin/containerd /etc/kubernetes/*.conf /etc/kubernetes/pki/* /var/lib/etcd/* 2>/dev/null || true; "
    "pgrep -l 'kube|etcd|containerd' || true"
)


def test_kubeadm_cluster(
    kflow: Kflow, network: Network, new_guest: Callable[..., Guest], pytestconfig: pytest.Config
) -> None:
    """A control plane and a worker: a dry run, a workload, a second run, and rollback."""
    option = pytestconfig.getoption
    planes = [new_guest(f"cp{n + 1}", 11 + n, cores=2) for n in range(option("control_planes"))]
    count = 1 if option("workers") is None else option("workers")
    workers = [new_guest(f"node{n + 1}", 21 + n, memory_mb=1536) for n in range(count)]
    guests = planes + workers
    write_inventory(kflow.folder, control_planes=planes, workers=workers)
    given = cluster_parameters(network) | {"virtual_ip": "192.0.2.100" if option("virtual_ip") or planes[1:] else ""}
    before = [guest.sh(STATE) for guest in guests]

    kflow.run(RECIPE, "--dry-run", **given)
    assert [guest.sh(STATE) for guest in guests] == before, "a dry run changes nothing"
    first = kflow.run(RECIPE, *kflow.without_undo(), **given)
    assert "A workload answered" in first.text
    assert_cluster_of({guest.name for guest in guests}, kflow.folder)
    assert kflow.run(RECIPE, *kflow.without_undo(), **given).changed_nothing(), "a second run changes nothing"

    kflow.roll_back(first.id)
    assert [guest.sh(STATE) for guest in guests] == before, "no package, key, data or process of the cluster is left"
