"""Takes a kubeasz cluster of plain processes over, with the real kubeadm."""

import json
import shutil
from collections.abc import Iterator

import pytest

from harness.commands import wait_for
from harness.kflow import FAILED, PAUSED, Kflow
from parts.programs import kubernetes
from planes import kubeadm_layout, kubeasz, kubeasz_addons, witness
from planes.described import NEW, OLD, UNCHECKED, publish_release
from planes.nodes import Lab
from planes.trial import APPROVAL, Trial

EVERYTHING = dict.fromkeys(witness.COMPONENTS, 1)
# A CoreDNS that kubeadm knows, so that it can be handed over.
KNOWN_COREDNS = "1.12.1"


@pytest.fixture
def trial(request: pytest.FixtureRequest, lab: Lab, kflow: Kflow) -> Iterator[Trial]:
    shape = request.node.get_closest_marker("shape")
    with Trial(lab, kflow, **shape.kwargs if shape else {}) as made:
        yield made


def assert_taken_over(trial, identity, adopt_etcd=True):
    now = trial.identity()
    assert {key: now.get(key) for key in identity} == identity, "the CA, etcd's ids and every UID are the same"
    for node in trial.nodes:
        external = node.address in trial.layout.etcd and not (adopt_etcd and node.address in trial.layout.masters)
        assert trial.units(node) == (["etcd"] if external else []), f"{node.name} has the units that it should"
    assert trial.cordoned() == (list(trial.layout.masters.values()) if trial.layout.workers else [])
    volumes = trial.kubectl("-n kube-system get pods -l k8s-app=kube-proxy -o jsonpath={.items[*].spec.volumes[*].name}")
    assert volumes.split().count("switch") == len(trial.layout.masters | trial.layout.workers), (
        "each node still has the kube-proxy pod that replaced its unit"
    )


def go_back(trial, run_id, identity, files):
    trial.kflow.roll_back(run_id)
    assert trial.files() == files, "after the rollback every node has the files that it began with"
    # The controllers that kubeadm turns on leave their service accounts.
    now = {
        key: uid for key, uid in trial.identity().items() if not key.endswith(("/bootstrap-signer", "/token-cleaner"))
    }
    assert now == identity, "and the cluster has the objects that it began with"
    assert all(len(trial.units(node)) == 5 for node in trial.nodes[:3]), "and systemd runs every component again"
    kubeasz.wait_until_serving(trial.nodes[:4], trial.layout.nodelocal)


@pytest.mark.parametrize("adopt_etcd", [True, False], ids=["stacked", "external"])
def test_round_trip(trial, adopt_etcd):
    """A to F with dns=false and pauses, a second run, back to the start, and forward again."""
    given = {"dns": False, "adopt_etcd": adopt_etcd}
    trial.start_witnesses()
    identity, files, bystander = trial.identity(), trial.files(), trial.bystander()
    trial.take_over("--until", "baseline.discover", exits=PAUSED, **given)
    assert trial.files() == files, "discovery changes no file"
    assert trial.identity() == identity, "and no object"
    report = (trial.lab.folder / "kubeasz-report.md").read_text()
    for text in ("nothing blocks it", "registry.k8s.io/kube-proxy:", "etcd snapshots hold no volume data", "--v=2"):
        assert text in report, "its report has the verdict, the images, the warnings and the flags"
    assert ("replaces etcd" in report) == adopt_etcd, "and what restarts"
    trial.kflow.resume("--until", "etcd", exits=PAUSED)
    trial.kflow.resume()
    trial.hear_witnesses("forward")
    assert_taken_over(trial, identity, adopt_etcd)
    first_run = trial.kflow.run_id
    trial.assert_file_agrees()

    changed = trial.take_over(**given).steps("changed")
    assert changed == ["accept.f.upgrade@192.0.2.11"], "a second run only repeats `upgrade plan`"

    trial.kflow.roll_back(trial.kflow.run_id)
    go_back(trial, first_run, identity, files)
    trial.hear_witnesses("back")

    trial.take_over(**given)
    trial.hear_witnesses("forward again")
    assert_taken_over(trial, identity, adopt_etcd)
    assert bystander == trial.bystander(), "a pod that ran before was never restarted"
    keys = [path.read_text().splitlines()[1] for path in trial.layout.folder.glob("*-key.pem")]
    records = [*trial.lab.folder.glob("kflow-*.log"), *(trial.lab.folder / "state").rglob("*")]
    texts = [path.read_text(errors="replace") for path in records if path.is_file()]
    assert not any(key in text for key in keys for text in texts), "no private key is in the output or the journal"


