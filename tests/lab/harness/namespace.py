"""A network and a set of processes that are closed off from this machine's, and end with the program that made them."""

import ctypes
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.commands import run, wait_for

UNSHARE = "setpriv --pdeathsig KILL unshare --net --pid --mount-proc --kill-child"
# As process 1, a shell reaps the orphans.
INIT = "ip link set lo up; sleep infinity & wait"


def join_network(descriptor: int) -> None:
    """Moves the calling thread, and so the processes that it starts from then on."""
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0):
        raise OSError(ctypes.get_errno(), "can't enter a network namespace")


class Namespace:
    def __init__(self) -> None:
        self.keeper = subprocess.Popen([*UNSHARE.split(), "sh", "-c", INIT], stdin=subprocess.DEVNULL)
        wait_for("a namespace", lambda: run("pgrep", "-P", run("pgrep", "-P", self.keeper.pid), "sleep"), 30, 0.05)
        self.init = int(run("pgrep", "-P", self.keeper.pid))

    def command(self, *words: object, cwd: Path = Path("/")) -> list[str]:
        return ["nsenter", "-t", str(self.init), "--net", "--pid", "--mount", f"--wdns={cwd}", *map(str, words)]

    def run(self, *words: object) -> str:
        return run(*self.command(*words))

    def ip(self, *lines: str) -> None:
        run(*self.command("ip", "-batch", "-"), stdin="\n".join([*lines, ""]))

    def start(self, log: Path, *words: object) -> subprocess.Popen[bytes]:
        """Starts a daemon in the log's folder."""
        with log.open("a") as output:
            command = self.command(*words, cwd=log.parent)
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with open("/proc/thread-self/ns/net") as outer, open(f"/proc/{self.init}/ns/net") as inner:
            join_network(inner.fileno())
            try:
                yield
            finally:
                join_network(outer.fileno())

    def close(self) -> None:
        self.keeper.kill()
        self.keeper.wait()
        wait_for("the lab's processes to end", lambda: not Path(f"/proc/{self.init}/root").exists(), 60, 0.05)
