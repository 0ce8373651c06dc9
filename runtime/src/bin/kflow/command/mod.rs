//! The subcommands. Each gives its exit code, or a refusal.

pub mod ask;
pub mod check;
pub mod doc;
pub mod fmt;
pub mod graph;
pub mod lsp;
pub mod new;
pub mod recover;
pub mod run;
pub mod runs;
pub mod shell_help;
pub mod show;
pub mod test;
