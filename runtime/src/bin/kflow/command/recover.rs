//! `kflow resume`, `rollback` and `abandon`: the three ways out of a saved run.

use kflow::Resume;

use crate::args::{DecisionArgs, PaceArgs, ResumeArgs, RollbackArgs, SavedRunArgs};
use crate::context::Context;
use crate::inputs::{self, Gathered, Need};
use crate::refusal::Refusal;
use crate::screen::Mode;
use crate::screen::summary::Occasion;
use crate::session::Session;
use crate::settings::Settings;

pub struct Recovery {
    occasion: Occasion,
    saved: SavedRunArgs,
    pace: PaceArgs,
    decisions: DecisionArgs,
}

impl Recovery {
    pub fn resume(ResumeArgs { pace, decisions, saved }: ResumeArgs) -> Self {
        Self { occasion: Occasion::Run, saved, pace, decisions }
    }

    pub fn rollback(RollbackArgs { until, jobs, decisions, saved }: RollbackArgs) -> Self {
        Self { occasion: Occasion::Rollback, saved, pace: PaceArgs { until, jobs, ..PaceArgs::default() }, decisions }
    }

    pub fn abandon(saved: SavedRunArgs) -> Self {
        Self { occasion: Occasion::Abandon, saved, pace: PaceArgs::default(), decisions: DecisionArgs::default() }
    }
}

pub fn recover(
    context: &Context,
    Recovery { occasion, saved: args, pace, decisions }: Recovery,
) -> Result<u8, Refusal> {
    let saved = context.saved_run(args.id.as_deref())?;
    let secret_params = saved.secret_params();
    if let Some((name, _)) = args.secrets.set.iter().find(|(name, _)| !secret_params.contains(name)) {
        return Err(Refusal::new(format!(
            "--set {name}: a run keeps the values that it started with; only its secrets are given again"
        )));
    }
    let need = if occasion == Occasion::Abandon { Need::Asked } else { Need::Required };
    Session::open(context, Mode::Log.or_json(args.json), async |session| {
        let Gathered { values: secrets, secret_files } =
            inputs::secrets_for(context, &saved, &args.secrets, need).await?;
        let settings = Settings::of(&saved)?.with(args.ssh, &pace, secret_files);
        let kflow = session.kflow(&settings.ssh, occasion);
        let DecisionArgs { recipe, assume_done, rerun } = decisions;
        let resume = Resume { secrets, recipe, assume_done, rerun };
        let run = match occasion {
            Occasion::Rollback => kflow.roll_back(&saved, resume),
            Occasion::Abandon => kflow.abandon(&saved, resume),
            _ => kflow.resume(&saved, resume),
        }?;
        let ended = session.drive(settings.apply(run, &pace), &settings.secret_files).await?;
        Ok(session.close(&ended.outcome, occasion))
    })
}
