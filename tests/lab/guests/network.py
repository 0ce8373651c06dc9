"""The guests' closed world: a bridge with no way out, and mirrors that stand for the internet."""

import json
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.commands import DOUBLES, run, wait_for, write
from harness.namespace import Namespace
from parts.image import image
from parts.programs import KUBERNETES_VERSIONS, install
from parts.registry import registry_storage
from parts.repository import debian_mirror, kubernetes_repository

PACKAGES = (
    "apt-utils cpio debian-archive-keyring docker-registry e2fsprogs genisoimage gpg gpg-agent iproute2 iputils-ping "
    "mmdebstrap openssh-client openssh-server procps qemu-system-x86 qemu-utils tinyproxy-bin xz-utils"
)
BRIDGE, SUBNET, GATEWAY = "vmbr0", "192.0.2.0/24", "192.0.2.1"
VLAN, MANAGEMENT, PROXY, FAR_MIRRORS = 40, "198.51.100.1", "192.0.2.2", "203.0.113.1"
# http.server's own command looks up its address by name first, which stalls where no name server answers.
WEB_SERVER = """import functools, http.server, socketserver, sys
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="www")
socketserver.ThreadingTCPServer((sys.argv[1], 80), handler).serve_forever()"""


@dataclass(frozen=True)
class Network:
    """What is put in `www` is served at `web`. `site` holds the bridges, the guests and kflow."""

    folder: Path
    site: Namespace
    mirrors: str = GATEWAY
    proxy: str = ""

    @property
    def www(self) -> Path:
        return self.folder / "www"

    @property
    def web(self) -> str:
        return f"http://{self.mirrors}"

    @property
    def registry(self) -> str:
        return f"http://{self.mirrors}:5000"

    def log(self, server: str) -> str:
        """What `web`, `registry` or `proxy` has logged."""
        return (self.folder / f"{server}.log").read_text()


@contextmanager
def closed_network(folder: Path, behind_proxy: bool = False) -> Iterator[Network]:
    """Builds what is missing, then moves this thread into the network. Nothing can be downloaded from there.

    With `behind_proxy`, the subnet is on a VLAN, and only an HTTP proxy on it has a route to the mirrors.
    """
    install(PACKAGES)
    image()
    registry_storage()
    publish(folder / "www")
    with ExitStack() as stack:
        site = stack.enter_context(closing(Namespace()))
        if behind_proxy:
            network = vlan_network(folder, site, stack.enter_context(closing(Namespace())))
        else:
            network = Network(folder, site)
            add_bridge(site, BRIDGE, GATEWAY)
            serve(network, site)
        with site.entered():
            yield network


def add_bridge(site: Namespace, name: str, address: str) -> None:
    # A bridge would take a new hardware address from each guest's tap, and saved guests remember the old one.
    site.ip(f"link add {name} address 02:00:00:00:00:01 up type bridge", f"address add {address}/24 dev {name}")


def vlan_network(folder: Path, site: Namespace, far: Namespace) -> Network:
    """The VLAN is a bridge of its own, as Proxmox makes for a tag on a bridge that is not VLAN-aware."""
    tagged, password = f"{BRIDGE}v{VLAN}", secrets.token_hex(8)
    add_bridge(site, BRIDGE, MANAGEMENT)
    add_bridge(site, tagged, GATEWAY)
    run("ip", "link", "add", "proxy", "netns", site.init, "type", "veth", "peer", "inside", "netns", far.init)
    site.ip(f"link set proxy master {tagged} up")
    far.ip("link set inside up", f"address add {PROXY}/24 dev inside", f"address add {FAR_MIRRORS}/32 dev lo")

    network = Network(folder, site, FAR_MIRRORS, f"http://lab:{password}@{PROXY}:3128")
    serve(network, far)
    settings = f"Listen {PROXY}\nPort 3128\nTimeout 600\nBasicAuth lab {password}\nLogLevel Connect\n"
    write(folder / "tinyproxy.conf", settings)
    far.start(folder / "proxy.log", "tinyproxy", "-d", "-c", "tinyproxy.conf")
    wait_until_listening(far, 3128)
    return network


def publish(www: Path) -> None:
    minors = {version.rpartition(".")[0]: version for version in KUBERNETES_VERSIONS}
    served = {f"kubernetes/v{minor}/deb": kubernetes_repository(version) for minor, version in minors.items()}
    for name, target in (served | {"debian": debian_mirror(), "images": image().disk.parent}).items():
        (www / name).parent.mkdir(parents=True, exist_ok=True)
        (www / name).symlink_to(target)
    run(DOUBLES / "pack-cilium", www / "cilium")


def serve(network: Network, host: Namespace) -> None:
    storage = {"filesystem": {"rootdirectory": str(registry_storage())}, "maintenance": {"readonly": {"enabled": True}}}
    registry = {"version": "0.1", "storage": storage, "http": {"addr": f"{network.mirrors}:5000"}}
    write(network.folder / "registry.json", json.dumps(registry))
    host.start(network.folder / "web.log", sys.executable, "-c", WEB_SERVER, network.mirrors)
    host.start(network.folder / "registry.log", "docker-registry", "serve", "registry.json")
    for port in (80, 5000):
        wait_until_listening(host, port)


def wait_until_listening(host: Namespace, port: int) -> None:
    wait_for(f"a server on port {port}", lambda: host.run("ss", "-Hltn", f"sport = :{port}"), 60, 0.1)
