"""An ordinary server: examples/web-server, and a rehearsal of the actions for accounts, jobs, archives and mounts."""

import shutil

from guests.guest import Guest
from guests.network import Network
from harness import ssh
from harness.commands import PROJECT, write
from harness.kflow import FAILED, Kflow
from parts.repository import signing_key

EXAMPLE = PROJECT / "examples/web-server"
PROVED = {"result": "proved"}
PASSWORD = "correct-horse-battery"
# kflow's own records, logs, and the lock and the copies of their last change that useradd and its kin keep.
NOT_COMPARED = (
    "/var/lib/kflow /var/log /var/lib/wtmpdb /var/lib/lastlog /tmp /var/tmp /etc/.pwd.lock "
    "/etc/passwd- /etc/shadow- /etc/group- /etc/gshadow- /etc/subuid- /etc/subgid-"
)
# A file of /usr whose change time is the same has not been touched, which saves reading them all.
DISK = rf"""
    find / -xdev \( -false {" ".join(f"-o -path {path}" for path in NOT_COMPARED.split())} \) -prune \
        -o -path '/usr/*' -printf '%p %y %m %U:%G %C@\n' \
        -o -printf '%p %y %m %U:%G %l\n' -type f -fprint0 /tmp/files
    xargs -0 cksum < /tmp/files"""


def test_web_server(kflow: Kflow, guest: Guest) -> None:
    """examples/web-server: a dry run, a run, a second run, and rollback to the same disk."""
    write(kflow.folder / "hosts", f"[web]\nweb1 ansible_host={guest.address} ansible_become=true\n")
    vault = ("--vault-password-file", str(EXAMPLE / "example-vault-password"))
    # Any system whose own timers have run has this folder. The lab's are masked.
    guest.sh("mkdir -p /var/lib/systemd/timers")
    before = set(guest.sh(DISK).splitlines())

    kflow.run(EXAMPLE / "site.kf", *vault, "--dry-run")
    first = kflow.run(EXAMPLE / "site.kf", *vault)
    assert "release 1.0" in guest.sh("curl -fsS http://127.0.0.1:8080/")
    assert not guest.holds("curl -fsS http://127.0.0.1:8080/admin/"), "the orders need a password"
    assert "Orders" in guest.sh(f"curl -fsS -u admin:{PASSWORD} http://127.0.0.1:8080/admin/")
    assert "deploy@example.com" in guest.sh("runuser -u deploy cat /home/deploy/.ssh/authorized_keys")
    guest.sh("systemctl is-active shop-backup.timer; systemctl start shop-backup; rm /var/backups/shop/???.tar.gz")
    assert kflow.run(EXAMPLE / "site.kf", *vault).changed_nothing(), "a second run changes nothing"
    stored = [path.read_text() for path in (kflow.folder / "state").rglob("*") if path.is_file()]
    assert not any(PASSWORD in text for text in [first.text, *stored]), "the password is neither shown nor stored"

    kflow.roll_back(first.id)
    assert sorted(before ^ set(guest.sh(DISK).splitlines())) == [], "the disk is as it was"


def test_rehearsal(kflow: Kflow, network: Network, guest: Guest) -> None:
    """Each action goes forward, back and forward again, and kflow can't take away its own sudo rule."""
    shutil.copy(signing_key() / "Release.key", network.www / "lab.key")
    # The image has no git. This machine's needs only libraries that the guest has.
    shutil.copy("/usr/bin/git", network.www / "git")
    guest.sh(f"""
        curl -fsS -o /usr/bin/git {network.web}/git && chmod +x /usr/bin/git && ln -s git /usr/bin/git-upload-pack
        git init -q /opt/origin 2>&1 && cd /opt/origin && git config user.name lab && git config user.email lab@example.com
        echo 1 > version && git add version && git commit -qm first && git tag -am first v1
        echo 2 > version && git commit -qam second
        useradd -m -G adm leaver && echo leaver:leaving | chpasswd -c SHA512 && chage -M 90 leaver
        mkdir /srv/old && echo old > /srv/old/index.html
        echo '/opt /mnt none bind 0 0' >> /etc/fstab && mount /mnt 2>&1
        rm /etc/apt/sources.list.d/debian.sources""")
    accounts = "cd /etc; sort passwd shadow group gshadow subuid subgid; findmnt -rno TARGET,OPTIONS /mnt; cat /srv/old/*"
    before = guest.sh(accounts)

    key = ssh.public_half(ssh.login_key())
    inputs = ("-i", "hosts", "--set", f"web={network.web}", "--set", f"key={key}")
    ran = kflow("rehearse", str(PROJECT / "tests/lab/recipes/everyday.kf"), *inputs, "--yes")
    proofs = ran.named("run_finished")[0]["rehearsal"]
    assert len(proofs) == len(ran.named("step_finished")), "each step changed something"
    assert [proof for proof in proofs if not proof["rollback"] == proof["idempotent"] == PROVED] == []

    assert guest.sh("systemctl start tidy; cat /run/tidied /srv/app/version") == "a b 100%\n2"
    assert guest.sh("sysctl -n net.ipv4.ip_local_port_range; ls -d /home/leaver") == "20000\t60000\n/home/leaver"
    assert "noatime" in guest.sh("findmnt /srv/scratch")
    assert f"{network.web}/debian" in guest.sh("apt-get -qq update --error-on=any; apt-cache policy hello")

    write(kflow.folder / "lockout.kf", 'group nodes\nstep drop on nodes { remove "/etc/sudoers.d/90-cloud-init-users" }')
    assert "would shut kflow out" in kflow.run(kflow.folder / "lockout.kf", exits=FAILED).text

    kflow.roll_back(ran.id)
    assert guest.sh(accounts) == before, "accounts, passwords, mounts and replaced files are back"
