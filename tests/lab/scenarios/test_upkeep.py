"""The doctor, and the recipes for backup, certificates and nodes, on a kubeadm cluster of plain processes."""

import json
import time
from pathlib import Path

from harness.commands import say, wait_for
from harness.kflow import FAILED, PAUSED, REFUSED
from planes import kubeadm_layout as layout
from planes.cluster import JOINING, KEEPALIVED, PKI, Cluster
from planes.nodes import Node


def test_build(one_plane: Cluster) -> None:
    """The last control plane stays, a second one is undone, and a cluster grows to three."""
    cluster, kflow = one_plane, one_plane.kflow
    cluster.refuses("remove-node", "last control plane", exits=REFUSED, name="node1", cluster_id=cluster.id())
    undone = cluster.add_control_plane()
    kflow.roll_back(kflow.run_id)
    assert len(cluster.members()) == len(cluster.node_names()) == 1, "undoing it leaves the first its quorum"
    cluster.scrap(undone)
    for _ in range(2):
        cluster.add_control_plane()
    assert kflow.run("add-node", name="node3", **JOINING, **KEEPALIVED).changed_nothing()


def test_failed_join(cluster: Cluster) -> None:
    """A join that fails leaves no etcd member behind."""
    new, before = cluster.new_machine(), cluster.members()
    new.sh("systemctl stop kubelet && rm /usr/local/bin/kubelet && ln -s /bin/false /usr/local/bin/kubelet")
    cluster.write_inventory(control_planes=[*cluster.planes(), new])
    impatient = layout.JOIN_OVERRIDES["JoinConfiguration"] | {
        "timeouts": {"etcdAPICall": "15s", "kubeletHealthCheck": "15s"}
    }
    cluster.kflow.run("add-node", exits=FAILED, name=new.name, kubeadm_overrides={"JoinConfiguration": impatient})
    listed = cluster.etcdctl("member list").splitlines()
    assert cluster.members() == before and len(listed) == len(before), "a join that fails leaves no etcd member behind"


def test_backup(cluster: Cluster) -> None:
    """A snapshot is fetched, and restores into a scratch etcd."""
    cluster.back_up()


def diagnosis(cluster: Cluster, exits: int, **parameters: object) -> list[str]:
    ran = cluster.kflow.run("doctor", exits=exits, inventory="kubeconfig" not in parameters, **parameters)
    assert not ran.steps("failed") and not ran.steps("changed"), "the doctor goes through every check"
    findings = [found for event in ran.named("run_finished") for found in event["findings"]]
    return [
        f"{f['level']} {f['fields']['component']} {f['fields']['state']}: {f['text']}"
        for f in findings
        if f["level"] != "info"
    ]


def finds(rows: list[str], start: str, words: str = "") -> None:
    assert any(row.startswith(start) and words in row for row in rows), f"it finds: {start} {words}"


def test_doctor(cluster: Cluster) -> None:
    """The doctor on a healthy cluster, and with stopped schedulers, lost members, a crashing CoreDNS and no rights."""
    cluster.settle()
    first, second, third = cluster.planes()
    known = {"cluster_id": cluster.id(), "endpoint_type": "keepalived"}
    admin = str(first.path("/etc/kubernetes/admin.conf"))
    assert diagnosis(cluster, 0) + diagnosis(cluster, 0, kubeconfig=admin) == [], (
        "it is quiet on a healthy cluster, over SSH and locally"
    )
    with cluster.without("kube-scheduler", cluster.planes()):
        time.sleep(60)
        rows = diagnosis(cluster, FAILED, kubeconfig=admin)
        finds(rows, "fail kube-scheduler missing", "Pending")
        finds(rows, "fail kube-scheduler unhealthy", "lease")
    with cluster.without("etcd", [third]):
        finds(diagnosis(cluster, FAILED), "fail etcd unhealthy", f"member {third.name} is unhealthy")
        cluster.write_inventory(control_planes=[first, second])
        cluster.refuses("remove-node", "would have no quorum", name=second.name, **known)
    with cluster.without("etcd", [second, third]):
        finds(diagnosis(cluster, FAILED), "fail etcd unhealthy", "no quorum")
        cluster.refuses("remove-node", "has no quorum", name=second.name, dead=True, **known)
        cluster.refuses("replace-control-plane", "has no quorum", old=second.name, new=second.name, dead=True, **known)
    cluster.write_inventory()

    corefile = cluster.kubectl("-n kube-system get configmap coredns -o jsonpath={.data.Corefile}")
    layout.set_corefile(first, ".:53 {\n nonsense\n}\n")
    wait_for(
        "CoreDNS to crash",
        lambda: cluster.kubectl("-n kube-system get pods -l k8s-app=kube-dns").count("CrashLoop") == 2,
    )
    finds(diagnosis(cluster, FAILED), "fail coredns unhealthy")
    layout.set_corefile(first, corefile)
    cluster.settle()

    nobody = cluster.lab.folder / "nobody.conf"
    nobody.write_text(first.sh("kubeadm kubeconfig user --client-name nobody"))
    finds(diagnosis(cluster, 0, kubeconfig=str(nobody)), "warn nodes forbidden")

    astray = cluster.lab.folder / "astray.conf"
    astray.write_text(Path(admin).read_text().replace(":6443", ":6444"))
    finds(diagnosis(cluster, FAILED, kubeconfig=str(astray)), "fail kube-apiserver unreachable")


