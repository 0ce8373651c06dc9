//! ssh_config resolves as OpenSSH's own `ssh -G` says it does.

use std::path::{Path, PathBuf};
use std::process::Command;

use kflow::transport::{Ssh, SshOptions, SshSettings, Target};

use crate::support::client::{assert_mentions, target};
use crate::support::{Sandbox, output_of};

async fn resolve(config: &Path, target: &Target) -> Result<SshSettings, String> {
    let ssh = Ssh::new(SshOptions { config: Some(config.into()), ..SshOptions::default() });
    ssh.settings(&target.name, target).await.map_err(|error| error.to_string())
}

async fn assert_agrees(config: &Path, target: &Target) {
    let mut ssh = Command::new("ssh");
    ssh.arg("-G").arg("-F").arg(config);
    ssh.args(target.user.iter().map(|user| format!("-l{user}"))).args(target.port.map(|port| format!("-p{port}")));
    let printed = output_of(ssh.arg(&target.name));
    let all = |key: &str| -> Vec<&str> {
        printed.lines().filter_map(|line| line.strip_prefix(key)?.strip_prefix(' ')).collect()
    };
    let one = |key| all(key).first().copied();
    let text = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
    let ours = resolve(config, target).await.unwrap();
    let context = format!("for {} in\n{}", target.name, std::fs::read_to_string(config).unwrap());
    assert_eq!(Some(ours.host_name.as_str()), one("hostname"), "{context}");
    assert_eq!(Some(ours.port.to_string().as_str()), one("port"), "{context}");
    assert_eq!(Some(ours.user.as_str()), one("user"), "{context}");
    assert_eq!(ours.proxy_jump(), one("proxyjump"), "{context}");
    assert_eq!(ours.proxy_command(), one("proxycommand"), "{context}");
    assert_eq!(ours.host_key_alias.as_deref(), one("hostkeyalias"), "{context}");
    assert_eq!(ours.identities_only, one("identitiesonly") == Some("yes"), "{context}");
    assert_eq!(
        ours.connect_timeout.map(|time| time.as_secs()),
        one("connecttimeout").unwrap().parse().ok(),
        "{context}"
    );
    let named_keys: Vec<&str> =
        all("identityfile").into_iter().filter(|path| !path.starts_with("~/.ssh/id_")).collect();
    assert_eq!(text(&ours.identity_files), named_keys, "{context}");
    assert_eq!(text(&ours.certificate_files), all("certificatefile"), "{context}");
    // OpenSSH takes the home from the account, and kflow from $HOME, so the default may differ.
    if let Some(files) = one("userknownhostsfile").filter(|files| files.starts_with("/known")) {
        assert_eq!(text(&ours.user_known_hosts).join(" "), files, "{context}");
    }
}