@pytest.mark.shape(admin_kubeconfig=False)
def test_upgrade(old_version, trial):
    """Takes over Kubernetes 1.33, whose nodes have no admin kubeconfig, and upgrades it by the file that this writes."""
    publish_release(trial.lab, NEW)
    trial.start_witnesses()
    identity = trial.identity()
    trial.take_over(dns=False, binaries="file:///lab/release")
    trial.hear_witnesses("the takeover")
    assert_taken_over(trial, identity)

    file = trial.lab.folder / "cluster.toml"
    unchecked = f"ignorePreflightErrors = {json.dumps(UNCHECKED['ignorePreflightErrors'])}"
    tables = [f"[cluster.kubeadm.UpgradeConfiguration.{part}]\n{unchecked}\n" for part in ("plan", "apply", "node")]
    file.write_text("\n".join([file.read_text().replace(f'"{OLD}"', f'"{NEW}"'), *tables]))
    trial.with_file("cluster", "--approve", "approve.upgrade")
    trial.hear_witnesses("the upgrade")
    versions = trial.kubectl("get nodes -o jsonpath={.items[*].status.nodeInfo.kubeletVersion}").split()
    assert versions == [f"v{NEW}"] * 4 and f"v{NEW}" in trial.kubectl("get --raw /version"), f"all runs {NEW}"
    now = trial.identity()
    assert {key: now.get(key) for key in identity} == identity, "every Node has kept its name and UID"
    assert trial.cordoned() == list(trial.layout.masters.values()), "the masters are still cordoned"
    assert "maxPods: 200" in trial.nodes[3].sh("cat /var/lib/kubelet/config.yaml"), "the worker has its own settings"
    trial.assert_file_agrees()
    assert "managed by kubeadm" in trial.with_file("doctor", "--set", "tour=true").text
    assert "restored into a scratch etcd" in trial.with_file("etcd-backup", "--set", "prove=true").text


def with_broken_image(trial, node, program):
    """Fails a stage: on one node, the image holds a program that exits at once."""
    (image,) = [path for path in node.path("/var/lib/cri/images").iterdir() if f"%2F{program}%3A" in path.name]
    good = image.read_text()
    image.write_text(good.replace(f"/lab/bin/{program}", "/usr/bin/false"))
    ran = trial.kflow.resume(exits=FAILED)
    image.write_text(good)
    assert [step for step in ran.steps("failed") if step.endswith(node.address)], (
        f"a broken {program} image fails its swap"
    )
    assert program in trial.units(node), f"and {program}.service runs again"


def with_power_cut(trial, node, program):
    """Kills kflow while a node runs neither the unit nor the pod, and then cuts that node's power."""
    trial.kflow.resume(kill_when=lambda _: not witness.processes(node)[program])
    node.power_off()
    node.boot()
    wait_for(f"one of each component on {node.name}", lambda: witness.processes(node) == EVERYTHING)
    wait_for(
        "its API server", lambda: trial.kubectl(f"--server https://{node.address}:6443 get --raw /readyz"), every=3
    )


