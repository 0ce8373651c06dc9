"""Builds the guests' disk: a sealed Debian cloud image with systemd, cloud-init, netplan and the QEMU guest agent."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cache import cached, run, write
from programs import DEBIAN, RARE_COLLECTION
from repository import signing_key
from rootfs import SUITE, rootfs

KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 "
    # On a busy machine a guest can stall for minutes, and systemd must not take that for failure.
    "systemd.service_watchdogs=0 systemd.default_timeout_start_sec=3600 systemd.default_device_timeout_sec=3600 "
    # What follows only saves emulated cycles.
    "mitigations=off nokaslr norandmaps audit=0 apparmor=0 init_on_alloc=0 tsc=reliable no_timer_check nowatchdog cryptomgr.notests "
    f"highres=off systemd.setenv={RARE_COLLECTION}"
)
MASKED = (
    "apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer "
    "getty@tty1.service getty-static.service serial-getty@ttyS0.service ldconfig.service "
    "systemd-journal-catalog-update.service systemd-hwdb-update.service systemd-firstboot.service "
    "dev-hugepages.mount sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount modprobe@.service"
)
CLOUD_CONFIG = """\
datasource_list: [NoCloud]
ssh_genkeytypes: [ed25519]
apt: {preserve_sources_list: true}
cloud_init_modules: [bootcmd, write_files, resizefs, set_hostname, update_hostname, update_etc_hosts, users_groups, ssh]
cloud_config_modules: [runcmd]
cloud_final_modules: [package_update_upgrade_install, scripts_vendor, scripts_user]
"""
FILES = {
    "etc/fstab": "/dev/vda / ext4 defaults,noatime 0 0\n",
    # QEMU forgets its translated jumps at each context switch, so the scheduler is told to switch seldom.
    "etc/tmpfiles.d/lab.conf": (
        "w /sys/kernel/debug/sched/base_slice_ns - - - - 20000000\n"
        "w /sys/kernel/debug/sched/features - - - - NO_WAKEUP_PREEMPTION\n"
    ),
    "etc/environment": f"{RARE_COLLECTION}\n",
    "etc/hostname": "localhost\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/machine-id": "",
    "etc/resolv.conf": "nameserver 192.0.2.1\noptions timeout:1 attempts:1\n",
    "etc/cloud/cloud.cfg.d/90-lab.cfg": CLOUD_CONFIG,
    "etc/ssh/sshd_config.d/lab.conf": "HostKey /etc/ssh/ssh_host_ed25519_key\n",
    "etc/apt/sources.list.d/debian.sources": (
        f"Types: deb\nURIs: {DEBIAN}\nSuites: {SUITE}\nComponents: main\nSigned-By: /usr/share/keyrings/lab.asc\n"
    ),
}


@dataclass(frozen=True)
class Image:
    """The disk has no boot loader: QEMU is given `kernel`, `initrd` and KERNEL_OPTIONS."""

    disk: Path
    kernel: Path
    initrd: Path


def image() -> Image:
    folder = cached("image", (Path(__file__).read_text(), rootfs(), signing_key()), build)
    return Image(folder / "lab-cloudimg-amd64.qcow2", folder / "vmlinuz", folder / "initrd")


def build(folder: Path) -> None:
    system, unpacked = folder / "system", rootfs() / "unpacked"
    run("cp", "-a", rootfs() / "system", system)
    kernel = next((unpacked / "boot").glob("vmlinuz-*"))
    release = kernel.name.removeprefix("vmlinuz-")
    shutil.copy(kernel, folder / "vmlinuz")
    run("cp", "-a", unpacked / "usr/lib/modules", system / "usr/lib")
    run("cp", "-a", unpacked / "boot", system)
    run("chroot", system, "depmod", release)
    (system / "opt/cni/bin").mkdir(parents=True)
    for plugin in ("bridge", "host-local", "loopback", "portmap"):
        shutil.copy(unpacked / "usr/lib/cni" / plugin, system / "opt/cni/bin")

    for path, text in FILES.items():
        write(system / path, text)
    shutil.copy(signing_key() / "Release.key", system / "usr/share/keyrings/lab.asc")
    for path_to_seal in [*system.glob("etc/ssh/ssh_host_*"), system / "etc/apt/sources.list", system / "var/lib/dbus/machine-id"]:
        path_to_seal.unlink(missing_ok=True)
    for unit in MASKED.split():
        os.symlink("/dev/null", system / "etc/systemd/system" / unit)
    run("chroot", system, "systemctl", "enable", "systemd-networkd")

    build_initrd(folder, system, release)
    raw = folder / "disk.raw"
    run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", system, raw, "8G")
    run("qemu-img", "convert", "-O", "qcow2", raw, folder / "lab-cloudimg-amd64.qcow2")
    raw.unlink()
    shutil.rmtree(system)


def build_initrd(folder: Path, system: Path, release: str) -> None:
    """Just enough to load the disk's driver and mount it."""
    tree = folder / "initramfs"
    for name in ("bin", "dev", "root"):
        (tree / name).mkdir(parents=True)
    shutil.copy(system / "usr/bin/busybox", tree / "bin")
    script = ["#!/bin/busybox sh", "/bin/busybox mount -t devtmpfs dev /dev"]
    wanted = run("chroot", system, "modprobe", "-S", release, "--show-depends", "-a", "virtio_pci", "virtio_blk", "ext4")
    for module in dict.fromkeys(line.split()[1] for line in wanted.splitlines() if line.startswith("insmod")):
        shutil.copy(system / module[1:], tree)
        run("xz", "-d", tree / Path(module).name)
        script.append(f"/bin/busybox insmod /{Path(module).stem}")
    script += ["/bin/busybox mount -t ext4 /dev/vda /root", "exec /bin/busybox switch_root /root /sbin/init", ""]
    write(tree / "init", "\n".join(script), 0o755)
    run("sh", "-c", "find . | cpio -o -H newc > ../initrd", cwd=tree)
    shutil.rmtree(tree)
