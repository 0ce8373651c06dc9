"""One file takes a cluster of plain processes through its life: `cluster`, `import`, `etcd-backup` and `restore`."""

import json
import time

import pytest

from harness.commands import run, say, wait_for
from harness.kflow import FAILED, PAUSED, Kflow
from parts.programs import install
from planes import kubeadm_layout as layout
from planes import witness
from planes.cluster import MANIFESTS, PKI
from planes.described import NEW, Described, pool, publish_release
from planes.nodes import Lab, Node

POLICY = "/etc/kubernetes/audit/policy.yaml"
RESTORE = ("--approve", "approve")


@pytest.fixture
def described(old_version: None, lab: Lab, kflow: Kflow) -> Described:
    """One control plane, built from the file."""
    install("age")
    publish_release(lab, NEW)
    made = Described(lab, kflow)
    made.describe(made.new_machine())
    made.apply()
    assert made.node_names() == list(made.members()) == ["node1"], "one control plane is built"
    return made


def grow_to_three(cluster: Described) -> None:
    cluster.file["pools"]["cp"] = pool(
        [*cluster.planes(), cluster.new_machine(), cluster.new_machine()], role="control-plane"
    )
    cluster.apply()
    assert len(cluster.members()) == len(cluster.node_names()) == 3, "it has grown to three"


def add_worker(cluster: Described) -> Node:
    worker = cluster.new_machine()
    cluster.file["pools"]["work"] = pool([worker], labels={"tier": "big"}, taints=["gpu=true:PreferNoSchedule"])
    cluster.apply()
    marks = "-o 'jsonpath={.metadata.labels.tier} {.spec.taints[*].key}'"
    assert cluster.kubectl(f"get node {worker.name} {marks}") == "big gpu", "the worker has its label and taint"
    assert "control-plane" in cluster.kubectl(f"get node node1 {marks}"), "and the control planes are closed to pods"
    return worker


def flags(node: Node) -> str:
    return node.sh("pgrep -a -x kube-apiserver")


def change_settings(cluster: Described) -> None:
    policy = json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]})
    args = {"audit-log-maxage": "30", "audit-policy-file": POLICY}
    cluster.file |= {"api_server": {"args": args, "files": {POLICY: {"content": policy}}}, "kubelet": {"maxPods": 200}}
    assert cluster.run("cluster", "--dry-run").text.count("+[--audit-log-maxage=30]") >= 3, "a dry run has each diff"
    cluster.apply()
    assert all("--audit-log-maxage=30" in flags(node) for node in cluster.planes()), "every API server has the flag"
    assert all("maxPods: 200" in node.sh("cat /var/lib/kubelet/config.yaml") for node in cluster.lab.nodes())
    stored = cluster.kubectl("-n kube-system get configmaps kubeadm-config kubelet-config -o yaml")
    assert "audit-log-maxage" in stored and "maxPods: 200" in stored, "and so have kubeadm's ConfigMaps"


def try_a_bad_flag(cluster: Described) -> None:
    first, *others = cluster.planes()
    before = [flags(node) for node in others], first.sh(f"cat {MANIFESTS}/kube-apiserver.yaml")
    broken = cluster.file | {"health": cluster.file["health"] | {"restart_within": "20s"}}
    broken["api_server"] = cluster.file["api_server"] | {"args": {"no-such-flag": "1"}}
    ran = cluster.kflow.run("cluster", exits=FAILED, cluster=broken)
    assert f"kube-apiserver on {first.name} is not healthy with the new settings" in ran.text
    after = [flags(node) for node in others], first.sh(f"cat {MANIFESTS}/kube-apiserver.yaml")
    assert after == before and "--audit-log-maxage=30" in flags(first), "it is undone, and the others were not touched"
    cluster.assert_in_line()


def refusals(cluster: Described) -> None:
    cluster.refuses("cluster", "can't be changed", cluster=cluster.file | {"network": {"pods": "10.200.0.0/16"}})
    cluster.refuses("cluster", "these machines belong to lab", cluster=cluster.file | {"name": "other"})
    cluster.refuses("cluster", "maxPodz", cluster=cluster.file | {"kubelet": {"maxPodz": 1}})