def refusing_services_at(address):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"]}
    policy = {"matchConstraints": {"resourceRules": [rule]}}
    policy["validations"] = [{"expression": f"object.spec.clusterIP != '{address}'", "reason": "Forbidden"}]
    group = "admissionregistration.k8s.io/v1"
    binding = {"policyName": "fault", "validationActions": ["Deny"]}
    items = [
        kubeasz_addons.made(group, "ValidatingAdmissionPolicy", "fault", None, spec=policy),
        kubeasz_addons.made(group, "ValidatingAdmissionPolicyBinding", "fault", None, spec=binding),
    ]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


@pytest.mark.shape(coredns=KNOWN_COREDNS)
def test_faults(trial):
    """A failure and a kill -9 in each of B, C, D and E, and then all the way back."""
    trial.start_witnesses()
    identity, files, victim = trial.identity(), trial.files(), trial.nodes[1]
    trial.take_over("--until", "baseline.backup", patience="100s", api_budget=30, dns_budget=60, exits=PAUSED)
    for stage, program in (("control_plane", "kube-apiserver"), ("etcd", "etcd"), ("proxy", "kube-proxy")):
        with_broken_image(trial, victim, program)
        with_power_cut(trial, victim, program)
        trial.kflow.resume("--until", stage, exits=PAUSED)
        trial.hear_witnesses(stage)

    def services():
        return trial.kubectl(
            "-n kube-system get services --no-headers -o custom-columns=:metadata.name,:spec.clusterIP"
        ).split()

    before, policy = services(), refusing_services_at("198.18.0.10")
    assert "Delete the Service kube-dns" in trial.kflow.resume(exits=PAUSED).text, "E waits for approval"
    trial.kubectl("create -f -", policy)
    ran = trial.kflow.resume(*APPROVAL, exits=FAILED)
    assert ran.steps("failed") == ["dns.e.addon@192.0.2.11"], "kubeadm fails to make its DNS Service"
    assert services() == before, "and the old Service is back"
    trial.kubectl("delete -f -", policy)
    trial.kflow.resume(*APPROVAL, kill_when=lambda _: "kube-dns-legacy" in services())
    trial.kflow.resume(*APPROVAL)
    trial.hear_witnesses("dns")
    limit = trial.kubectl("-n kube-system get deployment coredns -o jsonpath='{..resources.limits.memory}'")
    assert limit == "500Mi", "kubeadm's CoreDNS has the patched memory limit"
    assert_taken_over(trial, identity)
    go_back(trial, trial.kflow.run_id, identity, files)
    trial.hear_witnesses("back")


