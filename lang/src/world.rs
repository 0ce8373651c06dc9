//! What an expression may ask of the runtime while it is evaluated.

use std::fmt;

use crate::shell::Command;
use crate::source::Span;
use crate::value::Value;

/// The hosts and finished steps, as an expression sees them. Its methods may block.
pub trait World: Send + Sync {
    /// Reads from a host. `None` is the current target: the step's host, or its `via`.
    fn probe(&self, host: Option<&str>, probe: Probe) -> Result<Value, Fault>;
    /// Whether a command that stands as a condition exits 0 on the current target.
    fn holds(&self, command: &Command) -> Result<bool, Fault>;
    /// An output of the finished node with this id.
    fn output(&self, node: &str, name: &str) -> Result<Value, Fault>;
    /// Says that `text` must never be shown or stored.
    fn secret(&self, text: &str);
    /// The password in a file on this machine, which is made if it is missing.
    fn lasting_password(&self, _path: &str, _length: usize) -> Result<String, Fault> {
        Err(Fault::Unknown("`lasting_password` is only known once a step runs".into()))
    }

    /// Is asked all through a script, which ends with [`Fault::Cancelled`] once this is true. It must be quick.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// A question to a host, trusted to change nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    Sh { command: Command, stdin: Option<String>, env: Vec<(String, String)> },
    Facts,
    Read(String),
    Exists(String),
    Sha256(String),
}

/// Why an evaluation gave no value. A fault from the [`World`] can't be caught by the expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Failed(String),
    /// A dry run can't tell, for this reason.
    Unknown(String),
    Cancelled,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::Failed(why) | Fault::Unknown(why) => out.write_str(why),
            Fault::Cancelled => out.write_str("cancelled"),
        }
    }
}

/// A fault, and the part of the recipe that met it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault}")]
pub struct EvalError {
    pub fault: Fault,
    pub span: Span,
}
