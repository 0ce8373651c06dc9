//! Users, passwords and sudo rules that exist only inside one sshd's mount namespace.

use std::process::Command;
use std::sync::LazyLock;

use super::{Sandbox, output_of};

/// Homes are under a private `/home`, which ends with the server: look at it with `Sshd::ssh`.
/// `root` always exists, and also lives there.
#[derive(Clone, Default)]
pub struct Accounts {
    users: Vec<User>,
    sudoers: String,
    setup: String,
}

#[derive(Clone)]
struct User {
    name: String,
    password: Option<String>,
    shell: String,
}

impl Accounts {
    /// Adds a user with a group of the same name. Ids count from 2001.
    pub fn user(mut self, name: &str, password: Option<&str>, shell: &str) -> Self {
        self.users.push(User { name: name.into(), password: password.map(Into::into), shell: shell.into() });
        self
    }

    pub fn sudoers(mut self, lines: &str) -> Self {
        self.sudoers += &format!("{lines}\n");
        self
    }

    /// Shell commands that root runs in the namespace before sshd starts, for mounts and files in `/home`.
    /// `/etc` is private too.
    pub fn setup(mut self, commands: &str) -> Self {
        self.setup += &format!("{commands}\n");
        self
    }

    /// `program`, to be run as root among these accounts.
    pub(super) fn command(&self, files: &Sandbox, program: &str) -> Command {
        let mut passwd = "root:x:0:0::/home/root:/bin/sh\nsshd:x:999:999::/run/sshd:/bin/false\n".to_owned();
        let mut group = "root:x:0:\nsshd:x:999:\ntty:x:5:\n".to_owned();
        let mut shadow = "root:*:20000::::::\n".to_owned();
        let mut homes = "install -d /home/root\n".to_owned();
        for (id, User { name, password, shell }) in (2001..).zip(&self.users) {
            let hash = password.as_ref().map_or("*".to_owned(), |password| {
                output_of(Command::new("openssl").args(["passwd", "-6", password])).trim().to_owned()
            });
            passwd += &format!("{name}:x:{id}:{id}::/home/{name}:{shell}\n");
            group += &format!("{name}:x:{id}:\n");
            shadow += &format!("{name}:{hash}:20000::::::\n");
            homes += &format!("install -d -o {id} -g {id} /home/{name}\n");
        }
        files.write("etc/passwd", passwd);
        files.write("etc/group", group);
        files.write("etc/shadow", shadow);
        files.write("etc/sudoers", format!("Defaults !fqdn\nroot ALL=(ALL:ALL) ALL\n{}", self.sudoers));
        for service in ["sshd", "sudo", "doas", "su", "runuser", "other"] {
            let rules =
                "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n";
            files.write(&format!("etc/pam.d/{service}"), rules);
        }
        let script = files.write("enter.sh", format!("{ENTER}{homes}{}exec \"$@\"\n", self.setup));
        let mut command = as_root("unshare");
        command.args(["--mount", "--propagation", "private", "sh", "-eu"]).arg(script).arg(program);
        command
    }
}

/// Everything that sshd, sudo and kflow write outside the test's folders lands on a private tmpfs.
const ENTER: &str = r#"
here=$(dirname "$0")
mount -t tmpfs -o mode=755 none /home
mkdir /home/.etc
for name in alternatives hosts ld.so.cache login.defs machine-id os-release shells; do
  [ ! -e /etc/$name ] || cp -a /etc/$name /home/.etc
done
cp -r "$here/etc/." /home/.etc
chown -R 0:0 /home/.etc
chmod 440 /home/.etc/sudoers
mount --bind /home/.etc /etc
for dir in /run /var/lib /var/tmp; do mount -t tmpfs -o mode=755 none $dir; done
chmod 1777 /var/tmp
mkdir /run/sshd
# In a user namespace, the machine's root is a stranger, whose set-uid programs sudo and the kernel distrust.
if [ "$(stat -c %u /usr/bin/sudo)" != 0 ]; then
  for path in /usr/bin/sudo /usr/libexec/sudo; do
    cp -r $path "/home/.$(echo $path | tr / -)"
    mount --bind "/home/.$(echo $path | tr / -)" $path
  done
  chmod 4755 /usr/bin/sudo
fi
"#;

/// `program` as root: directly, through sudo, or in a user namespace.
pub(super) fn as_root(program: &str) -> Command {
    const WAYS: [&[&str]; 3] = [&["env"], &["sudo", "-n"], &["unshare", "--map-auto", "--map-root-user"]];
    static WAY: LazyLock<&[&str]> = LazyLock::new(|| {
        let works = |way: &&[&str]| {
            let tried = Command::new(way[0]).args(&way[1..]).args(["unshare", "--mount", "true"]).output();
            tried.is_ok_and(|output| output.status.success())
        };
        WAYS.into_iter().find(works).expect("these tests need root, sudo without a password, or user namespaces")
    });
    let mut command = Command::new(WAY[0]);
    command.args(&WAY[1..]).arg(program);
    command
}
