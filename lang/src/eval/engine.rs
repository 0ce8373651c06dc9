//! The one Rhai engine of a language: its packages and limits.

use std::time::Duration;

use rhai::packages::{self, Package};
use rhai::{Dynamic, Engine, OptimizationLevel};

use super::{growth, meter, natives, operators, probes};
use crate::language::Language;
use crate::shell::Command;
use crate::signature::FunctionDoc;
use crate::value::{CommandResult, HostName};
use crate::{limits, vocabulary};

/// How much stack an evaluation must have left to go on.
const STACK_RESERVE: usize = 192 << 10;

impl Language {
    /// A language with the built-in functions, and no actions or modules.
    pub fn new() -> Language {
        let describe = |(name, params, doc): (&str, &[&str], &str)| FunctionDoc {
            name: name.into(),
            params: params.iter().map(|&param| param.into()).collect(),
            doc: doc.into(),
        };
        Language::with(new_engine(), vocabulary::FUNCTIONS.map(describe).into())
    }
}

impl Default for Language {
    fn default() -> Language {
        Language::new()
    }
}

fn new_engine() -> Engine {
    // A raw engine has no string interner, whose lock would make parallel steps sleep.
    let mut engine = Engine::new_raw();
    // The core package is left out for its `sleep` and `exit`, and so are time, blobs and bit fields.
    packages::ArithmeticPackage::new().register_into_engine(&mut engine);
    packages::BasicStringPackage::new().register_into_engine(&mut engine);
    packages::BasicIteratorPackage::new().register_into_engine(&mut engine);
    packages::LogicPackage::new().register_into_engine(&mut engine);
    packages::BasicMathPackage::new().register_into_engine(&mut engine);
    packages::BasicArrayPackage::new().register_into_engine(&mut engine);
    packages::BasicMapPackage::new().register_into_engine(&mut engine);
    packages::MoreStringPackage::new().register_into_engine(&mut engine);
    engine.set_optimization_level(OptimizationLevel::None);
    engine.set_fail_on_invalid_map_property(true);
    engine.set_max_operations(limits::OPERATIONS);
    engine.set_max_call_levels(limits::CALL_DEPTH);
    // Our parser has limited the depth already. Calls multiply it, which only the stack itself can measure.
    engine.set_max_expr_depths(0, 0);
    engine
        .on_progress(|_| stacker::remaining_stack().is_some_and(|left| left < STACK_RESERVE).then_some(Dynamic::UNIT));
    engine.register_type_with_name::<Duration>("duration");
    engine.register_type_with_name::<HostName>("host");
    engine.register_type_with_name::<Command>("command");
    engine.register_type_with_name::<CommandResult>("result");
    growth::register(&mut engine);
    meter::register(&mut engine);
    natives::register(&mut engine);
    operators::register(&mut engine);
    probes::register(&mut engine);
    engine
}
