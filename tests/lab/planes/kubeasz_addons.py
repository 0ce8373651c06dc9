"""The API objects that kubeasz leaves in a cluster, and one workload that a takeover must not disturb."""

from typing import Any

DNS, NODELOCAL = "198.18.0.2", "169.254.20.10"
REGISTRY = "easzlab.io.local:5000/easzlab"
CACHE, PAUSE = f"{REGISTRY}/k8s-dns-node-cache:1.26.4", f"{REGISTRY}/pause:3.10"
RBAC = "rbac.authorization.k8s.io"
Object = dict[str, Any]

COREFILE = """.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }
    prometheus :9153
    forward . /etc/resolv.conf {
        max_concurrent 1000
    }
    cache 30
    reload
    loadbalance
}
"""


def coredns_image(tag: str) -> str:
    return f"{REGISTRY}/coredns:{tag}"


def images(coredns_tag: str) -> dict[str, str]:
    """The program that each image holds. Whatever its tag says, CoreDNS is the one version that the lab has."""
    return {coredns_image(coredns_tag): "coredns", CACHE: "node-cache", PAUSE: "pause"}


def made(version: str, kind: str, name: str, namespace: str | None = "kube-system", **body: object) -> Object:
    metadata = {"name": name, "labels": {"k8s-app": "kube-dns" if "dns" in name and "local" not in name else name}}
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": metadata | ({"namespace": namespace} if namespace else {}),
        **body,
    }


def binding(name: str, role: str, subject: Object) -> Object:
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    return made(f"{RBAC}/v1", "ClusterRoleBinding", name, None, roleRef=reference, subjects=[subject])


def workload(kind: str, name: str, label: str, pod: Object, namespace: str = "kube-system") -> Object:
    labels = {"k8s-app": label}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return made("apps/v1", kind, name, namespace, spec=spec)


def dns_service(name: str, **spec: str) -> Object:
    ports = [{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53, "protocol": "TCP"}]
    return made("v1", "Service", name, spec={"selector": {"k8s-app": "kube-dns"}, "ports": ports, **spec})


def corefile_pod(name: str, path: str, container: Object) -> Object:
    source = {"name": name, "items": [{"key": "Corefile", "path": path}]}
    return {
        "serviceAccountName": name,
        "dnsPolicy": "Default",
        "containers": [container | {"volumeMounts": [{"name": "config-volume", "mountPath": "/etc/coredns"}]}],
        "volumes": [{"name": "config-volume", "configMap": source}],
    }


def coredns(image: str) -> list[Object]:
    container = {
        "name": "coredns",
        "image": image,
        "args": ["-conf", "/etc/coredns/Corefile"],
        "resources": {"limits": {"memory": "500Mi"}, "requests": {"cpu": "100m", "memory": "70Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}},
    }
    rules = [
        {"apiGroups": [""], "resources": ["endpoints", "services", "pods", "namespaces"], "verbs": ["list", "watch"]},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]},
    ]
    return [
        made("v1", "ServiceAccount", "coredns"),
        made(f"{RBAC}/v1", "ClusterRole", "system:coredns", None, rules=rules),
        binding(
            "system:coredns",
            "system:coredns",
            {"kind": "ServiceAccount", "name": "coredns", "namespace": "kube-system"},
        ),
        made("v1", "ConfigMap", "coredns", data={"Corefile": COREFILE}),
        workload("Deployment", "coredns", "kube-dns", corefile_pod("coredns", "Corefile", container)),
        dns_service("kube-dns", clusterIP=DNS),
    ]


def node_local() -> list[Object]:
    """NodeLocal as kubeasz sets it up beside IPVS, where it forwards to the DNS Service's literal address."""
    common = f"errors\n cache 30\n reload\n bind {NODELOCAL}\n prometheus :9253"
    corefile = "".join(
        f"{zone}:53 {{\n {common}\n forward . {DNS} {{\n  force_tcp\n }}\n}}\n"
        for zone in ("cluster.local", "in-addr.arpa", "ip6.arpa")
    )
    corefile += f".:53 {{\n {common}\n forward . __PILLAR__UPSTREAM__SERVERS__\n}}\n"
    words = ["-localip", NODELOCAL, "-conf", "/etc/Corefile", "-upstreamsvc", "kube-dns-upstream"]
    pod = corefile_pod("node-local-dns", "Corefile.base", {"name": "node-cache", "image": CACHE, "args": words})
    return [
        made("v1", "ServiceAccount", "node-local-dns"),
        made("v1", "ConfigMap", "node-local-dns", data={"Corefile": corefile}),
        dns_service("kube-dns-upstream"),
        workload("DaemonSet", "node-local-dns", "node-local-dns", pod | {"hostNetwork": True}),
    ]


def objects(nodelocal: bool, coredns_from: str) -> Object:
    items = [
        binding("kubernetes-crb", "system:kubelet-api-admin", {"apiGroup": RBAC, "kind": "User", "name": "kubernetes"}),
        workload("Deployment", "bystander", "bystander", {"containers": [{"name": "main", "image": PAUSE}]}, "default"),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items + coredns(coredns_from) + (node_local() if nodelocal else [])}
