//! Turns an operation into a call of the host's program.

use std::time::Duration;

use kflow_lang::shell::quote;

use super::interface::Attempt;
use super::session::{Session, key};
use super::tree::Packed;
use super::wire::{Call, printf_format};
use crate::failure::Failure;
use crate::op::tree::TreeOp;
use crate::op::{Content, Edit, Op, PathOp, Script, Work};

/// Larger content is streamed rather than put in the request.
pub(crate) const LARGEST_INLINE: usize = 128 << 10;

/// What an attempt's record and wrapper need to know.
#[derive(Default)]
pub(super) struct Wrapping<'a> {
    pub id: &'a str,
    pub timeout: Option<Duration>,
    pub marker: &'a str,
    pub deadman: &'a str,
    pub secret: bool,
}

impl<'a> Wrapping<'a> {
    pub fn of(attempt: &Attempt<'a>, marker: Option<&'a str>) -> Self {
        let Attempt { id, timeout, secret, deadman, .. } = *attempt;
        Self { id, timeout, marker: marker.unwrap_or_default(), deadman: deadman.unwrap_or_default(), secret }
    }

    fn call(&self, kind: &str) -> Call {
        let call = Call::changing("k_attempt").args([self.id, kind]).time(self.timeout);
        call.args([self.marker, self.deadman, if self.secret { "secret" } else { "" }])
    }

    pub fn tree_call(&self, TreeOp { change, folder, paths, .. }: &TreeOp, packed: &Packed) -> Call {
        let owner = paths.first().map_or("", |path| &path.owner);
        let call = self.call("path").args(["k_on_path", &turn_of(folder), "k_plant", change, folder, owner]);
        call.args([&packed.size.to_string(), &packed.sha256]).args(&packed.destinations)
    }
}

impl Session {
    /// `unchecked` lets a change replace whatever it finds, for one that runs long after it was planned.
    pub(super) async fn render(&self, op: &Op, wrapping: &Wrapping<'_>, unchecked: bool) -> Result<Call, Failure> {
        let call = wrapping.call(match &op.0 {
            Work::Reboot => "reboot",
            work if work.is_about_paths() => "path",
            _ => "command",
        });
        let state = &self.greeting().await?.state_folder;
        let run = format!("{state}/runs/{}", self.run_name());
        let script = match &op.0 {
            Work::Path(change) => return path_call(call, change, unchecked),
            Work::Restore { path, change, epoch, .. } => {
                return Ok(call.args(["k_on_path", &turn_of(path), "k_restore", change, path, &epoch.to_string()]));
            }
            Work::Uproot(tree) => {
                let call = call.args(["k_on_path", &turn_of(&tree.folder), "k_uproot", &tree.change, &tree.folder]);
                let changes = tree.changes().flat_map(|(path, change)| [change, path.into()]);
                return Ok(call.arg(tree.epoch.to_string()).args(changes));
            }
            Work::Script(script) => script.clone(),
            Work::Packages(packages) => packages.script(state, &run),
            Work::Service(service) => service.script(&format!("{run}/stopped-{}", key(&[&service.unit]))),
            Work::Reboot => Script::new(super::reboot::COMMAND),
            Work::Fetch { .. } | Work::Here(_) | Work::Tree(_) => {
                return Err(Failure::new(format!("a host can't {} by itself", op.describe())));
            }
        };
        let ok_codes: Vec<_> = op.ok_codes().iter().map(i32::to_string).collect();
        Ok(call.args([
            "k_command",
            &ok_codes.join(" "),
            script.user.as_deref().unwrap_or_default(),
            &script_text(&script)?,
        ]))
    }
}

/// The queue that a change of this path waits in. Paths share 65,536 of them, so that their files stay few.
pub(super) fn turn_of(path: &str) -> String {
    key(&[path])[..4].into()
}

pub(super) fn mode_of(op: &PathOp) -> String {
    op.mode.map(|mode| format!("{mode:04o}")).unwrap_or_default()
}

fn path_call(call: Call, op: &PathOp, unchecked: bool) -> Result<Call, Failure> {
    let (function, expected) = match op.edit {
        Edit::Write { .. } => ("k_file", op.before.expected()),
        Edit::Link { .. } => ("k_link", op.before.expected()),
        Edit::MakeFolder => ("k_directory", op.before.expected()),
        Edit::Permit => ("k_permit", op.before.expected_attributes()),
        Edit::Remove => ("k_remove", op.before.expected_attributes()),
    };
    let call = call.args(["k_on_path", &turn_of(&op.before.path)]);
    if let Edit::Write { content: Content::Bytes { bytes, .. }, .. } = &op.edit
        && op.before.is_kernel_setting()
    {
        return Ok(call.args(["k_setting", &op.change, &op.before.path, String::from_utf8_lossy(bytes).trim_end()]));
    }
    let call = call.args([function, &op.change, &op.before.path, if unchecked { "" } else { &expected }]);
    let mode = mode_of(op);
    Ok(match &op.edit {
        Edit::Write { content, validator } => {
            let validator = validator.as_ref().map(|text| script_text(&Script::new(text))).transpose()?;
            let call =
                call.args([&mode, &op.owner, content.sha256().unwrap_or_default(), &validator.unwrap_or_default()]);
            match content {
                Content::Bytes { bytes, .. } if bytes.len() <= LARGEST_INLINE => {
                    call.args(["k_inline", &printf_format(bytes), &bytes.len().to_string()])
                }
                Content::Bytes { bytes, .. } => call.args(["k_receive", &bytes.len().to_string()]),
                Content::Local { size, .. } => call.args(["k_receive", &size.to_string()]),
                Content::Download { script, .. } => call.args(["k_download", &script_text(&Script::new(script))?]),
            }
        }
        Edit::Link { target } => call.args([target, &op.owner]),
        Edit::MakeFolder | Edit::Permit => call.args([&mode, &op.owner]),
        Edit::Remove => call,
    })
}

/// The text that a new `sh` reads from its pipe. The braces and `eval` keep the script from reading the rest of it.
pub(super) fn script_text(script: &Script) -> Result<String, Failure> {
    let mut text = format!("{{\n{}", exports(&script.env)?);
    if let Some(folder) = &script.cwd {
        let folder = match folder.split_once('/').unwrap_or((folder, "")) {
            _ if folder.is_empty() => return Err(Failure::new("`cwd` is empty")),
            ("~", rest) => format!("~/{}", quote(rest)),
            ("", _) => quote(folder),
            _ => format!("./{}", quote(folder)),
        };
        text += &format!("cd {folder} || exit 126\n");
    }
    if let Some(input) = &script.stdin {
        text += &format!("printf -- {} 2>/dev/null | ", quote(&printf_format(input.as_bytes())));
    }
    text += &format!("eval {}\n}} </dev/null", quote(&script.text));
    if text.contains('\0') || script.user.as_ref().is_some_and(|user| user.contains('\0')) {
        return Err(Failure::new("a command, its environment, folder and user can't hold NUL"));
    }
    Ok(text)
}

pub(super) fn exports(env: &[(String, String)]) -> Result<String, Failure> {
    let export = |(name, value): &(String, String)| {
        let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        match is_name {
            true => Ok(format!("export {name}={}\n", quote(value))),
            false => Err(Failure::new(format!("{name:?} can't be the name of an environment variable"))),
        }
    };
    env.iter().map(export).collect()
}
