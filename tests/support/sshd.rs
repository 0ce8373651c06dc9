//! A real OpenSSH server on loopback, with its own configuration, keys and port.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::accounts::{self, Accounts};
use super::{Sandbox, output_of, wait_until};

const SSHD: &str = "/usr/sbin/sshd";
/// sshd takes at most 16 listening addresses.
const HOSTS: usize = 15;

/// Makes a key pair at `path`. `extra` goes to `ssh-keygen`, and may choose another type or a passphrase.
pub fn keygen(path: &Path, extra: &[&str]) {
    output_of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]).arg(path).args(extra));
}

/// Answers on 127.0.0.1 and on 127.0.1.1 to 127.0.1.15, which its client configuration calls `h1` to `h15`.
/// The hosts share this machine's filesystem, so give each its own folder.
pub struct Sshd {
    files: Sandbox,
    port: u16,
    process: Child,
    privileged: bool,
}

impl Sshd {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// `lines` of sshd_config override the defaults.
    pub fn with_config(lines: &str) -> Self {
        Self::launch(lines, None, "")
    }

    /// Logins get this `PATH`, on which doubles can stand in for programs.
    pub fn with_path(path: &str) -> Self {
        Self::launch("", None, &format!("PATH={path}"))
    }

    /// Runs as root in a private mount namespace, where `accounts` exist. Each accepts the same key.
    pub fn with_accounts(lines: &str, accounts: &Accounts) -> Self {
        Self::launch(lines, Some(accounts), "")
    }

    fn launch(lines: &str, accounts: Option<&Accounts>, variables: &str) -> Self {
        assert!(Path::new(SSHD).exists(), "these tests need {SSHD} (Debian: openssh-server)");
        if rustix::process::geteuid().is_root() {
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let files = Sandbox::new();
        keygen(&files.path("host_key"), &[]);
        keygen(&files.path("id"), &[]);
        files.write("authorized_keys", files.read("id.pub"));
        let root = files.root().display();
        // Logins that share the server's folder for a home read none of the developer's start-up files.
        let environment = match accounts {
            None => format!("SetEnv HOME={root}/home KFLOW_HOST_STATE_DIR={root}/host-state {variables}"),
            Some(_) => String::new(),
        };
        files.write("extra_config", lines);
        let listen: String = (1..=HOSTS).map(|n| format!("ListenAddress {}\n", Self::address(n))).collect();
        // Another test may take the port between our look and sshd's bind.
        for _ in 0..10 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            files.write(
                "sshd_config",
                format!(
                    "Port {port}\nListenAddress 127.0.0.1\n{listen}HostKey {root}/host_key\nPidFile {root}/pid\n\
                     Include {root}/extra_config\nAuthorizedKeysFile {root}/authorized_keys\nStrictModes no\n\
                     PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitRootLogin yes\n\
                     PermitUserRC no\nLogLevel VERBOSE\n{environment}\n"
                ),
            );
            files.write("log", "");
            let mut command = match accounts {
                Some(accounts) => accounts.command(&files, SSHD),
                None => Command::new(SSHD),
            };
            command.args(["-D", "-f"]).arg(files.path("sshd_config")).arg("-E").arg(files.path("log"));
            let mut process = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
            wait_until("sshd listens", || files.exists("pid") || process.try_wait().unwrap().is_some());
            let log = files.read("log");
            if log.contains("Address already in use") {
                stop(&files, &mut process, accounts.is_some());
                continue;
            }
            assert!(files.exists("pid"), "sshd did not start: {log}");
            let sshd = Self { files, port, process, privileged: accounts.is_some() };
            sshd.write_client_files();
            return sshd;
        }
        panic!("found no free port for sshd");
    }

    fn write_client_files(&self) {
        let mut config: String = (1..=HOSTS).map(|n| format!("Host h{n}\n  HostName {}\n", Self::address(n))).collect();
        config += &format!(
            "Host *\n  Port {}\n  IdentityFile {}\n  UserKnownHostsFile {}\n",
            self.port,
            self.identity().display(),
            self.known_hosts().display()
        );
        self.files.write("ssh_config", config);
        // Any port, so that the server is also known through a proxy.
        self.files.write("known_hosts", format!("[127.*]:* {}\n", self.host_key()));
    }

    /// The address of host `n`, from 1.
    pub fn address(n: usize) -> String {
        format!("127.0.1.{n}")
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Recipe lines that declare `h1` to `hN` in the group `web`, each with a new folder `host.dir` under `parent`.
    pub fn hosts(&self, count: usize, parent: &Path) -> String {
        let declare = |n| {
            let dir = parent.join(format!("h{n}"));
            fs::create_dir_all(&dir).unwrap();
            format!("host h{n}, groups: [\"web\"], vars: #{{ dir: \"{}\" }}\n", dir.display())
        };
        (1..=count).map(declare).collect()
    }

    /// The server's own files: `authorized_keys`, `host_key`, `home/` and `host-state/` among them.
    pub fn files(&self) -> &Sandbox {
        &self.files
    }

    /// An ssh_config that reaches this server.
    pub fn config(&self) -> PathBuf {
        self.files.path("ssh_config")
    }

    pub fn known_hosts(&self) -> PathBuf {
        self.files.path("known_hosts")
    }

    /// The private key that may log in.
    pub fn identity(&self) -> PathBuf {
        self.files.path("id")
    }

    pub fn host_key(&self) -> String {
        self.files.read("host_key.pub").trim().to_owned()
    }

    /// kflow's flags for this server. `Sandbox::with_sshd` needs none.
    pub fn args(&self) -> [String; 4] {
        let text = |path: PathBuf| path.display().to_string();
        ["--ssh-config".into(), text(self.config()), "--known-hosts".into(), text(self.known_hosts())]
    }

    /// Runs a command through OpenSSH's own client, which sees what a login sees.
    #[track_caller]
    pub fn ssh(&self, destination: &str, command: &str) -> String {
        output_of(self.files.program("ssh").arg("-F").arg(self.config()).args([
            "-oBatchMode=yes",
            destination,
            command,
        ]))
    }

    pub fn log(&self) -> String {
        self.files.read("log")
    }

    /// How many logins have succeeded.
    pub fn logins(&self) -> usize {
        self.log().lines().filter(|line| line.starts_with("Accepted ") && line.contains(" from ")).count()
    }
}

fn stop(files: &Sandbox, process: &mut Child, privileged: bool) {
    if privileged && files.exists("pid") {
        let _ = accounts::as_root("sh").args(["-c", "kill $(cat \"$0\")"]).arg(files.path("pid")).status();
    } else {
        let _ = process.kill();
    }
    let _ = process.wait();
    let _ = fs::remove_file(files.path("pid"));
}

impl Drop for Sshd {
    fn drop(&mut self) {
        stop(&self.files, &mut self.process, self.privileged);
    }
}
