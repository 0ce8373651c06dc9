"""Holds the lab's nodes, and the takeover's discovery, to the files that kubeasz itself renders."""

import fnmatch
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pytest

from harness.commands import PROJECT, run, write
from harness.kflow import Kflow
from planes import kubeasz, samples
from planes.samples import CLUSTER_FOLDER, MASTERS, WORKERS

DELIBERATE = {
    "* /etc/systemd/system/containerd.service *": "the runtime is a double",
    "* /etc/containerd/*": "the runtime is a double",
    "* /etc/crictl.yaml *": "crictl is a double, which needs no address",
    "* /etc/calico/*": "pods are routed by the nodes, with no Calico",
    "* /etc/systemd/system/kubelet.service ExecStartPre": "a node may not remount this machine's cgroups",
    "master* /etc/systemd/system/kube-apiserver.service --audit-*": "kubeasz's optional audit log needs mounts",
    "master* /etc/kubernetes/audit/*": "the policy of that log",
    "* /etc/systemd/system/kube-lb.service Exec*": "kube-lb is Debian's nginx, in the foreground",
    "* /etc/systemd/system/kube-lb.service Type": "kube-lb is Debian's nginx, in the foreground",
    "* /etc/systemd/system/kube-lb.service PrivateTmp": "the double of systemd lacks it",
    "* /etc/systemd/system/kube-lb.service StartLimitInterval": "the double of systemd has no such limit",
    "* /etc/kube-lb/conf/kube-lb.conf daemon off": "kube-lb is Debian's nginx, in the foreground",
    "* /etc/kube-lb/conf/kube-lb.conf master_process off": "kube-lb is Debian's nginx, in the foreground",
    "* /etc/kube-lb/conf/kube-lb.conf load_module *": "Debian's nginx has its stream module apart",
    "* /etc/kube-lb/conf/kube-lb.conf pid *": "Debian's nginx has other folders",
    "* /etc/kube-lb/conf/kube-lb.conf error_log *": "its errors go to the unit's log",
    "* /var/lib/kube-proxy/kube-proxy-config.yaml mode": "plain processes can't count on this machine's IPVS",
    "* /var/lib/kube-proxy/kube-proxy-config.yaml conntrack": "a node can set no kernel parameter",
    "worker* /var/lib/kubelet/config.yaml maxPods": "one node's own setting must outlast a takeover",
}


def settings(path: str, text: str) -> dict[str, object]:
    """What a file says, whatever its order and comments."""
    if path.endswith(".service"):
        found: dict[str, object] = dict(samples.service_section(text))
        if path.endswith("kube-lb.service"):
            return found
        program, *flags = samples.command(text)
        return found | {"ExecStart": program} | dict(flag.partition("=")[::2] for flag in flags)
    if path.endswith("config.yaml"):
        return dict(samples.documents(text)[0])
    if path.endswith(".conf"):
        return {" ".join(directive.split()): True for directive in re.split(r"[;{}]", text) if directive.strip()}
    if path.endswith(".pem"):
        return dict(zip(("subject", "names"), samples.certificate(text), strict=True))
    return {"text": text}


def test_layout(folder: Path) -> None:
    """The lab's units, settings and certificates are those of kubeasz 3.6.8, but for the listed differences."""
    layout = kubeasz.Layout(folder / "ssl", MASTERS, WORKERS, list(MASTERS), proxy_settings=kubeasz.PLAIN_PROXY)
    differences = set()
    for address, name in (MASTERS | WORKERS).items():
        theirs = samples.files("3.6.8", name)
        # The samples have no keys.
        ours = {path: text for path, text in layout.files(address).items() if not kubeasz.is_private(path)}
        for path in theirs.keys() | ours.keys():
            real, made = (settings(path, files[path]) if path in files else {} for files in (theirs, ours))
            differences |= {f"{name} {path} {key}" for key in real | made if real.get(key) != made.get(key)}
    explained = {pattern: fnmatch.filter(differences, pattern) for pattern in DELIBERATE}
    assert sorted(differences.difference(*explained.values())) == [], "each difference has a reason"
    assert [pattern for pattern, found in explained.items() if not found] == [], "each reason has a difference"

    def members(inventory: str) -> list[str]:
        return re.findall(r"(?m)^(?:\[(?:etcd|kube_\w+)\]|192.*)", inventory)

    assert members(layout.inventory()) == members(samples.files("3.6.8", "deploy")[f"{CLUSTER_FOLDER}/hosts"])


@dataclass
class Release:
    """The versions that a release of kubeasz installs, those that their kubeadm brings, and what discovery must say."""

    kubernetes: str
    etcd: str
    kubeadm_etcd: str
    kubeadm_coredns: str
    etcd_image: str
    blockers: list[str] = field(default_factory=list)
    remedy: dict[str, object] = field(default_factory=dict)
    has_admin_kubeconfig: bool = True


NEWER_COREDNS = "can migrate CoreDNS from 1.6 to"
RELEASES = {
    "3.6.5": Release(
        "v1.31.2", "3.5.16", "3.5.15-0", "v1.11.3", "3.5.16-0", ["Set anonymous=all"] * 3, {"anonymous": "all"}, False
    ),
    "3.6.8": Release("v1.34.1", "3.6.4", "3.6.4-0", "v1.12.1", "3.6.4-0", [NEWER_COREDNS], {"dns": False}),
    "3.6.10": Release("v1.35.6", "3.6.7", "3.6.6-0", "v1.13.1", "3.6.8-0"),
    "3.7.0": Release(
        "v1.36.3",
        "3.7.1",
        "3.6.8-0",
        "v1.14.2",
        "",
        [NEWER_COREDNS, "etcd 3.7.1 is of a newer minor version"],
        {"dns": False, "adopt_etcd": False},
    ),
}


def node_facts(release: str, name: str) -> dict[str, object]:
    files = samples.files(release, name)
    units = {Path(path).stem: samples.command(text) for path, text in files.items() if path.endswith(".service")}
    names = {path: samples.certificate(text)[1] for path, text in files.items() if path.endswith(".pem")}
    return {"files": files, "units": units, "names": names}


@pytest.mark.parametrize("release", RELEASES)
def test_discovery(kflow: Kflow, folder: Path, release: str) -> None:
    """On simulated hosts with a release's own files, discovery gives only its true blockers, and their remedies work."""
    deploy = samples.files(release, "deploy")
    addons = [deploy[f"{CLUSTER_FOLDER}/yml/{name}.yaml"] for name in ("coredns", "nodelocaldns")]
    facts = asdict(RELEASES[release]) | {
        "nodes": {address: node_facts(release, name) for address, name in (MASTERS | WORKERS).items()},
        "node_names": MASTERS | WORKERS,
        "objects": [found for text in addons for found in samples.documents(text)],
    }
    write(folder / "facts.json", json.dumps(facts))
    write(folder / "hosts", deploy[f"{CLUSTER_FOLDER}/hosts"])
    test = (PROJECT / "tests/lab/recipes/discovery.kf.in").read_text().replace("@PROJECT@", str(PROJECT))
    write(folder / "discovery_test.kf", test)
    run(kflow.binary, "test", folder / "discovery_test.kf")
