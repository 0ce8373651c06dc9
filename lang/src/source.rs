//! Source files and places in them.

use serde::{Deserialize, Serialize};

/// A place in a recipe, as people count: lines and columns start at 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub source_line: String,
}
