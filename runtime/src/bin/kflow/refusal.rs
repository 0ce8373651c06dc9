//! Why a command did nothing. It ends with exit code 2.

use kflow::render::terminal::Tone;
use kflow::{Diagnostics, Next};
use serde_json::json;

use crate::context::Context;
use crate::output;
use crate::screen::summary;
use crate::settings::Settings;

pub const EXIT_CODE: u8 = 2;

pub enum Refusal {
    Recipe(Diagnostics),
    Other(String),
    /// An earlier run is in the way, and these commands deal with it.
    Unfinished {
        message: String,
        run: String,
        next: Vec<Next>,
    },
}

impl Refusal {
    pub fn new(message: impl ToString) -> Self {
        Self::Other(message.to_string())
    }

    pub fn message(&self) -> String {
        match self {
            Self::Recipe(diagnostics) => diagnostics.to_string(),
            Self::Other(message) | Self::Unfinished { message, .. } => message.clone(),
        }
    }

    /// Explains it on stderr, and as an event on stdout if `json`. Gives the exit code.
    pub fn report(self, context: &Context, json: bool) -> u8 {
        let palette = context.stderr;
        let mut event = json!({ "event": "refused", "message": self.message() });
        if let Self::Recipe(diagnostics) = &self {
            output::diagnose(context, diagnostics);
            event["diagnostics"] = json!(diagnostics.iter().collect::<Vec<_>>());
        } else {
            let text = palette.lines(Tone::Plain, &self.message()).join("\n       ");
            output::eprint(&format!("{}: {text}\n", palette.paint(Tone::Bad, "error")));
        }
        if let Self::Unfinished { run, mut next, .. } = self {
            let settings = context.saved_run(Some(&run)).and_then(|saved| Settings::of(&saved));
            context.complete(&mut next, &settings.unwrap_or_default().secret_files);
            output::eprint(&output::joined(summary::next_commands(palette, &next)));
            event["next"] = json!(next);
        }
        if json {
            // The refusal is on stderr already, and is the more useful of the two errors.
            let _ = output::print(output::json_line(&event));
        }
        EXIT_CODE
    }
}

impl From<Diagnostics> for Refusal {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::Recipe(diagnostics)
    }
}

impl From<kflow::Error> for Refusal {
    fn from(error: kflow::Error) -> Self {
        let message = error.to_string();
        match error {
            kflow::Error::Recipe(diagnostics) => Self::Recipe(diagnostics),
            kflow::Error::Unfinished { run, next } => Self::Unfinished { message, run, next },
            _ => Self::new(message),
        }
    }
}
