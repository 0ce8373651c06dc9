//! The files that std/containerd, std/kubeadm and std/node write, judged by the real programs that read them.

use std::process::Command;

use crate::support::{Sandbox, output_of};

/// The path of a real program, which is downloaded on first use.
fn real(program: &str, version: &str) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/lab/programs.py");
    output_of(Command::new("python3").args([script, program, version])).trim().to_owned()
}

/// Edits `config.toml` as `containerd.configure` does, and has the real daemon's own dump judged as it does.
const CONFIGURE: &str = r#"
use std/containerd
param binary: string
param version: string
step configure {
  let config = parse_toml(read("$ROOT/config.toml"))
  let schema = containerd.schema_of(config, version)
  require containerd.obstacle(config, schema) == "", else: containerd.obstacle(config, schema)
  edit "$ROOT/config.toml", set: containerd.settings(config, schema, "mirror.example/pause:9", "/opt/cni/bin"),
    unset: containerd.obsolete(schema)
  file "$ROOT/dump.toml", content: sh(`{{ binary }} --config $ROOT/config.toml config dump`).stdout
  check containerd.in_effect(read("$ROOT/dump.toml")), else: "not in effect"
}
"#;

fn configure(sandbox: &Sandbox, version: &str) -> crate::support::Ran {
    let binary = format!("binary={}", real("containerd", version));
    sandbox.run(CONFIGURE, &["--json", "--set", &binary, "--set", &format!("version={version}.0")])
}

#[test]
fn containerd_accepts_the_configuration_made_from_each_starting_point() {
    let inline_mirrors = "version = 2 # mine\noom_score = -77\n\
        [plugins.\"io.containerd.grpc.v1.cri\".registry.mirrors.\"docker.io\"]\nendpoint = [\"https://old.example\"]\n";
    for version in ["1.6", "1.7", "2.1"] {
        let default = output_of(Command::new(real("containerd", version)).args(["config", "default"]));
        for start in ["", "disabled_plugins = [\"cri\"]\n", inline_mirrors, &default] {
            let sandbox = Sandbox::new();
            sandbox.write("config.toml", start);
            configure(&sandbox, version).ok();
            let dump = sandbox.read("dump.toml").replace('\'', "\"");
            for wanted in
                ["SystemdCgroup = true", "\"mirror.example/pause:9\"", "\"/opt/cni/bin\"", "disabled_plugins = []"]
            {
                assert!(dump.contains(wanted), "containerd {version} lacks {wanted}, starting from {start}");
            }
            assert!(!dump.contains("old.example"));
            assert_eq!(dump.contains("oom_score = -77"), start == inline_mirrors);
            assert_eq!(sandbox.read("config.toml").contains("# mine"), start == inline_mirrors);
            assert_eq!(configure(&sandbox, version).ok().status("configure@local"), "ok");
        }
    }
}

#[test]
fn an_import_that_overrides_the_cgroup_driver_is_noticed() {
    let sandbox = Sandbox::new();
    let import =
        sandbox.write("import.toml", "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\"]\nenable_selinux = false\n");
    let start = format!("version = 2\nimports = [{import:?}]\n");
    sandbox.write("config.toml", &start);
    configure(&sandbox, "1.7").exits(1).says("not in effect");
    assert_eq!(sandbox.read("config.toml"), start);
}

#[test]
fn containerd_settings_that_would_be_lost_are_refused() {
    let registry = "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".registry]\n";
    for (start, cause) in [
        ("[plugins.cri]\nsandbox_image = \"pause\"\n".to_owned(), "version 1 format"),
        (format!("{registry}config_path = \"/srv/hosts\"\n"), "/srv/hosts"),
        (format!("{registry}configs.\"a.example\".tls.insecure_skip_verify = true\n"), "inline TLS"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("config.toml", &start);
        configure(&sandbox, "1.7").exits(1).says(cause);
        assert_eq!(sandbox.read("config.toml"), start);
    }
}