@pytest.mark.shape(coredns=KNOWN_COREDNS)
def test_refusals(trial):
    """Each bad input is refused with its cause, and nothing changes."""
    first, second = trial.nodes[:2]

    def refused(cause, **settings):
        before = trial.files()
        ran = trial.take_over("--until", "baseline.backup", "--rollback", "all", **settings, exits=FAILED)
        assert cause in ran.text and before == trial.files(), f"refused, with no change: {cause}"

    def refused_after(node, breaking, mending, cause):
        node.sh(breaking)
        refused(cause)
        node.sh(mending)

    key, data = f"{kubeasz.SSL}/ca-key.pem", "/var/lib/etcd/member/snap/db"
    refused_after(second, f"mv {key} /root/key", f"mv /root/key {key}", f"the CA key {key} is missing")
    refused_after(
        second, f"mv {data} /root/db; cp /root/db {data}", f"mv /root/db {data}", "does not hold the running member"
    )
    refused_after(trial.nodes[3], "systemctl stop kube-lb", "systemctl start kube-lb", "192.0.2.14 can't reach the API")
    member = "$(systemctl show -p MainPID --value etcd)"
    follower = next(
        row
        for row in trial.etcdctl("endpoint status --cluster").splitlines()
        if "true" not in row and ".11:" not in row
    )
    frozen = next(node for node in trial.nodes if node.address in follower)
    refused_after(frozen, f"kill -STOP {member}", f"kill -CONT {member}", f"member etcd-{frozen.address} is unhealthy")
    alarm = '{"action": "ACTIVATE", "memberID": "1", "alarm": "NOSPACE"}'
    first.sh(f"curl -fsS http://127.0.0.1:2379/v3/maintenance/alarm -d '{alarm}'")
    refused("alarm:NOSPACE")
    trial.etcdctl("alarm disarm")
    trial.kubectl("create service clusterip squatter --tcp 80 --clusterip 198.18.0.10")
    refused("198.18.0.10, is taken by the Service default/squatter")
    trial.kubectl("delete service squatter")
    hog = {"name": "hog", "image": kubeasz_addons.PAUSE, "resources": {"requests": {"cpu": "7500m"}}}
    pod = kubeasz_addons.made("v1", "Pod", "hog", "default", spec={"nodeName": "master-02", "containers": [hog]})
    trial.kubectl("create -f -", json.dumps(pod))
    refused("master-02 has too little cpu")
    trial.kubectl("delete pod hog")
    refused("can't pull registry.invalid/kube-", image_repository="registry.invalid")
    refused("kubeadm refuses this system", upgrade_flags=[])
    older = kubernetes(OLD)
    (trial.lab.shared / "older").mkdir()
    for program in ("kubeadm", "kube-scheduler"):
        shutil.copy(older / program, trial.lab.shared / "older")
    refused("kubeadm v1.33.4 does not match", kubeadm="/lab/older/kubeadm")

    # What goes wrong while a run is paused stops it before the first swap.
    trial.take_over("--until", "baseline.backup", checks=["test ! -e /run/storage-is-sick"], exits=PAUSED)
    before = trial.files()
    first.sh("touch /run/storage-is-sick")
    ran = trial.kflow.resume(exits=FAILED)
    assert "storage-is-sick" in ran.text and before == trial.files(), "a failing check of the user's stops the run"
    first.sh("rm /run/storage-is-sick")
    second.sh(f"ln -sf /lab/older/kube-scheduler {kubeasz.BIN}/kube-scheduler && systemctl restart kube-scheduler")
    ran = trial.kflow.resume(exits=FAILED)
    assert "kube-scheduler is v1.33.4" in ran.text and before == trial.files(), "and so does another version"
    second.sh(f"ln -sf /lab/bin/kube-scheduler {kubeasz.BIN}/kube-scheduler && systemctl restart kube-scheduler")
    second.sh("cp /var/lib/kubelet/config.yaml /root && echo 'podPidsLimit: 999' >>/var/lib/kubelet/config.yaml")
    ran = trial.kflow.resume(exits=FAILED)
    assert "kubelet has another podPidsLimit" in ran.text, "and so does a new setting of kubelet"
    second.sh("cp /root/config.yaml /var/lib/kubelet")
    trial.kflow.roll_back(trial.kflow.run_id)

    trial.kubectl(f"-n kube-system set image deployment/coredns coredns={kubeasz_addons.coredns_image('1.99.0')}")
    refused("and the cluster runs 1.99.0")


def add_spare(trial, group):
    """Boots a machine that is ready for kubeadm, behind a kube-lb of its own."""
    spare = kubeadm_layout.machine(trial.lab, 8)
    for path, text in trial.layout.balancer_files().items():
        spare.write(path, text)
    spare.link(f"{kubeasz.BIN}/kubeadm", "/lab/bin/kubeadm")
    spare.sh("systemctl start kube-lb")
    with open(trial.lab.folder / "hosts", "a") as inventory:
        inventory.write(f"[{group}]\n{spare.address}\n")
    return spare


