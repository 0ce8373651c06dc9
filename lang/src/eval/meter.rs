//! Keeps the variables of a script within the limits.
//!
//! Rhai's own limits measure a whole list at each `push`, which makes a loop quadratic, and only after the memory has
//! been taken. Here each new value is measured once, and all variables only when enough has been added to matter.

use rhai::{Dynamic, Engine, EvalContext, NativeCallContext as Call};

use super::context::{Context, Native, serve};
use crate::limits::HELD_BYTES;
use crate::size::{Excess, Size};

/// Less than this is not worth counting.
const SMALL: usize = 8 << 20;

#[derive(Default)]
pub struct Meter {
    /// The weight of the values that have been made since variables were last counted.
    added: usize,
    /// What the variables of each function that is under way weighed then, the outermost first.
    frames: Vec<(usize, usize)>,
}

impl Meter {
    fn count<'a>(&mut self, level: usize, variables: impl Iterator<Item = &'a Dynamic>) -> Result<(), Excess> {
        let deepest = self.frames.last().map_or(0, |(deepest, _)| *deepest);
        let held: usize = self.frames.iter().map(|(_, weight)| weight).sum();
        // A function gets copies of its arguments, which nothing else has measured.
        let may_have_copied = held > SMALL && level > deepest;
        if self.added <= held.clamp(SMALL, HELD_BYTES / 8) && !may_have_copied {
            return Ok(());
        }
        let weight = variables.map(|value| Size::of_dynamic(value).map(Size::weight)).sum::<Result<usize, _>>()?;
        self.frames.retain(|(outer, _)| *outer < level);
        self.frames.push((level, weight));
        if self.frames.iter().map(|(_, weight)| weight).sum::<usize>() > HELD_BYTES {
            return Err(Excess::Total);
        }
        self.added = 0;
        Ok(())
    }
}

fn before_variable(_: &str, _: usize, script: EvalContext) -> Native<Option<Dynamic>> {
    let Some(context) = script.tag().read_lock::<Context>() else { return Ok(None) };
    context.go_on()?;
    let variables = script.scope().iter_raw().map(|(_, _, value)| value);
    context.state().meter.count(script.call_level(), variables)?;
    Ok(None)
}

pub fn register(engine: &mut Engine) {
    #[expect(deprecated, reason = "Rhai marks what it may change, and its version is exact here")]
    engine.on_var(before_variable);
    engine.register_fn("kf_keep", |call: Call, value: Dynamic| -> Native {
        let weight = Size::of_dynamic(&value)?.weight();
        serve(&call, |context| {
            context.state().meter.added += weight;
            Ok(value)
        })
    });
    engine.register_fn("kf_closure", |closure: Dynamic| -> Native {
        // What it captures may be large, since each variable has been measured by itself.
        match Size::of_closure(&closure) {
            Err(Excess::Closures) => Err(Excess::Closures.into()),
            _ => Ok(closure),
        }
    });
}
