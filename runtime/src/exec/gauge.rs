//! The watches that are being sampled, as the gates see them.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(super) struct Watches {
    /// By the id of their stage.
    pub running: Mutex<HashMap<String, Running>>,
    /// In a rollback, failures are counted but fail nothing.
    pub lenient: AtomicBool,
}

pub(super) struct Running {
    pub gauges: Vec<Arc<Gauge>>,
    pub stop: CancellationToken,
    pub tasks: JoinSet<()>,
}

/// One check on one host, as a gate sees it.
pub(super) struct Gauge {
    pub name: String,
    pub sample_now: Notify,
    pub latest: watch::Sender<Latest>,
}

#[derive(Default)]
pub(super) struct Latest {
    /// When the latest passing sample began.
    pub passed: Option<Instant>,
    pub failure: String,
    pub tripped: bool,
}
