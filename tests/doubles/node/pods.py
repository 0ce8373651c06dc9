"""One pod's life on a plain-process node: volumes, address, container, probes, status and mirror Pod."""

import contextlib
import ipaddress
import json
import re
import shutil
import ssl
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

from . import runtime
from .api import ApiError

MIRROR = "kubernetes.io/config.mirror"
UNVERIFIED = ssl._create_unverified_context()  # as in kubelet's own probes
addresses = threading.Lock()


def stamp(seconds=None):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def ip(*words):
    return subprocess.check_output(["ip", *words], text=True)


def host_path(source):
    path, kind = Path(source["path"]), source.get("type", "")
    if path.is_relative_to("/usr/libexec") and not path.exists():
        return None  # the folder for volume plugins, which can't be made in a read-only /usr
    if kind == "DirectoryOrCreate":
        path.mkdir(parents=True, exist_ok=True)
    elif kind == "FileOrCreate":
        path.touch()
    elif kind == "" and not path.exists():
        return None  # /lib/modules, which these nodes lack
    elif not {"Directory": path.is_dir, "File": path.is_file, "": path.exists}[kind]():
        raise LookupError(f"hostPath type check failed: {path} is not a {kind.lower()}")
    return path


def attach(uid):
    """Gives a pod a network namespace on the node's bridge cni0, and returns its address."""
    with addresses:
        bridge = json.loads(ip("-j", "-4", "address", "show", "cni0"))[0]["addr_info"][0]["local"]
        number = 2 + max([int(path.name) for path in Path("/run/pod-addresses").glob("*")], default=0) % 250
        Path(f"/run/pod-addresses/{number - 1}").mkdir(parents=True, exist_ok=True)
        address = str(ipaddress.ip_address(bridge) + number)
        ip("netns", "add", uid)
        ip("link", "add", f"pod{number}", "up", "master", "cni0", "type", "veth", "peer", "eth0", "netns", uid)
        # Neighbours talk through the node, as under Calico, so that a Service's answers pass its rules again.
        setup = f"link set lo up\nlink set eth0 up\naddress add {address}/32 dev eth0\n"
        setup += f"route add default via {bridge} dev eth0 onlink\n"
        subprocess.run(["nsenter", f"--net=/run/netns/{uid}", "ip", "-batch", "-"], input=setup, text=True, check=True)
        return address


def answers(probe, container, address):
    get = probe["httpGet"]
    port = next((p["containerPort"] for p in container.get("ports", []) if p.get("name") == get["port"]), get["port"])
    url = f"{get.get('scheme', 'HTTP').lower()}://{get.get('host') or address}:{port}{get['path']}"
    try:
        urllib.request.urlopen(url, timeout=5, context=UNVERIFIED).close()
    except OSError:
        return False
    return True


