"""What needs a real system: packages, services, reboots, containerd, a node's settings and the dead-man switch."""

import time
import urllib.request
from collections.abc import Callable

import pytest

from guests.cluster_settings import VERSION
from guests.guest import Guest, use_mirror
from guests.network import GATEWAY, Network
from harness import ssh
from harness.commands import PROJECT, listens, wait_for
from harness.kflow import FAILED, Kflow, Ran
from parts.programs import kubernetes
from parts.registry import WORKLOAD

RECIPES = PROJECT / "tests/lab/recipes"
MIRROR = f"http://{GATEWAY}/debian"
# Long enough for an emulated guest to apply a change, and for kflow to reach it afterwards.
DEADMAN_SECONDS = 35
ASTRAY = "192.0.2.99"
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
FIREWALL_STATE = "nft list ruleset; cat /etc/nftables.conf; systemctl is-enabled nftables || true"
NETWORK_STATE = "ip -4 -br address; ip route; grep -r . /etc/netplan; ls /etc/cloud/cloud.cfg.d"


def test_packages(kflow: Kflow, guest: Guest) -> None:
    """`package` and `service`: a dry run, a second run, a failure, and rollback."""

    def page() -> str:
        with urllib.request.urlopen(f"http://{guest.address}:8080/") as reply:
            return str(reply.read().decode().strip())

    state = (
        "cat /etc/apt/sources.list.d/*; command -v hello || true; apt-mark showhold; "
        "systemctl show lab-web -p LoadState -p ActiveState; ls /etc/systemd/system/multi-user.target.wants"
    )
    recipe, before = RECIPES / "web-server.kf", guest.sh(state)
    kflow.run(recipe, "--dry-run", mirror=MIRROR)
    assert guest.sh(state) == before, "a dry run changes nothing"
    first = kflow.run(recipe, mirror=MIRROR)
    assert guest.sh("hello; apt-mark showhold") == "Hello, world!\nhello", "package installs and holds"
    assert page() == "first" and guest.sh("systemctl is-enabled lab-web") == "enabled", (
        "service starts and enables a new unit"
    )
    assert kflow.run(recipe, mirror=MIRROR).changed_nothing(), "a second run changes nothing"
    failed = kflow.run(recipe, mirror=MIRROR, page="second", fail=True, exits=FAILED)
    assert "failing as asked" in failed.text, "a changed unit is reloaded and restarted"
    wait_for("the web server", lambda: listens(guest.address, 8080), 60)
    assert page() == "first", "after a failure the service runs from its old unit"
    kflow.roll_back(first.id)
    assert guest.sh(state) == before, "rollback removes the package, hold and service"


def test_reboot(kflow: Kflow, guest: Guest) -> None:
    """A recipe goes on after a reboot."""
    before = guest.sh(BOOT_ID)
    kflow.run(RECIPES / "reboot.kf")
    assert before != guest.sh(BOOT_ID) == guest.sh("cat /root/boot-id"), "its next step ran in the new boot"


def test_containerd(kflow: Kflow, network: Network, guest: Guest) -> None:
    """containerd-mirrors.kf: pulls through a mirror, and broken configurations that are rolled back."""
    recipe, config = "containerd-mirrors", "/etc/containerd/config.toml"
    wanted = {
        "apt_mirror": MIRROR,
        "registries": {"docker.io": network.registry},
        "test_image": WORKLOAD,
        "patience": "90s",
    }
    kflow.run(recipe, **wanted)
    assert WORKLOAD in guest.sh("ctr -n k8s.io images ls -q"), "containerd is installed and pulls an image"
    assert "/v2/library/nginx/blobs/" in network.log("registry"), "the image came from the mirror"
    assert "/var/lib/containerd/opt" in guest.sh(f"cat {config}"), "the package's own settings are kept"
    assert kflow.run(recipe, **wanted).changed_nothing(), "a second run changes nothing"

    good = guest.sh(f"cat {config}")
    cri_state = "ctr plugins ls | awk '$2 == \"cri\" { print $4 }'"
    broken = {"plugins": {"io.containerd.grpc.v1.cri": {"containerd": {"snapshotter": "missing"}}}}
    failed = kflow.run(recipe, **wanted | {"settings": broken, "patience": "20s"}, exits=FAILED)
    assert "has not loaded CRI" in failed.text, "a configuration that stops CRI fails the run"
    assert guest.sh(f"cat {config}") == good and guest.sh(cri_state) == "ok", "it is rolled back to a working daemon"
    pid = guest.sh("pidof containerd")
    kflow.run(recipe, **wanted | {"settings": {"oom_score": "high"}}, exits=FAILED)
    assert guest.sh(f"cat {config}") == good, "a configuration of the wrong types is rolled back"
    assert guest.sh("pidof containerd") == pid, "the daemon never saw it"

    guest.sh(f"""cat >> {config} <<'END'
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."registry.k8s.io"]
  endpoint = ["{network.registry}"]
END
systemctl restart containerd""")
    assert guest.sh(cri_state) == "error", "inline mirrors beside config_path stop CRI"
    kflow.run(recipe, **wanted)
    assert guest.sh(cri_state) == "ok", "the recipe moves them to hosts.toml"
    (network.www / "kubeadm").symlink_to(kubernetes(VERSION) / "kubeadm")
    guest.sh(f"curl -fsS -o /opt/kubeadm {network.web}/kubeadm && chmod +x /opt/kubeadm")
    # kubeadm is the one CRI client here. It stops at the first image that the registry lacks.
    guest.holds(f"/opt/kubeadm config images pull --kubernetes-version {VERSION}")
    assert f"registry.k8s.io/kube-apiserver:v{VERSION}" in guest.sh("ctr -n k8s.io images ls -q"), (
        "CRI pulls through the mirror"
    )


