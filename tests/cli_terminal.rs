//! The command line as a person sees it, in a real terminal that tmux provides.

use crate::cli::GATED;
use crate::support::{PATIENCE, Sandbox, output_of};

/// A tmux server of its own, with one window that runs kflow.
struct Terminal<'a>(&'a Sandbox);

impl<'a> Terminal<'a> {
    /// Afterwards the window shows the exit code, and whether typing is echoed.
    fn start(sandbox: &'a Sandbox, arguments: &str) -> Self {
        let kflow = env!("CARGO_BIN_EXE_kflow");
        let script = format!(
            "trap : INT\n'{kflow}' {arguments}\necho \"exit $?, $(stty -a | grep -ow -- '-*echo')\"\nread -r _"
        );
        sandbox.write("session.sh", script);
        let terminal = Self(sandbox);
        terminal.tmux(&["new-session", "-d", "-x", "100", "-y", "30", "sh", "session.sh"]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        output_of(self.0.program("tmux").args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path("tmux")).args(arguments))
    }

    /// Everything on the screen and above it, once `text` is there.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        let deadline = std::time::Instant::now() + PATIENCE;
        loop {
            let screen = self.tmux(&["capture-pane", "-p", "-J", "-S", "-"]);
            if screen.contains(text) {
                return screen;
            }
            let has_ended = screen.lines().any(|line| line.starts_with("exit "));
            assert!(!has_ended && std::time::Instant::now() < deadline, "no {text:?} in\n{screen}");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        // This is the test's own server, on its own socket.
        let _ = self.0.program("tmux").arg("-S").arg(self.0.path("tmux")).arg("kill-server").status();
    }
}

const ASKING: &str = r#"
param word: string, doc: "What to write"
param key: secret
step write { file "$ROOT/out", content: "{{ word }} {{ key }}" }
"#;

#[test]
fn missing_parameters_are_asked_for_and_secrets_are_not_echoed() {
    let sandbox = Sandbox::new();
    sandbox.recipe(ASKING);
    let terminal = Terminal::start(&sandbox, "run recipe.kf");
    assert!(terminal.shows("word (string):").contains("What to write"));
    terminal.press(&["visible", "Enter"]);
    terminal.shows("key (secret):");
    terminal.press(&["correct-horse", "Enter"]);
    let screen = terminal.shows("exit 0, echo");
    assert!(screen.contains("visible") && !screen.contains("correct-horse"), "{screen}");
    assert_eq!(sandbox.read("out"), "visible correct-horse");
}

#[test]
fn ctrl_c_at_a_secret_prompt_gives_the_echo_back() {
    let sandbox = Sandbox::new();
    sandbox.recipe(ASKING);
    let terminal = Terminal::start(&sandbox, "run recipe.kf --set word=x");
    terminal.shows("key (secret):");
    terminal.press(&["C-c"]);
    terminal.shows("exit 4, echo");
}

#[test]
fn confirm_goes_on_only_after_a_yes() {
    for (keys, end, written) in
        [(&["y", "Enter"][..], "exit 0", true), (&["Enter"], "exit 4", false), (&["C-c"], "exit 4", false)]
    {
        let sandbox = Sandbox::new();
        sandbox.recipe("step write {\n confirm \"Really?\"\n file \"$ROOT/out\", content: \"x\"\n}");
        let terminal = Terminal::start(&sandbox, "run recipe.kf");
        terminal.shows("write@local: Really? [y/N]");
        terminal.press(keys);
        terminal.shows(end);
        assert_eq!(sandbox.exists("out"), written);
    }
}

#[test]
fn progress_shows_output_and_waits_and_leaves_no_trace() {
    let sandbox = Sandbox::new();
    sandbox.recipe(&format!("{GATED}step third {{ check exists(\"$ROOT/ready\"), within: 3m, every: 100ms }}"));
    let terminal = Terminal::start(&sandbox, "run recipe.kf");
    assert!(terminal.shows("> knocking").contains("0/3"));
    sandbox.write("go", "");
    terminal.shows("waiting for exists(");
    sandbox.write("ready", "");
    let screen = terminal.shows("exit 0");
    assert!(
        screen.contains("Steps: 1 ok, 2 changed") && !screen.contains("waiting for") && !screen.contains('─'),
        "{screen}"
    );
}

#[test]
fn diffs_are_coloured_unless_no_color_is_set() {
    for (no_color, coloured) in [("", true), ("1", false)] {
        let mut sandbox = Sandbox::new();
        sandbox.env("NO_COLOR", no_color).write("out", "old\n");
        sandbox.recipe(r#"step write { file "$ROOT/out", content: "new\n" }"#);
        let terminal = Terminal::start(&sandbox, "run recipe.kf");
        terminal.shows("exit 0");
        let screen = terminal.tmux(&["capture-pane", "-p", "-e"]);
        assert_eq!((screen.contains("\x1b[32m+new"), screen.contains('\x1b')), (coloured, coloured), "{screen}");
    }
}

#[test]
fn a_rollback_shows_its_preview_and_asks_unless_told_yes() {
    for (flag, answer, code) in [("", "n", 2), ("", "y", 0), ("--yes", "", 0)] {
        let sandbox = Sandbox::new();
        sandbox.run("step write { file \"out\", content: \"written\\n\" }", &[]).ok();
        let id = sandbox.kflow(&["runs", "--json"]).events()[0]["id"].as_str().unwrap().to_owned();
        let terminal = Terminal::start(&sandbox, &format!("rollback {id} {flag}"));
        if flag.is_empty() {
            assert!(terminal.shows("[y/N]").contains("-written") && sandbox.exists("out"));
            terminal.press(&[answer, "Enter"]);
        }
        terminal.shows(&format!("exit {code}"));
        assert_eq!(sandbox.exists("out"), code != 0);
    }
}