def test_refusals(cluster: Cluster) -> None:
    """What upgrade, renewal and removal refuse, and a run with nothing to upgrade.

    `upgrade.kf` installs packages, so no real upgrade runs here.
    """
    major, minor, patch = cluster.lab.version[1:].split(".")
    running, known = f"{major}.{minor}.{patch}", {"cluster_id": cluster.id()}
    cluster.refuses(
        "upgrade", "no minor version can be skipped", kubernetes_version=f"{major}.{int(minor) + 2}.0", **known
    )
    cluster.refuses("upgrade", "can't be downgraded", kubernetes_version=f"{major}.{int(minor) - 1}.0", **known)
    cluster.refuses("upgrade", "wrong cluster", kubernetes_version=running, cluster_id="another")
    cluster.refuses("renew-certs", "wrong cluster", cluster_id="another")
    cluster.refuses(
        "remove-node", "wrong cluster", name=cluster.planes()[-1].name, cluster_id="another", endpoint_type="keepalived"
    )

    for node in cluster.planes():
        node.write(f"/root/packages/v{major}.{minor}/deb/Packages", f"Package: kubeadm\nVersion: {running}-1.1\n")
    known["sources"] = {"kubernetes_packages": "file:///root/packages"}
    cluster.refuses("upgrade", "has no version", kubernetes_version=f"{major}.{minor}.{int(patch) + 1}", **known)
    changed = cluster.kflow.run("upgrade", kubernetes_version=running, **known).steps("changed")
    assert all(step.startswith("etcd.") for step in changed), "nodes at the version are passed over"


def test_foreign_machines(cluster: Cluster) -> None:
    """Machines and settings that belong to something else are refused, and left as they are.

    `kubeadm-cluster.kf` changes the kernel's settings, so only its preflight runs here.
    """
    only = ("--until", "preflight")
    same = {"virtual_ip": layout.VIRTUAL_IP, "kubernetes_version": cluster.lab.version[1:]}
    networking = json.loads(cluster.kubectl("-n kube-system get configmap kubeadm-config -o json"))["data"]
    for name, field in (("pod_cidr", "podSubnet"), ("service_cidr", "serviceSubnet")):
        same[name] = networking["ClusterConfiguration"].partition(f"{field}: ")[2].split()[0]
    cluster.kflow.run("kubeadm-cluster", *only, exits=PAUSED, **same)
    cluster.kflow.roll_back(cluster.kflow.run_id)
    cluster.refuses("kubeadm-cluster", "other settings", *only, **same | {"pod_cidr": "10.99.0.0/16"})
    cluster.refuses("kubeadm-cluster", "overlaps 192.0.2.128/25", *only, **same | {"service_cidr": "192.0.2.128/25"})

    new = cluster.new_machine()
    cluster.write_inventory(workers=[new])
    new.write("/var/lib/kubelet/pods/theirs/etc-hosts", "")
    cluster.refuses("kubeadm-cluster", "a kubelet that kubeadm did not set up", *only, **same)
    cluster.kflow.run("add-node", exits=FAILED, name=new.name, **JOINING)
    assert new.sh("ls /var/lib/kubelet/pods") == "theirs", "another Kubernetes keeps its pods"
    new.sh("rm -r /var/lib/kubelet/pods")

    cluster.kflow.run("add-node", name=new.name, **JOINING)
    new.write("/var/lib/etcd/member/snap/db", "")
    cluster.kflow.run("remove-node", name=new.name, cluster_id=cluster.id())
    assert new.sh("ls /var/lib/etcd") == "member", "removing a node leaves the data of an etcd that is not kubeadm's"
    cluster.refuses("kubeadm-cluster", "kubeadm runs no etcd here", *only, **same)

    cluster.write_inventory(control_planes=[*cluster.planes(), new])
    cluster.refuses("add-node", "but the cluster's endpoint is", name=new.name, **JOINING, virtual_ip="192.0.2.99")
    cluster.scrap(new)

    cluster.write_inventory()
    with (cluster.lab.folder / "hosts").open("a") as hosts:
        hosts.write("[hypervisors]\npve ansible_host=192.0.2.98\n")
    clone = {"vmid": 9009, "gateway": "192.0.2.1", "ssh_key": "key", "name": "node9", "address": "192.0.2.97/24"}
    cluster.refuses("add-node", "kubernetes_version must be", *only, **clone, kubernetes_version="1.31.0")
    clone |= {"address": f"{cluster.planes()[0].address}/24", "kubernetes_version": cluster.lab.version[1:]}
    cluster.refuses("add-node", "has that name or address", *only, **clone)


