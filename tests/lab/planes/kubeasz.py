"""A cluster in the layout of kubeasz 3.6.8: its certificates, units, configuration files, addons and inventory.

`Layout` only makes text, so that a virtual machine can take the same files. `build` puts them on plain-process nodes.
The scenario `samples/layout` holds that text to kubeasz's own, and gives the reason for each difference.
"""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path

from harness.commands import run, wait_for
from planes import kubeasz_addons
from planes import kubeasz_settings as settings
from planes.kubeadm_layout import UNITS
from planes.nodes import HUB, POD_CIDR, SERVICE_CIDR, Lab, Node

SSL, BIN = "/etc/kubernetes/ssl", "/opt/kube/bin"
ADMIN_KUBECONFIG = "/root/.kube/config"
WORKING_FOLDERS = {"etcd": "/var/lib/etcd", "kubelet": "/var/lib/kubelet", "kube-proxy": "/var/lib/kube-proxy"}
# These nodes can set no kernel parameter, which the zeros spare kube-proxy, and can't count on this machine's IPVS.
PLAIN_PROXY = {
    "mode": "nftables",
    "conntrack": {"maxPerCore": 0, "min": 131072, "tcpCloseWaitTimeout": "0s", "tcpEstablishedTimeout": "0s"},
}


@dataclass
class Layout:
    folder: Path
    masters: dict[str, str]  # address to node name
    workers: dict[str, str]
    etcd: list[str]
    nodelocal: bool = True
    more_flags: dict[str, list[str]] = field(default_factory=dict)
    proxy_settings: dict[str, object] = field(default_factory=dict)
    kubelet_settings: dict[str, object] = field(default_factory=dict)

    def unit(self, name: str, flags: list[str]) -> dict[str, str]:
        command = " \\\n  --".join([f"{BIN}/{name}", *flags, *self.more_flags.get(name, [])])
        lines = [f"ExecStart={command}", "Restart=always", f"RestartSec={15 if name == 'etcd' else 5}"]
        lines += [f"WorkingDirectory={WORKING_FOLDERS[name]}"] if name in WORKING_FOLDERS else []
        lines += ["Type=notify"] if name in ("etcd", "kube-apiserver") else []
        lines += ["LimitNOFILE=65536"] if name in ("etcd", "kube-apiserver", "kube-proxy") else []
        lines += ["OOMScoreAdjust=-999"] if name == "etcd" else []
        text = "\n".join(["[Service]", *lines, "[Install]", "WantedBy=multi-user.target", ""])
        return {f"/etc/systemd/system/{name}.service": text}

    def issue(self, stem: str, group: str, user: str, names: list[str]) -> dict[str, str]:
        """A certificate of the one CA, for servers and clients alike, as the files that a node holds."""
        cert, key = self.folder / f"{stem}.pem", self.folder / f"{stem}-key.pem"
        if not cert.exists():
            self.folder.mkdir(exist_ok=True)
            subject = f"/C=CN/ST=HangZhou/L=XS/O={group}/OU=System/CN={user}"
            words: list[object] = ["-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, "-subj", subject]
            if stem == "ca":
                words += ["-days", 36500, "-addext", "keyUsage=critical,keyCertSign,cRLSign"]
            else:
                self.ca()
                words += ["-days", 18250, "-CA", self.folder / "ca.pem", "-CAkey", self.folder / "ca-key.pem"]
                words += ["-addext", "basicConstraints=CA:FALSE", "-addext", "extendedKeyUsage=serverAuth,clientAuth"]
            if names:
                words += [
                    "-addext",
                    "subjectAltName=" + ",".join(f"{'IP' if n[0].isdigit() else 'DNS'}:{n}" for n in names),
                ]
            run("openssl", "req", "-x509", *words)
        name = stem.split("@")[0]
        return {f"{SSL}/{name}.pem": cert.read_text(), f"{SSL}/{name}-key.pem": key.read_text()}

    def ca(self) -> dict[str, str]:
        return self.issue("ca", "k8s", "kubernetes-ca", [])

    def admin(self) -> dict[str, str]:
        return self.issue("admin", "system:masters", "admin", [])

    def kubeconfig(self, pair: dict[str, str], server: str = "127.0.0.1") -> str:
        ca, cert, key = (
            base64.b64encode(text.encode()).decode() for text in [self.ca()[f"{SSL}/ca.pem"], *pair.values()]
        )
        cluster = {"server": f"https://{server}:6443", "certificate-authority-data": ca}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "cluster1", "cluster": cluster}],
            "users": [{"name": "user", "user": {"client-certificate-data": cert, "client-key-data": key}}],
            "contexts": [{"name": "default", "context": {"cluster": "cluster1", "user": "user"}}],
            "current-context": "default",
        }
        return json.dumps(config, indent=1)

    def files(self, address: str) -> dict[str, str]:
        found = {f"{SSL}/ca.pem": self.ca()[f"{SSL}/ca.pem"]}
        if address in self.etcd:
            found |= self.etcd_files(address)
        if address in self.masters:
            found |= self.master_files(address)
        if name := (self.masters | self.workers).get(address):
            found |= self.node_files(address, name) | self.balancer_files()
        return found

    def etcd_files(self, address: str) -> dict[str, str]:
        flags = [f"name=etcd-{address}"]
        for side in ("", "peer-"):
            flags += [f"{side}cert-file={SSL}/etcd.pem", f"{side}key-file={SSL}/etcd-key.pem"]
            flags += [f"{side}trusted-ca-file={SSL}/ca.pem"]
        flags += [f"{kind}-peer-urls=https://{address}:2380" for kind in ("initial-advertise", "listen")]
        flags += [f"listen-client-urls=https://{address}:2379,http://127.0.0.1:2379"]
        flags += [f"advertise-client-urls=https://{address}:2379", "initial-cluster-token=etcd-cluster-0"]
        flags += ["initial-cluster=" + ",".join(f"etcd-{member}=https://{member}:2380" for member in self.etcd)]
        flags += ["initial-cluster-state=new", "data-dir=/var/lib/etcd", "wal-dir=", "snapshot-count=50000"]
        flags += ["auto-compaction-retention=1", "auto-compaction-mode=periodic", "max-request-bytes=10485760"]
        flags += ["quota-backend-bytes=8589934592"]
        return self.issue("etcd", "k8s", "etcd", [*self.etcd, "127.0.0.1"]) | self.unit("etcd", flags)

    def master_files(self, address: str) -> dict[str, str]:
        names = ["127.0.0.1", *self.masters, HUB, "198.18.0.1", "k8s.easzlab.io", "kubernetes", "kubernetes.default"]
        names += ["kubernetes.default.svc", "kubernetes.default.svc.cluster", "kubernetes.default.svc.cluster.local"]
        found = self.ca() | self.issue("kubernetes", "k8s", "kubernetes", names)
        found |= self.issue("aggregator-proxy", "k8s", "aggregator", [])
        found["/etc/kubernetes/audit/audit-policy.yaml"] = json.dumps(
            {
                "apiVersion": "audit.k8s.io/v1",
                "kind": "Policy",
                "rules": [{"level": "Metadata", "verbs": ["delete"]}, {"level": "None"}],
            }
        )
        trust = ["client-ca-file", "etcd-cafile", "kubelet-certificate-authority", "requestheader-client-ca-file"]
        api = [f"{flag}={SSL}/ca.pem" for flag in [*trust, "service-account-key-file"]]
        api += [
            f"{flag}={SSL}/kubernetes.pem" for flag in ("tls-cert-file", "etcd-certfile", "kubelet-client-certificate")
        ]
        api += [
            f"{flag}={SSL}/kubernetes-key.pem"
            for flag in ("tls-private-key-file", "etcd-keyfile", "kubelet-client-key")
        ]
        api += f"""
            audit-policy-file=/etc/kubernetes/audit/audit-policy.yaml audit-log-path=/var/log/kubernetes/audit/audit.log
            audit-log-maxage=30 allow-privileged=true anonymous-auth=false api-audiences=api,istio-ca
            authorization-mode=Node,RBAC bind-address={address} endpoint-reconciler-type=lease secure-port=6443
            etcd-servers={",".join(f"https://{member}:2379" for member in self.etcd)}
            service-account-issuer=https://kubernetes.default.svc service-account-signing-key-file={SSL}/ca-key.pem
            service-cluster-ip-range={SERVICE_CIDR} service-node-port-range=30000-32767
            requestheader-allowed-names=
            requestheader-extra-headers-prefix=X-Remote-Extra- requestheader-group-headers=X-Remote-Group
            requestheader-username-headers=X-Remote-User proxy-client-cert-file={SSL}/aggregator-proxy.pem
            proxy-client-key-file={SSL}/aggregator-proxy-key.pem enable-aggregator-routing=true v=2""".split()
        found |= self.unit("kube-apiserver", api)
        manager = f"""
            allocate-node-cidrs=true cluster-cidr={POD_CIDR} cluster-name=kubernetes node-cidr-mask-size=24
            cluster-signing-cert-file={SSL}/ca.pem cluster-signing-key-file={SSL}/ca-key.pem root-ca-file={SSL}/ca.pem
            service-account-private-key-file={SSL}/ca-key.pem service-cluster-ip-range={SERVICE_CIDR}
            use-service-account-credentials=true""".split()
        for component, own in (("kube-controller-manager", manager), ("kube-scheduler", [])):
            path = f"/etc/kubernetes/{component}.kubeconfig"
            found[path] = self.kubeconfig(self.issue(component, f"system:{component}", f"system:{component}", []))
            flags = [f"{kind}kubeconfig={path}" for kind in ("", "authentication-", "authorization-")]
            found |= self.unit(component, [*flags, "bind-address=0.0.0.0", "leader-elect=true", *own, "v=2"])
        return found

    def node_files(self, address: str, name: str) -> dict[str, str]:
        pair = self.issue(f"kubelet@{name}", "system:nodes", f"system:node:{name}", ["127.0.0.1", address, name])
        resolver = kubeasz_addons.NODELOCAL if self.nodelocal else kubeasz_addons.DNS
        kubelet = settings.kubelet(SSL, resolver) | ({} if address in self.masters else {"maxPods": 200})
        proxy = settings.proxy(POD_CIDR, name)
        flags = ["config=/var/lib/kubelet/config.yaml", f"hostname-override={name}"]
        flags += ["kubeconfig=/etc/kubernetes/kubelet.kubeconfig", "root-dir=/var/lib/kubelet", "v=2"]
        flags += ["container-runtime-endpoint=unix:///run/containerd/containerd.sock"]
        return {
            **pair,
            **self.unit("kubelet", flags),
            **self.unit("kube-proxy", ["config=/var/lib/kube-proxy/kube-proxy-config.yaml"]),
            ADMIN_KUBECONFIG: self.kubeconfig(self.admin(), next(iter(self.masters))),
            "/etc/kubernetes/kubelet.kubeconfig": self.kubeconfig(pair),
            "/etc/kubernetes/kube-proxy.kubeconfig": self.kubeconfig(
                self.issue("proxy", "k8s", "system:kube-proxy", [])
            ),
            "/var/lib/kubelet/config.yaml": block_yaml(kubelet | self.kubelet_settings),
            "/var/lib/kube-proxy/kube-proxy-config.yaml": block_yaml(proxy | self.proxy_settings),
        }

    def balancer_files(self, listen: str = "127.0.0.1") -> dict[str, str]:
        servers = "".join(f"server {master}:6443 max_fails=2 fail_timeout=3s; " for master in self.masters)
        return {
            "/etc/kube-lb/conf/kube-lb.conf": "load_module /usr/lib/nginx/modules/ngx_stream_module.so;\n"
            "user root; worker_processes 1; daemon off; master_process off; pid /run/kube-lb.pid;\n"
            "error_log stderr warn; events { worker_connections 3000; }\n"
            f"stream {{ upstream backend {{ {servers}}}\n"
            f"  server {{ listen {listen}:6443; proxy_connect_timeout 1s; proxy_pass backend; }} }}\n",
            "/etc/systemd/system/kube-lb.service": "[Service]\nRestart=always\nRestartSec=15\nLimitNOFILE=65536\n"
            "ExecStart=/usr/sbin/nginx -e stderr -c /etc/kube-lb/conf/kube-lb.conf\n[Install]\nWantedBy=multi-user.target\n",
        }

    def inventory(self) -> str:
        lines = ["[etcd]", *self.etcd]
        for group, hosts in (("kube_master", self.masters), ("kube_node", self.workers or self.masters)):
            lines += ["", f"[{group}]", *(f"{address} k8s_nodename='{name}'" for address, name in hosts.items())]
        lines += ["", "[harbor]", "[ex_lb]", "[chrony]", "", "[all:vars]", 'SECURE_PORT="6443"', f'bin_dir="{BIN}"']
        lines += ['base_dir="/etc/kubeasz"', 'cluster_dir="{{ base_dir }}/clusters/lab"', f'ca_dir="{SSL}"']
        return "\n".join(lines) + "\n"


