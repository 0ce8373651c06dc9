//! All that is needed to get a root or login shell on a host.

use crate::transport::{SshOverrides, Target};

/// A transport's target, with the host's options that a transport has no say in or may not know.
#[derive(Clone, Default)]
pub(crate) struct Route {
    pub target: Target,
    pub ssh: SshOverrides,
    pub elevation: Elevation,
    /// For every command and probe.
    pub env: Vec<(String, String)>,
}

/// What makes the login root, if the host has `sudo: true`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Elevation {
    #[default]
    Sudo,
    Doas,
    Su,
}

impl Elevation {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Sudo, Self::Doas, Self::Su].into_iter().find(|way| way.program() == name)
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Sudo => "sudo",
            Self::Doas => "doas",
            Self::Su => "su",
        }
    }
}

impl From<Target> for Route {
    fn from(target: Target) -> Self {
        Self { target, ..Self::default() }
    }
}

impl std::ops::Deref for Route {
    type Target = Target;

    fn deref(&self) -> &Target {
        &self.target
    }
}
