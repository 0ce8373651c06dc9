"""std/k8s/kube and std/k8s/helm on a real API server, with the real kubectl and Helm. No node runs, so it is quick."""

import json
import os
import secrets
import tarfile
from pathlib import Path
from typing import Any

import pytest

from guests.network import GATEWAY, Network
from harness.commands import run, wait_for, write
from harness.kflow import FAILED, Kflow, Ran
from parts.programs import KUBERNETES_VERSIONS, conda, etcd, kubernetes

HELM_VERSION = "4.2.0"
SERVER = (
    f"--etcd-servers=http://127.0.0.1:2379 --cert-dir=. --advertise-address={GATEWAY} --token-auth-file=tokens.csv "
    "--service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key "
    "--service-account-issuer=lab --service-cluster-ip-range=198.19.0.0/16 --disable-admission-plugins=ServiceAccount"
)


@pytest.fixture(scope="module")
def helm() -> Path:
    return conda("helm", f"kubernetes-helm={HELM_VERSION}") / "helm"


@pytest.fixture(autouse=True)
def api_server(network: Network, kflow: Kflow, monkeypatch: pytest.MonkeyPatch) -> None:
    folder, programs, token = network.folder, kubernetes(KUBERNETES_VERSIONS[-1]), secrets.token_hex()
    monkeypatch.setenv("PATH", f"{folder}/bin:{programs}", prepend=":")
    for variable in ("KUBECONFIG", "KUBECACHEDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(folder / variable.lower()))
    run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    write(folder / "tokens.csv", f"{token},admin,admin,system:masters\n")
    network.site.start(folder / "etcd.log", etcd() / "etcd")
    network.site.start(folder / "kube-apiserver.log", programs / "kube-apiserver", *SERVER.split())
    kubectl(f"config set-cluster lab --server=https://{GATEWAY}:6443 --certificate-authority={folder}/apiserver.crt")
    kubectl(f"config set-credentials admin --token={token}")
    kubectl("config set-context lab --cluster=lab --user=admin")
    kubectl("config use-context lab")
    wait_for("the API server", lambda: exists("namespace default"))


def kubectl(words: str, stdin: object = None) -> str:
    return run("kubectl", *words.split(), stdin=json.dumps(stdin))


def exists(words: str) -> bool:
    return kubectl(f"get {words} --ignore-not-found -o name") != ""


def run_lines(kflow: Kflow, lines: str, exits: int = 0) -> Ran:
    """Runs a few recipe lines on this machine, in which `CONFIG` stands for the kubeconfig argument."""
    lines = lines.replace("CONFIG", f'kubeconfig: "{os.environ["KUBECONFIG"]}"')
    write(kflow.folder / "recipe.kf", f"use std/k8s/helm\nuse std/k8s/kube\n{lines}\n")
    return kflow.run(kflow.folder / "recipe.kf", exits=exits)


def resource(kind: str, name: str, api: str = "v1", **body: object) -> dict[str, Any]:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "labels": {"app": name}}} | body


def colour(name: str) -> str:
    return kubectl(f"get configmap {name} -o jsonpath={{.data.colour}}")


def test_apply(kflow: Kflow) -> None:
    """`kube.apply` changes things once, and its rollback restores or deletes them."""
    kubectl("apply -f -", resource("ConfigMap", "old", data={"colour": "red"}))
    documents = [json.dumps(resource("ConfigMap", name, data={"colour": "blue"})) for name in ("old", "new")]
    call = "call kube.apply(CONFIG, manifest: '" + "' + \"\\n---\\n\" + '".join(documents) + "')"
    applied = run_lines(kflow, call)
    assert (colour("old"), colour("new")) == ("blue", "blue") and run_lines(kflow, call).changed_nothing(), (
        "apply changes things once"
    )
    kflow.roll_back(applied.id)
    assert colour("old") == "red" and not exists("configmap new"), (
        "its rollback restores one object and deletes the other"
    )


