//! The person, or program, who answers a run's questions.

use async_trait::async_trait;

/// Answers `confirm` lines. Without an operator, a `confirm` that is not approved pauses the run.
#[async_trait]
pub trait Operator: Send + Sync {
    /// `true` goes on; `false` pauses the run at this step. Questions come one at a time.
    async fn confirm(&self, step: &str, question: &str) -> bool;
}
