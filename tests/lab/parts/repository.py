"""Builds the lab's signed apt repositories: a small Debian mirror, and Kubernetes packages laid out like pkgs.k8s.io."""

import shutil
from pathlib import Path

from harness.cache import cached
from harness.commands import run, write
from parts.programs import kubernetes
from parts.rootfs import SUITE, rootfs

KUBELET_UNIT = """\
[Unit]
Description=kubelet
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
StartLimitInterval=0
RestartSec=10

[Install]
WantedBy=multi-user.target
"""
KUBEADM_DROP_IN = """\
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
--kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""
KUBERNETES_FILES: dict[str, dict[str, str]] = {
    "kubeadm": {"usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": KUBEADM_DROP_IN},
    "kubelet": {
        "usr/lib/systemd/system/kubelet.service": KUBELET_UNIT,
        "etc/kubernetes/manifests/.kubelet-keep": "",
        # Reading every container's statistics each ten seconds keeps an emulated guest busy.
        "etc/default/kubelet": "KUBELET_EXTRA_ARGS=--housekeeping-interval=60s\n",
    },
    "kubectl": {},
    "cri-tools": {"usr/share/cri-tools/README": "An empty stand-in: neither Debian nor conda-forge builds crictl.\n"},
}


def signing_key() -> Path:
    """Returns a GnuPG home with a throwaway key, whose public half is `Release.key`."""

    def build(home: Path) -> None:
        home.chmod(0o700)
        gpg(home, "--passphrase", "", "--quick-generate-key", "kflow lab", "ed25519", "sign", "never")
        write(home / "Release.key", gpg(home, "--armor", "--export"))

    return cached("signing-key", "ed25519", build)


def gpg(home: Path, *words: str, stdin: str = "") -> str:
    try:
        return run("gpg", "--homedir", home, "--batch", *words, stdin=stdin) + "\n"
    finally:
        run("gpgconf", "--homedir", home, "--kill", "gpg-agent")


def pack(tree: Path, into: Path) -> None:
    # An emulated guest would spend longer decompressing than on all the rest of an install.
    run("dpkg-deb", "-Znone", "--root-owner-group", "--build", tree, into)
    shutil.rmtree(tree)


def sign(folder: Path, *fields: str) -> None:
    options = [word for field in fields for word in ("-o", f"APT::FTPArchive::Release::{field}")]
    release = run("apt-ftparchive", *options, "release", ".", cwd=folder)
    write(folder / "InRelease", gpg(signing_key(), "--clearsign", stdin=release))


def index(folder: Path) -> str:
    return run("apt-ftparchive", "--no-md5", "--no-sha1", "--no-sha512", "packages", ".", cwd=folder) + "\n"


def debian_mirror() -> Path:
    def build(folder: Path) -> None:
        (folder / "pool").mkdir()
        for archive in (rootfs() / "offered").glob("*.deb"):
            run("dpkg-deb", "--raw-extract", archive, folder / "tree")
            pack(folder / "tree", folder / "pool")
        write(folder / f"dists/{SUITE}/main/binary-amd64/Packages", index(folder))
        sign(folder / f"dists/{SUITE}", f"Codename={SUITE}", "Components=main", "Architectures=amd64")

    return cached("debian-mirror", (rootfs(), signing_key()), build)


def kubernetes_repository(version: str) -> Path:
    """Returns what pkgs.k8s.io serves as `v1.NN/deb`."""

    def build(folder: Path) -> None:
        tree = folder / "tree"
        for package, files in KUBERNETES_FILES.items():
            control = f"Package: {package}\nVersion: {version}-1.1\nArchitecture: amd64\n"
            write(tree / "DEBIAN/control", f"{control}Maintainer: kflow lab\nDescription: {package} for the lab\n")
            for path, text in files.items():
                write(tree / path, text)
            if package != "cri-tools":
                (tree / "usr/bin").mkdir(parents=True)
                shutil.copy(kubernetes(version) / package, tree / "usr/bin")
            pack(tree, folder)
        write(folder / "Packages", index(folder))
        sign(folder)
        shutil.copy(signing_key() / "Release.key", folder)

    return cached(f"kubernetes-debs-{version}", (KUBERNETES_FILES, signing_key()), build)
