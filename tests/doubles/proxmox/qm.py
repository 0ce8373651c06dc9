"""A double of qm.

Each command takes these faults under its own name (`clone`, `resize`, ...): `lock-timeout`, `storage-lock-timeout` and
`task-fails`. As upstream, `resize` and `template` exit 0 after them.
"""

import json
import os
import re
import sys
from collections.abc import Callable

import host
from guests import guests
from host import Config, Failure
from options import BOOLEAN, DNS_NAME, IPV4, NAME, NUMBER, TEXT, VMID, invalid, parse, properties

ID = {"vmid": VMID}
SETTINGS = {
    "agent": BOOLEAN,
    "boot": r"order=scsi0(;\w+)*",
    "cicustom": rf"vendor={NAME}:snippets/[^/,]+",
    "ciupgrade": BOOLEAN,
    "ciuser": TEXT,
    "cores": r"[1-9]\d*",
    "cpu": "host|kvm64|qemu64|x86-64-v2-AES",
    "description": TEXT,
    "ipconfig0": rf"ip={IPV4}/\d{{1,2}}(,gw={IPV4})?",
    "machine": "q35|pc",
    "memory": r"1[6-9]|[2-9]\d|[1-9]\d{2,}",
    "name": DNS_NAME,
    "nameserver": rf"{IPV4}( {IPV4})*",
    "net0": r"virtio,bridge=[-_.\w]+(,tag=\d+)?(,mtu=\d+)?",
    "onboot": BOOLEAN,
    "ostype": "l26",
    "protection": BOOLEAN,
    "scsihw": "virtio-scsi-single|virtio-scsi-pci",
    "searchdomain": TEXT,
    "serial0": "socket",
    "sshkeys": TEXT,
    "vga": "serial0|std",
}
CLOUD_INIT_DRIVES = dict.fromkeys(("ide2", "scsi1"), rf"{NAME}:cloudinit")
NEW_DRIVES = {"scsi0": rf"{NAME}:0,import-from=/[^,]+(,discard=on)?"} | CLOUD_INIT_DRIVES
INTEGERS = ("ciupgrade", "cores", "onboot", "protection")
BASE_VOLUME_TYPES = ("dir", "lvmthin", "zfspool", "rbd")
UNITS = {"T": 1 << 40, "G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}


def begin_task(name: str, vmid: int) -> str:
    fault = host.fault(name)
    if fault == "lock-timeout":
        raise Failure(
            f"trying to acquire lock...\ncan't lock file '/var/lock/qemu-server/lock-{vmid}.conf' - got timeout"
        )
    if fault == "storage-lock-timeout":
        raise Failure("cfs-lock 'storage-local-lvm' error: got lock request timeout")
    if fault == "task-fails":
        raise Failure(f"{name} failed: No space left on device")
    return fault


def size_text(size: int) -> str:
    return next(f"{size // factor}{unit}" for unit, factor in UNITS.items() if size % factor == 0)


def new_mac(net: str) -> str:
    for name, most in (("tag", 4094), ("mtu", 65520)):
        if not 1 <= int(properties(net).get(name, 1)) <= most:
            raise invalid(f"net0.{name}", f"value must be from 1 to {most}")
    return f"virtio=BC:24:11:{os.urandom(3).hex(':').upper()},{net.partition(',')[2]}"


def as_settings(values: dict[str, str]) -> Config:
    settings: Config = {key: int(text) if key in INTEGERS else text for key, text in values.items() if key in SETTINGS}
    if "net0" in settings:
        settings["net0"] = new_mac(settings["net0"])
    if "sshkeys" in settings:
        from urllib.parse import quote

        if not os.path.exists(settings["sshkeys"]):
            raise Failure(f"can't open '{settings['sshkeys']}' - No such file or directory")
        with open(settings["sshkeys"]) as file:
            keys = file.read()
        if not all(re.match(r"(ssh|ecdsa|sk)-\S+ AAAA\S+", key) for key in keys.splitlines() if key.strip()):
            raise Failure("SSH public key validation error")
        settings["sshkeys"] = quote(keys, safe="")
    return settings


def holder(vmid: int) -> dict[str, str] | None:
    here = [{"vmid": own, "type": "qemu", "node": host.node()["name"]} for own in host.vmids()]
    return next((guest for guest in here + host.node()["other_guests"] if guest["vmid"] == vmid), None)


def add_cloud_init_drive(vmid: int, storage: str) -> str:
    drive = f"{storage}:vm-{vmid}-cloudinit,media=cdrom"
    open(host.volume_file(drive), "w").close()
    return drive


def create(words: list[str]) -> None:
    values = parse(words, ID, SETTINGS | NEW_DRIVES)
    vmid, settings = int(values["vmid"]), as_settings(values)
    if taken := holder(vmid):
        kind = "CT" if taken["type"] == "lxc" else "VM"
        raise Failure(f"unable to create VM {vmid} - {kind} {vmid} already exists on node '{taken['node']}'")
    for slot in NEW_DRIVES.keys() & values.keys():
        host.storage(values[slot].partition(":")[0], "images")
    begin_task("create", vmid)
    if "scsi0" in values:
        options = properties(values["scsi0"])
        image = options["import-from"]
        if not os.path.isfile(image):
            raise Failure(f"unable to create VM {vmid} - {image}: non-existent or non-regular file")
        volume = f"{values['scsi0'].partition(':')[0]}:vm-{vmid}-disk-0"
        guests.copy_disk(image, host.volume_file(volume))
        settings["scsi0"] = (
            f"{volume}{',discard=on' * ('discard' in options)},size={size_text(guests.disk_size(image))}"
        )
        print(f"scsi0: successfully created disk '{settings['scsi0']}'")
    for slot in CLOUD_INIT_DRIVES.keys() & values.keys():
        settings[slot] = add_cloud_init_drive(vmid, values[slot].partition(":")[0])
    host.save_config(vmid, settings)


def update(words: list[str]) -> None:
    values = parse(words, ID, SETTINGS | {"delete": r"\w+(,\w+)*"})
    vmid, changes = int(values["vmid"]), as_settings(values)
    deleted = values["delete"].split(",") if "delete" in values else []
    if not changes and not deleted:
        raise Failure("no options specified")
    for key in set(deleted) - SETTINGS.keys():
        raise invalid("delete", f"unknown option '{key}'")
    settings = host.unlocked_config(vmid)
    begin_task("set", vmid)
    print(f"update VM {vmid}: " + " ".join(f"-{key} {value}" for key, value in sorted(values.items()) if key != "vmid"))
    host.save_config(vmid, {key: value for key, value in (settings | changes).items() if key not in deleted})


def clone(words: list[str]) -> None:
    """Faults of `copy`: `hang`, `power-cut`, which leaves a locked stub, and `late-power-cut`, one with the notes."""
    options = {"name": DNS_NAME, "description": TEXT, "full": BOOLEAN, "storage": NAME}
    values = parse(words, ID | {"newid": VMID}, options)
    source_id, vmid = int(values["vmid"]), int(values["newid"])
    if "storage" in values:
        host.storage(values["storage"], "images")
    source = host.unlocked_config(source_id)
    full = values.get("full", "0" if "template" in source else "1") == "1"
    if "storage" in values and not full:
        raise Failure("parameter 'storage' not allowed for linked clones")
    if holder(vmid):
        raise Failure(f"unable to create VM {vmid}: config file already exists")
    volume, _, drive_options = source["scsi0"].partition(",")
    source_storage, _, source_name = volume.partition(":")
    if not full and not source_name.startswith("base-"):
        raise Failure(f"Linked clone feature is not supported for '{volume}' (scsi0)")
    begin_task("clone", vmid)
    host.save_config(vmid, {"description": " qmclone temporary file", "lock": "clone"})
    print(f"create {'full' if full else 'linked'} clone of drive scsi0 ({volume})", flush=True)
    fault = host.fault("copy")
    if fault == "power-cut":
        raise Failure("interrupted")
    storage = values.get("storage", source_storage)
    settings = {key: value for key, value in source.items() if key != "template"}
    settings["name"] = values.get("name", f"Copy-of-VM-{source.get('name', source_id)}")
    settings["net0"] = new_mac(source["net0"])
    settings["scsi0"] = f"{storage}:{'' if full else source_name + '/'}vm-{vmid}-disk-0,{drive_options}"
    guests.copy_disk(host.volume_file(volume), host.volume_file(settings["scsi0"]))
    if values.get("description"):
        settings["description"] = values["description"]
    if fault == "late-power-cut":
        copied = {key: value for key, value in settings.items() if key not in CLOUD_INIT_DRIVES}
        host.save_config(vmid, copied | {"lock": "clone"})
        raise Failure("interrupted")
    for slot in CLOUD_INIT_DRIVES.keys() & source.keys():
        settings[slot] = add_cloud_init_drive(vmid, storage)
    host.save_config(vmid, settings)


def resize(words: list[str]) -> None:
    values = parse(words, ID | {"disk": r"(scsi|virtio|sata|ide)\d+", "size": r"\+?\d+[KMGT]?"}, {})
    vmid, slot, text = int(values["vmid"]), values["disk"], values["size"]
    try:
        begin_task("resize", vmid)
        settings = host.unlocked_config(vmid)
        if slot not in settings:
            raise Failure(f"disk '{slot}' does not exist")
        file = host.volume_file(settings[slot])
        old = guests.disk_size(file)
        new = int(text.strip("+KMGT")) * UNITS[text.lstrip("+0123456789")] + old * text.startswith("+")
        if new < old:
            raise Failure("shrinking disks is not supported")
        guests.resize_disk(file, new)
        host.save_config(vmid, settings | {slot: re.sub(r"size=\w+", f"size={size_text(new)}", settings[slot])})
    except Failure as failure:
        print(failure, file=sys.stderr)


def template(words: list[str]) -> None:
    vmid = int(parse(words, ID, {})["vmid"])
    settings = host.unlocked_config(vmid)
    if "template" in settings:
        raise Failure("you can't convert a template to a template")
    if guests.is_running(vmid):
        raise Failure("you can't convert a VM to template if VM is running")
    host.save_config(vmid, settings | {"template": 1})
    try:
        begin_task("template", vmid)
    except Failure as failure:
        if "lock" in str(failure):
            host.save_config(vmid, settings)
        print(failure, file=sys.stderr)
        return
    if host.storages()[settings["scsi0"].partition(":")[0]]["type"] in BASE_VOLUME_TYPES:
        base = settings["scsi0"].replace(":vm-", ":base-")
        os.rename(host.volume_file(settings["scsi0"]), host.volume_file(base))
        host.save_config(vmid, settings | {"template": 1, "scsi0": base})


def start(words: list[str]) -> None:
    from cloud_init import seed_files

    vmid = int(parse(words, ID, {})["vmid"])
    settings, node = host.unlocked_config(vmid), host.node()
    if "template" in settings:
        raise Failure("you can't start a vm if it's a template")
    if guests.is_running(vmid):
        raise Failure(f"VM {vmid} already running")
    if settings.get("cores", 1) > node["cpus"]:
        raise Failure(f"MAX {node['cpus']} vcpus allowed per VM on this node")
    if (bridge := properties(settings["net0"])["bridge"]) not in node["bridges"]:
        raise Failure(f"bridge '{bridge}' does not exist")
    if not node["hvm"]:
        raise Failure("KVM virtualisation configured, but not available. Either disable in VM configuration or enable in BIOS.")
    begin_task("start", vmid)
    if settings.get("machine") == "q35" and "ide2" in settings:
        raise Failure("the double refuses an IDE cloud-init drive on q35, which real guests may find too late")
    seed = seed_files(vmid, settings)
    print("generating cloud-init ISO")
    guests.boot(vmid, settings, seed)


def stop(words: list[str]) -> None:
    vmid = int(parse(words, ID, {})["vmid"])
    host.config(vmid)
    begin_task("stop", vmid)
    if guests.is_running(vmid):
        host.unlocked_config(vmid)
        guests.power_off(vmid)


def shutdown(words: list[str]) -> None:
    """Also takes the fault `ignored`: the guest stays up."""
    values = parse(words, ID, {"timeout": NUMBER, "forceStop": BOOLEAN})
    vmid = int(values["vmid"])
    host.config(vmid)
    fault = begin_task("shutdown", vmid)
    if not guests.is_running(vmid):
        return
    host.unlocked_config(vmid)
    if fault == "ignored" or not guests.shut_down(vmid, int(values.get("timeout", 60))):
        if values.get("forceStop") != "1":
            raise Failure("VM quit/powerdown failed - got timeout")
        guests.power_off(vmid)


def destroy(words: list[str]) -> None:
    """Also takes the fault `disk-stays`, which is only a warning."""
    vmid = int(parse(words, ID, {"purge": BOOLEAN})["vmid"])
    if host.config(vmid).get("protection"):
        raise Failure(f"can't remove VM {vmid} - protection mode enabled")
    if guests.is_running(vmid):
        raise Failure(f"VM {vmid} is running - destroy failed")
    fault = begin_task("destroy", vmid)
    settings = host.unlocked_config(vmid)
    volumes = [settings[slot].split(",")[0] for slot in NEW_DRIVES if slot in settings]
    for volume in volumes:
        if any(host.config(other).get("scsi0", "").startswith(f"{volume}/") for other in host.vmids()):
            raise Failure(f"base volume '{volume}' is still in use by linked cloned")
    for volume in volumes:
        if fault == "disk-stays":
            print(f"WARN: Could not remove disk '{volume}', check manually: Logical volume in use.")
        else:
            os.remove(host.volume_file(volume))
    os.remove(host.path("qemu-server", vmid))


def status(words: list[str]) -> None:
    vmid = int(parse(words, ID, {})["vmid"])
    host.config(vmid)
    print("status:", "running" if guests.is_running(vmid) else "stopped")


def guest_exec(words: list[str]) -> None:
    """Faults of `agent`: `misses-ping` and `misses-request`, as a busy guest does."""
    split = words.index("--") if "--" in words else len(words)
    values, program = parse(words[:split], ID, {"timeout": NUMBER}), words[split + 1 :]
    vmid = int(values["vmid"])
    if host.config(vmid).get("agent") != "1":
        raise Failure("No QEMU guest agent configured")
    if not guests.is_running(vmid):
        raise Failure(f"VM {vmid} is not running")
    fault = host.fault("agent")
    if fault == "misses-ping" or not guests.agent_answers(vmid):
        raise Failure("QEMU guest agent is not running")
    if fault == "misses-request":
        raise Failure(f"VM {vmid} qga command 'guest-exec' failed - got timeout")
    if not program:
        raise Failure("command or input-data (or both) required")
    result = guests.execute(vmid, program, int(values.get("timeout", 30)))
    if not result.get("exited"):
        print("timeout reached, returning pid", file=sys.stderr)
    print(json.dumps(result, indent=3, sort_keys=True, separators=(",", " : ")))


COMMANDS: dict[tuple[str, ...], Callable[[list[str]], None]] = {
    ("create",): create,
    ("set",): update,
    ("clone",): clone,
    ("disk", "resize"): resize,
    ("template",): template,
    ("start",): start,
    ("stop",): stop,
    ("shutdown",): shutdown,
    ("destroy",): destroy,
    ("status",): status,
    ("guest", "exec"): guest_exec,
}


def run(words: list[str]) -> None:
    for name, command in COMMANDS.items():
        if tuple(words[: len(name)]) == name:
            return command(words[len(name) :])
    raise Failure(f"ERROR: unknown command 'qm {' '.join(words[:2])}'")
