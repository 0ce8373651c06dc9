//! The formatter.

use kflow_lang::format;
use proptest::prelude::*;

use crate::limits::{mutated, seeded};
use crate::support::{ids, plan, step};
use crate::syntax::SAMPLE;

#[track_caller]
fn formatted(text: &str) -> String {
    format("site.kf", text).unwrap_or_else(|errors| panic!("{errors}"))
}

#[test]
fn the_sample_is_already_formatted() {
    assert_eq!(formatted(SAMPLE), SAMPLE);
}

#[test]
fn spacing_and_indentation_are_set() {
    let messy = "\n\nparam  a :int=1 ,doc :\"x\"\n\n\n\nstep  s  on all\n{\n\n\tif a>1{run `x {{a}}`}\n  else{\n}   # why  \nfile \"/a\",\ncontent:\"\"\"\n\t\tone\n\t\t  two\n\"\"\"\n\n# last\n\n}\nlet l=[ 1,- 2 ].map( | x,i |x+i )";
    let tidy = "param a: int = 1, doc: \"x\"\n\nstep s on all {\n  if a > 1 { run `x {{ a }}` } else {} # why\n  file \"/a\",\n    content: \"\"\"\n      one\n        two\n      \"\"\"\n\n  # last\n}\nlet l = [1, -2].map(|x, i| x + i)\n";
    assert_eq!(formatted(messy), tidy);
    assert_eq!((formatted(""), formatted("\n # only\n\n")), (String::new(), "# only\n".into()));
}

#[test]
fn line_ends_and_the_byte_order_mark_stay() {
    let saved = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    assert_eq!(formatted(&saved), saved);
}

#[test]
fn text_that_does_not_parse_is_refused() {
    assert!(format("site.kf", "step a {").unwrap_err().to_string().contains("site.kf:1:8"));
    assert_eq!(formatted("step a { unknown  words }"), "step a { unknown words }\n", "names need not be known");
}

/// Everything but white space, which is all that the formatter may touch.
fn ink(text: &str) -> String {
    text.split_whitespace().collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn whatever_parses_keeps_its_ink_and_settles_at_once(text in mutated()) {
        match format("site.kf", &text) {
            Ok(once) => {
                prop_assert_eq!(ink(&once), ink(&text));
                prop_assert_eq!(formatted(&once), once);
            }
            Err(errors) => prop_assert!(errors.iter().all(|error| error.location.is_some()), "{errors}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn any_indentation_comes_back_to_the_same_text(indents in prop::collection::vec("[ \t]{0,6}", 120), margin in "[ \t]{0,3}") {
        let mut in_long_text = false;
        let mut messy = String::new();
        for (line, indent) in SAMPLE.lines().zip(&indents) {
            messy += &if in_long_text { format!("{margin}{line}\n") } else { format!("{indent}{}\n", line.trim_start()) };
            in_long_text ^= line.ends_with("\"\"\"") || line.ends_with("```");
        }
        prop_assert_eq!(formatted(&messy), SAMPLE);
        let (before, after) = (plan(&messy), plan(SAMPLE));
        prop_assert_eq!(ids(&before), ids(&after));
        prop_assert_eq!(&step(&before, "release.configure@web1").body.fingerprint, &step(&after, "release.configure@web1").body.fingerprint);
    }
}
