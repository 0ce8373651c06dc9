"""Plain-process nodes that are ready for kubeadm, and the first control plane of a cluster behind keepalived.

The real kubeadm starts, joins and resets them. Only its preflight checks are skipped, which ask for a kernel of one's own.
"""

import json
import re
import shlex

from harness.commands import run, wait_for
from planes.nodes import POD_CIDR, SERVICE_CIDR, Lab, Node

VIRTUAL_IP = "192.0.2.100"
API = "kubeadm.k8s.io/v1beta4"
JOIN_OVERRIDES = {"JoinConfiguration": {"skipPhases": ["preflight"]}}
UNITS = {
    "containerd": "ExecStart=/lab/doubles/cri-socket",
    "keepalived": "ExecStart=/usr/sbin/keepalived --dont-fork --log-console --no-syslog",
    "kubelet": "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\n"
    "ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf "
    "--kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS",
}


def kubectl(node: Node, words: str, stdin: str = "") -> str:
    return node.sh(f"kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 60s {words}", stdin)


def machine(lab: Lab, number: int) -> Node:
    """Boots a new machine that has containerd, kubeadm and keepalived installed, and nothing configured."""
    node = Node(lab, number)
    node.create()
    for program in ("kubeadm", "kubectl"):
        node.link(f"/var/local/bin/{program}", f"/lab/bin/{program}")
    for double in ("kubelet", "crictl"):
        node.link(f"/var/local/bin/{double}", f"/lab/doubles/{double}")
    for name, lines in UNITS.items():
        unit = f"[Service]\n{lines}\nRestart=always\nRestartSec=10\n[Install]\nWantedBy=multi-user.target\n"
        node.write(f"/etc/systemd/system/{name}.service", unit)
    node.enable("containerd")
    node.enable("kubelet")
    node.write("/etc/passwd", node.path("/etc/passwd").read_text() + "nobody:*:65534:65534::/:/bin/false\n")
    node.write("/var/lib/dpkg/status", run("dpkg-query", "--status", "keepalived") + "\n")
    node.boot()
    return node


def arguments(**values: str) -> list[dict[str, str]]:
    return [{"name": name.replace("_", "-"), "value": value} for name, value in values.items()]


def init_config(node: Node) -> str:
    lease = arguments(
        leader_elect_lease_duration="30s", leader_elect_renew_deadline="25s", leader_elect_retry_period="3s"
    )
    etcd_version = run(node.lab.shared / "bin/etcd", "--version").split()[2]
    start = {"localAPIEndpoint": {"advertiseAddress": node.address}, "skipPhases": ["preflight"]}
    cluster = {
        "kubernetesVersion": node.lab.version,
        "controlPlaneEndpoint": f"{VIRTUAL_IP}:6443",
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"podSubnet": POD_CIDR, "serviceSubnet": SERVICE_CIDR},
        "etcd": {
            "local": {
                "imageTag": f"{etcd_version}-0",
                "extraArgs": arguments(heartbeat_interval="250", election_timeout="2500"),
            }
        },
        "controllerManager": {"extraArgs": lease + arguments(flex_volume_plugin_dir="/var/lib/volume-plugins")},
        "scheduler": {"extraArgs": lease},
    }
    # Zeros keep kube-proxy from setting kernel parameters, which these nodes cannot do.
    proxy = {
        "mode": "nftables",
        "conntrack": {"maxPerCore": 0, "tcpCloseWaitTimeout": "0s", "tcpEstablishedTimeout": "0s"},
    }
    documents = [
        {"apiVersion": API, "kind": "InitConfiguration", **start},
        {"apiVersion": API, "kind": "ClusterConfiguration", **cluster},
        {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", **proxy},
    ]
    return "\n---\n".join(map(json.dumps, documents))


def first_control_plane(lab: Lab) -> Node:
    node = machine(lab, 1)
    instance = f"interface eth0\nvirtual_router_id 51\nvirtual_ipaddress {{\n{VIRTUAL_IP}\n}}"
    node.write("/etc/keepalived/keepalived.conf", f"vrrp_instance kubernetes {{\n{instance}\n}}\n")
    node.write("/root/kubeadm.yaml", init_config(node))
    node.sh("systemctl enable keepalived && systemctl start keepalived && kubeadm init --config /root/kubeadm.yaml")
    # The lab's CoreDNS is older than the `disable` option in kubeadm's Corefile.
    corefile = kubectl(node, "-n kube-system get configmap coredns -o jsonpath={.data.Corefile}")
    set_corefile(node, re.sub(r"(?m)^ *disable .*\n", "", corefile))
    wait_for("CoreDNS", lambda: kubectl(node, "-n kube-system rollout status deployment/coredns --timeout 20s"))
    return node


def set_corefile(node: Node, text: str) -> None:
    patch = json.dumps({"data": {"Corefile": text}})
    kubectl(node, f"-n kube-system patch configmap coredns --type merge --patch {shlex.quote(patch)}")
    kubectl(node, "-n kube-system delete pods -l k8s-app=kube-dns --wait=false")
