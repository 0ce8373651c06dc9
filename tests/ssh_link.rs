//! Channels, jump hosts, busy servers and bad links.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use kflow::transport::{Channel, Connection, Jump, LinkError, Target, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::client::{Client, assert_mentions, printed, target};
use crate::support::{Proxy, Sshd};

/// Sends every byte value through `cat`, writing and reading at once.
async fn assert_echoes(connection: &dyn Connection, length: usize, terminal: bool) {
    let sent = (0..=255).collect::<Vec<u8>>().repeat(length / 256);
    let Channel { mut stdin, mut stdout, .. } = connection.open("cat", terminal).await.unwrap();
    let mut received = vec![0; sent.len()];
    tokio::try_join!(stdin.write_all(&sent), stdout.read_exact(&mut received)).unwrap();
    assert!(sent == received, "the bytes changed on the way");
}

fn through(proxy: &Proxy) -> Target {
    Target { port: Some(proxy.port()), ..target("127.0.0.1") }
}

#[tokio::test]
async fn bulk_data_survives_rekeying_directly_and_through_a_jump_host() {
    let sshd = Sshd::with_config("RekeyLimit 1M");
    let client = Client::of(&sshd, "Host h2\nProxyJump h1");
    for name in ["h1", "h2"] {
        assert_echoes(&*client.connect(name).await, 24 << 20, false).await;
    }
}

#[tokio::test]
async fn a_terminal_passes_every_byte_or_is_refused() {
    let sshd = Sshd::with_config("Match LocalAddress 127.0.1.2\nPermitTTY no");
    let client = Client::of(&sshd, "");
    assert_echoes(&*client.connect("h1").await, 1 << 16, true).await;
    assert!(matches!(client.connect("h2").await.open("true", true).await, Err(LinkError::Refused(_))));
}

#[tokio::test]
async fn stderr_is_whole_when_read_and_harmless_when_not() {
    let sshd = Sshd::start();
    let connection = Client::of(&sshd, "").connect("h1").await;
    let noisy = "head -c 20000000 /dev/zero >&2; echo done";
    let mut ignored = connection.open(noisy, false).await.unwrap();
    let mut text = String::new();
    ignored.stdout.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "done\n");
    let mut stderr = connection.open(noisy, false).await.unwrap().stderr;
    assert_eq!(tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.unwrap(), 20_000_000);
}

#[tokio::test]
async fn output_after_the_exit_status_arrives_and_a_blocked_writer_is_freed() {
    let sshd = Sshd::start();
    let connection = Client::of(&sshd, "").connect("h1").await;
    assert_eq!(printed(&*connection, "(sleep 0.3; echo late) & echo early").await, "early\nlate\n");
    let mut deaf = connection.open("sleep 0.3", false).await.unwrap();
    assert!(tokio::io::copy(&mut tokio::io::repeat(0), &mut deaf.stdin).await.is_err());
}

#[tokio::test]
async fn dropping_a_channel_frees_its_session() {
    let sshd = Sshd::with_config("MaxSessions 1\nAcceptEnv COLOUR");
    let connection = Client::of(&sshd, "SetEnv COLOUR=green").connect("h1").await;
    let first = connection.open("cat", false).await.unwrap();
    assert!(matches!(connection.open("true", false).await, Err(LinkError::SessionLimit)));
    drop(first);
    let mut second = loop {
        match connection.open("echo $COLOUR", false).await {
            Err(LinkError::SessionLimit) => {}
            opened => break opened.unwrap(),
        }
    };
    let mut text = String::new();
    second.stdout.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "green\n");
}

#[tokio::test]
async fn a_cut_or_stalled_link_ends_the_streams() {
    let sshd = Sshd::start();
    let client = Client::of(&sshd, "ServerAliveInterval 1\nServerAliveCountMax 2");
    let faults: [fn(&Proxy); 2] = [Proxy::cut, |proxy| proxy.stall(true)];
    for fault in faults {
        let proxy = Proxy::to(sshd.port());
        let connection = client.ssh.connect(&through(&proxy)).await.unwrap();
        let mut channel = connection.open("cat >/dev/null", false).await.unwrap();
        fault(&proxy);
        assert!(tokio::io::copy(&mut tokio::io::repeat(0), &mut channel.stdin).await.is_err());
        assert!(channel.stdout.read_u8().await.is_err());
        assert!(matches!(connection.open("true", false).await, Err(LinkError::Unreachable(_))));
    }
}

#[tokio::test]
async fn a_port_that_hangs_up_at_first_is_tried_again() {
    let sshd = Sshd::start();
    let client = Client::of(&sshd, "");
    // Before the greeting, in the key exchange, and in the login.
    for bytes in [0, 1000, 2700] {
        let proxy = Proxy::to(sshd.port());
        proxy.cut_after(bytes);
        client.ssh.connect(&through(&proxy)).await.unwrap();
        assert_eq!(proxy.connections(), 2, "after {bytes} bytes");
    }
}

#[tokio::test]
async fn addresses_are_tried_in_order_and_a_silent_one_times_out() {
    let sshd = Sshd::start();
    let _silent = TcpListener::bind(("127.0.2.1", sshd.port())).unwrap();
    let client = Client::of(&sshd, "Host 127.0.2.1\nConnectTimeout 1");
    let at =
        |addresses: &[&str]| Target { addresses: addresses.iter().map(|&text| text.into()).collect(), ..target("web") };
    let why = client.absence(&at(&["127.0.2.1", "127.0.2.2"])).await;
    assert!(why.contains("no answer in 1s; ") && why.contains("refused"), "{why}");
    let connection = client.ssh.connect(&at(&["127.0.2.2", "h2", "h3"])).await.unwrap();
    assert_eq!(connection.identity().address, "127.0.1.2");
}

