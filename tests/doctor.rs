//! The doctor's verdicts on API replies, served by a double of kubectl. `tests/lab/planes/upkeep` tries a real cluster.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::Sandbox;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const NOW: &str = "2030-01-01T12:00:00.000000Z";
const EARLIER: &str = "2030-01-01T11:00:00Z";
const NODES: &str = "api/v1/nodes";
const ALL_PODS: &str = "api/v1/pods";
const PODS: &str = "api/v1/namespaces/kube-system/pods";
const CONFIG: &str = "api/v1/namespaces/kube-system/configmaps/kubeadm-config";
const DAEMONSETS: &str = "apis/apps/v1/daemonsets";
const DEPLOYMENTS: &str = "apis/apps/v1/namespaces/kube-system/deployments";
const LEASES: &str = "apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

/// The API's replies, by path.
struct Cluster(BTreeMap<&'static str, Value>);

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({ "metadata": {}, "items": Vec::from_iter(items) })
}

fn node(name: &str, version: &str, labels: Value) -> Value {
    let status =
        json!({ "nodeInfo": { "kubeletVersion": version }, "conditions": [{ "type": "Ready", "status": "True" }] });
    json!({ "metadata": { "name": name, "labels": labels }, "status": status })
}

fn pod(namespace: &str, name: &str, labels: Value) -> Value {
    json!({
        "metadata": { "name": name, "namespace": namespace, "labels": labels, "creationTimestamp": EARLIER },
        "spec": { "nodeName": "cp", "containers": [{ "name": "main", "image": "example.com/main:v1.34.3" }] },
        "status": {
            "phase": "Running",
            "conditions": [{ "type": "Ready", "status": "True", "lastTransitionTime": EARLIER }],
            "containerStatuses": [{ "name": "main", "restartCount": 0, "state": { "running": {} } }],
        },
    })
}

fn replica(namespace: &str, deployment: &str, number: usize) -> Value {
    let mut pod = pod(namespace, &format!("{deployment}-5d4f-{number}"), json!({ "pod-template-hash": "5d4f" }));
    pod["metadata"]["ownerReferences"] = json!([{ "kind": "ReplicaSet", "name": format!("{deployment}-5d4f") }]);
    pod
}

fn waiting(mut pod: Value, reason: &str, restarts: u32) -> Value {
    pod["status"]["conditions"][0]["status"] = "False".into();
    pod["status"]["containerStatuses"][0] =
        json!({ "name": "main", "restartCount": restarts, "state": { "waiting": { "reason": reason } } });
    pod
}

fn workload(name: &str, ready: u32, wanted: u32) -> Value {
    json!({
        "metadata": { "name": name, "namespace": "kube-system" },
        "spec": { "replicas": wanted },
        "status": { "readyReplicas": ready, "numberReady": ready, "desiredNumberScheduled": wanted },
    })
}

fn lease(name: &str) -> Value {
    json!({ "metadata": { "name": name }, "spec": { "holderIdentity": "cp_1", "renewTime": NOW, "leaseDurationSeconds": 15 } })
}

impl Cluster {
    fn kubeadm() -> Self {
        let components = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"];
        let pods = components.map(|name| pod("kube-system", &format!("{name}-cp"), json!({ "component": name })));
        let slice =
            json!({ "metadata": { "labels": { "kubernetes.io/service-name": "kube-dns" } }, "endpoints": [{}] });
        Cluster(BTreeMap::from([
            ("version", json!({ "gitVersion": "v1.34.3" })),
            ("readyz", "ok".into()),
            ("readyz/etcd", "ok".into()),
            ("api/v1/namespaces/kube-system", json!({ "metadata": { "uid": "the-id" } })),
            (CONFIG, json!({ "data": { "ClusterConfiguration": "etcd:\n  local: {}\n" } })),
            (NODES, list([node("cp", "v1.34.3", json!({ "node-role.kubernetes.io/control-plane": "" }))])),
            (PODS, list(pods.into_iter().chain([replica("kube-system", "coredns", 1)]))),
            (ALL_PODS, list([replica("shop", "web", 1)])),
            (DAEMONSETS, list([workload("kube-proxy", 1, 1), workload("cilium", 1, 1)])),
            (DEPLOYMENTS, list([workload("coredns", 1, 1)])),
            ("apis/apps/v1/namespaces/kube-system/statefulsets", list([])),
            ("apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices", list([slice])),
            (LEASES, list(["apiserver-1", "kube-scheduler", "kube-controller-manager"].map(lease))),
        ]))
    }

