//! Samples a stage's watches, on their own tasks and channels, and holds work back until they pass.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kflow_lang::{Plan, Section, WatchCheck};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::evaluate::Evaluator;
use super::gauge::{Gauge, Running, Watches};
use super::schedule::enclosing;
use crate::event::Event;
use crate::failure::{Failure, FailureKind};
use crate::journal::record::Record;
use crate::outcome::WatchReport;
use crate::sync::locked;

const DEFAULT_EVERY: Duration = Duration::from_secs(1);
/// A sample that takes longer than this, and longer than `every:`, has failed.
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the watches get to pass again after a batch is undone.
const RECOVERY: Duration = Duration::from_secs(60);

impl Watches {
    /// Begins to sample a stage's watches, unless that has begun.
    pub async fn start(&self, context: &Arc<Context>, plan: &Plan, section: usize) -> Result<(), Failure> {
        let section = &plan.sections()[section];
        if section.watches.is_empty() || locked(&self.running).contains_key(&section.id) {
            return Ok(());
        }
        let mut running = Running { gauges: Vec::new(), stop: context.over.child_token(), tasks: JoinSet::new() };
        for watch in &section.watches {
            for (number, check) in watch.checks.iter().enumerate() {
                let id = if watch.checks.len() > 1 { format!("{}#{}", watch.id, number + 1) } else { watch.id.clone() };
                let is_left = |host: &&String| !context.journal.state().dropped.contains_key(*host);
                let left: Vec<_> = watch.hosts.iter().filter(is_left).collect();
                // A watch with no host left must not pass for want of samples.
                for host in if left.is_empty() { watch.hosts.iter().collect() } else { left } {
                    let sampler = Sampler::new(Evaluator::new(context, plan, &id, &watch.env, host), check).await?;
                    running.gauges.push(sampler.gauge.clone());
                    running.tasks.spawn(sampler.run(running.stop.clone()));
                }
            }
        }
        locked(&self.running).insert(section.id.clone(), running);
        Ok(())
    }

    pub async fn stop(&self, section: &str) {
        let running = locked(&self.running).remove(section);
        if let Some(running) = running {
            running.stop.cancel();
            running.tasks.join_all().await;
        }
    }

    pub async fn stop_all(&self) {
        let sections: Vec<_> = locked(&self.running).keys().cloned().collect();
        for section in sections {
            self.stop(&section).await;
        }
    }

    pub fn stop_tripping(&self) {
        self.lenient.store(true, Ordering::Relaxed);
    }

    /// A batch, and a stage whose end is a checkpoint, answer to every watch around them; other stages to their own.
    fn gauges(&self, plan: &Plan, section: usize) -> Vec<Arc<Gauge>> {
        let Section { batch, checkpoint, .. } = &plan.sections()[section];
        let depth = if batch.is_some() || *checkpoint { usize::MAX } else { 1 };
        let running = locked(&self.running);
        let around =
            enclosing(plan, Some(section)).take(depth).filter_map(|section| running.get(&plan.sections()[section].id));
        around.flat_map(|running| running.gauges.iter().cloned()).collect()
    }

    /// Waits for a passing sample, begun from now on, of each watch. False if one has failed too often instead.
    pub async fn gate(&self, context: &Context, plan: &Plan, section: usize) -> bool {
        let (gauges, since) = (self.gauges(plan, section), Instant::now());
        gauges.iter().for_each(|gauge| gauge.sample_now.notify_one());
        for gauge in gauges {
            let mut latest = gauge.latest.subscribe();
            let settled = async {
                latest
                    .wait_for(|latest| latest.tripped || latest.passed >= Some(since))
                    .await
                    .is_ok_and(|latest| !latest.tripped)
            };
            let settled =
                context.waiting(&plan.sections()[section].id, || format!("the watch {}", gauge.name), settled);
            if context.halt.run_until_cancelled(settled).await != Some(true) {
                return false;
            }
        }
        true
    }

    /// The gate between two batches of a rollback.
    pub async fn recover(&self, context: &Context, plan: &Plan, section: usize) -> Result<(), Failure> {
        let (gauges, since) = (self.gauges(plan, section), Instant::now());
        gauges.iter().for_each(|gauge| gauge.sample_now.notify_one());
        for gauge in gauges {
            let mut latest = gauge.latest.subscribe();
            let passed = async { latest.wait_for(|latest| latest.passed >= Some(since)).await.is_ok() };
            let passed =
                timeout(RECOVERY.saturating_sub(since.elapsed()), context.stopping().run_until_cancelled(passed));
            if context.waiting(&plan.sections()[section].id, || format!("the watch {}", gauge.name), passed).await
                != Ok(Some(true))
            {
                let why = format!("the watch {} did not pass again after a batch was undone", gauge.name);
                return Err(Failure::new(why).with_hint(format!("its last failure: {}", gauge.latest.borrow().failure)));
            }
        }
        Ok(())
    }
}

