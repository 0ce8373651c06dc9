"""The keys and the SSH configuration by which kflow and a scenario reach the lab's hosts."""

from pathlib import Path

from harness.cache import cached
from harness.commands import run, write


def new_key(path: Path) -> str:
    """Makes a key pair, and returns its public half."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path)
    return public_half(path)


def public_half(key: Path) -> str:
    return Path(f"{key}.pub").read_text().strip()


def login_key() -> Path:
    """Every host accepts it, so that a saved host serves in later runs."""
    return cached("login-key", "ed25519", lambda folder: new_key(folder / "id_ed25519")) / "id_ed25519"


def write_config(folder: Path, user: str) -> None:
    write(folder / ".ssh/config", f"User {user}\nIdentityFile {login_key()}\nUserKnownHostsFile {folder}/known_hosts\n")


def trust(folder: Path, address: str, host_key: str) -> None:
    with open(folder / "known_hosts", "a") as known:
        known.write(f"{address} {host_key}\n")