    fn with(mut self, path: &'static str, reply: impl Into<Value>) -> Self {
        self.0.insert(path, reply.into());
        self
    }

    fn items(&mut self, path: &str) -> &mut Vec<Value> {
        self.0.get_mut(path).unwrap()["items"].as_array_mut().unwrap()
    }

    /// Each finding as `LEVEL COMPONENT STATE: TEXT [NEXT]`.
    #[track_caller]
    fn examine(&self, exit: i32) -> Findings {
        let mut sandbox = Sandbox::new();
        for (path, reply) in &self.0 {
            sandbox.write(
                &format!("api/{}", path.replace('/', "_")),
                reply.as_str().map_or_else(|| reply.to_string(), String::from),
            );
        }
        std::fs::create_dir_all(sandbox.path("tools")).unwrap();
        std::os::unix::fs::symlink(format!("{ROOT}/tests/doubles/kubectl-raw"), sandbox.path("tools/kubectl")).unwrap();
        sandbox.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("tools").display()));
        let kubeconfig = format!("kubeconfig={}", sandbox.path("api").display());
        let ran =
            sandbox.kflow(&["run", &format!("{ROOT}/recipes/doctor.kf"), "--json", "--set", &kubeconfig]).exits(exit);
        assert_eq!(ran.status("doctor.examine@local"), "ok", "{}", ran.text());
        let rows = ran.events_named("run_finished")[0]["findings"].as_array().unwrap().clone();
        Findings(Vec::from_iter(rows.iter().map(|row| {
            let [level, component, state, text, next] = [
                &row["level"],
                &row["fields"]["component"],
                &row["fields"]["state"],
                &row["text"],
                &row["fields"]["next"],
            ]
            .map(|value| value.as_str().unwrap());
            format!("{level} {component} {state}: {text} [{next}]")
        })))
    }
}

struct Findings(Vec<String>);

impl Findings {
    #[track_caller]
    fn has(self, start: &str) -> Self {
        assert!(self.0.iter().any(|row| row.starts_with(start)), "no `{start}` in {:#?}", self.0);
        self
    }

    /// The warnings and faults are exactly those that begin so.
    #[track_caller]
    fn troubles(self, starts: &[&str]) -> Self {
        let found: Vec<_> = self.0.iter().filter(|row| !row.starts_with("info")).collect();
        let agree = found.len() == starts.len() && found.iter().zip(starts).all(|(row, start)| row.starts_with(start));
        assert!(agree, "expected {starts:#?}, found {found:#?}");
        self
    }
}

