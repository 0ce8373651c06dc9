//! ssh_config: parsed once, then resolved for each host as `ssh -G` would.

mod parse;
mod resolve;
mod settings;
mod tokens;

pub(super) use parse::Config;
pub(super) use resolve::Reach;
pub(super) use settings::Proxy;
pub use settings::SshSettings;
