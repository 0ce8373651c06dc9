"""recipes/pve-3node.kf, unmodified, from an empty Proxmox host to a cluster of real guests and back."""

from typing import Any

import pytest

from guests.cluster import assert_cluster_of
from guests.cluster_settings import cluster_parameters
from guests.network import FAR_MIRRORS, GATEWAY, SUBNET, VLAN, Network
from guests.proxmox import CONTROL_PLANE, FIRST_WORKER, ProxmoxHost
from harness.commands import listens, write
from harness.kflow import PAUSED, Kflow, Ran
from harness.ssh import login_key
from parts.image import DISK

RECIPE = "pve-3node"
MTU = 1400


def parameters(proxmox: ProxmoxHost, workers: int) -> dict[str, Any]:
    return cluster_parameters(proxmox.network) | {
        "pve_host": proxmox.address,
        "ssh_key": login_key(),
        "network": SUBNET,
        "gateway": GATEWAY,
        "first_address": "192.0.2.180",
        "workers": workers,
        "memory_mb": 2560,
        "disk_gb": 10,
        "user": "debian",
        "work_dir": proxmox.work_dir,
        "image": DISK,
    }


def is_joining(proxmox: ProxmoxHost, ran: Ran) -> bool:
    # Looking into a guest is costly, so it waits until kflow has announced the command.
    if not any(event["summary"].startswith("run kubeadm join") for event in ran.named("applying")):
        return False
    return proxmox.guest_sh(FIRST_WORKER, "pgrep -f '^kubeadm join' || true") != ""


def assert_working_cluster(kflow: Kflow, proxmox: ProxmoxHost, ran: Ran, given: dict[str, Any]) -> None:
    names = ["k8s-cp", *(f"k8s-node{number + 1}" for number in range(given["workers"]))]
    answered = [found["text"] for found in ran.named("finding") if "A workload answered" in found["text"]]
    assert len(answered) == 1 and all(name in answered[0] for name in names), "a workload answers across the nodes"
    assert_cluster_of(set(names), kflow.folder)
    assert len(proxmox.calls("qm clone")) == len(names), "each VM was cloned once"
    assert kflow.run(RECIPE, *kflow.without_undo(), **given).changed_nothing(), "a second run changes nothing"


def test_three_nodes(kflow: Kflow, proxmox: ProxmoxHost, pytestconfig: pytest.Config) -> None:
    """A dry run, kills during a clone and a join, a workload, a second run, and rollback."""
    workers, until = pytestconfig.getoption("workers"), pytestconfig.getoption("until")
    given, before = parameters(proxmox, 2 if workers is None else workers), proxmox.state()
    kflow.run(RECIPE, "--dry-run", **given)
    assert proxmox.state() == before, "a dry run changes nothing"

    hanging = proxmox.folder / "faults/hanging"
    write(proxmox.folder / "faults/copy", "hang\n")
    first = kflow.run(RECIPE, *kflow.without_undo(), kill_when=lambda _: hanging.exists(), **given)
    hanging.unlink()
    if until:
        kflow.resume("--until", until, exits=PAUSED)
    else:
        if given["workers"]:
            kflow.resume(kill_when=lambda ran: is_joining(proxmox, ran))
        assert_working_cluster(kflow, proxmox, kflow.resume(), given)

    kflow.roll_back(first.id)
    assert proxmox.state() == before, "rollback leaves the host as it was, with its foreign VM"


@pytest.mark.behind_proxy
def test_vlan_proxy(kflow: Kflow, network: Network, proxmox: ProxmoxHost) -> None:
    """Two nodes on a VLAN with a smaller MTU, whose only way to the mirrors is an HTTP proxy with a password."""
    assert not listens(FAR_MIRRORS, 80), "the mirrors are out of direct reach"
    given = parameters(proxmox, workers=1) | {"vlan": VLAN, "mtu": MTU, "proxy": network.proxy}
    before = proxmox.state()
    first = kflow.run(RECIPE, *kflow.without_undo(), **given)

    for path in (f"images/{DISK}", "qemu-guest-agent_", "kubeadm_", "v2/kube-apiserver/blobs", "cilium-linux"):
        assert path in network.log("proxy"), "every kind of download went through the proxy"
    assert ":6443" not in network.log("proxy"), "and the cluster's own traffic did not"
    for vmid in (CONTROL_PLANE, FIRST_WORKER):
        assert proxmox.guest_sh(vmid, "cat /sys/class/net/eth0/mtu") == str(MTU)
    assert_working_cluster(kflow, proxmox, first, given)

    # A finished run keeps no password.
    kflow("rollback", first.id, "--vars", "vars.json")
    assert proxmox.state() == before, "rollback leaves the host as it was, with its foreign VM"
    password = network.proxy.partition("@")[0].rpartition(":")[2].encode()
    records = [*kflow.folder.glob("kflow-*.log"), *kflow.folder.glob("state/**/*"), *proxmox.folder.glob("kflow/**/*")]
    assert [path for path in records if path.is_file() and password in path.read_bytes()] == []