#[tokio::test]
async fn a_config_with_every_kind_of_line_agrees_with_openssh() {
    let sandbox = Sandbox::new();
    sandbox.write("conf.d/10-db", "Host db*\n  Port 2201\nHost other\n  Port 1\n");
    sandbox.write("conf.d/20-all", "Host db1\n  Port 9\n  User first\n");
    sandbox.write("conf.d/.hidden", "Port 7\n");
    sandbox.write("inner", "User inner\nHost *\n  IdentityFile /keys/inner\nHost nothing\n");
    let config = sandbox.write(
        "config",
        r#"
Include ROOT/conf.d/* ROOT/missing
Host web? !web9   # a comment
    hostname=%h.Example.ORG
    PORT = "2222"
    IdentityFile "/keys/with space"
    Include ROOT/inner
    ConnectTimeout 1m30
Host "db1" db2
	ProxyJump ops@gate:2200,second
	ProxyCommand never
	HostKeyAlias Shared
Host proxied
    ProxyCommand nc -X connect "a b" # not a comment
    ProxyJump never
Host direct
    ProxyJump none
Match host *.example.org !user nobody
    IdentitiesOnly yes
    CertificateFile /keys/cert
Match originalhost web2 exec "test %p = 2222"
    IdentityFile /keys/exec
Match !exec "true"
    User never
Match final host web1.example.org
    IdentityFile /keys/final
Host web3.example.org
    IdentityFile /keys/second-pass
Host * !gate !second
    ProxyJump fallback
    ForwardAgent no
    UserKnownHostsFile /known/%h-%p-%r-%n-%u-%i-%L-%l-%k /known/100%%
"#
        .replace("ROOT", sandbox.root().to_str().unwrap()),
    );
    for name in
        ["web1", "web2", "web3", "web9", "web10", "WEB1", "db1", "db2", "other", "proxied", "direct", "192.0.2.1"]
    {
        assert_agrees(&config, &target(name)).await;
        assert_agrees(&config, &Target { user: Some("nobody".into()), port: Some(23), ..target(name) }).await;
    }
}

#[tokio::test]
async fn seeded_shuffles_of_blocks_agree_with_openssh() {
    #[rustfmt::skip]
    let lines = [
        "Host a", "Host a b", "Host * !b", "Host *.lan", "Host ?", "Match all", "Match host a.lan,b", "Match user ann",
        "Match !originalhost a", "Match final", "Match canonical host *.lan", "Match final !user bob",
        "HostName %h.lan", "HostName b", "User ann", "User bob", "Port 1", "Port 2", "IdentityFile /k1",
        "IdentityFile /k2", "ProxyJump j", "ProxyCommand p", "ProxyCommand none", "IdentitiesOnly yes", "HostKeyAlias x",
    ];
    let sandbox = Sandbox::new();
    let mut state: u64 = 20;
    let mut pick = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        lines[(state >> 33) as usize % lines.len()]
    };
    for _ in 0..60 {
        let config = sandbox.write("config", (0..14).map(|_| format!("{}\n", pick())).collect::<String>());
        for name in ["a", "b", "long"] {
            assert_agrees(&config, &target(name)).await;
        }
    }
}

#[tokio::test]
async fn a_byte_order_mark_and_any_line_end_change_nothing() {
    let sandbox = Sandbox::new();
    let config = sandbox.write("config", "\u{feff}Host a\r\n\r\n\tHostName 192.0.2.1 \r\n\tUseKeychain yes\r\tPort 23");
    let settings = resolve(&config, &target("a")).await.unwrap();
    assert_eq!((settings.host_name.as_str(), settings.port), ("192.0.2.1", 23));
}

#[tokio::test]
async fn a_mistake_names_its_line() {
    let sandbox = Sandbox::new();
    let includes_itself = format!("Include {}", sandbox.path("config").display());
    for (line, message) in [
        ("HostNmae b", "config:2: unknown keyword HostNmae; did you mean HostName?"),
        ("Port 70000", "config:2: \"70000\" is not a value for Port"),
        ("Port 1 2", "config:2: Port takes one value"),
        ("User", "config:2: User needs a value"),
        ("User \"ann", "config:2: a quote is not closed"),
        ("Match host", "config:2: Match host needs a value"),
        ("Match weather fine", "config:2: kflow can't evaluate Match weather"),
        ("IdentityFile /%z", "config:2: unknown token %z"),
        ("RevokedHostKeys /krl", "config:2: kflow does not support RevokedHostKeys"),
        ("Ciphers none", "`Ciphers none` leaves none of those"),
        ("P\0o\0r\0t\0", "save it as UTF-8"),
        (&includes_itself, "config:2: Include nests too deeply"),
    ] {
        let config = sandbox.write("config", format!("Host a\n{line}\n"));
        assert_mentions(&resolve(&config, &target("a")).await.err().unwrap(), message);
    }
    assert_mentions(&resolve(&sandbox.path("absent"), &target("a")).await.err().unwrap(), "absent does not exist");
}

#[tokio::test]
async fn an_address_never_becomes_shell_syntax() {
    let sandbox = Sandbox::new();
    let config = sandbox.write("config", "Match exec \"true %h\"\n");
    let address = format!("a;>{}", sandbox.path("made").display());
    assert_mentions(&resolve(&config, &target(&address)).await.err().unwrap(), "is not a valid host name");
    assert!(!sandbox.exists("made"));
}

#[tokio::test]
async fn criteria_of_newer_releases_work() {
    let sandbox = Sandbox::new();
    let config = sandbox
        .write("config", "Tag prod\nMatch tagged=prod localnetwork 127.0.0.0/8\nPort 5\nMatch tagged test\nUser x");
    let settings = resolve(&config, &target("a")).await.unwrap();
    assert_eq!(settings.port, 5);
    assert_ne!(settings.user, "x");
}