def block_yaml(settings: dict[str, object]) -> str:
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items())


def is_private(path: str) -> bool:
    return path.endswith(("-key.pem", ".kubeconfig", ".kube/config"))


def kubectl(node: Node, words: str, stdin: str = "") -> str:
    admin = "--kubeconfig /lab/admin.kubeconfig --request-timeout 20s"
    return node.sh(f"kubectl {admin} {words}", stdin)


def build(
    lab: Lab,
    masters: int = 3,
    workers: int = 1,
    external_etcd: int = 0,
    nodelocal: bool = True,
    coredns: str = "1.12.4",
    admin_kubeconfig: bool = True,
) -> Layout:
    """Masters come first, then workers, then dedicated etcd hosts. The inventory is the file `hosts` in the lab's folder.

    `coredns` is the tag of its image. Without `admin_kubeconfig` the nodes have none, as before kubeasz 3.6.7.
    """
    lab.publish_images(kubeasz_addons.images(coredns))
    nodes = [Node(lab, number + 1) for number in range(masters + workers + external_etcd)]
    layout = Layout(
        lab.folder / "ssl",
        masters={node.address: f"master-{node.number:02}" for node in nodes[:masters]},
        workers={node.address: f"worker-{node.number - masters:02}" for node in nodes[masters : masters + workers]},
        etcd=[node.address for node in (nodes[-external_etcd:] if external_etcd else nodes[:masters])],
        nodelocal=nodelocal,
        proxy_settings=PLAIN_PROXY,
    )
    (lab.folder / "hosts").write_text(layout.inventory())
    (lab.shared / "admin.kubeconfig").write_text(layout.kubeconfig(layout.admin()))
    for node in nodes:
        files = layout.files(node.address)
        install(node, {path: text for path, text in files.items() if admin_kubeconfig or path != ADMIN_KUBECONFIG})
        node.boot()
    first = nodes[0]
    wait_for("the API", lambda: kubectl(first, "get --raw /readyz"), every=3)
    for address, name in (layout.masters | layout.workers).items():
        role = "master" if address in layout.masters else "node"
        wait_for(name, lambda words=f"label node {name} kubernetes.io/role={role}": kubectl(first, words), every=2)
    if workers:
        kubectl(first, "cordon --selector kubernetes.io/role=master")
    addons = json.dumps(kubeasz_addons.objects(nodelocal, kubeasz_addons.coredns_image(coredns)))
    wait_for("the addons", lambda: kubectl(first, "apply --validate=false -f -", addons), every=3)
    wait_until_serving(nodes[: masters + workers], nodelocal)
    return layout


