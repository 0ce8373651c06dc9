//! The mode in which a rehearsal looks at a step: a preview that samples each check once, and notes the paths named.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use async_trait::async_trait;
use kflow_lang::Check;
use kflow_lang::lower::{Act, Line};
use regex::Regex;

use super::interpret::{At, Mode};
use super::predict::Predict;
use super::run::{StepRun, Stop};
use crate::failure::Failure;

#[derive(Default)]
pub(in crate::exec) struct Observe {
    predict: Predict,
    pub checks: Vec<(String, bool)>,
    /// By host.
    pub paths: BTreeSet<(String, String)>,
}

impl AsMut<Predict> for Observe {
    fn as_mut(&mut self) -> &mut Predict {
        &mut self.predict
    }
}

#[async_trait]
impl Mode for Observe {
    async fn action(&mut self, step: &mut StepRun, at: At<'_>, act: &Act) -> Result<(), Stop> {
        self.predict.action(step, at, act).await
    }

    async fn check(&mut self, step: &mut StepRun, _: At<'_>, check: &Check) -> Result<(), Stop> {
        let holds = step.eval.test(&check.condition).await.is_ok_and(|tested| tested.holds);
        self.checks.push((step.eval.source(check.condition.span), holds));
        Ok(())
    }

    async fn confirm(&mut self, _: &mut StepRun, _: At<'_>, _: String) -> Result<(), Stop> {
        Ok(())
    }

    async fn way_back(&mut self, _: &mut StepRun, _: At<'_>) -> Result<(), Stop> {
        Ok(())
    }

    async fn begin_line(&mut self, step: &mut StepRun, line: &Line) -> Result<(), Failure> {
        static PATH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?:^|[\s='"<>])(/[\w.@+-]+(?:/[\w.@+-]+)+)"#).expect("valid"));
        if let Some(act) = line.as_act() {
            let args = step.eval.arguments(&act.call).await.unwrap_or_default();
            for (_, value) in args.iter().take(1).chain(args.get("cwd").map(|cwd| ("cwd", cwd))) {
                let text = value.as_command().map_or_else(|| value.to_string(), |command| command.display().into());
                let paths = PATH.captures_iter(&text).map(|found| (step.eval.target.clone(), found[1].to_owned()));
                let is_live = |path: &str| ["/dev/", "/proc/", "/sys/"].iter().any(|live| path.starts_with(live));
                self.paths.extend(paths.filter(|(_, path)| !is_live(path)));
            }
        }
        self.predict.begin_line(step, line).await
    }

    async fn failed(&mut self, step: &mut StepRun, line: &Line, failure: Failure) -> Result<(), Stop> {
        self.predict.failed(step, line, failure).await
    }

    fn retries(&self) -> bool {
        false
    }
}