struct Sampler {
    eval: Evaluator,
    check: WatchCheck,
    every: Duration,
    tolerate: u64,
    gauge: Arc<Gauge>,
    report: WatchReport,
    has_passed: bool,
}

impl Sampler {
    async fn new(mut eval: Evaluator, check: &WatchCheck) -> Result<Self, Failure> {
        let every = eval.interval(check.every.as_ref()).await?.unwrap_or(DEFAULT_EVERY);
        let tolerate = eval.count(check.tolerate.as_ref()).await?.unwrap_or(0);
        (eval.watching, eval.timeout) = (true, every.max(SAMPLE_TIMEOUT));
        let (id, host) = (eval.id.clone(), eval.target.clone());
        let gauge = Arc::new(Gauge {
            name: format!("{id} on {host}"),
            sample_now: Notify::new(),
            latest: watch::Sender::default(),
        });
        // Failures add up over a run's sittings, so that a resume can't clear them.
        let earlier = eval.context.journal.state().watches.get(&(id.clone(), host.clone())).cloned();
        let report = earlier.unwrap_or(WatchReport { id, host, ..WatchReport::default() });
        Ok(Self {
            eval,
            check: check.clone(),
            every,
            tolerate,
            gauge,
            has_passed: report.samples > report.failures,
            report,
        })
    }

    async fn run(mut self, stop: CancellationToken) {
        let context = self.eval.context.clone();
        let mut last_pass = None;
        let sampling = async {
            // The first connection is not part of any sample's time.
            drop(context.connect(&self.eval.id, &self.eval.target).await);
            loop {
                let begun = Instant::now();
                let sample = self.sample().await;
                self.report.samples += 1;
                self.note_gap(last_pass);
                match sample {
                    Ok(()) => {
                        (last_pass, self.has_passed) = (Some(Instant::now()), true);
                        self.gauge.latest.send_modify(|latest| latest.passed = Some(begun));
                    }
                    Err(failure) => self.count_failure(&context, failure).await,
                }
                // Only a watch that passes is hurried, or gates would use up what `tolerate:` allows.
                let passing = self.gauge.latest.borrow().passed == Some(begun);
                tokio::select! {
                    () = sleep_until(begun + self.every) => {}
                    () = self.gauge.sample_now.notified(), if passing => {}
                }
            }
        };
        stop.run_until_cancelled::<_>(sampling).await;
        context.journal.record(Record::Sampled(self.report));
    }

    async fn sample(&mut self) -> Result<(), Failure> {
        let limit = self.eval.timeout + Duration::from_secs(2);
        let late = |_| Failure::of(FailureKind::Timeout, "the sample got no answer in time");
        timeout(limit, self.eval.insist(&self.check.condition, true)).await.map_err(late)?
    }

    fn note_gap(&mut self, last_pass: Option<Instant>) {
        let gap = last_pass.map_or(0, |last_pass| last_pass.elapsed().as_millis() as u64);
        self.report.longest_gap_ms = self.report.longest_gap_ms.max(gap);
    }

    async fn count_failure(&mut self, context: &Context, failure: Failure) {
        let failure = self.eval.explain(failure, self.check.message.as_ref()).await;
        self.report.failures += 1;
        context.journal.record(Record::Sampled(self.report.clone()));
        let (id, host) = (self.report.id.clone(), self.report.host.clone());
        context.emit(Event::WatchFailed { id, host, reason: failure.message.clone() });
        let trips = self.report.failures > self.tolerate && !context.watches.lenient.load(Ordering::Relaxed);
        if trips && !self.gauge.latest.borrow().tripped {
            let message =
                format!("failed samples: {}, tolerated: {}; the last: {failure}", self.report.failures, self.tolerate);
            let hint = (!self.has_passed).then(|| {
                "a watch must pass before its stage starts; install or repair what it watches in an earlier stage"
                    .into()
            });
            let tripped = Failure { kind: FailureKind::Other, message, hint, ..failure.clone() };
            context
                .problem(&format!("{}@{}", self.report.id, self.report.host), self.eval.at(self.check.span, tripped));
        }
        self.gauge
            .latest
            .send_modify(|latest| (latest.failure, latest.tripped) = (failure.message, latest.tripped || trips));
    }
}
