"""The hosts: one real sshd with default limits, reached on many loopback addresses."""

import os
import resource
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import delay

PORT, DELAYED_PORT, TRACED_PORT, SILENT_PORT = 2222, 2223, 2224, 2225
DELAY_SECONDS = 0.020
# As prlimit takes them. Most systems set only the soft limit so low, and kflow can raise that.
HARD_LIMIT, SOFT_LIMIT = "1024", "1024:"
FORKS = ("clone", "clone3", "fork", "vfork")
SYNCS = ("fsync", "fdatasync", "syncfs", "sync")

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    output: str


@dataclass(frozen=True)
class Fleet:
    """Hosts h1 to hN, each with a folder to change and a state folder of its own."""

    names: list[str]
    root: Path
    ssh_config: Path

    def clear(self) -> None:
        """The old files go with the lab's folder: ext4 without a journal makes inodes slowly after many were freed."""
        if self.root.exists():
            self.root.rename(tempfile.mkdtemp(prefix="used-", dir=self.root.parent))
        for name in self.names:
            (self.root / name).mkdir(parents=True)
        # Or the next program to sync would pay for this.
        os.sync()


class Lab:
    def __init__(self, folder: Path, kflow: Path) -> None:
        self.folder = folder
        self.binary = kflow
        self.descriptors = HARD_LIMIT
        self.known_hosts = folder / "known_hosts"
        self.identity = folder / "id"
        home = folder / "home"
        home.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        for key in (self.identity, folder / "host_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.write(
            "sshd_config",
            f"HostKey {folder}/host_key\nAuthorizedKeysFile {self.identity}.pub\nStrictModes no\nPidFile none\n"
            f"PasswordAuthentication no\nPermitUserRC no\nSetEnv HOME={home}\nAcceptEnv KFLOW_HOST_STATE_DIR\n"
            "Subsystem sftp internal-sftp\n",
        )
        self.start_sshd(PORT)
        delay.start(DELAYED_PORT, PORT, DELAY_SECONDS)
        self.silent = socket.create_server(("0.0.0.0", SILENT_PORT))
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        return path

    def start_sshd(self, port: int, wrapper: Command = ()) -> None:
        """It ends with the benchmark's PID namespace."""
        sshd: Command = ["/usr/sbin/sshd", "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "sshd.log"]
        process = subprocess.Popen([*wrapper, *sshd, f"-p{port}"])
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.05)
        raise SystemExit(f"sshd did not start: {(self.folder / 'sshd.log').read_text()}")

    def fleet(self, count: int, port: int = PORT, config: str = "") -> Fleet:
        addresses = {f"h{n + 1}": f"127.0.{n // 250 + 1}.{n % 250 + 1}" for n in range(count)}
        root = self.folder / "hosts"
        host_key = (self.folder / "host_key.pub").read_text()
        self.known_hosts.write_text("".join(f"[{ip}]:{port} {host_key}" for ip in ["127.0.0.1", *addresses.values()]))
        for name, address in addresses.items():
            config += f"Host {name}\n HostName {address}\n SetEnv KFLOW_HOST_STATE_DIR={root}/state/{name}\n"
        config += f"Host *\n Port {port}\n IdentityFile {self.identity}\n UserKnownHostsFile {self.known_hosts}\n"
        # Some releases of OpenSSH would choose a costlier one than kflow does.
        config += " KexAlgorithms curve25519-sha256\n"
        fleet = Fleet(list(addresses), root, self.write("ssh_config", config))
        fleet.clear()
        return fleet

    def kflow(self, fleet: Fleet, *arguments: str | Path) -> Command:
        """kflow's command line, under the limit on descriptors."""
        limit = ["prlimit", f"--nofile={self.descriptors}", "env", f"KFLOW_STATE_DIR={fleet.root}/journal"]
        return [*limit, self.binary, *arguments]

    def time(self, command: Command, status: int = 0) -> Sample:
        """Times the whole process. The memory is that of its largest process."""
        usage, output, errors = (self.folder / name for name in ("usage", "stdout", "stderr"))
        with output.open("w") as stdout, errors.open("w") as stderr:
            timed: Command = ["/usr/bin/time", "-qf", "%M %U %S", "-o", usage, *command]
            start = time.perf_counter()
            ended = subprocess.run(
                timed,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                check=False,
            )
            seconds = time.perf_counter() - start
        text = output.read_text(errors="replace")
        if ended.returncode != status:
            raise SystemExit(f"{command} exited with {ended.returncode}\n{text[-3000:]}{errors.read_text()[-3000:]}")
        kib, user, system = map(float, usage.read_text().split())
        return Sample(seconds, user + system, kib / 1024, text)


class Trace:
    """An sshd under strace, which counts the processes started and the syncs made on the hosts' side."""

    def __init__(self, lab: Lab) -> None:
        log = lab.write("trace", "")
        calls = ",".join(f"?{call}" for call in FORKS + SYNCS)
        lab.start_sshd(TRACED_PORT, ["strace", "-fqq", "-e", f"trace={calls}", "-e", "signal=none", "-o", log])
        self.log = log.open()
        self.take()

    def take(self) -> tuple[int, int]:
        """Processes and syncs since the last call."""
        # Sessions end a moment after their client.
        time.sleep(0.5)
        calls = [line.split(None, 1)[-1].partition("(")[0] for line in self.log.read().splitlines()]
        return sum(call in FORKS for call in calls), sum(call in SYNCS for call in calls)