@pytest.mark.shape(masters=1, workers=0)
def test_offline_join(trial):
    """One master gets its images from an archive; then a second control plane joins for a drill, and leaves."""
    identity, archive = trial.identity(), trial.lab.folder / "images.tar"
    trial.lab.withdraw_image(f"registry.k8s.io/kube-proxy:{trial.lab.version}", archive)
    given = {"dns": False, "allow_downtime": True}
    assert "can't pull registry.k8s.io/kube-proxy:" in trial.take_over(exits=FAILED, **given).text
    assert len(trial.units(trial.nodes[0])) == 5, "a missing image is found before any unit stops"
    trial.kflow.roll_back(trial.kflow.run_id)

    spare = add_spare(trial, "control_plane_drill")
    ran = trial.take_over(image_archives=["images.tar"], join_flags=["--skip-phases=preflight"], **given)
    assert "as a control plane, and served" in ran.text and spare.address not in trial.kubectl("get nodes")
    assert not witness.processes(spare), "nothing of the cluster runs on the spare machine any more"
    assert_taken_over(trial, identity)
    assert spare.address not in trial.etcdctl("member list")


@pytest.mark.shape(masters=2, workers=0, external_etcd=3, nodelocal=False)
def test_drills(trial):
    """Dedicated etcd hosts and no DNS handover; then the renewal, a worker's join, and the cleanup recipe."""
    identity = trial.identity()
    add_spare(trial, "join_drill")
    # kubeadm's preflight wants a real container runtime and kernel.
    ran = trial.take_over(dns=False, renew_drill=True, join_flags=["--skip-phases=preflight"])
    assert "node8 joined" in ran.text and "node8" not in trial.kubectl("get nodes"), "a new node joined and left"
    assert len([step for step in ran.steps("changed") if ".renewal." in step]) == 2, (
        "both masters renewed their certificates"
    )
    assert_taken_over(trial, identity)
    assert "198.18.0.2 " in trial.kubectl("-n kube-system get service kube-dns"), "the DNS Service was left alone"
    clean_up(trial, trial.nodes[0])


def clean_up(trial, deploy):
    deploy.write("/etc/kubeasz/ezctl", "#!/bin/sh\n", 0o755)
    deploy.write("/etc/kubeasz/clusters/lab/hosts", trial.layout.inventory())
    deploy.link("/var/local/bin/old-tool", "/etc/kubeasz/ezctl")
    deploy.write("/etc/cron.d/backup", "0 3 * * * root docker exec kubeasz ezctl backup lab\n")
    # The nodes share this machine's /usr, which may have a Docker client but no daemon.
    deploy.link("/var/local/bin/docker", "/usr/bin/true")
    given = {"deploy": deploy.address, "backup_to": trial.lab.folder / "backup"}
    ran = trial.kflow.run("kubeasz-cleanup", "--rollback", "all", exits=FAILED, **given)
    assert "would fail unnoticed: /etc/cron.d/backup" in ran.text, "a job that calls ezctl stops it"
    deploy.write("/etc/cron.d/backup", "# 0 3 * * * root ezctl backup lab\n0 4 * * * root du /etc/kubeasz\n")
    ran = trial.kflow.run("kubeasz-cleanup", "--rollback", "all", exits=FAILED, **given)
    assert "the link /usr/local/bin/old-tool" in ran.text and "the file /etc/cron.d/backup" in ran.text, (
        "and so do references"
    )
    deploy.sh("test -x /etc/kubeasz/ezctl && rm /usr/local/bin/old-tool /etc/cron.d/backup")
    ran = trial.kflow.run("kubeasz-cleanup", "--rollback", "all", exits=FAILED, keep_registry=False, **given)
    assert f"still pulls {kubeasz_addons.coredns_image('1.12.4')}" in ran.text, "and a registry that is to go, in use"
    trial.kflow.run("kubeasz-cleanup", exits=PAUSED, **given)
    assert deploy.sh("ls -d /etc/kubeasz*") == "/etc/kubeasz.retired", "the tools are renamed, and kept until approval"
    trial.kflow.resume("--approve", "delete.delete_tools")
    assert not deploy.sh("ls -d /etc/kubeasz*", check=False), "after approval they are gone"
    assert "clusters/lab/hosts" in deploy.sh("tar -tzPf /var/backups/kubeasz.tar.gz"), "and the archive has them"