def test_drain(kflow: Kflow) -> None:
    """The waits, and a drain with and without a disruption budget."""
    kubectl("create -f -", resource("Node", "n1"))
    spec = {"nodeName": "n1", "terminationGracePeriodSeconds": 0, "containers": [{"name": "web", "image": "web"}]}
    pod = resource("Pod", "web", spec=spec)
    pod["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
    ]
    kubectl("create -f -", pod)
    waiting = 'call kube.wait(CONFIG, object: "pod/web", condition: "Ready", within: 1s)'
    assert "did not become Ready" in run_lines(kflow, waiting, exits=FAILED).text, (
        "wait fails on a pod that is not ready"
    )
    ready = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    kubectl("patch pod web --subresource=status --type=merge --patch-file=/dev/stdin", ready)
    run_lines(kflow, waiting)
    nodes = run_lines(kflow, 'call kube.nodes_ready(CONFIG, names: ["n1", "n2"], within: 1s)', exits=FAILED)
    assert "n2: not registered" in nodes.text, "nodes_ready names a missing node"

    def cordoned() -> bool:
        return kubectl("get node n1 -o jsonpath={.spec.unschedulable}") == "true"

    kubectl("create poddisruptionbudget web --selector=app=web --min-available=1")
    budget = {"status": {"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1}}
    kubectl("patch poddisruptionbudget web --subresource=status --type=merge --patch-file=/dev/stdin", budget)
    drain = 'stage work {{\ncall kube.drain(CONFIG, node: "n1", through: local, within: 8s, until_stage_ends: {})\n}}'
    blocked = run_lines(kflow, drain.format("true"), exits=FAILED)
    assert "a disruption budget blocks the eviction of default/web" in blocked.text, "drain names the blocked pod"
    assert exists("pod web") and not cordoned(), "and uncordons the node"
    kubectl("delete poddisruptionbudget web")
    run_lines(kflow, drain.format("true"))
    assert not exists("pod web") and not cordoned(), "a drain evicts, and uncordons when its stage ends"
    run_lines(kflow, drain.format("false"))
    assert cordoned(), "or leaves the node cordoned when asked to"
    run_lines(kflow, 'call kube.uncordon(CONFIG, node: "n1", through: local)')
    assert not cordoned(), "uncordon opens it again"


def test_helm(kflow: Kflow, network: Network, helm: Path) -> None:
    """Installing Helm, and a release's install, second run, upgrade and rollbacks."""
    archive = network.www / f"helm-v{HELM_VERSION}-linux-amd64.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=0, dereference=True) as packed:
        packed.add(helm, "linux-amd64/helm")
    write(network.www / f"{archive.name}.sha256sum", run("sha256sum", archive.name, cwd=network.www) + "\n")
    run_lines(
        kflow, f'call helm.install(version: "{HELM_VERSION}", source: "{network.web}", prefix: "{network.folder}")'
    )
    write(network.folder / "paint/Chart.yaml", "apiVersion: v2\nname: paint\nversion: v1.0.0\n")
    paint = resource("ConfigMap", "paint", data={"colour": "{{ .Values.colour }}"})
    write(network.folder / "paint/templates/paint.yaml", json.dumps(paint))
    run("helm", "package", network.folder / "paint", "--destination", network.www)
    run("helm", "repo", "index", network.www)

    def release(value: str) -> Ran:
        return run_lines(
            kflow,
            f'call helm.repository(name: "lab", url: "{network.web}")\n'
            'call helm.release(CONFIG, name: "paint", chart: "lab/paint", version: "1.0.0", '
            f'values: #{{ colour: "{value}", coats: 2.0 }})',
        )

    installed = release("red")
    assert colour("paint") == "red" and release("red").changed_nothing(), "a release is installed once"
    upgraded = release("blue")
    assert colour("paint") == "blue", "new values upgrade it"
    kflow.roll_back(upgraded.id)
    assert colour("paint") == "red", "rollback returns to the former revision"
    kflow.roll_back(installed.id)
    assert not exists("configmap paint") and network.web not in run("helm", "repo", "list", "-o", "json"), (
        "and removes a new one"
    )