#[test]
fn each_distribution_is_quiet_when_it_has_what_it_should() {
    Cluster::kubeadm()
        .examine(0)
        .troubles(&[])
        .has("info cluster kubeadm: v1.34.3, cluster_id=the-id")
        .has("info etcd healthy");
    let without_pods = |labels: Value| {
        Cluster::kubeadm()
            .with(CONFIG, "!Error from server (NotFound): configmaps \"kubeadm-config\" not found")
            .with(PODS, list([replica("kube-system", "coredns", 1)]))
            .with(DAEMONSETS, list([]))
            .with(NODES, list([node("cp", "v1.34.3", labels)]))
    };
    without_pods(json!({ "kubernetes.io/role": "master" })).examine(0).troubles(&[]).has("info cluster kubeasz");

    let mut k3s = without_pods(json!({ "node-role.kubernetes.io/control-plane": "true" }))
        .with("version", json!({ "gitVersion": "v1.34.3+k3s1" }))
        .with(LEASES, list([lease("apiserver-1")]));
    let mut job = waiting(pod("kube-system", "helm-install-traefik-x", json!({})), "Completed", 1);
    job["status"]["phase"] = "Succeeded".into();
    k3s.items(PODS).push(job);
    k3s.items(DEPLOYMENTS).push(workload("traefik", 1, 1));
    k3s.examine(0).troubles(&[]).has("info cluster k3s").has("info traefik healthy").has("info metrics-server missing");

    let mut minikube = Cluster::kubeadm().with(LEASES, list([lease("apiserver-1")]));
    minikube.items(NODES)[0]["metadata"]["labels"]["minikube.k8s.io/name"] = "minikube".into();
    minikube.items(PODS).push(pod("kube-system", "storage-provisioner", json!({})));
    minikube.examine(0).troubles(&[]).has("info cluster minikube").has("info storage-provisioner healthy");
}

#[test]
fn faults_say_what_breaks_and_what_to_run() {
    let mut cluster =
        Cluster::kubeadm().with(DEPLOYMENTS, list([workload("coredns", 0, 1), workload("metrics-server", 1, 2)]));
    cluster.items(PODS)[4] = waiting(replica("kube-system", "coredns", 1), "CrashLoopBackOff", 3);
    cluster.items(PODS).remove(2);
    cluster.items(LEASES)[1]["spec"]["renewTime"] = EARLIER.into();
    cluster.items(DAEMONSETS).remove(0);
    let mut old = node("w1", "v1.30.1", json!({}));
    old["status"]["conditions"] = json!([{ "type": "Ready", "status": "Unknown", "message": "silent" }, { "type": "DiskPressure", "status": "True" }]);
    cluster.items(NODES).push(old);
    cluster.examine(1).troubles(&[
        "fail kube-scheduler missing: no pod on cp; with none running, new pods stay Pending",
        "fail kube-scheduler unhealthy: no leader has renewed the lease for 3600 s",
        "fail kube-proxy missing",
        "fail coredns unhealthy: kube-system/coredns-5d4f-1: CrashLoopBackOff; with none ready, pods can't resolve names \
         [kubectl -n kube-system logs coredns-5d4f-1 -c main --previous]",
        "warn metrics-server unhealthy: metrics-server has 1 of 2 pods ready",
        "fail nodes unhealthy: w1: NotReady (silent)",
        "warn nodes unhealthy: w1: DiskPressure",
        "fail versions unhealthy: kubelet v1.30.1 on w1 is over three minor versions behind",
    ]);
}

#[test]
fn cilium_may_replace_kube_proxy_and_etcd_may_be_external() {
    let mut cluster = Cluster::kubeadm()
        .with(DAEMONSETS, list([workload("cilium", 1, 1)]))
        .with(
            "api/v1/namespaces/kube-system/configmaps/cilium-config",
            json!({ "data": { "kube-proxy-replacement": "true" } }),
        )
        .with(CONFIG, json!({ "data": { "ClusterConfiguration": "etcd:\n  external: {}\n" } }));
    cluster.items(PODS).remove(0);
    cluster.examine(0).troubles(&[]).has("info kube-proxy replaced");
}

#[test]
fn unreachable_forbidden_and_unhealthy_are_told_apart() {
    Cluster::kubeadm()
        .with(
            "version",
            "!The connection to the server 192.0.2.1:6443 was refused - did you specify the right host or port?",
        )
        .examine(1)
        .troubles(&["fail kube-apiserver unreachable", "warn cluster unreachable"]);
    Cluster::kubeadm()
        .with(NODES, "!Error from server (Forbidden): nodes is forbidden")
        .examine(0)
        .troubles(&["warn nodes forbidden", "warn versions forbidden"])
        .has("info coredns healthy");
    let failing =
        "!Error from server (InternalError): an error on the server (\"[+]ping ok\\n[-]etcd failed: reason withheld\")";
    Cluster::kubeadm()
        .with("readyz", failing)
        .with("readyz/etcd", failing)
        .examine(1)
        .troubles(&["fail kube-apiserver unhealthy: fails its checks of etcd;", "fail etcd unhealthy"]);
    Cluster::kubeadm()
        .with("readyz/etcd", failing)
        .with("api/v1/namespaces/kube-system", "!Error from server: etcdserver: request timed out")
        .examine(1)
        .troubles(&["fail etcd unhealthy: the API server can't use it", "warn cluster unreachable"]);
}