class Worker(threading.Thread):
    """Keeps the pod with one namespace and name as the kubelet wants it, until there is none."""

    def __init__(self, kubelet, key):
        super().__init__(daemon=True)
        self.kubelet, self.key = kubelet, key
        self.namespace, self.pod_name = key.split("/")
        self.pods = f"/api/v1/namespaces/{self.namespace}/pods"
        self.path = f"{self.pods}/{self.pod_name}"
        self.container = next((c for c in runtime.containers() if c["key"] == key), None)
        self.ready, self.probed, self.refreshed = False, 0.0, time.monotonic()

    def run(self):
        while True:
            try:
                if not self.step(self.kubelet.wanted(self.key)):
                    return
            except (ApiError, LookupError, OSError) as error:
                print(f"{stamp()} {self.key}: {error!r}", flush=True)
            time.sleep(0.5)

    def step(self, pod):
        leaving = pod is None or "deletionTimestamp" in pod["metadata"]
        if self.container and (leaving or self.container["uid"] != pod["metadata"]["uid"]):
            self.tear_down()
        if leaving:
            published = self.kubelet.published.get(self.key)
            if published:
                self.delete(published)
            return False
        self.keep_running(pod)
        self.publish(pod)
        return True

    def delete(self, published):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": published["metadata"]["uid"]}}
        try:
            self.kubelet.api.call("DELETE", self.path, options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def tear_down(self):
        old, self.container, self.ready = self.container, None, False
        runtime.stop(old, old["grace"])
        runtime.remove(old)
        if old["network"]:
            ip("netns", "delete", old["network"])
        shutil.rmtree(f"/var/lib/kubelet/pods/{old['uid']}", ignore_errors=True)

    def config_map(self, source):
        found = self.kubelet.api.find(f"/api/v1/namespaces/{self.namespace}/configmaps/{source['name']}")
        if found is None and not source.get("optional"):
            raise LookupError(f'configmap "{source["name"]}" not found')
        data = (found or {}).get("data", {})
        return {item["path"]: data[item["key"]] for item in source["items"]} if "items" in source else data

    def projected(self, pod, source):
        if "configMap" in source:
            return self.config_map(source["configMap"])
        if "downwardAPI" in source:
            return {"namespace": self.namespace}
        bound = {"kind": "Pod", "apiVersion": "v1", "name": self.pod_name, "uid": pod["metadata"]["uid"]}
        account = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{pod['spec']['serviceAccountName']}"
        request = {"spec": {"boundObjectRef": bound, "expirationSeconds": 86400}}
        return {"token": self.kubelet.api.call("POST", f"{account}/token", request)["status"]["token"]}

    def volume(self, pod, volume):
        if "hostPath" in volume:
            return host_path(volume["hostPath"])
        files = {}
        for source in [volume] if "configMap" in volume else volume["projected"]["sources"]:
            files |= self.projected(pod, source)
        folder = Path(f"/var/lib/kubelet/pods/{pod['metadata']['uid']}/{volume['name']}")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / ".new").write_text(text)
            (folder / ".new").rename(folder / name)
        return folder

    def keep_running(self, pod):
        spec, old = pod["spec"], self.container
        (container,) = spec["containers"]
        if old and runtime.running(old):
            if time.monotonic() - self.probed > (10 if self.ready else 1):
                probes = [container[k] for k in ("startupProbe", "livenessProbe", "readinessProbe") if k in container]
                self.ready = all(answers(probe, container, old["address"]) for probe in probes)
                self.probed = time.monotonic()
            if time.monotonic() - self.refreshed > 10:
                self.refreshed = time.monotonic()
                for volume in spec.get("volumes", []):
                    if "configMap" in volume:
                        self.volume(pod, volume)
            return
        self.ready = False
        if old and (spec.get("restartPolicy") == "Never" or time.time() - old["started"] < 10):
            return
        volumes = {volume["name"]: self.volume(pod, volume) for volume in spec.get("volumes", [])}
        mounts = [(volumes[m["name"]], m["mountPath"], m.get("readOnly")) for m in container.get("volumeMounts", [])]
        env = {} if pod.get("static") else self.kubelet.service_env()
        for variable in container.get("env", []):
            field = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            env[variable["name"]] = {None: variable.get("value"), "spec.nodeName": self.kubelet.name}[field]
        if not runtime.image(container["image"]):
            runtime.pull(container["image"])

        def words(entrypoint):
            given = container.get("command", entrypoint) + container.get("args", [])
            return [re.sub(r"\$\((\w+)\)", lambda name: env.get(name[1], name[0]), word) for word in given]

        uid = pod["metadata"]["uid"]
        network = None if spec.get("hostNetwork") else uid
        record = {
            "key": self.key,
            "uid": uid,
            "static": bool(pod.get("static")),
            "name": container["name"],
            "image": container["image"],
            "grace": spec.get("terminationGracePeriodSeconds", 30),
            "attempt": old["attempt"] + 1 if old else 0,
            "network": network,
            "address": old["address"] if old else attach(uid) if network else self.kubelet.address,
            "log": f"/var/log/{self.namespace}_{self.pod_name}.log",
        }
        self.container = runtime.start(record, words, env, [mount for mount in mounts if mount[0]], network)
        if old:
            runtime.remove(old)

    def mirror(self, pod):
        """The static pod's mirror Pod, or None while it is being made."""
        found, digest = self.kubelet.published.get(self.key), pod["metadata"]["uid"]
        if (
            found
            and found["metadata"]["annotations"][MIRROR] == digest
            and "deletionTimestamp" not in found["metadata"]
        ):
            return found
        if found:
            self.delete(found)
        elif self.kubelet.uid:
            owner = {"apiVersion": "v1", "kind": "Node", "name": self.kubelet.name, "uid": self.kubelet.uid}
            marks = {MIRROR: digest, "kubernetes.io/config.hash": digest, "kubernetes.io/config.source": "file"}
            metadata = {
                "name": self.pod_name,
                "labels": pod["metadata"].get("labels", {}),
                "annotations": pod["metadata"].get("annotations", {}) | marks,
                "ownerReferences": [owner | {"controller": True}],
            }
            spec = pod["spec"] | {"nodeName": self.kubelet.name, "tolerations": [{"operator": "Exists"}]}
            with contextlib.suppress(ApiError):
                self.kubelet.api.call("POST", self.pods, {"metadata": metadata, "spec": spec})
        return None

    def publish(self, pod):
        published, container = self.mirror(pod) if pod.get("static") else pod, self.container
        if not published:
            return
        phase, state = "Running", {"running": {"startedAt": stamp(container["started"])}}
        if not runtime.running(container):
            state = {"waiting": {"reason": "CrashLoopBackOff"}}
            if pod["spec"].get("restartPolicy") == "Never":
                code = runtime.exit_code(container)
                phase, state = "Failed" if code else "Succeeded", {"terminated": {"exitCode": code}}
        detail = {
            "name": container["name"],
            "image": container["image"],
            "imageID": container["image"],
            "containerID": f"containerd://{container['id']}",
            "ready": self.ready,
            "restartCount": container["attempt"],
            "state": state,
        }
        seen = published["status"].get("containerStatuses", [{}])[0]
        verdict = "True" if self.ready else "False"
        conditions = {c["type"]: c["status"] for c in published["status"].get("conditions", [])}
        if all(seen.get(key) == value for key, value in detail.items()) and conditions.get("Ready") == verdict:
            return
        status = {
            "phase": phase,
            "hostIP": self.kubelet.address,
            "podIP": container["address"],
            "podIPs": [{"ip": container["address"]}],
            "startTime": stamp(container["started"]),
            "containerStatuses": [detail],
            "conditions": [
                {"type": kind, "status": verdict, "lastTransitionTime": stamp()}
                for kind in ("ContainersReady", "Ready")
            ],
        }
        self.kubelet.api.call("PATCH", f"{self.path}/status", {"status": status})
