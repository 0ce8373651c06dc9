//! Whole documents before and after an edit, and what each format reads and writes.

use serde_json::json;

use super::Format::{Json, Toml, Yaml};
use super::*;

fn try_edit(format: Format, text: &str, set: &Data, unset: &[&str]) -> Result<String, String> {
    let unset: Vec<_> = unset.iter().map(|path| path.split('.').map(String::from).collect()).collect();
    edit(format, text, Value::from_json(set.clone()).as_map().unwrap(), &unset)
}

/// Also proves that a second edit changes nothing, and that a Windows editor's marks are kept.
#[track_caller]
fn assert_edit(format: Format, before: &str, set: Data, unset: &[&str], after: &str) {
    assert_eq!(try_edit(format, before, &set, unset).unwrap(), after);
    assert_eq!(try_edit(format, after, &set, unset).unwrap(), after);
    if before.contains('\n') {
        let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(try_edit(format, &windows(before), &set, unset).unwrap(), windows(after));
    }
}

#[test]
fn toml_keeps_comments_and_layout() {
    assert_edit(
        Toml,
        "# top\nversion = 2 # schema\n\n[plugins.\"io.cri\"]\n  # why\n  image  = 'old' # pinned\n  old = 1\n  big = 0xFF\n",
        json!({ "plugins": { "io.cri": { "image": "new", "big": 255, "runc": { "options": { "Systemd": true } } } } }),
        &[],
        "# top\nversion = 2 # schema\n\n[plugins.\"io.cri\"]\n  # why\n  image  = \"new\" # pinned\n  old = 1\n  big = 0xFF\n\n\
         [plugins.\"io.cri\".runc.options]\nSystemd = true\n",
    );
    assert_edit(Toml, "a = { b = 1, c = 2 }\n", json!({ "a": { "c": [3] } }), &["a.b", "x.y"], "a = { c = [3] }\n");
    assert_edit(Toml, "a.b = 1\n", json!({}), &["a.b"], "[a]\n");
    assert_edit(Toml, "# only\n", json!({ "a": 1 }), &[], "# only\na = 1\n");
    assert_edit(Toml, "", json!({ "s": [{ "a": 1 }] }), &[], "[[s]]\na = 1\n");
    assert_edit(Toml, "[a]\nold = 1\n", json!({ "a": { "new": 2 } }), &["a"], "[a]\nnew = 2\n");
}

#[test]
fn yaml_keeps_comments_and_layout() {
    assert_edit(
        Yaml,
        "# top\n---\nname: 'é'   # kept\nnet:\n    # why\n    mtu: \"1\" # old\n    gone:\n    - a\n\n    empty:\nmode: 0644\n# end\n",
        json!({ "net": { "mtu": 9000, "empty": { "a": "no" }, "new": true }, "last": "1.30" }),
        &["net.gone"],
        "# top\n---\nname: 'é'   # kept\nnet:\n    # why\n    mtu: 9000 # old\n\n    empty:\n      a: \"no\"\n    new: true\n\
         mode: 0644\nlast: \"1.30\"\n# end\n",
    );
    assert_edit(
        Yaml,
        "a: 1 # c\nb: |\n  x\n\nc: 2",
        json!({ "a": "p\nq\n", "b": 3 }),
        &[],
        "a: | # c\n  p\n  q\nb: 3\n\nc: 2\n",
    );
    assert_edit(Yaml, "a: {b: 1, c: 2} # c\n", json!({ "a": { "d": [1] } }), &["a.b"], "a: {c: 2, \"d\": [1]} # c\n");
    assert_edit(Yaml, "a:\n  b: 1\nc: {}\n", json!({ "c": { "d": 1 } }), &["a.b"], "a: {}\nc:\n  d: 1\n");
    assert_edit(Yaml, "key: !vault |\n  abc\n", json!({ "a": 1 }), &[], "key: !vault |\n  abc\na: 1\n");
    assert_edit(
        Yaml,
        "a: # none yet\nb: ~\nc:\n",
        json!({ "a": 1, "b": 2, "c": 3 }),
        &[],
        "a: 1 # none yet\nb: 2\nc: 3\n",
    );
    assert_edit(Yaml, "# only\n", json!({ "a": 1 }), &[], "# only\na: 1\n");
    assert_edit(Yaml, "---\n", json!({ "a": 1 }), &[], "---\na: 1\n");
}

#[test]
fn yaml_that_shares_values_is_edited_only_where_that_is_safe() {
    let shared = "base: &base\n  port: 1\nsite:\n  <<: *base\n";
    assert_edit(Yaml, shared, json!({ "site": { "port": 2 } }), &[], &format!("{shared}  port: 2\n"));
    assert!(try_edit(Yaml, shared, &json!({ "base": { "port": 2 } }), &[]).unwrap_err().contains("anchor"));
    assert!(
        try_edit(Yaml, "a: 1\n---\nb: 2\n", &json!({ "a": 2 }), &[]).unwrap_err().contains("several YAML documents")
    );
}

