//! An evaluation on a thread of its own, which asks the step's task for each probe.
//!
//! Tokio's blocking threads won't do. They are few, and a probe that they wait for may need one too, as a login does.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use async_channel::{Receiver, Sender, bounded};
use kflow_lang::{Fault, Probe, Value};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub(super) struct Ask {
    pub host: Option<String>,
    pub probe: Probe,
    pub as_condition: bool,
}

type Answer = Result<Value, Fault>;

/// The thread's end of the exchange.
pub(super) struct Asker {
    asks: Sender<Ask>,
    answers: Receiver<Answer>,
}

impl Asker {
    pub fn ask(&self, ask: Ask) -> Answer {
        self.asks.send_blocking(ask).map_err(|_| Fault::Cancelled)?;
        self.answers.recv_blocking().map_err(|_| Fault::Cancelled)?
    }

    pub fn is_cancelled(&self) -> bool {
        self.asks.is_closed()
    }
}

/// The task's end. Dropping it cancels the evaluation.
pub(super) struct Apart<T> {
    asks: Receiver<Ask>,
    answers: Sender<Answer>,
    result: oneshot::Receiver<Option<T>>,
}

impl<T: Send + 'static> Apart<T> {
    pub fn start(job: impl FnOnce(Asker) -> T + Send + 'static) -> io::Result<Self> {
        let ((to_task, asks), (answers, from_task), (finish, result)) = (bounded(1), bounded(1), oneshot::channel());
        let asker = Asker { asks: to_task.clone(), answers: from_task };
        let runtime = Handle::current();
        std::thread::Builder::new().name("evaluation".into()).spawn(move || {
            // An embedder's function finds the runtime here as it does on the step's task.
            let _entered = runtime.enter();
            drop(finish.send(catch_unwind(AssertUnwindSafe(|| job(asker))).ok()));
            to_task.close();
        })?;
        Ok(Self { asks, answers, result })
    }

    /// Gives `None` once the evaluation has ended. A simulated run blocks for it, so that its clock stands still and its
    /// tasks take the same turns each time.
    pub async fn next_ask(&self, is_simulated: bool) -> Option<Ask> {
        if is_simulated { self.asks.recv_blocking() } else { self.asks.recv().await }.ok()
    }

    pub fn answer(&self, answer: Answer) {
        drop(self.answers.try_send(answer));
    }

    /// For after the last ask. It is `None` if the evaluation has panicked.
    pub fn result(mut self) -> Option<T> {
        self.result.try_recv().ok()?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_thread_is_freed_whenever_its_evaluation_is_dropped() {
        for takes_ask in [false, true].repeat(1000) {
            let (tell, told) = mpsc::channel();
            let ask = Ask { host: None, probe: Probe::Facts, as_condition: false };
            let apart = Apart::start(move |asker| tell.send(asker.ask(ask))).unwrap();
            if takes_ask {
                apart.next_ask(false).await.unwrap();
            }
            drop(apart);
            assert!(matches!(told.recv_timeout(Duration::from_secs(60)), Ok(Err(Fault::Cancelled))));
        }
    }
}
