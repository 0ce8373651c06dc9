"""Nodes made of plain processes, each in its own PID, mount and network namespaces behind a real sshd.

All of them live in one user namespace whose root is an unprivileged user of this machine, on a bridge with no way out.
A node has the doubles of systemctl, kubelet and crictl, and the real Kubernetes and etcd programs in /lab/bin. What it
runs is up to a layout, such as kubeasz.py.
"""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import ssh
from harness.commands import DOUBLES, run, wait_for
from parts.programs import KUBERNETES_VERSIONS, coredns, etcd, install, kubernetes

PACKAGES = (
    "bind9-dnsutils bubblewrap curl iproute2 iputils-ping keepalived libnginx-mod-stream nftables nginx openssh-server "
    "openssl procps python3-grpcio python3-yaml"
)
# The real kubelet is left out: it must never run on this machine's kernel.
KUBERNETES_PROGRAMS = (
    "kubeadm",
    "kubectl",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kube-proxy",
)
FIRST_UID = 1_000_000
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
POD_CIDR, SERVICE_CIDR = "198.19.0.0/16", "198.18.0.0/16"
HUB = "192.0.2.1"
MOST_NODES = 9
EMPTY_FOLDERS = ("usr", "lab", "proc", "sys", "dev", "run", "tmp", "root", "var/log", "var/tmp", "var/lib", "etc")


class Process:
    """A process that is remembered in a file with its start time, so that a reused id is never signalled."""

    def __init__(self, record: Path) -> None:
        self.record = record

    @staticmethod
    def started(pid: int) -> str | None:
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        return None if fields[0] == "Z" else fields[19]

    def remember(self, pid: int) -> None:
        self.record.write_text(json.dumps([pid, self.started(pid)]))

    @property
    def pid(self) -> int | None:
        pid, started = json.loads(self.record.read_text()) if self.record.exists() else (0, "")
        return pid if self.started(pid) == started else None

    def kill(self) -> None:
        if pid := self.pid:
            os.kill(pid, signal.SIGKILL)
            wait_for(f"process {pid} to end", lambda: not self.pid, every=0.1)


