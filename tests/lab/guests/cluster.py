"""Looks at a cluster of guests from outside, with the kubeconfig that the recipe saved and the lab's own kubectl."""

import json
from pathlib import Path

from guests.cluster_settings import VERSION
from harness.commands import run
from parts.programs import kubernetes


def assert_cluster_of(names: set[str], folder: Path) -> None:
    kubeconfig = folder / "k8s.kubeconfig"
    assert kubeconfig.stat().st_mode & 0o777 == 0o600, "the kubeconfig is private"
    kubectl = [kubernetes(VERSION) / "kubectl", "--kubeconfig", kubeconfig, "--cache-dir", folder / "kubectl"]
    nodes = json.loads(run(*kubectl, "get", "nodes", "-o", "json"))["items"]
    ready = {
        node["metadata"]["name"]: (condition["status"] == "True")
        for node in nodes
        for condition in node["status"]["conditions"]
        if condition["type"] == "Ready"
    }
    assert ready == dict.fromkeys(names, True)
    assert len({node["status"]["nodeInfo"]["machineID"] for node in nodes}) == len(names), "the machine ids differ"
    assert "bootstrap-token" not in run(*kubectl, "get", "secrets", "-n", "kube-system"), "no token is left"
