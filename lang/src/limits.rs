//! The sizes past which a recipe is refused. Each is far above real use.

/// Bytes in one recipe, module or template.
pub const FILE_BYTES: usize = 4 << 20;
/// Modules in one recipe.
pub const MODULES: usize = 200;
/// Levels of blocks, brackets and chained operators in the text.
pub const NESTING: usize = 200;
/// Levels of lists and maps in a value. The journal's JSON reader stops at 128, and each of ours takes two.
pub const VALUE_DEPTH: usize = 50;
/// Functions calling functions, and tasks calling tasks.
pub const CALL_DEPTH: usize = 48;
/// Operations in one evaluation of one expression.
pub const OPERATIONS: u64 = 10_000_000;
/// Items in one list or map.
pub const ITEMS: usize = 1_000_000;
/// Bytes of text in one value.
pub const TEXT_BYTES: usize = 64 << 20;
/// Bytes that all values take together: the variables of one expression, what one step computes, or the graph's.
pub const HELD_BYTES: usize = 512 << 20;
/// Nodes in a plan, and statements expanded to make it.
pub const NODES: usize = 500_000;
/// Turns of the `for` loops of one step, all together.
pub const TURNS: usize = 1_000_000;
/// Errors and warnings shown at once.
pub const DIAGNOSTICS: usize = 100;

/// Runs a recursive pass on a stack that fits [`NESTING`], whatever the caller's thread has.
pub(crate) fn with_deep_stack<T>(pass: impl FnOnce() -> T) -> T {
    stacker::grow(32 << 20, pass)
}
