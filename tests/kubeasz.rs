//! How a takeover of kubeasz maps flags, and what it refuses. The fixtures are what discovery recorded in the
//! plain-process lab, where the whole takeover runs (tests/lab/planes/takeover).

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, output_of};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Three masters that differ only in name and address, and their cluster.
#[derive(Clone)]
struct Facts(Value);

impl Facts {
    fn new() -> Self {
        let master = |n| {
            let text = include_str!("../stdlib/modules/testing/recorded/kubeasz-master.json")
                .replace("OWN_ADDRESS", &format!("192.0.2.1{n}"));
            serde_json::from_str::<Value>(&text.replace("OWN_NAME", &format!("master-{n}"))).unwrap()
        };
        let cluster: Value =
            serde_json::from_str(include_str!("../stdlib/modules/testing/recorded/kubeasz-cluster.json")).unwrap();
        let site = json!({
            "endpoint": "192.0.2.10:6443", "image_repository": "registry.k8s.io", "etcd_image_tag": "", "dns": true,
            "anonymous": "health", "api_mounts": [], "patches": {}, "allow_downtime": false, "kubeadm": "kubeadm",
        });
        Self(json!({"site": site, "cluster": cluster, "nodes": [master(1), master(2), master(3)]}))
    }

    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        *self.0.pointer_mut(pointer).unwrap_or_else(|| panic!("no {pointer}")) = value.into();
        self
    }

    fn with_flag(mut self, nodes: &[usize], component: &str, name: &str, value: &str) -> Self {
        for &node in nodes {
            self.0["nodes"][node]["flags"][component]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": name, "value": value}));
        }
        self
    }

    /// The value of an expression over `site`, `nodes` and `cluster`.
    fn eval(&self, expression: &str) -> Value {
        let sandbox = Sandbox::new();
        let (input, output) = (sandbox.write("facts.json", self.0.to_string()), sandbox.path("value.json"));
        let uses = ["accept", "blockers", "config", "discover", "dns", "flags", "proxy", "room"]
            .map(|name| format!("use std/kubeasz_{name}\n"));
        let recipe = format!(
            "{}step evaluate {{
              let given = parse_json(read({input:?}))
              let site = given.site
              let nodes = given.nodes
              let cluster = given.cluster + #{{ flags: kubeasz_config.common_flags(site, nodes) }}
              file {output:?}, content: to_json({expression})
            }}",
            uses.concat()
        );
        sandbox.run(&recipe, &[]).ok();
        serde_json::from_str(&sandbox.read("value.json")).unwrap()
    }

    fn blockers(&self) -> Vec<String> {
        let all = "flatten(nodes.map(|node| kubeasz_blockers.of_node(site, node))) + kubeasz_blockers.of_cluster(site, cluster, nodes)";
        serde_json::from_value(self.eval(all)).unwrap()
    }
}

