//! `edit`: some keys of a TOML, YAML or JSON file.

use async_trait::async_trait;
use indexmap::IndexMap;
use kflow_lang::{Args, Signature, Type, Value};
use kflow_stdlib::formats::{self, Format};

use super::replace::{Target, require_byte_text, with_file_options};
use super::{Action, Change, Inspector, Prefetch, list, path_argument, required};
use crate::failure::Failure;
use crate::op::Content;

pub(super) struct EditData(Signature);

impl EditData {
    pub fn new() -> EditData {
        let signature = Signature::new(
            "edit",
            "Sets and removes keys in a TOML, YAML or JSON file, and leaves the other keys alone. A file whose data is \
             already right is not touched. A missing file is made.",
        )
        .value("path", Type::String, "The file on the host.")
        .option("set", Type::Map, "Merged into the file: maps are merged key by key, and anything else is replaced.")
        .option("unset", Type::List, "The keys to remove first, each as a list: `[[\"server\", \"port\"]]`.")
        .option("format", Type::String, "The file's format, if its name does not tell.")
        .one_of("format", &["toml", "yaml", "json"]);
        EditData(with_file_options(signature))
    }
}

#[async_trait]
impl Action for EditData {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let path = required(args, "path");
        if args.get("set").is_none() && args.get("unset").is_none() {
            return Err(Failure::new("`edit` needs `set:` or `unset:`"));
        }
        let format = Format::of_path(args.text("format").map_or(path.into(), |format| format!("file.{format}")));
        let format = format.ok_or_else(|| {
            Failure::new(format!("the name of {path} does not tell its format"))
                .with_hint("add `format: \"toml\"`, \"yaml\" or \"json\"")
        })?;
        let unset = list(args, "unset").iter().map(key_path).collect::<Result<Vec<_>, _>>()?;
        let nothing = IndexMap::new();
        let set = args.get("set").and_then(Value::as_map).unwrap_or(&nothing);

        let mut target = Target::find(host, path, args).await?;
        let before = target.content().await?;
        require_byte_text(path, &before)?;
        let before = str::from_utf8(&before).map_err(|_| Failure::new(format!("{path} is not UTF-8")))?;
        let after = formats::edit(format, before, set, &unset)
            .map_err(|why| Failure::new(format!("can't edit {path}: {why}")))?;
        if after == before { target.keep().await } else { target.replace(Content::bytes(after.into_bytes())).await }
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("path").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", true)
    }
}

fn key_path(value: &Value) -> Result<Vec<String>, Failure> {
    let keys = value.as_list().filter(|keys| !keys.is_empty());
    keys.and_then(|keys| keys.iter().map(|key| key.as_text().map(String::from)).collect()).ok_or_else(|| {
        Failure::new(format!("each item of `unset` must be a list of keys, not {}", value.quoted()))
            .with_hint("write `unset: [[\"server\", \"port\"]]`")
    })
}