def test_many_pods(cluster: Cluster) -> None:
    """The doctor with 5,000 pending pods."""
    pod = {
        "schedulerName": "none",
        "automountServiceAccountToken": False,
        "containers": [{"name": "app", "image": "app"}],
    }
    items = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"p{n}"}, "spec": pod} for n in range(5000)]
    cluster.kubectl("create namespace crowd")
    wait_for("its account", lambda: cluster.kubectl("-n crowd get serviceaccount default"))
    cluster.kubectl("-n crowd create --validate=false -f -", {"apiVersion": "v1", "kind": "List", "items": items})
    started = time.monotonic()
    finds(diagnosis(cluster, 0), "warn workloads unhealthy", "4980 more")
    say(f"5,000 pending pods took {time.monotonic() - started:.0f} s")


def served(node: Node, port: int) -> str:
    return node.sh(f"openssl s_client -connect {node.address}:{port} | openssl x509 -noout -serial", check=False)


def shorten(node: Node, name: str, days: int) -> None:
    """Signs a certificate again, to end `days` from now."""
    ca = f"{PKI}/etcd/ca" if name.startswith("etcd/") else f"{PKI}/ca"
    x509, path = "openssl x509 -copy_extensions copy", f"{PKI}/{name}"
    request = node.sh(f"{x509} -x509toreq -in {path}.crt -key {path}.key")
    node.sh(f"{x509} -req -CA {ca}.crt -CAkey {ca}.key -days {days} -out {path}.crt", request)


def test_certificates(cluster: Cluster) -> None:
    """Certificates are renewed while a client writes, and again after they have expired."""
    shorten(cluster.planes()[0], "apiserver", 3)
    finds(diagnosis(cluster, FAILED), "fail certificates expiring", "apiserver.crt expires in 2 days")
    before = {served(node, port) for node in cluster.planes() for port in (6443, 2379, 2380)}
    with cluster.writes("renewal"):
        cluster.kflow.run("renew-certs", cluster_id=cluster.id())
    after = {served(node, port) for node in cluster.planes() for port in (6443, 2379, 2380)}
    assert len(after - before - {""}) == 9, "every API server and etcd member serves new certificates"
    cluster.settle()
    assert [row for row in diagnosis(cluster, 0) if "restarted" not in row] == [], "and the doctor is content"

    for node in cluster.planes():
        for name in ("apiserver", "etcd/server", "etcd/peer"):
            shorten(node, name, -1)
        node.sh("crictl stop $(crictl ps -q --name '^(etcd|kube-apiserver)$')")
    time.sleep(15)
    finds(diagnosis(cluster, FAILED), "fail certificates unhealthy", "expired")
    cluster.kflow.run("renew-certs", expired=True)
    assert len(cluster.members()) == 3 and len(cluster.node_names()) == 3, (
        "a cluster whose certificates had expired is back"
    )