def test_node(kflow: Kflow, guest: Guest) -> None:
    """std/system/node's name, clock, swap, modules, sysctl and firewall, and their rollback."""
    guest.sh(f"""
        fallocate -l 16M /swap.img && chmod 600 /swap.img && mkswap -q /swap.img && swapon /swap.img
        echo '/swap.img none swap sw 0 0' >> /etc/fstab
        {use_mirror(MIRROR)}
        apt-get -qq update && apt-get -qq install -y --no-install-recommends ufw
        sed -i s/IPV6=yes/IPV6=no/ /etc/default/ufw && ufw allow 22/tcp && ufw --force enable""")
    state = (
        "uname -n; date +%Z; swapon --show=NAME --noheadings; sysctl -n net.ipv4.ip_forward net.ipv4.ip_local_port_range; "
        "ufw status; cat /etc/fstab /etc/hosts /etc/hostname; ls /etc/sysctl.d /etc/modules-load.d"
    )
    recipe, before = RECIPES / "node.kf", guest.sh(state)
    first = kflow.run(recipe, mirror=MIRROR)
    after = guest.sh(state)
    assert after.startswith(f"{guest.name}\nCST\n1\n20000\t60000\n"), "name, zone, swap and sysctl are set"
    assert "30000:32767/tcp" in after and "# /swap.img" in after, "the ports are open, and swap stays off"
    assert guest.sh(f"getent hosts {guest.name}").startswith(guest.address), "the node's name resolves to its address"
    assert guest.sh("timedatectl show-timesync -p SystemNTPServers --value") == "192.0.2.1", (
        "timesyncd has the NTP server"
    )
    assert kflow.run(recipe, mirror=MIRROR).changed_nothing(), "a second run changes nothing"
    kflow.roll_back(first.id)
    assert guest.sh(state) == before, "rollback restores all of it"


class Cut:
    """A recipe that cuts SSH under a dead-man switch: `firewall` drops its port, and `address` moves the guest."""

    def __init__(self, kflow: Kflow, guest: Guest, cause: str) -> None:
        self.kflow, self.guest, self.cause = kflow, guest, cause
        self.state = FIREWALL_STATE if cause == "firewall" else NETWORK_STATE
        self.before = guest.sh(self.state)
        self.seen = False

    def run(self, patience: str, **ending: object) -> Ran:
        address = {"addresses": [self.guest.address], "wanted": f"{ASTRAY}/24"} if self.cause == "address" else {}
        ran = self.kflow.run(RECIPES / f"{self.cause}.kf", patience=patience, **address, **ending)
        assert self.seen, f"the {self.cause} cuts SSH"
        return ran

    def look(self, _: Ran) -> bool:
        # The agent is asked first, and seldom: a stream of connections would swamp the emulated sshd.
        if not self.seen:
            time.sleep(2)
            shown = self.guest.agent_sh("nft list ruleset" if self.cause == "firewall" else "ip address")
            self.seen = ("dport 22 drop" in shown or ASTRAY in shown) and not listens(self.guest.address, 22)
        return self.seen

    def is_undone(self) -> bool:
        return listens(self.guest.address, 22) and self.guest.sh(self.state) == self.before

    def with_kflow_alive(self) -> None:
        ran = self.run(f"{DEADMAN_SECONDS}s", exits=FAILED, meanwhile=self.look)
        assert "dead-man switch" in ran.named("step_finished")[-1]["failure"]["message"]
        assert self.is_undone(), "the host is back when the run has failed"

    def with_kflow_killed(self) -> None:
        ran = self.run(f"{DEADMAN_SECONDS}s", kill_when=self.look)
        wait_for("the host to come back", self.is_undone, DEADMAN_SECONDS + 120, every=2)
        self.kflow.roll_back(ran.id)
        assert self.is_undone()

    def across_a_reboot(self) -> None:
        boot = self.guest.sh(BOOT_ID)
        ran = self.run("1h", kill_when=self.look)
        self.guest.agent_sh("sync")
        self.guest.reset()
        wait_for("the host to come back at its next boot, long before the deadline", self.is_undone, 300, every=2)
        assert self.guest.sh(BOOT_ID) != boot
        self.kflow.roll_back(ran.id)
        assert self.is_undone()


@pytest.mark.parametrize("cause", ["firewall", "address"])
@pytest.mark.parametrize(
    "case", [Cut.with_kflow_alive, Cut.with_kflow_killed, Cut.across_a_reboot], ids=["alive", "killed", "reboot"]
)
def test_deadman(kflow: Kflow, guest: Guest, case: Callable[[Cut], None], cause: str) -> None:
    """A change that cuts SSH is undone by the host itself."""
    case(Cut(kflow, guest, cause))


def test_move(kflow: Kflow, guest: Guest) -> None:
    """A right new address is confirmed, and stays."""
    old, new = guest.address, "192.0.2.20"
    ssh.trust(kflow.folder, new, ssh.public_half(guest.folder / "host_key"))
    wanted = {"addresses": [new, old], "wanted": f"{new}/24", "patience": f"{DEADMAN_SECONDS}s"}
    kflow.run(RECIPES / "address.kf", **wanted)
    past_deadline = time.monotonic() + DEADMAN_SECONDS + 5
    guest.address = new
    assert kflow.run(RECIPES / "address.kf", **wanted).changed_nothing()
    time.sleep(max(0, past_deadline - time.monotonic()))
    addresses = guest.sh("ip address")
    assert f"{new}/24" in addresses and f"{old}/" not in addresses
