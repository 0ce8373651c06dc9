//! Rows of text in aligned columns. At a terminal, the widest columns wrap so that the table fits.

use console::Term;
use kflow::render::terminal::{Palette, Tone, padding, width};

const GUTTER: &str = "  ";
/// A column is not made narrower than this to fit the terminal.
const NARROWEST: usize = 16;

pub type Cell = (Tone, String);

pub fn plain(text: impl ToString) -> Cell {
    (Tone::Plain, text.to_string())
}

/// Without `headings` there is no heading row.
pub fn table(palette: Palette, headings: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> Vec<String> {
    let heading =
        (!headings.is_empty()).then(|| headings.iter().map(|text| (Tone::Faint, text.to_uppercase())).collect());
    let rows: Vec<Vec<Cell>> = heading.into_iter().chain(rows).collect();
    let room = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns).saturating_sub(4));
    let widths = widths(&rows, room);
    let mut lines = Vec::new();
    for row in &rows {
        let cells: Vec<Vec<String>> =
            row.iter().zip(&widths).map(|((_, text), &columns)| wrap(text, columns)).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let part = |(column, cell): (usize, &Vec<String>)| {
                let text = cell.get(line).map_or("", String::as_str);
                palette.paint(row[column].0, text) + padding(text, widths[column]).as_str()
            };
            lines.push(cells.iter().enumerate().map(part).collect::<Vec<_>>().join(GUTTER));
        }
    }
    lines
}

fn widths(rows: &[Vec<Cell>], room: Option<usize>) -> Vec<usize> {
    let widest = |column: usize, measure: fn(&str) -> Option<usize>| {
        rows.iter().filter_map(|row| measure(&row.get(column)?.1)).max().unwrap_or(0)
    };
    let columns = 0..rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths: Vec<usize> =
        columns.clone().map(|column| widest(column, |text| text.lines().map(width).max())).collect();
    let Some(room) = room else { return widths };
    let least: Vec<usize> =
        columns.map(|column| widest(column, |text| text.split_whitespace().map(width).max()).max(NARROWEST)).collect();
    let excess = (widths.iter().sum::<usize>() + GUTTER.len() * widths.len().saturating_sub(1)).saturating_sub(room);
    for _ in 0..excess {
        let Some(column) =
            (0..widths.len()).filter(|&column| widths[column] > least[column]).max_by_key(|&column| widths[column])
        else {
            break;
        };
        widths[column] -= 1;
    }
    widths
}

/// Breaks at spaces only, so that a name or a path can still be copied.
fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.lines() {
        let mut words = paragraph.split(' ');
        let mut line = words.next().unwrap_or_default().to_owned();
        for word in words {
            if width(&line) + 1 + width(word) > columns {
                lines.push(std::mem::take(&mut line));
            } else {
                line.push(' ');
            }
            line.push_str(word);
        }
        lines.push(line);
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_columns_with_spaces_give_way() {
        let rows = [vec![plain("a-long-name-that-can-not-be-broken"), plain("some words that go on for a while")]];
        assert_eq!(widths(&rows, Some(56)), [34, 20]);
        assert_eq!(wrap(&rows[0][1].1, 20), ["some words that go", "on for a while"]);
    }
}
