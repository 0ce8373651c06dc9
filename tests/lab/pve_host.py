"""The lab's Proxmox host: a real sshd on the bridge, behind which the doubles of qm, pvesh and pvesm boot real guests."""

import hashlib
import json
import subprocess
from pathlib import Path

from cache import run, write
from guest import qemu_command
from image import image
from network import GATEWAY, Lab, listens, wait_for

DOUBLES = Path(__file__).resolve().parent.parent / "doubles"
FOREIGN_VMID = "100"


class ProxmoxHost:
    """It shares this machine's files, so its home, its state and the recipe's `work_dir` are all in the lab's folder."""

    def __init__(self, lab: Lab) -> None:
        self.folder = lab.folder / "pve"
        self.work_dir = self.folder / "host/tmp"
        self.known_hosts = lab.folder / "known_hosts"
        run(DOUBLES / "proxmox/install", self.folder, "qm", "pvesh", "pvesm")
        self.work_dir.mkdir()
        command = qemu_command(Path("{disk}"), Path("{folder}/seed.iso"), "{tap}", "{mac}", 0, Path("{folder}"))
        command[command.index("-m") + 1] = "{memory}"
        write(self.folder / "host/node.json", json.dumps({"qemu": command}))
        self.qm("create", FOREIGN_VMID, "--name", "someone-elses", "--ide2", "local-lvm:cloudinit")
        self.start_sshd(lab)

    def start_sshd(self, lab: Lab) -> None:
        key = self.folder / "host_key"
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key)
        write(self.known_hosts, f"{GATEWAY} {key.with_suffix('.pub').read_text()}")
        Path("/run/sshd").mkdir(exist_ok=True)
        write(
            self.folder / "sshd_config",
            f"ListenAddress {GATEWAY}\nHostKey {key}\nPidFile none\nAuthorizedKeysFile {lab.key}.pub\nStrictModes no\n"
            "PasswordAuthentication no\nPermitUserRC no\n"
            f"SetEnv HOME={self.folder} KFLOW_HOST_STATE_DIR={self.folder}/kflow PATH={self.folder}/bin:/usr/sbin:/usr/bin\n",
        )
        subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "sshd.log"])
        wait_for("the Proxmox host's sshd", lambda: listens(GATEWAY, 22), 60, 0.2)

    def qm(self, *words: str) -> str:
        return run(self.folder / "bin/qm", *words)

    def calls(self, start: str) -> list[str]:
        return [call for call in (self.folder / "calls").read_text().splitlines() if call.startswith(start)]

    def state(self) -> dict[Path, bytes | None]:
        """Every configuration, volume and file of the host. Of a large file, only the start is read."""
        found: dict[Path, bytes | None] = {}
        for path in (self.folder / "host").rglob("*"):
            found[path] = None
            if path.is_file():
                with path.open("rb") as file:
                    found[path] = file.read(4096)
        return found


def publish_downloads(lab: Lab) -> str:
    """Serves the guest image as a cloud image, and the double of the Cilium tool. Returns the image's name."""
    disk = image().disk
    with disk.open("rb") as file:
        write(lab.www / "images/SHA256SUMS", f"{hashlib.file_digest(file, 'sha256').hexdigest()} *{disk.name}\n")
    (lab.www / "images" / disk.name).symlink_to(disk)
    run(DOUBLES / "pack-cilium", lab.www / "cilium")
    return disk.name
