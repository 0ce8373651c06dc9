"""Fills a docker-registry storage folder with the images that a cluster pulls, made from conda-forge's and Debian's programs."""

import hashlib
import io
import json
import re
import tarfile
from pathlib import Path

from harness.cache import cached
from harness.commands import run, write
from parts.programs import KUBERNETES_VERSIONS, THRIFTY_GO, coredns, etcd, kubernetes
from parts.rootfs import rootfs

ETCD_TAG = "3.5.16-0"
WORKLOAD = "docker.io/library/nginx:1.27-alpine"
CILIUM_TAG = "v1.19.5"
PAUSE_TAGS = ("3.10", "3.10.1")
COREDNS_TAGS = ("v1.12.0", "v1.12.1")
APPLETS = ("sh", "sleep", "wget", "httpd", "sed", "cat", "hostname", "nslookup")
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
OCI = "application/vnd.oci.image"
# conda-forge's CoreDNS is older than the `disable` option in kubeadm's Corefile.
COREDNS_WRAPPER = "sed '/^ *disable /d' \"$2\" > /dev/shm/Corefile && exec coredns -conf /dev/shm/Corefile"

Descriptor = dict[str, str | int]


class Storage:
    """docker-registry's filesystem layout. Layers are uncompressed, to spare the emulated guests."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "docker/registry/v2"

    def blob(self, kind: str, data: bytes) -> Descriptor:
        digest = hashlib.sha256(data).hexdigest()
        path = self.root / f"blobs/sha256/{digest[:2]}/{digest}/data"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    def layer(self, files: dict[str, Path | str], links: dict[str, str] | None = None) -> Descriptor:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, source in files.items():
                data = source.read_bytes() if isinstance(source, Path) else source.encode()
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(data), 0o755
                archive.addfile(entry, io.BytesIO(data))
            for name, target in (links or {}).items():
                entry = tarfile.TarInfo(name)
                entry.type, entry.linkname = tarfile.SYMTYPE, target
                archive.addfile(entry)
        return self.blob("layer.v1.tar", buffer.getvalue())

    def image(self, name: str, tag: str, layers: list[Descriptor], entrypoint: list[str]) -> None:
        settings = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": entrypoint, "Env": ["PATH=/usr/local/bin:/usr/sbin:/bin", *THRIFTY_GO]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        config = self.blob("config.v1+json", json.dumps(settings).encode())
        body = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": layers}
        manifest = str(self.blob("manifest.v1+json", json.dumps(body).encode())["digest"])
        repository = self.root / "repositories" / name
        for digest in (str(part["digest"]) for part in (config, *layers)):
            write(repository / "_layers" / digest.replace(":", "/") / "link", digest)
        write(repository / "_manifests/revisions" / manifest.replace(":", "/") / "link", manifest)
        write(repository / f"_manifests/tags/{tag}/current/link", manifest)


def registry_storage() -> Path:
    """The registry answers for any origin by repository name alone, as a pull-through mirror does."""
    return cached("registry", (Path(__file__).read_text(), rootfs(), KUBERNETES_VERSIONS, THRIFTY_GO), build)


def with_libraries(system: Path, program: str, *more: str) -> dict[str, Path | str]:
    """The files of a layer: a program of the guests' system, the libraries that it links, and `more`."""
    paths = [program, *re.findall(r"/\S+", run("chroot", system, "ldd", program)), *more]
    real = run("chroot", system, "realpath", *paths).splitlines()
    return {path[1:]: system / source[1:] for path, source in zip(paths, real, strict=True)}


def build(folder: Path) -> None:
    storage = Storage(folder)
    system = rootfs() / "system"
    busybox = storage.layer({"bin/busybox": system / "usr/bin/busybox"}, {f"bin/{name}": "busybox" for name in APPLETS})
    # Without the names of protocols, a kube-proxy that restarts misreads its nftables maps and empties them.
    nft = storage.layer(with_libraries(system, "/usr/sbin/nft", "/etc/protocols", f"{LIBRARIES}/libpthread.so.0"))
    extensions = [f"{LIBRARIES}/xtables/{path.name}" for path in sorted(system.glob(f".{LIBRARIES}/xtables/*"))]
    tables = with_libraries(system, "/usr/sbin/xtables-nft-multi", f"{LIBRARIES}/libm.so.6", *extensions)
    commands = (f"usr/sbin/{name}{job}" for name in ("iptables", "ip6tables") for job in ("", "-save", "-restore"))
    ipvs = storage.layer(tables | with_libraries(system, "/usr/sbin/ipset"), dict.fromkeys(commands, "xtables-nft-multi"))

    for tag in PAUSE_TAGS:
        storage.image("pause", tag, [busybox], ["sleep", "2147483647"])
    # The double of Cilium needs only a shell.
    storage.image("cilium/cilium", CILIUM_TAG, [busybox], ["sh"])
    page = storage.layer({"www/index.html": "Welcome to the lab's web server\n"})
    name, tag = WORKLOAD.removeprefix("docker.io/").split(":")
    storage.image(name, tag, [busybox, page], ["httpd", "-f", "-p", "80", "-h", "/www"])

    members = storage.layer({f"usr/local/bin/{name}": etcd() / name for name in ("etcd", "etcdctl", "etcdutl")})
    storage.image("etcd", ETCD_TAG, [busybox, nft, members], ["etcd"])
    resolver = storage.layer({"usr/local/bin/coredns": coredns()})
    for tag in COREDNS_TAGS:
        storage.image("coredns/coredns", tag, [busybox, nft, resolver], ["sh", "-c", COREDNS_WRAPPER, "coredns"])
    for version in KUBERNETES_VERSIONS:
        for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"):
            program = storage.layer({f"usr/local/bin/{name}": kubernetes(version) / name})
            tools = [nft, ipvs] if name == "kube-proxy" else [nft]
            storage.image(name, f"v{version}", [busybox, *tools, program], [name])
