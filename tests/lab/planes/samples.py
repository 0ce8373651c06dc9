"""Reads the files that kubeasz itself renders, which lie outside the project, with the lab's addresses in them."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from harness.commands import PROJECT, run
from parts.programs import install
from planes.nodes import HUB, POD_CIDR

# It has a folder for each release, and in that one for each node and for the deploy host.
SAMPLES = Path(os.environ.get("KUBEASZ_SAMPLES", PROJECT.parent / "shared/facts/samples/kubeasz"))
ADDRESSES = {"192.168.1.": "192.0.2.1", "10.68.0.": "198.18.0.", "172.20.0.0/16": POD_CIDR, "10.1.1.1": HUB}
MASTERS = {f"192.0.2.1{number}": f"master-0{number}" for number in (1, 2, 3)}
WORKERS = {f"192.0.2.1{number + 3}": f"worker-0{number}" for number in (1, 2)}
CLUSTER_FOLDER = "/etc/kubeasz/clusters/k8s-01"


def readdressed(text: str) -> str:
    for theirs, ours in ADDRESSES.items():
        text = text.replace(theirs, ours)
    return text


def files(release: str, host: str) -> dict[str, str]:
    root = SAMPLES / release / host
    assert root.is_dir(), f"{root} is missing; KUBEASZ_SAMPLES names the folder of the samples"
    return {f"/{path.relative_to(root)}": readdressed(path.read_text()) for path in root.rglob("*") if path.is_file()}


def documents(text: str) -> list[Any]:
    install("python3-yaml")
    program = "import json, sys, yaml; print(json.dumps([one for one in yaml.safe_load_all(sys.stdin) if one]))"
    return list(json.loads(run("/usr/bin/python3", "-c", program, stdin=text)))


def service_section(unit: str) -> dict[str, str]:
    section = unit.replace("\\\n", " ").partition("[Service]")[2].partition("[Install]")[0]
    return dict(re.findall(r"(?m)^(\w+)=(.*)", section))


def command(unit: str) -> list[str]:
    return shlex.split(service_section(unit)["ExecStart"])


def certificate(text: str) -> tuple[str, list[str]]:
    """Its subject, and its alternative names."""
    shown = readdressed(run("openssl", "x509", "-noout", "-subject", "-ext", "subjectAltName", stdin=text))
    return shown.splitlines()[0], sorted(set(re.findall(r"(?:DNS|IP Address):([^,\s]+)", shown)))
