"""pyinfra, Ansible and Mitogen, each with the settings that its own manual recommends for speed."""

import subprocess
import sys
import tempfile
from pathlib import Path

from lab import Command, Fleet, Lab
from workload import WORK

VERSIONS = ["pyinfra==3.10.0", "ansible-core==2.19.15", "mitogen==0.3.54"]


def install(environment: Path) -> None:
    if not (environment / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "install", "-q", *VERSIONS], check=True, stdout=sys.stderr)


def pyinfra(environment: Path, lab: Lab, fleet: Fleet) -> Command:
    data = {
        "root": fleet.root,
        "template": WORK / "file.j2",
        "ssh_config_file": fleet.ssh_config,
        "ssh_known_hosts_file": lab.known_hosts,
    }
    flags = [f"--data={name}={value}" for name, value in data.items()]
    # -y skips the pass that only predicts changes.
    return [environment / "bin/pyinfra", "-y", *flags, ",".join(fleet.names), WORK / "deploy.py"]


def ansible(environment: Path, lab: Lab, fleet: Fleet, mitogen: bool = False) -> Command:
    # A new folder of control sockets each time, so that every run makes its own connections, as the others do.
    sockets = tempfile.mkdtemp(dir=lab.folder)
    settings = [
        "ANSIBLE_FORKS=50",
        "ANSIBLE_PIPELINING=true",
        "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
        f"ANSIBLE_SSH_ARGS=-F {fleet.ssh_config} -o ControlMaster=auto -o ControlPersist=60s",
        f"ANSIBLE_SSH_CONTROL_PATH_DIR={sockets}",
        f"ANSIBLE_REMOTE_TEMP={lab.folder}/ansible",
    ]
    if mitogen:
        plugins = next(environment.glob("lib/*/site-packages/ansible_mitogen/plugins/strategy"))
        settings += [f"ANSIBLE_STRATEGY_PLUGINS={plugins}", "ANSIBLE_STRATEGY=mitogen_linear"]
    hosts = ",".join([*fleet.names, ""])
    playbook: Command = [environment / "bin/ansible-playbook", WORK / "playbook.yml"]
    return ["env", *settings, *playbook, "-i", hosts, "-e", f"root={fleet.root}"]
