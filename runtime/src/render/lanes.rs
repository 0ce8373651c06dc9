//! Draws the order among a stage's members as lanes down the left margin, as a commit log does.

/// More lanes than this are harder to follow than the words "after x".
const MOST_LANES: usize = 6;

/// The margin beside one member.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Margin {
    /// Rows that fork or merge lanes above the member.
    pub above: Vec<String>,
    /// The lanes to the left and right of the member's symbol. With the symbol they are as wide as `below`.
    pub left: String,
    pub right: String,
    /// The lanes beside each further line of the member.
    pub below: String,
}

/// The margins of `members` items, and the rows that close the last lanes. None if it would take too many lanes.
pub(super) fn draw(members: usize, edges: &[(usize, usize)]) -> Option<(Vec<Margin>, Vec<String>)> {
    // Members without a successor run to the stage's end, and those without a predecessor hang from its start,
    // so that two symbols above each other are always connected.
    let end = members;
    let mut successors = vec![Vec::new(); members];
    let mut is_first = vec![true; members];
    for &(from, to) in edges {
        successors[from].push(to);
        is_first[to] = false;
    }
    let mut lanes = Lanes(vec![None]);
    let firsts: Vec<usize> = (0..members).filter(|&member| is_first[member]).collect();
    let mut rows: Vec<String> = lanes.fork(0, &firsts)?.into_iter().collect();
    let mut margins = Vec::with_capacity(members);
    for (member, successors) in successors.iter().enumerate() {
        let (column, merge) = lanes.merge(member);
        rows.extend(merge);
        let above = std::mem::take(&mut rows);
        let cells: Vec<&str> = lanes.0.iter().map(|lane| if lane.is_some() { "│ " } else { "  " }).collect();
        margins.push(Margin {
            above,
            left: cells[..column].concat(),
            right: format!(" {}", cells[column + 1..].concat()),
            below: cells.concat(),
        });
        rows.extend(lanes.fork(column, if successors.is_empty() { std::slice::from_ref(&end) } else { successors })?);
    }
    rows.extend(lanes.merge(end).1);
    Some((margins, rows))
}

/// The member that each lane leads to.
struct Lanes(Vec<Option<usize>>);

impl Lanes {
    /// Sends the lane in `column` to the first target, and new lanes to the others.
    fn fork(&mut self, column: usize, targets: &[usize]) -> Option<Option<String>> {
        self.0[column] = targets.first().copied();
        let mut opened = Vec::new();
        for &target in targets.iter().skip(1) {
            let free = (column + 1..self.0.len()).find(|&lane| self.0[lane].is_none()).unwrap_or(self.0.len());
            if free >= MOST_LANES {
                return None;
            }
            self.0.resize(self.0.len().max(free + 1), None);
            self.0[free] = Some(target);
            opened.push(free);
        }
        Some(self.row(column, &opened, '┬', '╮'))
    }

    /// Joins every lane that leads to `member` into the leftmost of them.
    fn merge(&mut self, member: usize) -> (usize, Option<String>) {
        let arriving: Vec<usize> = (0..self.0.len()).filter(|&lane| self.0[lane] == Some(member)).collect();
        let Some((&column, others)) = arriving.split_first() else { return (0, None) };
        let row = self.row(column, others, '┴', '╯');
        for &lane in others {
            self.0[lane] = None;
        }
        while self.0.last() == Some(&None) {
            self.0.pop();
        }
        (column, row)
    }

    /// A row that ties `column` to the lanes in `tied`, which lie to its right.
    fn row(&self, column: usize, tied: &[usize], middle: char, corner: char) -> Option<String> {
        let &last = tied.last()?;
        let mut row = String::new();
        for (lane, target) in self.0.iter().enumerate() {
            let crossed = (column..last).contains(&lane);
            row.push(match target {
                _ if lane == column => '├',
                _ if lane == last => corner,
                _ if tied.contains(&lane) => middle,
                Some(_) => '│',
                None if crossed => '─',
                None => ' ',
            });
            row.push(if crossed { '─' } else { ' ' });
        }
        Some(row.trim_end().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diamond_forks_and_merges() {
        let (margins, closing) = draw(4, &[(0, 1), (0, 2), (1, 3), (2, 3)]).unwrap();
        let rows = margins
            .into_iter()
            .flat_map(|margin| margin.above.into_iter().chain([format!("{}*{}", margin.left, margin.right)]));
        assert_eq!(rows.chain(closing).collect::<Vec<_>>(), ["* ", "├─╮", "* │ ", "│ * ", "├─╯", "* "]);
    }

    #[test]
    fn too_many_lanes_are_refused() {
        assert_eq!(draw(MOST_LANES + 1, &[]), None);
    }
}
