"""A double of `pvesh get`, with JSON output."""

import json
from typing import Any

import host
from guests import guests
from host import Failure
from options import BOOLEAN, TEXT, parse

MIB = 1 << 20


def resources() -> list[dict[str, Any]]:
    """This node's VMs are all new, and so lack the name and status that come from the periodic statistics."""
    node = host.node()
    here = [{"vmid": vmid, "type": "qemu", "node": node["name"], "status": "unknown"} for vmid in host.vmids()]
    others = [{key: value for key, value in guest.items() if key != "config"} for guest in node["other_guests"]]
    return [guest | {"id": f"{guest['type']}/{guest['vmid']}"} for guest in here + others]


def guest_config(node: str, kind: str, vmid: int) -> host.Config:
    for guest in host.node()["other_guests"]:
        if (guest["node"], guest["type"], guest["vmid"]) == (node, kind, vmid):
            return dict(guest["config"])
    if kind != "qemu" or node != host.node()["name"]:
        raise Failure(f"Configuration file 'nodes/{node}/{kind}/{vmid}.conf' does not exist")
    return host.config(vmid) | {"digest": "0" * 40}


def storage_status(values: dict[str, str]) -> list[dict[str, Any]]:
    entries = []
    for name, settings in host.storages().items():
        if "content" not in values or values["content"] in settings["content"].split(","):
            active = settings.get("active", 1)
            free = host.free_bytes(name) * active
            state = {"active": active, "enabled": 1, "shared": 0, "avail": free, "total": free, "used": 0}
            entries.append({"storage": name, "type": settings["type"], "content": settings["content"]} | state)
    return entries


def storage_config(name: str) -> dict[str, Any]:
    settings = {key: value for key, value in host.storages()[name].items() if key not in ("free_gb", "active")}
    return settings | {"storage": name, "digest": "0" * 40}


def node_status() -> dict[str, Any]:
    node = host.node()
    running = sum(int(host.config(vmid).get("memory", 512)) for vmid in host.vmids() if guests.is_running(vmid))
    total, used = node["memory_mb"] * MIB, (node["memory_used_mb"] + running) * MIB
    processor = {"cpus": node["cpus"], "hvm": "1" if node["hvm"] else ""}
    return {"cpuinfo": processor, "memory": {"total": total, "used": used, "free": total - used}}


def get(words: list[str]) -> object:
    node = host.node()

    def options(forms: dict[str, str]) -> dict[str, str]:
        values = parse(words, {"api_path": TEXT}, forms | {"output-format": "json"})
        if "output-format" not in values:
            raise Failure("the double prints only JSON")
        return values

    match words[0].replace("/nodes/localhost/", f"/nodes/{node['name']}/").split("/")[1:]:
        case ["version"]:
            options({})
            return {"version": node["version"], "release": node["version"].rpartition(".")[0]}
        case ["cluster", "status"]:
            options({})
            return [{"type": "node", "id": f"node/{node['name']}", "name": node["name"], "local": 1, "online": 1}]
        case ["cluster", "resources"] if "type" in options({"type": "vm"}):
            return resources()
        case ["nodes", name, "qemu" | "lxc" as kind, vmid, "config"] if vmid.isdigit():
            options({})
            return guest_config(name, kind, int(vmid))
        case ["nodes", name, "network"] if name == node["name"] and "type" in options({"type": "any_bridge"}):
            mtu = {"mtu": str(node["bridge_mtu"])} if node["bridge_mtu"] else {}
            return [{"iface": bridge, "type": "bridge", "active": 1} | mtu for bridge in node["bridges"]]
        case ["nodes", name, "dns"] if name == node["name"]:
            options({})
            return node["resolver"]
        case ["storage"]:
            options({})
            return [storage_config(name) for name in host.storages()]
        case ["storage", name] if name in host.storages():
            options({})
            return storage_config(name)
        case ["nodes", name, "storage"] if name == node["name"]:
            return storage_status(options({"content": "images|snippets|iso", "enabled": BOOLEAN}))
        case ["nodes", name, "status"] if name == node["name"]:
            options({})
            return node_status()
    raise Failure(f"No 'get' handler defined for '{words[0]}'")


def run(words: list[str]) -> None:
    """Fault of `pvesh`: `no-cluster-filesystem`."""
    if len(words) < 2 or words[0] != "get":
        raise Failure(f"ERROR: unknown command 'pvesh {' '.join(words[:1])}'")
    if host.fault("pvesh") == "no-cluster-filesystem":
        raise Failure("ipcc_send_rec[1] failed: Connection refused")
    print(json.dumps(get(words[1:]), sort_keys=True, separators=(",", ":")))
