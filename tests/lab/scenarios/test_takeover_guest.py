"""Takes over one kubeasz node in a guest, with real systemd, kubelet, containerd, kube-proxy in IPVS mode and CoreDNS."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from guests.guest import USER, use_mirror
from guests.network import GATEWAY
from harness.commands import DOUBLES, run, say, wait_for, write
from parts.programs import KUBERNETES_VERSIONS, etcd, install, kubernetes
from parts.registry import WORKLOAD
from planes import kubeasz, kubeasz_addons
from planes.nodes import KUBERNETES_PROGRAMS
from planes.trial import APPROVAL, RECIPE

BIN = kubeasz.BIN
KUBECTL = f"{BIN}/kubectl --kubeconfig /root/.kube/config"
CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:3.10.1"
cni.bin_dir = "/opt/cni/bin"
registry.config_path = "/etc/containerd/certs.d"
containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", options = { SystemdCgroup = true } }
"""
# These spare emulated cycles. Without the first, open watches keep an API server that no longer listens alive for a minute.
THRIFTY_API = ["shutdown-watch-termination-grace-period=2s", "enable-priority-and-fairness=false", "watch-cache=false"]
MODULES = ("br_netfilter", "nf_conntrack", "ip_vs", "ip_vs_rr")
BRIDGE = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True}
BRIDGE["ipam"] = {"type": "host-local", "subnet": "198.19.0.0/24"}


@pytest.fixture(scope="module")
def dig():
    install("bind9-dnsutils")
    return shutil.which("dig")


def text_files(layout, guest):
    address = guest.address
    files = {path: text for path, text in layout.files(address).items() if "kube-lb" not in path}
    # An emulated API server may take longer to start than systemd would wait.
    files |= {
        f"/etc/systemd/system/{unit}.service.d/slow.conf": "[Service]\nTimeoutStartSec=20min\n"
        for unit in ("etcd", "kube-apiserver")
    }
    # The lab's mirror has no stream module for nginx, so systemd's own proxy holds kube-lb's port.
    return files | {
        "/etc/systemd/system/kube-lb.socket": "[Socket]\nListenStream=127.0.0.1:6443\n[Install]\nWantedBy=sockets.target\n",
        "/etc/systemd/system/kube-lb.service": f"[Service]\nExecStart=/usr/lib/systemd/systemd-socket-proxyd {address}:6443\n",
        "/etc/containerd/config.toml": CONTAINERD,
        "/etc/containerd/certs.d/_default/hosts.toml": f'[host."{guest.network.registry}"]\ncapabilities = ["pull", "resolve"]\n',
        "/etc/cni/net.d/10-bridge.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]}),
        "/etc/sysctl.d/95-k8s.conf": "net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\n",
        "/etc/modules-load.d/k8s.conf": "\n".join([*MODULES, ""]),
        "/etc/pod-resolv.conf": f"nameserver {GATEWAY}\n",
        "/usr/local/bin/dig": '#!/bin/sh\nexec /opt/dig/ld-linux-x86-64.so.2 --library-path /opt/dig /opt/dig/dig "$@"\n',
    }


def pack(layout, guest, dig):
    """The node's files as one archive on the lab's web server. dig is this machine's, with its libraries."""
    sources = {
        f"{BIN}/{name}": kubernetes(KUBERNETES_VERSIONS[-1]) / name for name in ("kubelet", *KUBERNETES_PROGRAMS)
    }
    sources |= {f"{BIN}/{program.name}": program for program in etcd().iterdir()}
    sources |= {f"/opt/dig/{Path(path).name}": Path(path) for path in [dig, *re.findall(r"/\S+", run("ldd", dig))]}
    sources[f"{BIN}/crictl"] = DOUBLES / "crictl-over-ctr"
    for path, text in text_files(layout, guest).items():
        sources[path] = guest.folder / "files" / path[1:]
        write(sources[path], text)
        sources[path].chmod(0o600 if kubeasz.is_private(path) else 0o755 if text.startswith("#!") else 0o644)
    with tarfile.open(guest.network.www / "node.tar", "w", dereference=True) as archive:
        for path, source in sources.items():
            archive.add(source, path[1:])


