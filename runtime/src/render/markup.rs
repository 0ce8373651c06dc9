//! Users' text inside SVG and HTML.

use super::terminal::printable;

/// One line of text, safe between tags and in a quoted attribute.
pub(super) fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
