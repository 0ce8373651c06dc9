"""A cluster's file on a real guest, through the doubles of Proxmox: `cluster`, `patch` and `destroy`."""

import shutil

from guests.cluster_settings import cluster_parameters
from guests.network import GATEWAY, SUBNET
from guests.proxmox import CONTROL_PLANE, ProxmoxHost
from harness.commands import DOUBLES
from harness.kflow import Kflow
from harness.ssh import login_key
from parts.image import DISK

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
# After the reboot they would wait out their former selves' leases, which last ten minutes in the lab.
UNELECTED = {"args": {"leader-elect": "false"}}


def test_life_guests(kflow: Kflow, proxmox: ProxmoxHost) -> None:
    """The file builds a cluster of one VM, `patch` reboots it, and `destroy` leaves only the foreign VM."""
    given, before = cluster_parameters(proxmox.network), proxmox.state()
    kubeadm = dict(given["kubeadm_overrides"])
    plane = {"role": "control-plane", "count": 1, "first_address": "192.0.2.180", "first_vmid": CONTROL_PLANE}
    site = {"nodes": [proxmox.address], "ssh_key": login_key(), "vm_user": "debian", "work_dir": proxmox.work_dir}
    cluster = {
        "name": "lab",
        "kubernetes": given["kubernetes_version"],
        "proxmox": site | {"image": DISK},
        "network": {"subnet": SUBNET, "gateway": GATEWAY, "pods": given["pod_cidr"], "services": given["service_cidr"]},
        "pools": {"cp": plane | {"memory_mb": 2560, "disk_gb": 10}},
        "controller_manager": UNELECTED,
        "scheduler": UNELECTED,
        "kubelet": kubeadm.pop("KubeletConfiguration"),
        "kubeadm": kubeadm,
        "patches": given["kubeadm_patches"],
        "sources": given["sources"],
    }
    built = kflow.run("cluster", *kflow.without_undo(), cluster=cluster)
    assert "A workload answered through a Service across lab-cp-1" in built.text

    # The lab's package cri-tools is empty, and the recipes reach etcd through crictl.
    shutil.copy(DOUBLES / "crictl-over-ctr", proxmox.network.www / "crictl")
    crictl = "/usr/local/bin/crictl"
    proxmox.guest_sh(CONTROL_PLANE, f"curl -fsS -o {crictl} {proxmox.network.web}/crictl && chmod 755 {crictl}")
    first_boot = proxmox.guest_sh(CONTROL_PLANE, BOOT_ID)
    kflow.run("patch", *kflow.without_undo(), cluster=cluster, reboot="always")
    assert proxmox.guest_sh(CONTROL_PLANE, BOOT_ID) != first_boot, "the node has rebooted, and is Ready again"

    kflow.run("destroy", "--approve", "approve", cluster=cluster)
    assert proxmox.state() == before, "the host is as it was, with its foreign VM"
