"""Gets real programs from Debian and conda-forge."""

import lzma
import re
import shutil
import urllib.request
from hashlib import sha256
from pathlib import Path

from harness.cache import cached
from harness.commands import run, say, write

DEBIAN = "http://deb.debian.org/debian"
KUBERNETES_VERSIONS = ("1.33.4", "1.34.3")
# Go programs in a guest collect garbage seldom and have no threads that spin, which saves emulated cycles.
THRIFTY_GO = ("GOGC=500", "GOMAXPROCS=1")
CONTAINERD_SUITES = {"1.6": "bookworm", "1.7": "trixie", "2.1": "forky"}


def install(packages: str) -> None:
    """Installs those of these Debian packages that this machine lacks."""
    rows = run("dpkg-query", "-W", "-f", "${db:Status-Status} ${Package}\n").splitlines()
    missing = [package for package in packages.split() if f"installed {package}" not in rows]
    if not missing:
        return
    say(f"installing {' '.join(missing)}")
    release = []
    # QEMU's packages must be of one version, and qemu-utils may already have come from the backports.
    if "qemu-system-x86" in missing and "~bpo12" in run("dpkg-query", "-W", "qemu-utils", check=False):
        write(Path("/etc/apt/sources.list.d/kflow-lab-backports.list"), f"deb {DEBIAN} bookworm-backports main\n")
        release = ["-t", "bookworm-backports"]
    run("apt-get", "update")
    options = ["-y", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", *release]
    run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", *options, *missing)


def conda(name: str, *specs: str) -> Path:
    """Returns the bin folder of an environment with these conda-forge packages."""

    def build(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise RuntimeError("the lab needs micromamba on PATH: https://mamba.readthedocs.io")
        run("micromamba", "create", "-y", "-p", folder / "env", "-c", "conda-forge", *specs)

    return cached(name, specs, build) / "env/bin"


def kubernetes(version: str) -> Path:
    """Returns the folder with kubeadm, kubelet, kubectl and the control plane's programs."""
    return conda(f"kubernetes-{version}", *(f"kubernetes-{part}={version}" for part in ("server", "node", "client")))


def debian_files(suite: str, *packages: str) -> Path:
    """Returns a folder with these packages of a Debian release unpacked, without installing them."""

    def build(folder: Path) -> None:
        with urllib.request.urlopen(f"{DEBIAN}/dists/{suite}/main/binary-amd64/Packages.xz") as reply:
            index = lzma.decompress(reply.read()).decode()
        for package in packages:
            pattern = rf"^Package: {re.escape(package)}\n.*?^Filename: (\S+)$.*?^SHA256: (\w+)$"
            entry = re.search(pattern, index, re.MULTILINE | re.DOTALL)
            if not entry:
                raise RuntimeError(f"Debian {suite} has no package {package}")
            archive = folder / "package.deb"
            urllib.request.urlretrieve(f"{DEBIAN}/{entry[1]}", archive)
            if sha256(archive.read_bytes()).hexdigest() != entry[2]:
                raise RuntimeError(f"{entry[1]} does not match its checksum")
            run("dpkg-deb", "-x", archive, folder)
            archive.unlink()

    return cached(f"{packages[0]}-{suite}", packages, build)


def containerd(version: str) -> Path:
    return debian_files(CONTAINERD_SUITES[version], "containerd") / "usr/bin/containerd"


def coredns() -> Path:
    return conda("coredns", "coredns=1.8.4") / "coredns"


def etcd() -> Path:
    """Returns the folder with etcd 3.5, etcdctl and etcdutl."""
    return debian_files("trixie", "etcd-server", "etcd-client") / "usr/bin"