def upgrade(cluster: Described, worker: Node) -> None:
    cluster.kubectl("create deployment guarded --image registry.k8s.io/pause:3.10")
    cluster.kubectl("create poddisruptionbudget guarded --selector app=guarded --min-available 1")
    wait_for("the pod", lambda: cluster.kubectl("rollout status deployment/guarded --timeout 20s"))
    cluster.file["kubernetes"] = NEW
    cluster.refuses("cluster", "the disruption budget default/guarded would block the eviction of default/guarded-")
    cluster.kubectl("delete poddisruptionbudget guarded")
    paused = cluster.run("cluster", exits=PAUSED).id
    cluster.refuses("remove-node", f"held by run {paused}", name=worker.name)
    cluster.kflow("resume", paused, "--approve", "approve.upgrade")
    versions = cluster.kubectl("get nodes -o jsonpath={.items[*].status.nodeInfo.kubeletVersion}").split()
    assert versions == [f"v{NEW}"] * 4 and f"v{NEW}" in cluster.kubectl("get --raw /version"), f"all runs {NEW}"
    assert "SchedulingDisabled" not in cluster.kubectl("get nodes") and "maxPods: 200" in worker.sh(
        "cat /var/lib/kubelet/config.yaml"
    )
    assert len(list((cluster.lab.folder / "etcd-backups").iterdir())) == 1, "a bundle was saved first"
    cluster.assert_in_line()


def import_it(cluster: Described) -> None:
    cluster.kflow.run("import", ssh=cluster.planes()[0].address)
    started = time.monotonic()
    ran = cluster.kflow("run", "cluster", "--vars", "cluster.toml", "--dry-run")
    say(f"a dry run with nothing to change took {time.monotonic() - started:.1f} s")
    assert ran.changed_nothing() and "To do" not in ran.text, "the imported file shows no difference"


def test_changes(described: Described) -> None:
    """Builds, grows, changes settings, undoes a bad flag and upgrades while a client writes, and then imports."""
    with described.writes("the cluster's changes"):
        grow_to_three(described)
        worker = add_worker(described)
        change_settings(described)
        try_a_bad_flag(described)
        refusals(described)
        upgrade(described, worker)
    import_it(described)


def assert_restored(cluster: Described, token: str) -> None:
    assert cluster.kubectl("get configmaps -l when -o name") == "configmap/before", "it holds what the bundle held"
    holder = f"kubectl --server https://{layout.VIRTUAL_IP}:6443 --certificate-authority {PKI}/ca.crt --token {token}"
    cluster.planes()[0].sh(f"{holder} -n {witness.NAMESPACE} create configmap with-an-old-token")
    assert sorted(cluster.members()) == [node.name for node in cluster.planes()], "each control plane is a member"
    cluster.assert_in_line()


def test_restore(described: Described) -> None:
    """Encrypted bundles, one of them a timer's, are restored after all data is lost: on the same machines, then new."""
    cluster, key = described, described.lab.folder / "age.key"
    run("age-keygen", "-o", key)
    cluster.file["backup"] = {"every": "1m", "keep": 1, "encrypt_to": run("age-keygen", "-y", key)}
    token = witness.make_account(cluster.kubectl)
    cluster.kubectl(
        "create -f -",
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "before", "labels": {"when": "a"}}},
    )
    grow_to_three(cluster)
    old = cluster.planes()

    assert "restored into a scratch etcd" in cluster.run("etcd-backup", prove=True).text
    (bundle,) = (cluster.lab.folder / "etcd-backups").iterdir()
    assert bundle.read_bytes().startswith(b"age-encryption.org") and bundle.stat().st_mode & 0o077 == 0
    wait_for("no copy to be left on the node", lambda: old[0].sh("ls /var/lib/etcd") == "member", 20)
    wait_for("the timer", lambda: old[0].sh("ls /var/backups/kubernetes/*.age"), every=2)
    from_timer = cluster.lab.folder / "timed.age"
    from_timer.write_bytes(max(old[0].path("/var/backups/kubernetes").glob("*.age")).read_bytes())
    cluster.kubectl(
        "create -f -", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "after", "labels": {"when": "b"}}}
    )

    cluster.kubectl(f"cordon {old[2].name}")
    seen = cluster.kflow.run("doctor", exits=FAILED, cluster=cluster.file | {"kubernetes": NEW}, tour=True).text
    for text in (
        "no new pods go to node3",
        "the database has",
        "the newest of",
        "managed by kubeadm",
        "Kubernetes goes from",
    ):
        assert text in seen, "the doctor sees the cordon, etcd's size, the backups, kube-system and the file"

    damaged = cluster.lab.folder / "damaged.age"
    damaged.write_bytes(bundle.read_bytes()[:-100])
    cluster.refuses("restore", "is damaged", *RESTORE, bundle=damaged, key=key)
    cluster.refuses(
        "restore", "is a bundle of lab", *RESTORE, bundle=bundle, key=key, cluster=cluster.file | {"name": "other"}
    )

    for node in old:
        node.power_off()
        run("rm", "-r", node.path("/var/lib/etcd/member"))
        node.boot()
    cluster.run("restore", *RESTORE, bundle=bundle, key=key)
    assert_restored(cluster, token)

    new = [cluster.new_machine() for _ in old]
    for node in old:
        cluster.scrap(node)
    cluster.file["pools"]["cp"] = pool(new, role="control-plane")
    cluster.run("restore", *RESTORE, bundle=from_timer, key=key)
    assert_restored(cluster, token)
