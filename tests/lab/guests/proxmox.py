"""The lab's Proxmox host: a real sshd, behind which the doubles of qm, pvesh and pvesm boot real guests."""

import json
from pathlib import Path

from guests import qemu
from guests.network import GATEWAY, MANAGEMENT, Network, wait_until_listening
from harness import ssh
from harness.commands import DOUBLES, run, write

FOREIGN_VMID, CONTROL_PLANE, FIRST_WORKER = 100, 9001, 9002


class ProxmoxHost:
    """It shares this machine's files, so its home, its state and the recipe's `work_dir` are all in the lab's folder."""

    def __init__(self, network: Network) -> None:
        self.network, self.address = network, MANAGEMENT if network.proxy else GATEWAY
        self.folder = network.folder / "pve"
        self.work_dir = self.folder / "host/tmp"
        run(DOUBLES / "proxmox/install", self.folder, "qm", "pvesh", "pvesm")
        self.work_dir.mkdir()
        command = qemu.qemu_command("{disk}", "{tap}", "{card}", "{memory}", "{cores}")
        write(self.folder / "host/node.json", json.dumps({"qemu": command, "all_cores": [CONTROL_PLANE]}))
        self.qm("create", FOREIGN_VMID, "--name", "someone-elses", "--ide2", "local-lvm:cloudinit")
        self.start_sshd()

    def start_sshd(self) -> None:
        key, home = self.folder / "host_key", self.folder
        ssh.trust(self.network.folder, self.address, ssh.new_key(key))
        ssh.write_config(self.network.folder, "root")
        Path("/run/sshd").mkdir(exist_ok=True)
        write(
            home / "sshd_config",
            f"ListenAddress {self.address}\nHostKey {key}\nPidFile none\nAuthorizedKeysFile {ssh.login_key()}.pub\n"
            "StrictModes no\nPasswordAuthentication no\nPermitUserRC no\n"
            f"SetEnv HOME={home} KFLOW_HOST_STATE_DIR={home}/kflow PATH={home}/bin:/usr/sbin:/usr/bin\n",
        )
        self.network.site.start(home / "sshd.log", "/usr/sbin/sshd", "-D", "-e", "-f", home / "sshd_config")
        wait_until_listening(self.network.site, 22)

    def qm(self, *words: object) -> str:
        return self.network.site.run(self.folder / "bin/qm", *words)

    def guest_sh(self, vmid: int, script: str) -> str:
        return qemu.agent_sh(self.folder / f"host/run/{vmid}", script)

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