#[test]
fn json_keeps_indentation_and_the_spelling_of_numbers() {
    assert_edit(
        Json,
        "{\n\t\"id\": 123456789012345678901234567890,\n\t\"log\": {\"a\": 1.50},\n\t\"s\": \"\\ud83d\\ude00\\/\",\n\t\"old\": []\n}\n",
        json!({ "log": { "b": null }, "new": ["x"] }),
        &["old"],
        "{\n\t\"id\": 123456789012345678901234567890,\n\t\"log\": {\"a\": 1.50, \"b\": null},\n\t\"s\": \"\\ud83d\\ude00\\/\",\n\
         \t\"new\": [\n\t\t\"x\"\n\t]\n}\n",
    );
    assert_edit(Json, "", json!({ "a": 1 }), &[], "{\n  \"a\": 1\n}\n");
    assert_edit(Json, "{}", json!({ "a": 1 }), &[], "{\n  \"a\": 1\n}\n");
    assert_edit(Json, "{\"a\":1,\"b\":2}", json!({ "b": 3 }), &["a"], "{\"b\":3}\n");
}

#[test]
fn a_string_that_yaml_1_1_would_misread_gets_quotes() {
    let set = json!({ "country": "NO", "modes": ["0644", "a"], "url": "http://a:80" });
    let rest = "url: http://a:80\nother: NO\n";
    assert_edit(
        Yaml,
        &format!("country: NO # c\nmodes: [0644, a]\n{rest}"),
        set,
        &[],
        &format!("country: \"NO\" # c\nmodes: [\"0644\", a]\n{rest}"),
    );
}

#[test]
fn comments_line_ends_and_infinities_outlast_an_edit() {
    assert_edit(Toml, "# licence\n\na = 1\nb = inf\n", json!({}), &["a"], "# licence\n\nb = inf\n");
    let comments = format!("a:\n{}  - .inf\n", "# c\n".repeat(2000));
    assert_edit(Yaml, &comments, json!({ "b": 1 }), &[], &format!("{comments}b: 1\n"));
    let mixed = try_edit(Toml, "a = 1\nb = 2\r\nc = 3\nd = 4\r\n", &json!({ "b": 5, "e": 6 }), &[]);
    assert_eq!(mixed.unwrap(), "a = 1\nb = 5\r\nc = 3\nd = 4\r\ne = 6\r\n");
    for (format, text) in [(Toml, "a = inf"), (Yaml, "a: .inf")] {
        assert!(parse(format, text).unwrap_err().starts_with("kflow has no infinite numbers"));
    }
}

#[test]
fn what_cannot_be_kept_is_refused() {
    for (format, text, message) in [
        (Json, "{\"a\": 1, \"a\": 2}", "repeated"),
        (Json, "[1]", "holds a list"),
        (Yaml, "a: 1\na: 2\n", "line 2"),
        (Toml, "a = 1\nb = \n", "line 2"),
    ] {
        let error = try_edit(format, text, &json!({ "z": 1 }), &[]).unwrap_err();
        assert!(error.contains(message), "{text}: {error}");
    }
    assert!(try_edit(Toml, "", &json!({ "a": null }), &[]).unwrap_err().contains("no null"));
    assert!(try_edit(Toml, "", &json!({ "a": u64::MAX }), &[]).unwrap_err().contains("too large"));
    assert!(parse(Yaml, "a: !vault abc").unwrap_err().contains("vault"));
}

#[test]
fn deep_nesting_is_an_error() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    for (format, text) in [(Json, deep.clone()), (Yaml, deep.clone()), (Toml, format!("a = {deep}"))] {
        assert!(parse(format, &text).is_err());
    }
}

#[test]
fn values_survive_writing_and_reading() {
    let texts = "|no|on|y|~|null|0644|1.30|1e3|0x1f|1_000|12:30|2030-01-01|a: b|- a|# a| a |a\n|a\n\n|\n a|a\r\nb|*a|'|\"|\u{1}|<<|=";
    let texts: Vec<_> = texts.split('|').collect();
    let keyed: Table = texts.iter().map(|&text| (text.into(), text.into())).collect();
    let data = json!({ "texts": texts, "keyed": keyed, "n": [-1, 1.0, true], "empty": { "map": {}, "list": [] } });
    for format in [Json, Yaml, Toml] {
        let text = write(format, &Value::from_json(data.clone())).unwrap();
        assert_eq!(parse(format, &text).unwrap().to_json().unwrap(), data, "{text}");
        assert_eq!(parse(format, &try_edit(format, "", &data, &[]).unwrap()), parse(format, &text));
    }
    for format in [Json, Yaml] {
        assert_eq!(parse(format, &write(format, &u64::MAX.into()).unwrap()), Ok(Value::Unsigned(u64::MAX)));
    }
}

#[test]
fn strings_that_other_yaml_readers_take_for_something_else_are_quoted() {
    for text in ["no", "On", "y", "0644", "1_000", "12:30", "2030-01-01", "1e3"] {
        assert_eq!(write(Yaml, &text.into()).unwrap(), format!("\"{text}\"\n"));
    }
    let long = "word ".repeat(50) + "end";
    assert_eq!(write(Yaml, &Value::from_json(json!({ "a": long }))).unwrap(), format!("a: {long}\n"));
}

#[test]
fn yaml_words_are_bools_only_for_ansible() {
    let text = "{a: no, b: 'no', c: n, 1: 0644}";
    assert_eq!(parse(Yaml, text).unwrap().to_json(), Ok(json!({ "a": "no", "b": "no", "c": "n", "1": "0644" })));
    assert_eq!(parse_yaml_1_1(text).unwrap().to_json(), Ok(json!({ "a": false, "b": "no", "c": "n", "1": "0644" })));
    assert_eq!(parse_yaml_all("---\na\n---\n# none\n---\nb\n"), Ok(vec!["a".into(), "b".into()]));
}