#[test]
fn a_users_failing_pods_are_warnings() {
    let mut init = waiting(pod("shop", "init", json!({})), "CrashLoopBackOff", 2);
    init["status"]["initContainerStatuses"] = init["status"]["containerStatuses"].take();
    let restarted = |name: &str, when: &str| {
        let mut pod = pod("shop", name, json!({}));
        pod["status"]["containerStatuses"][0]["restartCount"] = 9.into();
        pod["status"]["containerStatuses"][0]["lastState"] =
            json!({ "terminated": { "reason": "OOMKilled", "finishedAt": when } });
        pod
    };
    let pulling = |number| waiting(replica("shop", "web", number), "ImagePullBackOff", 0);
    let pods = [init, restarted("long-ago", EARLIER), restarted("lately", NOW), pulling(1), pulling(2)];
    Cluster::kubeadm().with(ALL_PODS, list(pods)).examine(0).troubles(&[
        "warn workloads unhealthy: shop/init: CrashLoopBackOff in the init container main",
        "warn workloads unhealthy: shop/lately: restarted 9 times, last with OOMKilled",
        "warn workloads unhealthy: shop/web-5d4f-1 and 1 more: ImagePullBackOff [kubectl -n shop describe pod web-5d4f-1]",
    ]);
}

#[test]
fn the_last_of_five_thousand_pods_is_seen() {
    let pods = (1..5000).map(|number| replica("shop", "web", number)).chain([waiting(
        replica("shop", "db", 1),
        "ErrImagePull",
        0,
    )]);
    Cluster::kubeadm()
        .with(ALL_PODS, list(pods))
        .examine(0)
        .troubles(&["warn workloads unhealthy: shop/db-5d4f-1: ErrImagePull"]);
}

/// Replies recorded from real clusters by replicatedhq/troubleshoot (`pkg/analyze/files`), which are not ours to ship.
#[test]
#[ignore = "needs KFLOW_SAMPLES, a folder of recorded API replies"]
fn recorded_replies_get_the_right_verdicts() {
    let folder = std::env::var("KFLOW_SAMPLES").unwrap();
    let sample = |name: &str| std::fs::read_to_string(Path::new(&folder).join(format!("k8s-{name}.json"))).unwrap();
    for (name, verdict) in [
        ("image-pull-fail", "message-image-pull-fail/no-image-deployment-849c4c4958-rxqmt: ErrImagePull"),
        ("oomkill-pod", "message-oomkill-pod/oom-kill-job3-gbb89: OOMKilled"),
        (
            "pending-pod-resources",
            "message-pending-pod-resources/pending-pod-resources-5fddcf7688-djjfc: Unschedulable: 0/1 nodes",
        ),
        ("pod-crashloop-backoff", "message-pod-crashloop-backoff/init-demo: CrashLoopBackOff"),
        (
            "pod-init-crashloop-backoff",
            "message-pod-init-crashloop-backoff/init-demo2: RunContainerError in the init container install",
        ),
    ] {
        let cluster = Cluster::kubeadm().with(ALL_PODS, sample(&format!("pods-{name}")));
        cluster.examine(0).troubles(&[&format!("warn workloads unhealthy: {verdict}")]);
    }
    let cluster = Cluster::kubeadm().with(DEPLOYMENTS, sample("deployments-kube-system"));
    cluster.examine(0).troubles(&[]).has("info coredns healthy: coredns has 2 of 2").has("info metrics-server healthy");
}