#[tokio::test]
async fn many_hosts_get_past_a_low_max_startups_over_one_jump_connection() {
    let (jump, sshd) = (Sshd::with_config("MaxStartups 1\nMaxSessions 1"), Sshd::with_config("MaxStartups 2"));
    let (port, key) = (jump.port(), jump.identity());
    let lines = format!("Host gate\nHostName 127.0.0.1\nPort {port}\nIdentityFile {}", key.display());
    let gate = Target { host_key: Some(jump.host_key()), ..target("gate") };
    for route in [None, Some(Jump::Host(Box::new(gate)))] {
        let client = Client::of(&sshd, &lines);
        let targets: Vec<Target> =
            (1..=15).map(|n| Target { jump: route.clone(), ..target(&format!("h{n}")) }).collect();
        for (n, connection) in (1..).zip(join_all(targets.iter().map(|target| client.ssh.connect(target))).await) {
            assert_mentions(&printed(&*connection.unwrap(), "echo $SSH_CONNECTION").await, &format!(" 127.0.1.{n} "));
        }
    }
    assert_eq!((jump.logins(), sshd.logins()), (1, 30));
}

#[tokio::test]
async fn a_large_fleet_gets_more_jump_connections_unless_a_login_there_is_slow() {
    let sshd = Sshd::start();
    let proxy = Proxy::to(sshd.port());
    let lines = format!("Host h2\nProxyJump 127.0.0.1:{}", proxy.port());
    // It gives how long the first login took, and how many connections the jump host got for 101 tunnels.
    let connect_fleet = async |delay| {
        let (client, before, begun) = (Client::of(&sshd, &lines), proxy.connections(), Instant::now());
        proxy.delay(delay);
        let mut open = vec![client.connect("h2").await];
        let took = begun.elapsed();
        proxy.delay(Duration::ZERO);
        open.extend(join_all((0..100).map(|_| client.connect("h2"))).await);
        (took, proxy.connections() - before)
    };
    assert_eq!(connect_fleet(Duration::from_millis(200)).await.1, 1);
    // On a very busy machine, any login is slow.
    let (took, connections) = connect_fleet(Duration::ZERO).await;
    assert!(connections == 2 || took >= Duration::from_secs(1), "{connections} connections");
}

#[tokio::test]
async fn a_chain_of_jump_hosts_is_verified_and_made_again_when_lost() {
    let sshd = Sshd::start();
    let proxy = Proxy::to(sshd.port());
    let client = Client::of(&sshd, &format!("Host h3\nProxyJump 127.0.0.1:{},h2", proxy.port()));
    let mut channel = client.connect("h3").await.open("cat", false).await.unwrap();
    assert_eq!(sshd.logins(), 3);
    proxy.cut();
    assert!(channel.stdout.read_u8().await.is_err());
    assert_eq!(printed(&*client.connect("h3").await, "echo again").await, "again\n");

    sshd.files().write("known_hosts", format!("127.0.1.3 {}", sshd.host_key()));
    let why = Client::of(&sshd, "Host h3\nProxyJump h2").refusal(&target("h3")).await;
    assert!(why.starts_with("jump host ") && why.contains("@127.0.1.2 port"), "{why}");
}

#[tokio::test]
async fn a_jump_host_that_does_not_help_says_why() {
    let sshd = Sshd::with_config("Match LocalAddress 127.0.1.2\nAllowTcpForwarding no");
    let behind = |hops: &str, name| Target { jump: Some(Jump::Hops(hops.into())), ..target(name) };
    let client = Client::of(&sshd, "");
    assert_mentions(&client.refusal(&behind("h2", "h3")).await, "does not allow forwarding");
    assert_mentions(&client.absence(&behind("h1", "127.0.2.2")).await, "the jump host 127.0.1.1 can't reach it");
    assert_mentions(&client.refusal(&behind("h1:ssh", "h3")).await, "[user@]host[:port]");
    assert_mentions(&Client::of(&sshd, "ProxyJump h1").refusal(&target("h3")).await, "reached through itself");
}

#[tokio::test]
async fn a_proxy_command_carries_the_link_or_explains_its_end() {
    let sshd = Sshd::start();
    let lines = format!(
        "Host h2\nProxyCommand ssh -F {} -W %h:%p h1\nHost h3\nProxyCommand sh -c 'echo no route to %n >&2'",
        sshd.config().display()
    );
    let client = Client::of(&sshd, &lines);
    assert_echoes(&*client.connect("h2").await, 1 << 20, false).await;
    assert_mentions(&client.absence(&target("h3")).await, "the ProxyCommand ended: no route to h3");
}

#[tokio::test]
async fn algorithm_lists_are_honoured() {
    let sshd = Sshd::with_config("KexAlgorithms ecdh-sha2-nistp256\nCiphers aes128-cbc");
    assert_mentions(&Client::of(&sshd, "").refusal(&target("h1")).await, "the server offers aes128-cbc");
    Client::of(&sshd, "Ciphers +aes128-cbc").connect("h1").await;
    let strict = Client::of(&sshd, "Ciphers +aes128-cbc\nKexAlgorithms -ecdh-*");
    assert_mentions(&strict.refusal(&target("h1")).await, "no Kex algorithm in common");
}
