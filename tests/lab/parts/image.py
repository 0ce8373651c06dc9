"""Builds the guests' disk: a sealed Debian cloud image with systemd, cloud-init and netplan.

Like Ubuntu's, it has a disk of 3.5 GiB and no guest agent.
"""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.cache import cached
from harness.commands import run, write
from parts.programs import THRIFTY_GO
from parts.repository import signing_key
from parts.rootfs import SUITE, rootfs

DISK = "lab-cloudimg-amd64.qcow2"
KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 "
    # On a busy machine a guest can stall for minutes, and systemd must not take that for failure.
    "systemd.service_watchdogs=0 systemd.default_timeout_start_sec=3600 systemd.default_device_timeout_sec=3600 "
    # What follows only saves emulated cycles.
    "mitigations=off nokaslr norandmaps audit=0 apparmor=0 init_on_alloc=0 tsc=reliable no_timer_check nowatchdog cryptomgr.notests "
    "psi=0 lsm=yama hardened_usercopy=off randomize_kstack_offset=off preempt=none "
    "highres=off transparent_hugepage=never " + " ".join(f"systemd.setenv={setting}" for setting in THRIFTY_GO)
)
MASKED = (
    "apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer "
    "getty@tty1.service getty-static.service serial-getty@ttyS0.service ldconfig.service "
    "systemd-journal-catalog-update.service systemd-hwdb-update.service systemd-firstboot.service "
    "dev-hugepages.mount sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount modprobe@.service "
    "proc-sys-fs-binfmt_misc.automount systemd-binfmt.service systemd-sysusers.service systemd-pstore.service "
    "systemd-random-seed.service systemd-journal-flush.service systemd-update-done.service kmod-static-nodes.service "
    "systemd-tmpfiles-setup-dev-early.service systemd-tmpfiles-setup-dev.service systemd-tmpfiles-clean.timer"
)
# Each would run at every boot, and at every reload of systemd.
MASKED_GENERATORS = "debug getty gpt-auto hibernate-resume rc-local run ssh system-update sysv tpm2"
CLOUD_CONFIG = """\
datasource_list: [NoCloud]
ssh_genkeytypes: [ed25519]
apt: {preserve_sources_list: false}
cloud_init_modules: [bootcmd, write_files, resizefs, set_hostname, update_hostname, update_etc_hosts, users_groups, ssh]
cloud_config_modules: [apt_configure, runcmd]
cloud_final_modules: [package_update_upgrade_install, scripts_vendor, scripts_user]
"""
FILES = {
    "etc/fstab": "/dev/vda / ext4 defaults,noatime 0 0\n",
    # QEMU forgets its translated jumps at each context switch, so the scheduler is told to switch seldom.
    "etc/tmpfiles.d/lab.conf": (
        "w /sys/kernel/debug/sched/base_slice_ns - - - - 20000000\n"
        "w /sys/kernel/debug/sched/features - - - - NO_WAKEUP_PREEMPTION\n"
    ),
    "etc/systemd/system/systemd-udev-trigger.service.d/lab.conf": (
        "[Service]\nExecStart=\nExecStart=udevadm trigger --action=add -s block -s net -s pci -s virtio -s virtio-ports\n"
    ),
    "etc/environment": "".join(f"{setting}\n" for setting in THRIFTY_GO),
    "etc/hostname": "localhost\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/machine-id": "",
    "etc/resolv.conf": "nameserver 192.0.2.1\noptions timeout:1 attempts:1\n",
    "etc/cloud/cloud.cfg.d/90-lab.cfg": CLOUD_CONFIG,
    "etc/ssh/sshd_config.d/lab.conf": "HostKey /etc/ssh/ssh_host_ed25519_key\n",
    "etc/cloud/templates/sources.list.debian.deb822.tmpl": (
        "## template:jinja\nTypes: deb\nURIs: {{ mirror }}\n"
        f"Suites: {SUITE}\nComponents: main\nSigned-By: /usr/share/keyrings/lab.asc\n"
    ),
}


@dataclass(frozen=True)
class Image:
    """The disk has no boot loader: QEMU is given `kernel`, `initrd` and KERNEL_OPTIONS."""

    disk: Path
    kernel: Path
    initrd: Path


def image() -> Image:
    folder = cached("image", (Path(__file__).read_text(), rootfs(), signing_key(), THRIFTY_GO), build)
    return Image(folder / DISK, folder / "vmlinuz", folder / "initrd")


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
    for path_to_seal in [
        *system.glob("etc/ssh/ssh_host_*"),
        system / "etc/apt/sources.list",
        system / "var/lib/dbus/machine-id",
    ]:
        path_to_seal.unlink(missing_ok=True)
    for unit in MASKED.split():
        os.symlink("/dev/null", system / "etc/systemd/system" / unit)
    (system / "etc/systemd/system-generators").mkdir(exist_ok=True)
    for name in MASKED_GENERATORS.split():
        os.symlink("/dev/null", system / f"etc/systemd/system-generators/systemd-{name}-generator")
    run("chroot", system, "systemctl", "enable", "systemd-networkd")

    build_initrd(folder, system, release)
    raw = folder / "disk.raw"
    run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", system, raw, "3584M")
    run("qemu-img", "convert", "-O", "qcow2", raw, folder / DISK)
    raw.unlink()
    write(folder / "SHA256SUMS", run("sha256sum", "--binary", DISK, cwd=folder) + "\n")
    shutil.rmtree(system)


def build_initrd(folder: Path, system: Path, release: str) -> None:
    """Just enough to load the disk's driver and mount it."""
    tree = folder / "initramfs"
    for name in ("bin", "dev", "root"):
        (tree / name).mkdir(parents=True)
    shutil.copy(system / "usr/bin/busybox", tree / "bin")
    script = ["#!/bin/busybox sh", "/bin/busybox mount -t devtmpfs dev /dev"]
    wanted = run(
        "chroot", system, "modprobe", "-S", release, "--show-depends", "-a", "virtio_pci", "virtio_blk", "ext4"
    )
    for module in dict.fromkeys(line.split()[1] for line in wanted.splitlines() if line.startswith("insmod")):
        shutil.copy(system / module[1:], tree)
        run("xz", "-d", tree / Path(module).name)
        script.append(f"/bin/busybox insmod /{Path(module).stem}")
    script += ["/bin/busybox mount -t ext4 /dev/vda /root", "exec /bin/busybox switch_root /root /sbin/init", ""]
    write(tree / "init", "\n".join(script), 0o755)
    run("sh", "-c", "find . | cpio -o -H newc > ../initrd", cwd=tree)
    shutil.rmtree(tree)
