//! `kflow fmt` and `kflow lsp`, as a user and an editor meet them.

use std::io::BufReader;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, ChildStdout, Stdio};
use std::{fs, path::Path};

use lsp_server::{Message, Notification, Request, Response};
use serde_json::{Value, json};

use crate::support::Sandbox;

#[test]
fn fmt_checks_then_rewrites_and_spares_what_does_not_parse() {
    let sandbox = Sandbox::new();
    let real = sandbox.write("real.kf", "step  a{reboot} # why\r\n");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o750)).unwrap();
    symlink(&real, sandbox.path("link.kf")).unwrap();
    sandbox.write("broken.kf", "step  a{");

    sandbox.kflow(&["fmt", "--check", "link.kf"]).exits(1).says("link.kf: is not formatted");
    assert_eq!(sandbox.read("real.kf"), "step  a{reboot} # why\r\n");
    sandbox
        .kflow(&["fmt", "broken.kf", "gone.kf", "link.kf"])
        .exits(2)
        .says("broken.kf:1:8")
        .says("can't read gone.kf");
    assert_eq!(
        (sandbox.read("real.kf"), sandbox.read("broken.kf")),
        ("step a { reboot } # why\r\n".into(), "step  a{".into())
    );
    assert!(sandbox.path("link.kf").is_symlink());
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o750);
    sandbox.kflow(&["fmt", "--check", "real.kf"]).ok();

    let piped =
        sandbox.command(&["fmt", "-"]).stdin(fs::File::open(sandbox.write("in", "let a=1")).unwrap()).output().unwrap();
    assert_eq!(piped.stdout, b"let a = 1\n");
}

#[test]
fn every_shipped_recipe_and_module_is_formatted() {
    for (name, text) in kflow_stdlib::modules().iter().chain(kflow_stdlib::recipes()) {
        let once = kflow::lang::format(name, text).unwrap_or_else(|errors| panic!("{errors}"));
        assert!(once == *text, "{name} needs `kflow fmt`");
    }
}

/// A recipe that uses a module is not shown the module's warnings.
#[test]
fn no_shipped_module_draws_a_warning() {
    let sandbox = Sandbox::new();
    for (name, text) in kflow_stdlib::modules() {
        let path = format!("{name}.kf");
        sandbox.write(&path, text);
        let checked = sandbox.kflow(&["check", &path]).ok();
        assert!(!checked.stderr.contains("warning"), "{name}: {}", checked.stderr);
    }
}

