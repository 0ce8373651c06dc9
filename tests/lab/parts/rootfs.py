"""Bootstraps the Debian system that the guest image, the Debian mirror and the container images are all cut from."""

from pathlib import Path

from harness.cache import cached
from harness.commands import run
from parts.programs import DEBIAN

SUITE = "trixie"
INSTALLED = (
    "systemd systemd-sysv udev dbus kmod procps iproute2 iputils-ping nftables iptables ipset conntrack ethtool mount "
    "tzdata openssh-server sudo curl ca-certificates python3 cloud-init cloud-guest-utils e2fsprogs netplan.io "
    "busybox-static"
)
# What recipes may install from the lab's mirror.
OFFERED = "containerd keepalived qemu-guest-agent systemd-timesyncd ufw hello"
# Unpacked beside the system: installing the kernel would build a full initramfs, and the plugins go elsewhere.
UNPACKED = "containernetworking-plugins"


def rootfs() -> Path:
    """Returns a folder with `system` (the root filesystem), `offered` (.deb files) and `unpacked` (files of packages)."""
    return cached("rootfs", (SUITE, INSTALLED, OFFERED, UNPACKED), bootstrap)


def bootstrap(folder: Path) -> None:
    kernel = "$(apt-cache depends linux-image-cloud-amd64 | grep -o -m1 'linux-image-[0-9].*')"
    download = (
        f"mkdir -p /offered/partial /unpacked && cd /unpacked && apt-get download {UNPACKED} {kernel} && "
        f"apt-get install -y --download-only --no-install-recommends -o Dir::Cache::archives=/offered {OFFERED}"
    )
    run(
        "mmdebstrap",
        "--variant=apt",
        f"--include={INSTALLED}",
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        '--aptopt=Acquire::Check-Valid-Until "false"',
        '--aptopt=Acquire::Languages "none"',
        f"--chrooted-customize-hook={download}",
        SUITE,
        folder / "system",
        f"deb {DEBIAN} {SUITE} main",
    )
    (folder / "system/offered").rename(folder / "offered")
    (folder / "system/unpacked").rename(folder / "archives")
    for archive in (folder / "archives").glob("*.deb"):
        run("dpkg-deb", "-x", archive, folder / "unpacked")
