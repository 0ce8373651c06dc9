//! The helper functions of expressions, called from recipes.

use kflow::{Inputs, Kflow};

/// Plans a recipe that requires each condition, and gives the errors.
fn errors(conditions: &[&str]) -> String {
    let lines: String = conditions.iter().map(|condition| format!("require {condition}, else: \"false\"\n")).collect();
    let recipe = Kflow::builder().build().load_text("helpers.kf", &format!("{lines}step s {{ report \"\" }}\n"));
    recipe.and_then(|recipe| recipe.plan(Inputs::new())).err().map(|errors| errors.to_string()).unwrap_or_default()
}

#[test]
fn helpers_give_the_right_values() {
    let failed = errors(&[
        r#"version_cmp("v1.9.0", "1.10") == -1 && version_cmp("1.7", "1.7.0") == 0"#,
        r#"version_cmp("1.34.0-rc.1", "1.34.0") == -1 && version_cmp("1.34.0-rc.10", "1.34.0-rc.2") == 1"#,
        r#"version_at_least("1.7.24~ds1-6", "1.7.24") && version_parts("v1.30+k3s1") == [1, 30, 0]"#,
        r#"ip_add("192.0.2.255", -5) == "192.0.2.250" && ip_add("2001:db8::ffff", 1) == "2001:db8::1:0""#,
        r#"cidr_host("192.0.2.7/24", 10) == "192.0.2.10" && cidr_host("192.0.2.0/25", -1) == "192.0.2.127""#,
        r#"cidr_contains("192.0.2.0/25", "192.0.2.127") && !cidr_contains("192.0.2.0/25", "192.0.2.0/24")"#,
        r#"cidr_overlaps("192.0.2.128/25", "192.0.2.0/24") && !cidr_overlaps("192.0.2.0/25", "192.0.2.128/25")"#,
        r#"[cidr_network("192.0.2.7/24"), cidr_address("192.0.2.7/24")] == ["192.0.2.0/24", "192.0.2.7"]"#,
        r#"cidr_prefix("2001:db8::/32") == 32 && !is_ip("192.0.2") && !is_cidr("192.0.2.1")"#,
        r#"host_port("2001:db8::1", 80) == "[2001:db8::1]:80""#,
        r#"capture("a=1 b=2", 'b=(\d)') == "2" && capture("a", 'b', "none") == "none" && !matches("a", '^b')"#,
        r#"captures("a=1 b=2", '(\w)=(\d)') == ["a", "1"] && capture_all("a=1 b=2", '\d') == ["1", "2"]"#,
        r#"regex_replace("a.b", regex_escape(".") + '(b)', '-$1') == "a-b""#,
        r#"base64("é?") == "w6k/" && from_base64("w6\nk/\n") == "é?" && sha256_text("").starts_with("e3b0c442")"#,
        r#"url_encode("a b/é~") == "a%20b%2F%C3%A9~" && url_decode("a%20b+") == "a b+""#,
        r#"shell_words("a 'b c'") == ["a", "b c"] && lines("a\r\n\nb\n") == ["a", "", "b"]"#,
        r#"["/a/b/", "/a", "a", "/"].map(|p| dirname(p) + " " + basename(p)) == ["/a b", "/ a", ". a", "/ /"]"#,
        r#"join([1, "a", true], "-") == "1-a-true" && unique([2, "2", 2, [1], [1]]).len() == 3"#,
        r#"flatten([[1], 2, [[3]]]) == [1, 2, [3]]"#,
        r#"merge(#{ a: #{ b: 1, c: [1] } }, #{ a: #{ c: [2] } }) == #{ a: #{ b: 1, c: [2] } }"#,
        r#"get(#{ a: 1 }, "b", 2) == 2 && dig(#{ a: [#{ b: 3 }] }, ["a", 0, "b"], 0) == 3"#,
        r#"dig(parse_json('{"a": null}'), ["a", "b"], 4) == 4"#,
        r#"to_hex(parse_json("18446744073709551615")) == "ffffffffffffffff" && to_hex("255") == "ff""#,
        r#"to_json(parse_json('{"id":18446744073709551615}')) == '{"id":18446744073709551615}'"#,
        r#"to_yaml_all([#{ a: 1 }, #{ b: "no" }]) == "a: 1\n---\nb: \"no\"\n" && parse_toml(to_toml(#{ a: 1 })).a == 1"#,
        r#"parse_time("2030-01-02T03:04:05.6+01:00") == parse_time("Jan  2 02:04:05 2030 GMT")"#,
        r#"format_time(86400) == "1970-01-02T00:00:00Z" && format_time(0, "%Y") == "1970""#,
    ]);
    assert_eq!(failed, "");
}

#[test]
fn bad_arguments_are_errors_and_never_empty_results() {
    for (expression, message) in [
        (r#"version_cmp("latest", "1")"#, "is not a version"),
        (r#"ip_add("255.255.255.255", 1)"#, "is no address"),
        (r#"cidr_host("192.0.2.0/24", 256)"#, "has no address number 256"),
        (r#"capture("a", 'b')"#, "nothing in \"a\" matches"),
        (r#"matches("a", '(')"#, "unclosed group"),
        (r#"from_base64("/w==")"#, "binary data"),
        (r#"join([()], "")"#, "can't write nothing"),
        (r#"dig("text", ["a"], 1)"#, "needs a map or a list"),
        (r#"parse_json("")"#, "not valid JSON"),
        (r#"parse_time("2030-01-02 03:04")"#, "is not a time"),
    ] {
        let found = errors(&[&format!("type_of({expression}) != \"\"")]);
        assert!(found.contains(message), "{expression}: {found}");
    }
}