#[test]
fn a_bad_mirror_is_refused_before_anything_connects() {
    let recipe =
        |registries| format!("use std/containerd\ncall containerd.mirrors(registries: {registries}) on local\n");
    let refusal = |registries| Sandbox::new().run(&recipe(registries), &["--dry-run", "--offline"]).exits(2);
    refusal(r#"#{ "../x": "https://mirror.example" }"#).says("not a registry's name");
    refusal(r#"#{ "docker.io": "mirror.example" }"#).says("must be an http:// or https:// URL");
}

const KUBEADM_FILES: &str = r#"
use std/kubeadm
param version: string
let plain = #{
  version: version, endpoint: "", pod_cidr: "10.244.0.0/16", service_cidr: "10.96.0.0/12",
  image_repository: "registry.k8s.io", kube_proxy: true,
}
let balanced = plain + #{ endpoint: "api.example:8443", image_repository: "mirror.example/k8s", kube_proxy: false }
let overrides = #{
  InitConfiguration: #{ timeouts: #{ kubernetesAPICall: "5m" } },
  JoinConfiguration: #{ nodeRegistration: #{ ignorePreflightErrors: ["NumCPU"] } },
  ClusterConfiguration: #{ apiServer: #{ certSANs: ["192.0.2.100"] } },
  KubeletConfiguration: #{ maxPods: 50 },
}
let key = sha256_text("key")
let bootstrap = #{ apiServerEndpoint: "192.0.2.11:6443", token: "012345.0123456789012345", caCertHashes: ["sha256:{{ key }}"] }
let files = #{
  init: kubeadm.init_config("cp", "192.0.2.11", plain, #{}),
  balanced: kubeadm.init_config("010", "192.0.2.11", balanced, kubeadm.patient(90m, overrides)),
  worker: kubeadm.join_config("yes", "192.0.2.21", bootstrap, "", kubeadm.patient(1m, overrides)),
  control_plane: kubeadm.join_config("cp2", "192.0.2.12", bootstrap, key, #{}),
  upload: kubeadm.upload_config("192.0.2.11", key, kubeadm.init_config("cp", "192.0.2.11", plain, #{}).split("---\n")[1]),
  misspelt: kubeadm.init_config("cp", "192.0.2.11", plain, #{ ClusterConfiguration: #{ apiserver: #{} } }),
  pause: kubeadm.pause_image(version, "registry.k8s.io"),
}
step write {
  for name in files.keys() { file "$ROOT/{{ name }}", content: files[name] }
}
"#;

#[test]
#[ignore = "needs micromamba, to fetch kubeadm; .ci/run runs it"]
fn kubeadm_accepts_every_generated_file() {
    for version in ["1.33.4", "1.34.3"] {
        let (sandbox, kubeadm) = (Sandbox::new(), real("kubeadm", version));
        sandbox.run(KUBEADM_FILES, &["--set", &format!("version={version}")]).ok();
        for name in ["init", "balanced", "worker", "control_plane", "upload"] {
            output_of(sandbox.program(&kubeadm).args(["config", "validate", "--config", name]));
        }
        let misspelt = sandbox.program(&kubeadm).args(["config", "validate", "--config", "misspelt"]).output().unwrap();
        assert!(!misspelt.status.success());

        let images = |name| output_of(sandbox.program(&kubeadm).args(["config", "images", "list", "--config", name]));
        assert!(images("init").lines().any(|image| image == sandbox.read("pause")));
        assert!(images("init").contains("registry.k8s.io/kube-proxy"));
        assert!(
            images("balanced").contains("mirror.example/k8s/kube-apiserver")
                && !images("balanced").contains("kube-proxy")
        );
    }
}

/// The text that an expression over std/containerd, std/kube and std/node gives.
fn evaluate(expression: &str, input: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("input", input);
    let step = format!(
        "step write {{\n  let input = read(\"$ROOT/input\")\n  file \"$ROOT/output\", content: {expression}\n}}"
    );
    sandbox.run(&format!("use std/containerd\nuse std/kube\nuse std/node\n{step}\n"), &[]).ok();
    sandbox.read("output")
}

#[test]
fn mirrors_are_listed_in_order_before_the_origin() {
    let hosts = evaluate(r#"containerd.hosts_toml("docker.io", ["https://z.example", "http://a.example/v2/hub"])"#, "");
    assert_eq!(
        hosts,
        "server = \"https://registry-1.docker.io\"\n\n\
         [host.\"https://z.example\"]\n  capabilities = [\"pull\", \"resolve\"]\n\n\
         [host.\"http://a.example/v2/hub\"]\n  capabilities = [\"pull\", \"resolve\"]\n  override_path = true\n"
    );
}

#[test]
fn an_apt_mirror_replaces_only_the_distributions_archives() {
    let sources = "URIs: http://cn.archive.ubuntu.com/ubuntu/\nURIs: http://security.ubuntu.com/ubuntu\n\
        URIs: http://ports.ubuntu.com/ubuntu-ports\ndeb https://deb.debian.org/debian-security trixie-security main\n\
        deb https://download.example/linux/ubuntu noble stable\n";
    assert_eq!(
        evaluate(r#"node.mirrored_sources(input, "https://m.example/ubuntu/")"#, sources),
        "URIs: https://m.example/ubuntu/\nURIs: https://m.example/ubuntu\n\
         URIs: https://m.example/ubuntu-ports\ndeb https://m.example/debian-security trixie-security main\n\
         deb https://download.example/linux/ubuntu noble stable\n"
    );
}

#[test]
fn only_swap_lines_of_fstab_are_commented_out() {
    let kept = "/dev/mapper/swap /swap ext4 defaults 0 1\n#/old none swap sw 0 0\n";
    let fstab = format!("{kept}/swap.img\tnone\tswap\tsw\t0\t0\n");
    assert_eq!(
        evaluate("node.fstab_without_swap(input)", &fstab),
        format!("{kept}# /swap.img\tnone\tswap\tsw\t0\t0\n")
    );
}

#[test]
fn apt_and_needrestart_read_what_keeps_upgrades_off_the_cluster() {
    let sandbox = Sandbox::new();
    let call =
        r#"call node.undisturbed(packages: ["runc", "kubelet"], services: ["kubelet"], label: "k", etc: "$ROOT")"#;
    sandbox.run(&format!("use std/node\n{call}\n"), &[]).ok();
    let dump = output_of(sandbox.program("apt-config").args(["-c", "apt/apt.conf.d/52kflow-k", "dump"]));
    assert!(dump.contains("Package-Blacklist:: \"runc$\";\nUnattended-Upgrade::Package-Blacklist:: \"kubelet$\";"));
    // needrestart evaluates its settings as Perl, and matches each unit against the keys.
    let ask = r#"do "./needrestart/conf.d/kflow-k.conf"; print map { $nrconf{override_rc}{$_} } grep { "kubelet.service" =~ $_ } keys %{$nrconf{override_rc}}"#;
    assert_eq!(output_of(sandbox.program("perl").args(["-e", ask])), "0");
}

#[test]
fn what_a_busy_api_server_makes_kubectl_print_is_retried_and_nothing_else() {
    let is_retried = |text| evaluate(r#""{{ matches(input, kube.no_answer) }}""#, text) == "true";
    for text in [
        "Unable to connect to the server: net/http: TLS handshake timeout",
        "Error from server: etcdserver: request timed out",
        "Error from server (Timeout): the server was unable to return a response in the time allotted",
        "error: error validating \"STDIN\": failed to download openapi: Get \"https://x\": context deadline exceeded",
        "error: unexpected error when reading response body. Please retry. Original error: http2: client connection lost",
    ] {
        assert!(is_retried(text), "{text}");
    }
    for text in [
        "Error from server (NotFound): nodes \"a\" not found",
        "Error from server (Forbidden): nodes is forbidden",
        "error: error execution phase wait-control-plane: context deadline exceeded",
    ] {
        assert!(!is_retried(text), "{text}");
    }
}

#[test]
fn a_cluster_that_cannot_work_is_refused_offline() {
    let recipe = concat!(env!("CARGO_MANIFEST_DIR"), "/../recipes/kubeadm-cluster.kf");
    let plan = |control_planes: &[&str], setting: &str| {
        let sandbox = Sandbox::new();
        let hosts =
            control_planes.iter().zip(11..).map(|(name, number)| format!("{name} ansible_host=192.0.2.{number}\n"));
        sandbox.write("hosts", format!("[workers]\n[control_planes]\n{}", hosts.collect::<String>()));
        sandbox.kflow(&["run", "--dry-run", "--offline", recipe, "-i", "hosts", "--set", setting])
    };
    plan(&["a", "b", "c"], "virtual_ip=192.0.2.100").ok().says("keepalived").says("join_control_plane");
    plan(&["a"], "kube_proxy=false").ok().never_says("keepalived");
    plan(&["a", "b"], "virtual_ip=192.0.2.100").exits(2).says("odd number");
    plan(&["a", "b", "c"], "virtual_ip=").exits(2).says("set virtual_ip");
    plan(&["a", "b", "c"], "virtual_ip=192.0.2.12").exits(2).says("own address");
    plan(&["a", "b", "c"], "virtual_ip=2001:db8::100").exits(2).says("must all be IPv4, or all IPv6");
    plan(&["a"], "endpoint=[2001:db8::100]:8443").ok().says("https://[2001:db8::100]:8443");
    plan(&["a"], "pod_cidr=10.96.0.0/16").exits(2).says("overlaps the service range");
    plan(&["a"], "pod_cidr=192.0.0.0/16").exits(2).says("is inside 192.0.0.0/16");
    plan(&["a"], "kubernetes_version=1.34").exits(2).says("not supported");
    plan(&["Big_Name"], "virtual_ip=").exits(2).says("can't name a node");
}
