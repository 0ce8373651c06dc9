//! `file`: a file with given content.

use async_trait::async_trait;
use kflow_lang::{Args, Signature, Type};

use super::replace::{Target, with_file_options};
use super::source::Sources;
use super::{Action, Change, Inspector, Prefetch, path_argument, required};
use crate::failure::Failure;
use crate::op::Content;

pub(super) struct File {
    signature: Signature,
    sources: Sources,
}

impl File {
    pub fn new() -> File {
        let signature = Signature::new(
            "file",
            "Makes a file hold exactly this content. It is replaced in one step, keeps its mode and owner unless they are \
             given, and is reached through any links. Missing parent folders are made. With only a mode or owner, the \
             file must exist and keeps its content. A setting in `/proc` or `/sys` is written in place.",
        )
        .value("path", Type::String, "The file on the host.")
        .option("content", Type::String, "The text.")
        .option("source", Type::String, "A file on this machine, relative to the recipe. It may be of any size.")
        .exactly_one(&["content", "source"]);
        File { signature: with_file_options(signature), sources: Sources::default() }
    }
}

#[async_trait]
impl Action for File {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let path = required(args, "path");
        let mut target = Target::find(host, path, args).await?;
        let Some(source) = args.text("source") else {
            return match args.text("content") {
                Some(content) => target.replace(Content::bytes(content.as_bytes())).await,
                None if target.exists() => target.keep().await,
                None => Err(host.unless_pending(
                    Failure::new(format!("{path} does not exist"))
                        .with_hint("to make it, give `content:` or `source:`"),
                )),
            };
        };
        let source = host.local_path(source);
        let unreadable = |error| Failure::new(format!("can't read the source {source}: {error}"));
        let content = self.sources.file(&source).await.map_err(unreadable)?;
        target.source = content.sha256().map(|sum| (source, sum.into()));
        target.replace(content).await
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("path").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", true)
    }
}