def build(guest, dig):
    network = guest.network
    layout = kubeasz.Layout(network.folder / "ssl", {guest.address: "master-1"}, {}, [guest.address], nodelocal=False)
    layout.more_flags = {"kube-apiserver": THRIFTY_API}
    layout.kubelet_settings = {"resolvConf": "/etc/pod-resolv.conf"}
    pack(layout, guest, dig)
    write(network.folder / "hosts", f"{layout.inventory()}ansible_user={USER}\nansible_become=true\n")
    objects = json.dumps(kubeasz_addons.objects(False, "registry.k8s.io/coredns/coredns:v1.12.1"))
    write(network.www / "objects.json", objects.replace(kubeasz_addons.PAUSE, WORKLOAD))
    guest.sh(f"""
        {use_mirror(network.web + "/debian")}
        apt-get update -qq && apt-get install -y -qq --no-install-recommends containerd </dev/null
        curl -fsS {network.web}/node.tar | tar -x -C /
        mkdir -m 700 {kubeasz.WORKING_FOLDERS["etcd"]}
        echo '{guest.address} master-1' >>/etc/hosts
        modprobe -a {" ".join(MODULES)} && sysctl -q -p /etc/sysctl.d/95-k8s.conf
        systemctl restart containerd
        systemctl enable --now kube-lb.socket etcd kube-apiserver
        """)
    wait_for("the API", lambda: guest.holds(f"{KUBECTL} get --raw /readyz"), 900, every=10)
    guest.sh(f"curl -fsS {network.web}/objects.json | {KUBECTL} create --validate=false -f -")
    # Started any sooner, they would keep an emulated API server from ever getting ready.
    guest.sh("systemctl enable --now kube-controller-manager kube-scheduler kubelet kube-proxy")
    wait_until_serving(guest)


def wait_until_serving(guest):
    lookup = "nslookup -type=a kubernetes.default.svc.cluster.local"
    wait_for("DNS in a pod", lambda: guest.holds(f"{KUBECTL} exec deployment/bystander -- {lookup}"), 1800, every=20)
    wait_for("kube-proxy", lambda: guest.holds("curl -fsS http://127.0.0.1:10256/healthz"), 900, every=10)
    assert guest.sh("curl -fsS http://127.0.0.1:10249/proxyMode") == "ipvs"


def bystander(guest):
    return guest.sh(
        f"{KUBECTL} get pods -l k8s-app=bystander -o jsonpath='{{.items[*].status.containerStatuses[*].containerID}}'"
    )


def assert_one_of_each(guest, when, place="kubepods"):
    programs = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"]
    groups = guest.sh(f"for pid in $(pidof {' '.join(programs)}); do cat /proc/$pid/cgroup; done").splitlines()
    assert len(groups) == len(programs) and all(place in group for group in groups), (
        f"{when}, each component runs once, in {place}"
    )


def take_over(kflow):
    rare = {"periodSeconds": 20, "timeoutSeconds": 60, "failureThreshold": 100}
    probes = {"livenessProbe": rare | {"periodSeconds": 60}, "startupProbe": rare | {"periodSeconds": 10}}
    patches = {
        name: {"spec": {"containers": [{"name": name, **probes}]}}
        for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
    }
    for name in ("etcd", "kube-apiserver"):
        patches[name]["spec"]["containers"][0]["readinessProbe"] = rare | {"periodSeconds": 10}
    ran = kflow.run(
        RECIPE,
        *APPROVAL,
        "--rollback",
        "none",
        endpoint="127.0.0.1:6443",
        allow_downtime=True,
        patience="15m",
        sample_every="60s",
        patches=patches,
        # kubeadm gives its Job 15 seconds, which is too little for an emulated node.
        upgrade_flags=["--ignore-preflight-errors=CreateJob"],
    )
    return ran.id


def test_takeover_guest(kflow, new_guest, dig):
    """A to F on one node, a reboot, and the rollback."""
    guest = new_guest("node", 11, memory_mb=4096, own_clock=True)
    build(guest, dig)
    say("the kubeasz node serves")
    before = bystander(guest)
    run_id = take_over(kflow)
    assert_one_of_each(guest, "afterwards")
    assert before and before == bystander(guest), "a pod that ran before was never restarted"
    assert "CoreDNS" in guest.sh(f"{KUBECTL} -n kube-system logs deployment/coredns"), "kubectl logs works"
    assert "bystander" in guest.sh(f"{KUBECTL} exec deployment/bystander -- hostname"), "kubectl exec works"

    boot = guest.sh("cat /proc/sys/kernel/random/boot_id")
    guest.holds("systemctl reboot")
    wait_for("the reboot", lambda: guest.holds(f"! grep -q {boot} /proc/sys/kernel/random/boot_id"), 1200, every=10)
    wait_until_serving(guest)
    assert_one_of_each(guest, "after a reboot")

    before = bystander(guest)
    kflow.roll_back(run_id)
    wait_until_serving(guest)
    assert_one_of_each(guest, "after the rollback", "system.slice")
    assert before == bystander(guest), "and the pod was not restarted by it"
