//! `download` and `fetch`: files that come from a URL, and files that come to this machine.

use async_trait::async_trait;
use kflow_lang::shell::quote;
use kflow_lang::{Args, Signature, Type};

use super::attributes::with_attribute_options;
use super::replace::Target;
use super::{Action, Change, Inspector, Prefetch, path_argument, required};
use crate::failure::Failure;
use crate::op::entry::Kind;
use crate::op::without_comments;
use crate::op::{Content, Op, Work};

pub(super) struct Download(Signature);

impl Download {
    pub fn new() -> Download {
        let signature = Signature::new(
            "download",
            "Has the host download a file with curl or wget, unless it has it already. The file appears only once it is \
             whole and its checksum is right.",
        )
        .value("url", Type::String, "Where the host gets it.")
        .required("to", Type::String, "The file on the host.")
        .option("sha256", Type::String, "The checksum. Without it, any file that is already there counts as right.")
        .option("env", Type::Map, "Environment variables for curl or wget, such as `https_proxy`.");
        Download(with_attribute_options(signature, "0644"))
    }
}

#[async_trait]
impl Action for Download {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let url = required(args, "url");
        let has_scheme = url.split_once("://").is_some_and(|(scheme, _)| {
            ["http", "https", "ftp", "file"].contains(&scheme.to_ascii_lowercase().as_str())
        });
        if !has_scheme || url.contains(|letter: char| letter.is_control() || " \"\\".contains(letter)) {
            return Err(Failure::new(format!("{url:?} is not an http, https, ftp or file URL"))
                .with_hint("spaces, quotes and backslashes in a URL must be written as url_encode() does"));
        }
        let sha256 = args.text("sha256").map(|sum| sum.trim().trim_start_matches("sha256:").to_ascii_lowercase());
        if let Some(sum) = sha256.as_ref().filter(|sum| sum.len() != 64 || hex::decode(sum).is_err()) {
            return Err(Failure::new(format!("`sha256` must be 64 hexadecimal digits, not {sum:?}")));
        }
        let mut script = String::new();
        for (name, value) in super::run::environment(args)? {
            script += &format!("export {}\n", quote(&format!("{name}={value}")));
        }
        script +=
            &format!("url={} destination=$1\n{}", quote(url), without_comments(&[include_str!("sh/download.sh")]));
        let target = Target::find(host, required(args, "to"), args).await?;
        let mut changes = target.replace(Content::Download { script, sha256 }).await?;
        for change in changes.iter_mut().filter(|change| change.apply.describe().starts_with("download")) {
            change.summary += &format!(" from {}", without_credentials(url));
        }
        Ok(changes)
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("to").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "to", false)
    }
}

fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let server = authority.rsplit('@').next().unwrap_or(authority);
    format!("{scheme}://{server}{}", path.split('?').next().unwrap_or(path))
}

pub(super) struct Fetch(Signature);

impl Fetch {
    pub fn new() -> Fetch {
        let doc = "Copies a file from the host to this machine, unless the copy is already there. Its content is never shown.";
        let signature = Signature::new("fetch", doc)
            .value("path", Type::String, "The file on the host.")
            .required("to", Type::String, "The copy on this machine, relative to the recipe.")
            .option(
                "mode",
                Type::Mode,
                "The copy's permissions. By default they stay as they are, or start as \"0600\".",
            );
        Fetch(signature)
    }
}

#[async_trait]
impl Action for Fetch {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let path = required(args, "path");
        let mut original = host.target.follow(path, false).await?;
        let size = match &original.status {
            Some(status) if status.kind() == Kind::File => status.size,
            Some(status) => return Err(Failure::new(format!("{path} is {}, not a file", status.kind().noun()))),
            None => return Err(host.unless_pending(Failure::new(format!("{path} does not exist")))),
        };
        let sha256 = host.target.digest(&mut original).await?;

        let (to, same_path) = (host.local_path(required(args, "to")), |path: &str| path.to_owned());
        let this_machine = host.target.here();
        let here = Inspector::new(&*this_machine, &same_path, host.is_preview());
        let mut copy = Target::find(&here, &to, args).await?;
        if !copy.exists() {
            copy.attributes.mode.get_or_insert(0o600);
        }
        let changes = copy.replace(Content::Local { path: String::new(), size, sha256 }).await?;
        Ok(changes.into_iter().map(|change| on_this_machine(change, &original.path, &to)).collect())
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", false)
    }
}

fn on_this_machine(change: Change, from: &str, to: &str) -> Change {
    let (summary, apply) = match change.apply.0 {
        Work::Path(write) if matches!(write.edit, crate::op::Edit::Write { .. }) => {
            (format!("fetch {from} to {to}"), Work::Fetch { from: from.into(), write })
        }
        other => (format!("{} on this machine", change.summary), Work::Here(Box::new(Op(other)))),
    };
    let undo = change.undo.map(|Op(undo)| match undo {
        // This machine's records begin with the write itself, so their age says nothing about their being lost.
        Work::Restore { path, change, made, .. } => Work::Restore { path, change, made, epoch: u32::MAX.into() },
        other => other,
    });
    Change { undo: undo.map(|undo| Op(Work::Here(Box::new(Op(undo))))), ..Change::new(summary, Op(apply)) }
}
