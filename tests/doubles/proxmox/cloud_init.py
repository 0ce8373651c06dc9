"""The NoCloud files that Proxmox generates from a VM's configuration."""

import hashlib
import ipaddress
import json
import os
from urllib.parse import unquote

import host
from options import properties


def user_data(vmid: int, config: host.Config) -> str:
    name = config.get("name", f"VM{vmid}")
    # Upstream writes it unquoted, so a blank search domain leaves a name that ends in a dot.
    fqdn = f"{name}.{config['searchdomain']}".strip() if "." not in name and config.get("searchdomain") else name
    data = {"hostname": name.split(".")[0], "fqdn": fqdn, "manage_etc_hosts": True, "chpasswd": {"expire": False}}
    if "ciuser" in config:
        data["user"] = config["ciuser"]
    if "sshkeys" in config:
        data["ssh_authorized_keys"] = [key for key in unquote(config["sshkeys"]).split("\n") if key.strip()]
    data |= {"disable_root": False} if config.get("ciuser") == "root" else {"users": ["default"]}
    if config.get("ciupgrade", 1):
        data["package_upgrade"] = True
    return "#cloud-config\n" + json.dumps(data)


def network_data(config: host.Config) -> str:
    entries: list[dict[str, object]] = []
    if "ipconfig0" in config:
        settings = properties(config["ipconfig0"])
        address = ipaddress.IPv4Interface(settings["ip"])
        subnet = {"type": "static", "address": str(address.ip), "netmask": str(address.netmask)}
        if "gw" in settings:
            subnet["gateway"] = settings["gw"]
        mac = properties(config["net0"])["virtio"].lower()
        entries.append({"type": "physical", "name": "eth0", "mac_address": mac, "subnets": [subnet]})
    resolver = host.node()["resolver"]
    inherited = " ".join(resolver.get(key, "") for key in ("dns1", "dns2", "dns3"))
    lists = {
        "address": config.get("nameserver", inherited),
        "search": config.get("searchdomain", resolver.get("search", "")),
    }
    entries.append({"type": "nameserver"} | {key: text.split() for key, text in lists.items() if text.split()})
    return json.dumps({"version": 1, "config": entries})


def vendor_data(config: host.Config) -> str:
    if "cicustom" not in config:
        return ""
    volume = properties(config["cicustom"])["vendor"]
    name, _, relative = volume.partition(":")
    file = os.path.join(host.storage(name, "snippets")["path"], relative)
    if not os.path.isfile(file):
        raise host.Failure(f"volume '{volume}' does not exist")
    with open(file) as snippet:
        return snippet.read()


def seed_files(vmid: int, config: host.Config) -> dict[str, str]:
    user, network = user_data(vmid, config), network_data(config)
    instance = hashlib.sha1((user + network).encode()).hexdigest()
    return {
        "user-data": user,
        "network-config": network,
        "meta-data": f"instance-id: {instance}\n",
        "vendor-data": vendor_data(config),
    }
