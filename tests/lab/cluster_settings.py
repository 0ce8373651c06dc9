"""The cluster recipes' parameters for the lab: its own sources, and patience for very slow machines."""

from typing import Any

from network import REGISTRY, WEB
from programs import KUBERNETES_VERSIONS
from registry import ETCD_TAG

VERSION = KUBERNETES_VERSIONS[-1]
SOURCES = {
    "apt": f"{WEB}/debian",
    "kubernetes_packages": f"{WEB}/kubernetes",
    "registries": {"registry.k8s.io": [REGISTRY], "docker.io": [REGISTRY]},
    "cilium_cli": f"{WEB}/cilium",
}


def cluster_parameters() -> dict[str, Any]:
    waits = ("controlPlaneComponentHealthCheck", "kubeletHealthCheck", "tlsBootstrap", "discovery", "etcdAPICall")
    node = {
        "timeouts": dict.fromkeys(waits, "20m") | {"kubernetesAPICall": "5m"},
        "nodeRegistration": {"ignorePreflightErrors": ["NumCPU"]},
    }
    leases = arguments({"leader-elect-lease-duration": "10m", "leader-elect-renew-deadline": "9m", "leader-elect-retry-period": "30s"})
    overrides = {
        "InitConfiguration": node,
        "JoinConfiguration": node,
        "ClusterConfiguration": {
            "encryptionAlgorithm": "ECDSA-P256",
            "etcd": {"local": {"imageTag": ETCD_TAG, "extraArgs": arguments({"heartbeat-interval": "1000", "election-timeout": "10000"})}},
            "apiServer": {"extraArgs": arguments({"enable-priority-and-fairness": "false", "watch-cache": "false"})},
            "controllerManager": {"extraArgs": leases + arguments({"node-monitor-grace-period": "10m"})},
            "scheduler": {"extraArgs": leases},
        },
        "KubeletConfiguration": {"runtimeRequestTimeout": "10m"},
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
        "sources": SOURCES,
        "kubeadm_overrides": overrides,
        "kubeadm_patches": patches,
        "patience": "20m",
    }


def arguments(values: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]
