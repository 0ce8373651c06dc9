//! All that checking leaves for the planner.

use std::collections::{BTreeSet, HashMap};

use crate::eval::code::Expr;
use crate::item::{GroupDoc, Item, Member, ParamSource, Task};
use crate::signature::{FunctionDoc, Param};
use crate::testing::{Fixture, Test};

/// What the planner needs of a checked recipe.
#[derive(Default)]
pub struct Declarations {
    pub doc: String,
    /// From `recipe "NAME"`.
    pub name: Option<String>,
    /// From `recipe "NAME", exclusive: false`.
    pub overlaps: bool,
    pub claims: Vec<String>,
    /// What `secret()` is given outright, in steps too.
    pub secret_literals: Vec<String>,
    /// The constants of the modules, then the recipe's own statements.
    pub items: Vec<Item>,
    pub tasks: Vec<Task>,
    pub first_own_task: usize,
    pub own_functions: Vec<FunctionDoc>,
    pub members: Vec<Member>,
    /// The tests of the file itself.
    pub tests: Vec<Test>,
    pub fixtures: Vec<Fixture>,
    /// The defaults of records' fields, by their numbers.
    pub field_defaults: HashMap<usize, Expr>,
    pub params: Vec<Param>,
    pub param_sources: Vec<ParamSource>,
    pub groups: Vec<GroupDoc>,
    /// The groups that `host` statements name. They exist even if none of those is reached.
    pub joined_groups: BTreeSet<String>,
    pub globals: usize,
    pub mentions_local: bool,
}
