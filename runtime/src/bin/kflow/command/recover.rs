//! `kflow resume`, `rollback` and `abandon`: the three ways out of a saved run.

use kflow::{Kflow, Resume, SavedRun, Verdict};

use crate::args::{CareArgs, DecisionArgs, PaceArgs, ResumeArgs, RollbackArgs, SavedRunArgs};
use crate::context::Context;
use crate::inputs::{self, Gathered, Need};
use crate::keyboard;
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
    care: CareArgs,
}

impl Recovery {
    pub fn resume(ResumeArgs { pace, decisions, saved }: ResumeArgs) -> Self {
        Self { occasion: Occasion::Run, saved, pace, decisions, care: CareArgs::default() }
    }

    pub fn rollback(RollbackArgs { until, jobs, decisions, saved, care }: RollbackArgs) -> Self {
        Self {
            occasion: Occasion::Rollback,
            saved,
            pace: PaceArgs { until, jobs, ..PaceArgs::default() },
            decisions,
            care,
        }
    }

    pub fn abandon(saved: SavedRunArgs) -> Self {
        Self {
            occasion: Occasion::Abandon,
            saved,
            pace: PaceArgs::default(),
            decisions: DecisionArgs::default(),
            care: CareArgs::default(),
        }
    }
}

pub fn recover(context: &Context, recovery: Recovery) -> Result<u8, Refusal> {
    let Recovery { occasion, saved: args, pace, decisions, care } = recovery;
    let saved = context.saved_run(args.id.as_deref())?;
    let saved_settings = Settings::of(&saved)?;
    let (saved, given) = inputs::given_again(context, saved, &args.secrets, args.inventory.as_deref())?;
    let new_values = inputs::new_values(&saved, &saved_settings, &given, occasion == Occasion::Run);
    let saved = saved.with_values(new_values);
    let need = if occasion == Occasion::Abandon { Need::Asked } else { Need::Required };
    Session::open(context, Mode::Log.or_json(args.json), async |session| {
        let Gathered { values: secrets, secret_files } = inputs::secrets_for(context, &saved, &given, need).await?;
        let mut settings = saved_settings.with(args.ssh, &pace, secret_files);
        let DecisionArgs { recipe, assume_done, rerun } = decisions;
        let resume = Resume { secrets, recipe, assume_done, rerun };
        let kflow = session.kflow(&settings.ssh, if care.dry_run { Occasion::RollbackPreview } else { occasion });
        let run = match occasion {
            Occasion::Rollback => {
                // The saved mode says how far a failure is undone, not how far this command goes.
                settings.rollback = None;
                let prepare = |run| {
                    settings.apply(if care.skip_temporary { kflow::Run::skip_temporary(run) } else { run }, &pace)
                };
                let asks = !care.yes && !args.json && keyboard::is_attended();
                if (care.dry_run || care.all_or_nothing || asks)
                    && let Some(code) = look_first(session, (&kflow, &saved, &resume), prepare, &care, asks).await?
                {
                    return Ok(code);
                }
                prepare(kflow.roll_back(&saved, resume)?)
            }
            Occasion::Abandon => settings.apply(kflow.abandon(&saved, resume)?, &pace),
            _ => settings.apply(kflow.resume(&saved, resume)?, &pace),
        };
        let ended = session.drive(run, &settings.secret_files).await?;
        Ok(session.close(&ended.outcome, occasion))
    })
}

/// Previews the rollback. Gives an exit code if that is the end of it.
async fn look_first(
    session: &Session,
    (kflow, saved, resume): (&Kflow, &SavedRun, &Resume),
    prepare: impl Fn(kflow::Run) -> kflow::Run,
    care: &CareArgs,
    asks: bool,
) -> Result<Option<u8>, Refusal> {
    let preview = prepare(kflow.preview_rollback(saved, resume.clone())?);
    let is_shown = care.dry_run || asks;
    let outcome =
        if is_shown { session.drive(preview, &[]).await?.outcome } else { session.drive_unseen(preview).await? };
    let in_the_way = outcome
        .preview
        .iter()
        .flat_map(|undo| undo.obstacles.iter().chain(&undo.doubts).map(|why| format!("{}: {why}", undo.id)));
    let in_the_way = in_the_way.collect::<Vec<_>>().join("\n");
    if care.all_or_nothing && outcome.verdict != Verdict::Paused && !in_the_way.is_empty() {
        return Err(Refusal::new(format!("the rollback could stop halfway, so nothing was touched\n{in_the_way}")));
    }
    if care.dry_run || outcome.verdict == Verdict::Paused {
        return Ok(Some(session.close(&outcome, Occasion::RollbackPreview)));
    }
    if asks {
        session.close(&outcome, Occasion::RollbackPreview);
        if !session.confirm(&format!("Roll back run {}?", outcome.run)).await {
            return Err(Refusal::new("nothing was rolled back"));
        }
    }
    Ok(None)
}
