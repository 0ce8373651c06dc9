"""Gets real programs from Debian and conda-forge. As a command, prints the path of one: `kubeadm 1.34.3`, `containerd 2.1`."""

import lzma
import os
import re
import shutil
import sys
import urllib.request
from hashlib import sha256
from pathlib import Path

from cache import cached, run, say, write

DEBIAN = "http://deb.debian.org/debian"
KUBERNETES_VERSIONS = ("1.33.4", "1.34.3")
# Go programs in a guest trade memory for emulated cycles.
RARE_COLLECTION = "GOGC=500"
CONTAINERD_SUITES = {"1.6": "bookworm", "1.7": "trixie", "2.1": "forky"}
HOST_PACKAGES = {
    "apt-ftparchive": "apt-utils",
    "cpio": "cpio",
    "docker-registry": "docker-registry",
    "genisoimage": "genisoimage",
    "gpg": "gpg",
    "ip": "iproute2",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "ping": "iputils-ping",
    "qemu-img": "qemu-utils",
    "qemu-system-x86_64": "qemu-system-x86",
    "ssh": "openssh-client",
    "sshd": "openssh-server",
}


def install_host_packages() -> None:
    missing = [package for program, package in HOST_PACKAGES.items() if not shutil.which(program)]
    if not missing:
        return
    say(f"installing {' '.join(missing)}")
    os.environ["DEBIAN_FRONTEND"] = "noninteractive"
    release = []
    # QEMU's packages must be of one version, and qemu-utils may already have come from the backports.
    if shutil.which("qemu-img") and "~bpo12" in run("qemu-img", "--version"):
        write(Path("/etc/apt/sources.list.d/kflow-lab-backports.list"), f"deb {DEBIAN} bookworm-backports main\n")
        release = ["-t", "bookworm-backports"]
    run("apt-get", "update")
    options = ["-y", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", *release]
    run("apt-get", "install", *options, "debian-archive-keyring", *missing)


def conda(name: str, *specs: str) -> Path:
    """Returns the bin folder of an environment with these conda-forge packages."""

    def build(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise SystemExit("the lab needs micromamba on PATH: https://mamba.readthedocs.io")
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


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["kubeadm", version]:
            print(kubernetes(version) / "kubeadm")
        case ["containerd", version]:
            print(containerd(version))
        case _:
            raise SystemExit(__doc__)