class Lab:
    """The bridge, the shared programs and the nodes. The folder must be one that other users can enter."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.shared = folder, folder / "shared"
        self.hub = Process(folder / "hub.pid")

    def create(self) -> None:
        install(PACKAGES)
        version = os.environ.get("KFLOW_LAB_KUBERNETES", KUBERNETES_VERSIONS[-1])
        programs = [*(kubernetes(version) / name for name in KUBERNETES_PROGRAMS), coredns(), *etcd().iterdir()]
        (self.shared / "bin").mkdir(parents=True)
        self.folder.chmod(0o755)
        same_disk = programs[0].stat().st_dev == self.shared.stat().st_dev
        run("cp", "-al" if same_disk else "-a", *programs, self.shared / "bin")
        shutil.copytree(DOUBLES, self.shared / "doubles")
        shutil.copy(Path(__file__).with_name("boot-node"), self.shared)
        (self.shared / "kubernetes-version").write_text(f"v{version}")
        self.publish_images({})
        ssh.write_config(self.folder, "root")
        self.start_hub()

    @property
    def version(self) -> str:
        return (self.shared / "kubernetes-version").read_text()

    def publish_images(self, more: dict[str, str]) -> None:
        """Fills the registry with kubeadm's images, and with `more`: image names and the program that each holds."""
        programs = dict(more)
        for name in run(
            self.shared / "bin/kubeadm", "config", "images", "list", "--kubernetes-version", self.version
        ).split():
            programs[name] = name.rsplit("/", 1)[1].split(":")[0]
        etcd_version = run(self.shared / "bin/etcd", "--version").split()[2]
        programs[f"registry.k8s.io/etcd:{etcd_version}-0"] = "etcd"
        special = {
            # Like Kubernetes' own images of etcd 3.5, this one has no etcdutl.
            "etcd": {f"/usr/local/bin/{name}": f"/lab/bin/{name}" for name in ("etcd", "etcdctl")},
            "coredns": {"/coredns": "/lab/bin/coredns"},
            "pause": {"/pause": "/lab/doubles/pause"},
            "node-cache": {"/node-cache": "/lab/doubles/node-cache", "/coredns": "/lab/bin/coredns"},
        }
        registry = {}
        for name, program in programs.items():
            files = special.get(program, {f"/usr/local/bin/{program}": f"/lab/bin/{program}"})
            registry[name] = {"files": files, "entrypoint": [next(iter(files))]}
        (self.shared / "registry.json").write_text(json.dumps(registry))

    def withdraw_image(self, name: str, archive: Path) -> None:
        """Moves an image from the registry into an archive, for the double of ctr."""
        registry = json.loads((self.shared / "registry.json").read_text())
        parts = {"layer": registry.pop(name), "manifest.json": [{"RepoTags": [name], "Layers": ["layer"]}]}
        for path, value in parts.items():
            (self.folder / path).write_text(json.dumps(value))
        run("tar", "--remove-files", "-cf", archive, *parts, cwd=self.folder)
        (self.shared / "registry.json").write_text(json.dumps(registry))

    def start_hub(self) -> None:
        hub = subprocess.Popen(
            ["unshare", "--user", "--net", "sleep", "infinity"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_for("the hub", lambda: Path(f"/proc/{hub.pid}/comm").read_text() == "sleep\n", every=0.05)
        for table in ("uid_map", "gid_map"):
            Path(f"/proc/{hub.pid}/{table}").write_text(f"0 {FIRST_UID} 65536\n")
        self.hub.remember(hub.pid)
        setup = f"link set lo up\nlink add lab0 up type bridge\naddress add {HUB}/24 dev lab0\n"
        run(*self.inside(), "ip", "-batch", "-", stdin=setup)

    def inside(self) -> list[str]:
        """Words that run a command on the lab's network, with this machine's files."""
        if not self.hub.pid:
            raise RuntimeError(f"the lab in {self.folder} is not running")
        return ["nsenter", "-t", str(self.hub.pid), "--net"]

    def kflow_prefix(self) -> list[str]:
        """Words that run kflow on the lab's network, where it finds the lab's kubectl."""
        return [*self.inside(), "env", f"PATH={self.shared}/bin:{os.environ['PATH']}"]

    def nodes(self) -> list["Node"]:
        return [Node(self, int(path.name[4:])) for path in sorted(self.folder.glob("node?"))]

    def stop(self) -> None:
        for node in self.nodes():
            node.power_off()
        self.hub.kill()

    def start(self) -> None:
        if not self.hub.pid:
            self.start_hub()
        for node in self.nodes():
            if not node.init.pid:
                node.boot()

    def destroy(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Node:
    """Node N is called nodeN, has the address 192.0.2.(10 + N), and gives its pods 198.19.N.0/24."""

    def __init__(self, lab: Lab, number: int) -> None:
        self.lab, self.number = lab, number
        self.name, self.address = f"node{number}", f"192.0.2.{10 + number}"
        self.root = lab.folder / self.name
        self.init = Process(lab.folder / f"{self.name}.pid")

    def path(self, inside: str) -> Path:
        return self.root / inside.lstrip("/")

    def own(self, path: Path) -> None:
        for part in [path, *path.parents]:
            if part.is_relative_to(self.root):
                os.lchown(part, FIRST_UID, FIRST_UID)

    def write(self, inside: str, text: str, mode: int = 0o644) -> None:
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        self.own(path)

    def link(self, inside: str, target: str) -> None:
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
        self.own(path)

    def mkdir(self, inside: str, mode: int = 0o755) -> None:
        self.path(inside).mkdir(mode, parents=True, exist_ok=True)
        self.own(self.path(inside))

    def enable(self, unit: str) -> None:
        self.link(f"/etc/systemd/system/multi-user.target.wants/{unit}.service", f"/etc/systemd/system/{unit}.service")

    def create(self) -> None:
        """Makes the files of a bare node. /var/local is what it will see as /usr/local."""
        for folder in EMPTY_FOLDERS:
            self.mkdir(folder)
        for name in ("bin", "sbin", "lib", "lib64"):
            self.link(name, f"usr/{name}")
        self.link("/var/run", "/run")
        self.link("/var/local/bin/systemctl", "/lab/doubles/systemctl")
        self.link("/etc/os-release", "/usr/lib/os-release")
        shutil.copytree("/etc/alternatives", self.path("/etc/alternatives"), symlinks=True)
        self.write("/etc/ssl/openssl.cnf", Path("/etc/ssl/openssl.cnf").read_text())
        # Without the names of protocols, a kube-proxy that restarts misreads its nftables maps and empties them.
        self.write("/etc/protocols", "icmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n")
        self.write("/etc/passwd", "root:*:0:0::/root:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n")
        self.write("/etc/group", "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n")
        self.write("/etc/hosts", f"127.0.0.1 localhost\n{self.address} {self.name}\n")
        self.write("/etc/hostname", f"{self.name}\n")
        self.write("/etc/resolv.conf", f"nameserver {HUB}\n")
        self.write("/etc/machine-id", os.urandom(16).hex() + "\n")
        self.write("/etc/lab-network", self.network())
        self.install_sshd()

    def network(self) -> str:
        lines = ["link set lo up", "link set eth0 up", f"address add {self.address}/24 dev eth0"]
        lines += [f"route add default via {HUB}", "link add cni0 up type bridge"]
        lines += [f"link set cni0 address 02:00:00:00:01:{self.number:02}"]
        lines += [f"address add 198.19.{self.number}.1/24 dev cni0"]
        others = [Node(self.lab, number) for number in range(1, MOST_NODES + 1) if number != self.number]
        return "\n".join(lines + [f"route add 198.19.{o.number}.0/24 via {o.address}" for o in others]) + "\n"

    def install_sshd(self) -> None:
        key = self.path("/etc/ssh/host_key")
        self.write("/etc/ssh/sshd_config", "HostKey /etc/ssh/host_key\nUsePAM no\nPasswordAuthentication no\n")
        ssh.trust(self.lab.folder, self.address, ssh.new_key(key))
        self.own(key)
        self.write("/root/.ssh/authorized_keys", ssh.public_half(ssh.login_key()) + "\n")
        self.write("/etc/systemd/system/ssh.service", "[Service]\nExecStart=/usr/sbin/sshd -D -e\nRestart=always\n")
        self.enable("ssh")

    def boot(self) -> None:
        words = [*self.lab.inside(), "--user", "unshare", "--pid", "--fork", "--mount", "--net", "--uts", "--ipc"]
        with open(self.lab.folder / f"{self.name}.log", "a") as log:
            parent = subprocess.Popen(
                [*words, self.lab.shared / "boot-node", self.root, self.lab.shared, self.name],
                env={"PATH": PATH},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_for(f"{self.name} to start", lambda: run("pgrep", "-P", parent.pid), 30, 0.1)
        # The kernel shares the processor between sessions, so a node takes the priority of the one that boots it.
        if (group := Path("/proc/self/autogroup")).exists() and group.read_text():
            Path(f"/proc/{parent.pid}/autogroup").write_text(group.read_text().split()[-1])
        self.init.remember(int(run("pgrep", "-P", parent.pid)))
        run(*self.lab.inside(), "ip", "link", "delete", self.name, check=False)
        peer = f"peer eth0 address 02:00:00:00:00:{self.number:02} netns {self.init.pid}"
        run(*self.lab.inside(), "ip", "link", "add", self.name, "up", "master", "lab0", "type", "veth", *peer.split())
        manager = Path(f"/proc/{self.init.pid}/root/run/systemd/double")
        wait_for(f"{self.name} to boot", manager.exists, 60, 0.1)

    def power_off(self) -> None:
        """Ends every process of the node at once, as a power cut would."""
        self.init.kill()

    def enter(self) -> list[str]:
        if not self.init.pid:
            raise RuntimeError(f"{self.name} is not running")
        spaces = ["--user", "--pid", "--mount", "--net", "--uts", "--ipc"]
        return [
            "nsenter",
            "-t",
            str(self.init.pid),
            *spaces,
            "env",
            "-i",
            "HOME=/root",
            f"PATH=/lab/bin:{PATH}:/opt/kube/bin",
        ]

    def sh(self, script: str, stdin: str = "", check: bool = True) -> str:
        return run(*self.enter(), "sh", "-c", script, stdin=stdin, check=check)