def test_worker(cluster: Cluster) -> None:
    """A worker is added with the cluster's patches, a budget blocks its drain, and it is removed."""
    node = cluster.new_machine()
    cluster.write_inventory(workers=[node])
    cluster.refuses("add-node", "wrong cluster", name=node.name, cluster_id="another")
    patch = "/etc/kubernetes/patches/kubeletconfiguration+strategic.yaml"
    cluster.planes()[0].write(patch, "maxPods: 77\n")
    cluster.kflow.run("add-node", name=node.name, **JOINING)
    cluster.planes()[0].path(patch).unlink()
    settings = node.sh("cat /var/lib/kubelet/config.yaml")
    assert node.name in cluster.node_names() and "maxPods: 77" in settings, (
        "a worker is added, with the cluster's patches"
    )
    image = "registry.k8s.io/pause:3.10.1"
    cluster.kubectl(f"create deployment guarded --image {image}")
    cluster.kubectl("create poddisruptionbudget guarded --selector app=guarded --min-available 1")
    wait_for("the pod", lambda: cluster.kubectl("rollout status deployment/guarded --timeout 20s"))
    pod = cluster.kubectl("get pods -l app=guarded -o jsonpath={.items[0].metadata.name}")
    removal = {"name": node.name, "cluster_id": cluster.id()}
    cluster.refuses("remove-node", "is Ready, so it is not dead", dead=True, **removal)
    blocked = cluster.kflow.run("remove-node", exits=FAILED, patience="15s", **removal)
    cordoned = cluster.kubectl(f"get node {node.name} -o jsonpath={{.spec.unschedulable}}")
    assert f"blocks the eviction of default/{pod}" in blocked.text and not cordoned, (
        "a blocked drain names the pod and uncordons"
    )
    cluster.kubectl("delete poddisruptionbudget/guarded deployment/guarded")

    identity = node.path("/etc/machine-id").read_text()
    node.write("/etc/machine-id", "0" * 32 + "\n")
    cluster.refuses("remove-node", "name or address was reused", **removal)
    node.write("/etc/machine-id", identity)
    cluster.kflow.run("remove-node", **removal)
    assert node.name not in cluster.node_names() and not node.path("/etc/kubernetes/kubelet.conf").exists(), (
        "the worker is removed"
    )
    assert cluster.kflow.run("remove-node", **removal).steps("changed") == [], "a second run changes nothing"


def taints(cluster: Cluster, node: Node) -> set[str]:
    return set(cluster.kubectl(f"get node {node.name} -o jsonpath={{.spec.taints[*].key}}").split())


def test_replace_live(cluster: Cluster) -> None:
    """The control plane that holds the virtual IP is replaced while a client writes."""
    old = next(node for node in cluster.planes() if layout.VIRTUAL_IP in node.sh("ip address"))
    new, before = cluster.new_machine(), cluster.members()
    cluster.kubectl(f"taint node {old.name} --overwrite example.com/special=yes:PreferNoSchedule")
    wanted = taints(cluster, old)
    cluster.write_inventory(control_planes=[*cluster.planes(), new])
    given = {"old": old.name, "new": new.name, "cluster_id": cluster.id(), "endpoint_type": "keepalived"} | JOINING
    cluster.refuses("replace-control-plane", "wrong cluster", **given | {"cluster_id": "another"})
    with cluster.writes("replacing a live control plane"):
        ran = cluster.kflow.run("replace-control-plane", exits=FAILED, **given | {"patience": "60s"})
        stays = (
            cluster.members().get(old.name) == before[old.name] and old.sh("systemctl is-active keepalived") == "active"
        )
        assert f"keepalived does not run on {new.name}" in ran.text and stays, (
            "without keepalived on the new node, the old one stays"
        )
        cluster.kflow.run("replace-control-plane", **given | KEEPALIVED)
    assert sorted(cluster.members()) == sorted({*before, new.name} - {old.name}), (
        "the new member has taken the old one's place"
    )
    assert old.name not in cluster.node_names() and taints(cluster, new) == wanted, (
        "the old Node is gone, and the new one has its taints"
    )


def test_replace_dead(cluster: Cluster) -> None:
    """A dead control plane's name and address are taken over while a client writes."""
    old, before = cluster.planes()[-1], cluster.members()
    given = {"old": old.name, "new": old.name, "cluster_id": cluster.id(), "endpoint_type": "keepalived", "dead": True}
    with cluster.writes("replacing a dead control plane"):
        cluster.scrap(old)
        wait_for("the Node to lapse", lambda: "NotReady" in cluster.kubectl(f"get node {old.name}"))
        new = cluster.new_machine(old.number)
        cluster.write_inventory(control_planes=[*cluster.planes(), new])
        cluster.refuses("add-node", "etcd is not healthy", name=new.name, **JOINING)
        cluster.kflow.run("replace-control-plane", **given | JOINING | KEEPALIVED)
    after = cluster.members()
    assert after.keys() == before.keys() and after[new.name] != before[old.name], (
        "a new member has the dead one's name and address"
    )
    cluster.refuses("replace-control-plane", "the old one is gone already", **given | JOINING | KEEPALIVED)


def test_remove_control_plane(cluster: Cluster) -> None:
    """A live control plane is removed while a client writes, and another joins in its place."""
    cluster.remove_control_plane(cluster.planes()[-1])
    cluster.write_inventory()
    cluster.add_control_plane()
