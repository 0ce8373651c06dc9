//! Finds the lines of a step again in a corrected recipe.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use super::{Line, LineId, Routine, flatten};

/// For each line of the corrected step that was there before, the identity that it had.
pub type Matching = HashMap<LineId, LineId>;

/// A line is found by its identity, or else by its tokens. A rollback block whose text was corrected is found by its
/// place, if no other block could be meant. A line that is not found is not in the result.
pub fn match_lines(old: &Arc<Routine>, new: &Arc<Routine>) -> Matching {
    let (old, new) = (old.with_definitions(), new.with_definitions());
    let (old_lines, new_lines) = (all_lines(&old), all_lines(&new));
    let mut matching = Matching::new();
    pair(&mut matching, keyed(&old_lines, |line| line.id), keyed(&new_lines, |line| line.id));
    pair(&mut matching, keyed(&old_lines, |line| line.tokens), keyed(&new_lines, |line| line.tokens));
    for from_below in [false, true] {
        let unchanged: HashMap<_, _> = matching.values().map(|&id| (id, id)).collect();
        let (old, new) = (places(&old, &unchanged, from_below), places(&new, &matching, from_below));
        pair(&mut matching, old, new);
    }
    // The lines of a corrected block, which may have been run in part.
    let blocks: HashMap<_, _> = old_lines.iter().filter_map(|line| Some((line.id, line.as_block()?))).collect();
    for (line, block) in new_lines.iter().filter_map(|line| Some((line, line.as_block()?))) {
        if let Some(old) = matching.get(&line.id).and_then(|old| blocks.get(old)) {
            let inside = |lines| keyed(&flatten(lines), |line| line.tokens);
            pair(&mut matching, inside(&old.lines), inside(&block.lines));
        }
    }
    matching
}

fn all_lines<'a>(routines: &[&'a Arc<Routine>]) -> Vec<&'a Line> {
    routines.iter().flat_map(|routine| routine.all_lines()).collect()
}

fn keyed<K>(lines: &[&Line], key: impl Fn(&Line) -> K) -> Vec<(K, LineId)> {
    lines.iter().map(|line| (key(line), line.id)).collect()
}

/// Pairs the lines that are still single and share a key, where both sides have as many of them.
fn pair<K: Hash + Eq>(matching: &mut Matching, old: Vec<(K, LineId)>, new: Vec<(K, LineId)>) {
    let taken: std::collections::HashSet<_> = matching.values().copied().collect();
    let mut groups = HashMap::<K, (Vec<_>, Vec<_>)>::new();
    for (key, id) in old.into_iter().filter(|(_, id)| !taken.contains(id)) {
        groups.entry(key).or_default().0.push(id);
    }
    for (key, id) in new.into_iter().filter(|(_, id)| !matching.contains_key(id)) {
        groups.entry(key).or_default().1.push(id);
    }
    for (old, new) in groups.into_values().filter(|(old, new)| old.len() == new.len()) {
        matching.extend(new.into_iter().zip(old));
    }
}

/// A list of lines: a routine's, or a branch of a line that both sides have.
type List = (usize, Option<(LineId, usize)>);

/// Each rollback block by its list, and by the nearest line above or below it that both sides have.
fn places(routines: &[&Arc<Routine>], known: &Matching, from_below: bool) -> Vec<((List, Option<LineId>), LineId)> {
    let mut pending: Vec<(List, &[Line])> =
        routines.iter().enumerate().map(|(number, routine)| ((number, None), &routine.lines[..])).collect();
    let mut found = Vec::new();
    while let Some((list, lines)) = pending.pop() {
        let (mut neighbour, mut lines) = (None, lines.iter().collect::<Vec<_>>());
        if from_below {
            lines.reverse();
        }
        for line in lines {
            let Some(&id) = known.get(&line.id) else {
                found.extend(line.as_block().map(|_| ((list, neighbour), line.id)));
                continue;
            };
            neighbour = Some(id);
            pending.extend(line.branches().into_iter().enumerate().map(|(arm, lines)| ((0, Some((id, arm))), lines)));
        }
    }
    found
}