/// Speaks the protocol to a server of its own.
struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl Client {
    fn start(sandbox: &Sandbox) -> Client {
        let mut server = sandbox.command(&["lsp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Client { replies: BufReader::new(server.stdout.take().unwrap()), server };
        assert_eq!(client.ask("initialize", json!({ "capabilities": {} }))["capabilities"]["hoverProvider"], true);
        client.tell("initialized", json!({}));
        client
    }

    fn send(&mut self, message: Message) {
        message.write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    fn receive(&mut self) -> Message {
        Message::read(&mut self.replies).unwrap().expect("the server is still there")
    }

    fn tell(&mut self, method: &str, params: Value) {
        self.send(Notification::new(method.into(), params).into());
    }

    /// The result, or the error's code.
    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(Request::new(1.into(), method.into(), params).into());
        loop {
            if let Message::Response(Response { response_result, .. }) = self.receive() {
                return response_result.unwrap_or_else(|error| error.code.into());
            }
        }
    }

    /// Sends news of a document, and waits for its diagnostics.
    fn diagnostics_after(&mut self, event: &str, uri: &str, text: &str) -> Value {
        let document = json!({ "uri": uri, "languageId": "kflow", "version": 1, "text": text });
        let params = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
        self.tell(&format!("textDocument/{event}"), params);
        loop {
            if let Message::Notification(mut published) = self.receive()
                && published.params["uri"] == uri
            {
                return published.params["diagnostics"].take();
            }
        }
    }

    fn ask_at(&mut self, method: &str, uri: &str, line: usize, character: usize) -> Value {
        let params = json!({ "textDocument": { "uri": uri }, "position": { "line": line, "character": character } });
        self.ask(&format!("textDocument/{method}"), params)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[test]
fn lsp_serves_a_recipe_as_it_is_typed() {
    let sandbox = Sandbox::new();
    sandbox.write("my site/lib.kf", "let on_disk = 1\n");
    let folder = format!("file://{}/my%20site", sandbox.root().display());
    let (uri, library) = (format!("{folder}/a.kf"), format!("{folder}/lib.kf"));
    let mut client = Client::start(&sandbox);

    let text = "use std/system/node\nuse \"./lib.kf\"\nlet l = [\"😀é\", nope, lib.on_disk]\ncall node.swap_off()\nstep a {\n  file \"/a\", \n";
    let found = client.diagnostics_after("didOpen", &uri, text);
    assert_eq!(
        found[0]["range"],
        json!({ "start": { "line": 2, "character": 16 }, "end": { "line": 2, "character": 20 } })
    );
    assert!(found[0]["message"].as_str().unwrap().starts_with("`nope` is not defined\nhint: "), "{found}");

    let options = client.ask_at("completion", &uri, 5, 13);
    assert!(options.as_array().unwrap().iter().any(|option| option["label"] == "content:"), "{options}");
    assert!(client.ask_at("hover", &uri, 5, 3)["contents"]["value"].as_str().unwrap().contains("file PATH"));
    assert_eq!(client.ask_at("definition", &uri, 2, 28)["uri"], library);
    assert_eq!(client.ask_at("documentSymbol", &uri, 0, 0)[4]["name"], "a");
    assert_eq!(client.ask_at("formatting", &uri, 0, 0), Value::Null);
    assert_eq!(client.ask_at("hover", &uri, 999, 999), Value::Null);
    assert_eq!(
        (client.ask_at("rename", &uri, 0, 0), client.ask("textDocument/hover", json!({}))),
        (json!(-32601), json!(-32602))
    );

    let task = client.ask_at("definition", &uri, 3, 12);
    let copy = fs::read_to_string(task["uri"].as_str().unwrap().strip_prefix("file://").unwrap()).unwrap();
    assert!(
        copy.lines()
            .nth(task["range"]["start"]["line"].as_u64().unwrap() as usize)
            .unwrap()
            .starts_with("task swap_off")
    );

    assert_eq!(client.diagnostics_after("didOpen", &library, "let unsaved = 1\n"), json!([]));
    assert_eq!(
        client.diagnostics_after("didChange", &uri, "use \"./lib.kf\"\nlet é=lib.unsaved").as_array().unwrap().len(),
        1
    );
    assert_eq!(client.diagnostics_after("didChange", &uri, "use \"./lib.kf\"\nlet a=lib.unsaved"), json!([]));
    let range = json!({ "start": { "line": 1, "character": 0 }, "end": { "line": 1, "character": 17 } });
    assert_eq!(
        client.ask_at("formatting", &uri, 0, 0),
        json!([{ "range": range, "newText": "let a = lib.unsaved\n" }])
    );
    assert_eq!(client.diagnostics_after("didClose", &uri, ""), json!([]));

    client.ask("shutdown", Value::Null);
    client.tell("exit", Value::Null);
    assert!(client.server.wait().unwrap().success());
}

#[test]
fn the_textmate_grammar_knows_every_verb() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../editors/syntaxes/kflow.tmLanguage.json");
    let grammar: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let words = |rule: &str| -> Vec<String> {
        grammar["repository"][rule]["match"].as_str().unwrap().split(['(', '|', ')']).map(String::from).collect()
    };
    let (actions, statements) = (words("action"), words("statement"));
    for action in kflow::Kflow::builder().build().language().actions() {
        assert!(actions.contains(&action.name), "{}", action.name);
    }
    for statement in kflow::lang::statements() {
        assert!(statements.contains(&statement.name), "{}", statement.name);
    }
}
