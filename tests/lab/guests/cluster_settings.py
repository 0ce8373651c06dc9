"""The cluster recipes' parameters for the lab: its own sources, and a Kubernetes that is cheap to emulate."""

from typing import Any

from guests.network import Network
from parts.programs import KUBERNETES_VERSIONS
from parts.registry import ETCD_TAG

VERSION = KUBERNETES_VERSIONS[-1]
KUBELET = {
    "localStorageCapacityIsolation": False,
    "eventRecordQPS": 1,
    "eventBurst": 1,
    # A watch must be in step within a second, or the pod's start backs off.
    "configMapAndSecretChangeDetectionStrategy": "Cache",
}
CONTROLLERS = (
    "bootstrapsigner,csrapproving,csrsigning,daemonset,deployment,endpointslice,namespace,nodeipam,nodelifecycle,"
    "replicaset,root-ca-cert-publisher,serviceaccount,tokencleaner"
)


def sources(network: Network) -> dict[str, Any]:
    return {
        "cloud_images": f"{network.web}/images",
        "apt": f"{network.web}/debian",
        "kubernetes_packages": f"{network.web}/kubernetes",
        "registries": {name: [network.registry] for name in ("registry.k8s.io", "docker.io", "quay.io")},
        "cilium_cli": f"{network.web}/cilium",
    }


def cluster_parameters(network: Network) -> dict[str, Any]:
    leases = {
        "leader-elect-lease-duration": "10m",
        "leader-elect-renew-deadline": "9m",
        "leader-elect-retry-period": "30s",
    }
    etcd = {"heartbeat-interval": "1000", "election-timeout": "10000", "unsafe-no-fsync": "true", "log-level": "error"}
    manager = leases | {"node-monitor-grace-period": "10m", "controllers": CONTROLLERS}
    overrides = {
        "ClusterConfiguration": {
            "encryptionAlgorithm": "ECDSA-P256",
            "etcd": {"local": {"imageTag": ETCD_TAG, "extraArgs": arguments(etcd)}},
            "apiServer": {"extraArgs": arguments({"enable-priority-and-fairness": "false", "watch-cache": "false"})},
            "controllerManager": {"extraArgs": arguments(manager)},
            "scheduler": {"extraArgs": arguments(leases)},
        },
        "KubeletConfiguration": KUBELET,
        "KubeProxyConfiguration": {"mode": "nftables"},
    }
    rare = {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 60}
    patches: dict[str, Any] = {"corednsdeployment": {"spec": {"replicas": 1}}}
    for name in ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"):
        probes = {"livenessProbe": rare, "startupProbe": rare | {"periodSeconds": 20}}
        if name != "kube-controller-manager":
            probes["readinessProbe"] = rare | {"periodSeconds": 20}
        patches[name] = {"spec": {"containers": [{"name": name, **probes}]}}
    return {
        "kubernetes_version": VERSION,
        "pod_cidr": "198.18.0.0/16",
        "service_cidr": "198.19.0.0/16",
        "sources": sources(network),
        "kubeadm_overrides": overrides,
        "kubeadm_patches": patches,
        # Less than the default, so that a wait in vain fails sooner.
        "patience": "6m",
    }


def arguments(values: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]