#[test]
fn every_spelling_of_a_flag_is_read() {
    let words = r#"["/opt/kube/bin/etcd", "--a=b=c", "--spaced", "value", "--bare", "-v=2", "--empty=", "--last"]"#;
    let flags =
        format!(r#"kubeasz_flags.parse({words}) + kubeasz_flags.from_environment(["ETCD_MAX_WALS=9", "PATH=/bin"])"#);
    assert_eq!(
        Facts::new().eval(&format!("({flags}).map(|flag| kubeasz_flags.word(flag))")),
        json!(["--a=b=c", "--spaced=value", "--bare=true", "--v=2", "--empty=", "--last=true", "--max-wals=9"])
    );
}

#[test]
fn the_real_kubeadm_passes_every_flag_that_is_kept_and_no_flag_goes_unreported() {
    for version in ["1.33.4", "1.34.3"] {
        let kubeadm =
            output_of(Command::new("python3").args([&format!("{PROJECT}/tests/lab/programs.py"), "kubeadm", version]));
        let facts = Facts::new()
            .with("/site/kubeadm", kubeadm.trim())
            .with("/cluster/version", format!("v{version}"))
            .with_flag(&[0, 1, 2], "kube-apiserver", "never-heard-of", "a b")
            .with_flag(&[0, 1, 2], "kube-apiserver", "service-account-issuer", "https://second.example")
            .with_flag(&[0], "kube-scheduler", "only-here", "1")
            .with_flag(&[0], "kube-proxy", "v", "4");
        let rows = facts.eval("kubeasz_discover.mapping(site, cluster, nodes[0])");
        let rows = rows.as_array().unwrap();
        let fate = |was: &str| rows.iter().find(|row| row["was"] == was).unwrap_or_else(|| panic!("no row for {was}"));

        let flags =
            facts.0["nodes"][0]["flags"].as_object().unwrap().values().map(|flags| flags.as_array().unwrap().len());
        assert_eq!(rows.iter().filter(|row| row["fate"] != "added").count(), flags.sum::<usize>());
        assert!(rows.iter().all(|row| row["fate"] != "lost"), "{rows:#?}");
        for kept in [
            "--never-heard-of=a b",
            "--only-here=1",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-issuer=https://second.example",
            "--api-audiences=api,istio-ca",
            "--bind-address=192.0.2.11",
            "--name=etcd-192.0.2.11",
            "--quota-backend-bytes=8589934592",
        ] {
            assert_eq!(fate(kept)["fate"], "kept", "{kept}");
        }
        assert_eq!(fate("--v=4")["fate"], "reported");
        assert_eq!(fate("--anonymous-auth=false")["fate"], "changed");
        assert_eq!(
            fate("--service-account-signing-key-file=/etc/kubernetes/ssl/ca-key.pem")["becomes"],
            "/etc/kubernetes/pki/sa.key"
        );
        assert!(
            rows.iter()
                .any(|row| row["fate"] == "added" && row["becomes"] == "--enable-admission-plugins=NodeRestriction")
        );
    }
}

#[test]
fn the_shared_configuration_names_no_node_and_patches_hold_the_rest() {
    let facts = Facts::new().with_flag(&[1], "etcd", "wal-dir", "/wal").with("/nodes/1/kubelet/maxPods", 7);
    let shared = facts.eval(r#"kubeasz_config.cluster_document(site, cluster, ["etcd", "proxy", "dns"])"#);
    for section in [&shared["apiServer"], &shared["controllerManager"], &shared["scheduler"], &shared["etcd"]["local"]]
    {
        assert!(!section["extraArgs"].to_string().contains("192.0.2."), "{section}");
    }
    let audit = shared["apiServer"]["extraVolumes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|v| v["hostPath"] == "/var/log/kubernetes/audit");
    assert_eq!(audit.unwrap()["readOnly"], false);

    let patches = facts.eval("kubeasz_config.patches(site, cluster, nodes[1])");
    let patch = |name: &str| serde_json::from_str::<Value>(patches[name].as_str().unwrap()).unwrap();
    let etcd = patch("etcd0+json.json").to_string();
    assert!(etcd.contains("--initial-cluster-state=existing") && etcd.contains(r#"{"path":"/wal"}"#), "{etcd}");
    assert_eq!(patch("etcd1+strategic.json")["spec"]["volumes"][0]["hostPath"]["type"], "Directory");
    let kubelet = patch("kubeletconfiguration0+merge.json");
    assert_eq!((&kubelet["maxPods"], &kubelet["tlsCertFile"]), (&json!(7), &json!("/etc/kubernetes/ssl/kubelet.pem")));
    assert_eq!(kubelet.get("serverTLSBootstrap"), Some(&Value::Null));
}

#[test]
fn only_a_worker_hides_its_keyless_ca_from_kubeadm() {
    let mut facts = Facts::new();
    facts.0["nodes"][2]["flags"].as_object_mut().unwrap().retain(|unit, _| unit == "kubelet" || unit == "kube-proxy");
    let hidden =
        r#"nodes.map(|node| kubeasz_config.documents(site, cluster, node, [], "/p").contains("certificatesDir"))"#;
    assert_eq!(facts.eval(hidden), json!([false, false, true]));
}

#[test]
fn each_bad_input_is_refused_with_its_cause_alone() {
    let good = Facts::new;
    assert_eq!(good().blockers(), [""; 0]);
    for (facts, cause) in [
        (
            good().with("/nodes/1/kubeadm", "v1.35.0"),
            "192.0.2.12: kubeadm v1.35.0 does not match the cluster's v1.34.3",
        ),
        (good().with("/nodes/1/kubeadm", "v1.34.1"), "kubeadm v1.34.1 does not match"),
        (good().with("/nodes/2/versions/kube-scheduler", "v1.34.1"), "a takeover changes no version"),
        (
            good().with("/nodes/0/identity/ca.key/fingerprint", "missing"),
            "the CA key /etc/kubernetes/ssl/ca-key.pem is missing",
        ),
        (good().with("/nodes/0/identity/ca.key/fingerprint", "other"), "is not the key of /etc/kubernetes/ssl/ca.pem"),
        (good().with("/nodes/2/holds_member", false), "/var/lib/etcd does not hold the running member's data"),
        (good().with("/nodes/0/stopped", json!(["kubelet"])), "kubelet.service is not running"),
        (good().with("/nodes/0/leftovers", json!(["/etc/kubernetes/pki"])), "/etc/kubernetes/pki exists already"),
        (good().with("/nodes/1/proxy/mode", "ipvs"), "kube-proxy differs from the first master's in mode"),
        (good().with("/cluster/dns/holders", json!(["shop/cart"])), "198.18.0.10, is taken by the Service shop/cart"),
        (
            good().with("/cluster/dns/tag", "1.12.4"),
            "can migrate CoreDNS from 1.6 to v1.12.1, and the cluster runs 1.12.4",
        ),
        (good().with("/cluster/dns/upstream", ""), "there is no Service kube-dns-upstream"),
        (good().with("/cluster/etcd/endpoints", json!(["https://192.0.2.11:2379"])), "do not use every etcd member"),
        (good().with("/cluster/nodes/0/name", "stranger"), "the node stranger is not in the inventory"),
        (good().with("/site/endpoint", "192.0.2.12:6443"), "is one master, not a load balancer"),
        (good().with_flag(&[0], "etcd", "force-new-cluster", "true"), "would drop its peers"),
        (good().with_flag(&[0], "kube-apiserver", "oidc-client-id", "x"), "Set anonymous=all"),
    ] {
        let found = facts.blockers();
        assert!(found.len() == 1 && found[0].contains(cause), "wanted only \"{cause}\", got {found:#?}");
    }
    assert_eq!(good().with("/cluster/dns/tag", "1.12.4").with("/site/dns", false).blockers(), [""; 0]);
}

#[test]
fn fewer_than_three_members_need_approval_of_downtime() {
    let mut small = Facts::new().with("/cluster/etcd/identity/members", json!({"a": "etcd-1", "b": "etcd-2"}));
    small.0["nodes"].as_array_mut().unwrap().pop();
    small.0["cluster"]["nodes"].as_array_mut().unwrap().pop();
    assert_eq!(
        small.blockers(),
        [
            "etcd has fewer than three members, so stopping one stops the cluster. Set allow_downtime=true to accept that"
        ]
    );
    assert_eq!(small.with("/site/allow_downtime", true).blockers(), [""; 0]);
}

#[test]
fn a_separator_that_kubeadm_glued_to_the_next_line_is_mended() {
    let printed = r#""[patches] Reading patches\n---apiVersion: v1\nkind: A\n---\nkind: B\n""#;
    let objects = Facts::new().eval(&format!("kubeasz_proxy.addon_objects({printed})"));
    assert_eq!(objects, json!([{"apiVersion": "v1", "kind": "A"}, {"kind": "B"}]));
}

#[test]
fn acceptance_names_what_is_gone_replaced_or_no_longer_ready() {
    let object = |uid: &str, ready: bool| json!({"uid": uid, "ready": ready});
    let dns = "Service/kube-system/kube-dns";
    let before = json!({"a": object("1", true), "b": object("2", true), "c": object("3", true), "d": object("4", false), dns: object("5", true)});
    let after =
        json!({"b": object("new", true), "c": object("3", false), "d": object("4", false), dns: object("new", true)});
    let changes = Facts::new().eval(&format!("kubeasz_accept.compare(parse_json('{before}'), parse_json('{after}'))"));
    assert_eq!(changes, json!({"gone": ["a"], "replaced": ["b"], "unready": ["c"]}));
}

#[test]
fn only_the_clusters_own_objects_count_as_its_identity() {
    let names = r#"["Node//master-1", "Namespace//kube-system", "Namespace//shop", "Deployment/default/web"]"#;
    let verdicts = Facts::new().eval(&format!("{names}.map(|name| kubeasz_accept.is_identity(name))"));
    assert_eq!(verdicts, json!([true, true, false, false]));
}

#[test]
fn a_node_that_would_evict_a_workload_for_a_new_pod_is_too_full() {
    let mut facts = Facts::new();
    facts.0["described"] = json!(
        "Name: n\nCapacity:\n  cpu:     8\n  memory:  8Gi\n  pods:    110\nAllocatable:\n  cpu:     2\n  memory:  1048576Ki\n  \
         pods:    10\nNon-terminated Pods:  (9 in total)\nAllocated resources:\n  Resource  Requests     Limits\n  \
         cpu       1750m (87%)  4 (200%)\n  memory    900Mi (87%)  0 (0%)\n"
    );
    let pod = |requests: &str| format!("#{{ containers: [#{{ resources: #{{ requests: #{{ {requests} }} }} }}] }}");
    for (pods, lacking) in [
        (pod(r#"cpu: "250m", memory: "124Mi""#), json!([])),
        (pod("cpu: 0.251"), json!(["cpu (1750m of 2 taken)"])),
        (pod(r#"memory: "131M""#), json!(["memory (900Mi of 1048576Ki taken)"])),
        (pod("") + ", kubeasz_room.proxy_pod", json!(["pods (9 of 10 taken)"])),
    ] {
        assert_eq!(facts.eval(&format!("kubeasz_room.shortages(given.described, [{pods}])")), lacking, "{pods}");
    }
}

#[test]
fn kube_proxy_must_have_written_rules_for_the_services_own_family() {
    let samples = [" 1.7e+09", r#"{ip_family="IPv4"} 1.7e+09"#, " 0", r#"{ip_family="IPv6"} 1.7e+09"#];
    let mut facts = Facts::new();
    facts.0["pages"] =
        json!(samples.map(|sample| format!("other 1\nkubeproxy_sync_proxy_rules_last_timestamp_seconds{sample}\n")));
    let verdicts = facts.eval(r#"given.pages.map(|page| kubeasz_proxy.has_synced(page, "198.18.0.1"))"#);
    assert_eq!(verdicts, json!([true, true, false, false]));
}

#[test]
fn a_change_to_coredns_since_the_baseline_is_named() {
    let drift = |pod: &str| {
        let baseline = r#"#{ image: "dns:1", pod: #{ containers: [#{ name: "coredns" }] } }"#;
        Facts::new().eval(&format!("kubeasz_dns.drift({baseline}, #{{ {pod} }})"))
    };
    assert_eq!(drift(r#"containers: [#{ image: "dns:1" }], restartPolicy: "Always""#), json!([]));
    assert_eq!(
        drift(r#"containers: [#{ image: "dns:2" }], nodeSelector: #{ a: "b" }"#),
        json!(["image", "nodeSelector"])
    );
}

#[test]
fn coredns_rolls_back_without_room_for_one_more_pod() {
    let objects = r#"[#{ kind: "Deployment", spec: #{ strategy: #{} } }, #{ kind: "ConfigMap" }]"#;
    let found = Facts::new().eval(&format!("{objects}.map(|object| kubeasz_dns.rolling_in_place(object))"));
    assert_eq!(found[0]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 1);
    assert_eq!(found[1], json!({"kind": "ConfigMap"}));
}

fn graph(inventory: &str, endpoint: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", inventory);
    let recipe = format!("{PROJECT}/recipes/kubeasz-to-kubeadm.kf");
    sandbox.kflow(&["graph", &recipe, "-i", "hosts", "--format", "json", "--set", &format!("endpoint={endpoint}")])
}

#[test]
fn dedicated_etcd_hosts_are_never_swapped_and_a_url_is_no_endpoint() {
    let masters = "[kube_master]\n192.0.2.11\n192.0.2.12\n192.0.2.13\n[kube_node]\n192.0.2.14\n[etcd]\n";
    let stacked = format!("{masters}192.0.2.11\n192.0.2.12\n192.0.2.13\n");
    graph(&stacked, "192.0.2.10:6443").ok().says("members.pod.swap@192.0.2.11").says("kubelet.configure@192.0.2.14");
    graph(&format!("{masters}192.0.2.21\n192.0.2.22\n192.0.2.23\n"), "192.0.2.10:6443")
        .ok()
        .never_says("members.pod.swap");
    graph(&stacked, "https://192.0.2.10:6443").exits(2).says("ADDRESS:PORT");
}