def install(node: Node, files: dict[str, str]) -> None:
    node.create()
    for program in (node.lab.shared / "bin").iterdir():
        node.link(f"{BIN}/{program.name}", f"/lab/bin/{program.name}")
    for double in ("kubelet", "crictl", "ctr"):
        node.link(f"{BIN}/{double}", f"/lab/doubles/{double}")
    runtime = {"/etc/systemd/system/containerd.service": f"[Service]\n{UNITS['containerd']}\nRestart=always\n"}
    for path, text in (files | runtime).items():
        node.write(path, text, 0o600 if is_private(path) else 0o644)
        if path.endswith(".service"):
            node.enable(Path(path).stem)
        if Path(path).name == "etcd.service":
            node.mkdir(WORKING_FOLDERS["etcd"], 0o700)


def wait_until_serving(nodes: list[Node], nodelocal: bool = False) -> None:
    server = kubeasz_addons.NODELOCAL if nodelocal else kubeasz_addons.DNS
    for node in nodes:
        query = f"dig +short +tries=1 @{server} kubernetes.default.svc.cluster.local"
        wait_for(f"DNS on {node.name}", lambda node=node, query=query: node.sh(query) == "198.18.0.1", every=2)
    kubectl(nodes[0], "--request-timeout 0 rollout status deployment/bystander --timeout 5m")
