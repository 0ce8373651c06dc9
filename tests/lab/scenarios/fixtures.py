"""What scenarios ask for: a folder, kflow, a network, guests, a Proxmox host, and a cluster of plain processes."""

import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path

import pytest

from guests import qemu
from guests.guest import Guest, write_inventory
from guests.network import Network, closed_network
from guests.proxmox import ProxmoxHost
from harness.cache import RUNS
from harness.commands import say
from harness.hold import Hold
from harness.kflow import Kflow
from harness.selection import scenario_name
from parts.programs import KUBERNETES_VERSIONS
from planes.cluster import Cluster
from planes.nodes import Lab

HOLD, PASSED = pytest.StashKey[Hold](), pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("lab").addoption
    held = bool(os.environ.get("KFLOW_LAB_HOLD"))
    option("--hold", action="store_true", default=held, help="at a failure, keep the machines up and wait")
    option("--keep", action="store_true", help="leave a cluster of plain processes running")
    option("--workers", type=int, help="for pve and kubeadm-cluster; each guest takes much of a core")
    option("--control-planes", type=int, default=1, help="for kubeadm-cluster; each takes a whole core")
    option("--virtual-ip", action="store_true", help="for kubeadm-cluster: put the API behind keepalived")
    option("--until", metavar="STAGE", help="for pve: go only as far as this stage, which is `vms` or a later one")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    hold = item.stash[HOLD]
    if hold.failures:
        hold.wanted = False
        pytest.fail("it was mended by hand after: " + "; ".join(hold.failures))
    item.stash[PASSED] = True


def pytest_exception_interact(node: pytest.Item, report: pytest.TestReport) -> None:
    if (hold := node.stash.get(HOLD, None)) and hold.wanted and report.when != "teardown":
        hold.wait(report.longreprtext, "to end the scenario")


@pytest.fixture(autouse=True)
def folder(request: pytest.FixtureRequest) -> Iterator[Path]:
    """Holds the scenario's files and logs, and stays unless the scenario passed."""
    name = scenario_name(request.node.nodeid)
    RUNS.mkdir(parents=True, exist_ok=True)
    made = Path(tempfile.mkdtemp(prefix=f"{name.partition('/')[0]}-", dir=RUNS))
    request.node.stash[HOLD] = Hold(request.config.getoption("hold"), made)
    say(f"{name} starts in {made}")
    yield made
    if PASSED in request.node.stash and not request.config.getoption("keep"):
        shutil.rmtree(made)
    else:
        say(f"the logs of {name} stay in {made}")


@pytest.fixture(autouse=True)
def kflow(request: pytest.FixtureRequest, folder: Path) -> Kflow:
    """It comes before any other fixture, since building it may need this machine's own network."""
    return Kflow(folder, request.node.stash[HOLD])


@pytest.fixture
def network(request: pytest.FixtureRequest, folder: Path) -> Iterator[Network]:
    with closed_network(folder, behind_proxy=bool(request.node.get_closest_marker("behind_proxy"))) as made:
        yield made
        if PASSED not in request.node.stash:
            for socket in folder.rglob("agent.sock"):
                qemu.save_logs(socket.parent, folder / f"guest-{socket.parent.name}.log")


@pytest.fixture
def new_guest(network: Network) -> Callable[..., Guest]:
    return partial(Guest, network)


@pytest.fixture
def guest(new_guest: Callable[..., Guest], folder: Path) -> Guest:
    """One small guest, which is the inventory's group `nodes`."""
    made = new_guest("guest", 10, memory_mb=1024)
    write_inventory(folder, nodes=[made])
    return made


@pytest.fixture
def proxmox(network: Network) -> ProxmoxHost:
    return ProxmoxHost(network)


@pytest.fixture
def old_version(monkeypatch: pytest.MonkeyPatch) -> None:
    """Named before `lab`, it gives the nodes the older of the two Kubernetes versions."""
    monkeypatch.setenv("KFLOW_LAB_KUBERNETES", KUBERNETES_VERSIONS[0])


@pytest.fixture
def lab(request: pytest.FixtureRequest, folder: Path, kflow: Kflow) -> Iterator[Lab]:
    """A network for nodes of plain processes, with none on it yet. kflow runs there."""
    made = Lab(folder)
    try:
        made.create()
        kflow.prefix = made.kflow_prefix()
        yield made
    finally:
        if not request.config.getoption("keep"):
            made.stop()


@pytest.fixture
def one_plane(lab: Lab, kflow: Kflow) -> Cluster:
    """A new kubeadm cluster of plain processes, with one control plane behind keepalived."""
    made = Cluster(lab, kflow)
    made.start_one_plane()
    return made


@pytest.fixture
def cluster(lab: Lab, kflow: Kflow) -> Cluster:
    """The same with three control planes, booted from a saved copy."""
    made = Cluster(lab, kflow)
    made.start_three_planes()
    return made
