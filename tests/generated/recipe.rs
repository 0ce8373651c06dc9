//! Makes up recipes that kflow has no reason to refuse, and works out on the model what each would do.

use super::disk::{AREAS, Disk, POOL};

const PATHS: [&str; 16] =
    ["f", "./f", "hard", "g", "soft", "d", "d/x", "d/e/x", "t", "t/x", "t/./y", "n", "n/x", "ln/x", "ln", "new"];

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |value: u64, (shift, factor): (u32, u64)| (value ^ (value >> shift)).wrapping_mul(factor);
        let mixed = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)].into_iter().fold(self.0, mix);
        (mixed % bound as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// In a name, `#0` and `#1` stand for the variables of the loops around the line.
enum Line {
    File(String, String, Option<u32>),
    Append(String, String),
    Dir(String, Option<u32>),
    Link(String, &'static str),
    Remove(String),
    /// Makes this folder, which fails if it is done twice.
    Command(String),
    /// Removes the folders whose names start with these.
    Block(Vec<String>),
    /// Fails while this file exists.
    Trap(String),
    If(bool, Vec<Line>, Vec<Line>),
    For(Vec<Line>),
}

#[derive(Clone, Copy, PartialEq)]
enum Blocks {
    Before,
    After,
    Missing,
}

struct Step {
    lines: Vec<Line>,
    blocks: Blocks,
}

/// Steps one after the other, or side by side.
struct Part {
    steps: Vec<Step>,
    is_parallel: bool,
    is_stage: bool,
}

pub struct Recipe {
    parts: Vec<Part>,
    /// Before each part, and after the last.
    disks: Vec<Disk>,
    /// Each trap that is reached, with its part.
    traps: Vec<(String, usize)>,
    changes: usize,
}

struct Author<'a> {
    dice: &'a mut Dice,
    names: usize,
    area: usize,
    blocks: Blocks,
}

impl Author<'_> {
    fn name(&mut self, letter: char, loops: usize) -> String {
        self.names += 1;
        (0..loops).fold(format!("{letter}{}-", self.names), |name, depth| format!("{name}#{depth}-"))
    }

    fn lines(&mut self, depth: usize, loops: usize) -> Vec<Line> {
        (0..1 + self.dice.below(if depth == 0 { 4 } else { 2 })).flat_map(|_| self.piece(depth, loops)).collect()
    }

    /// Lines of the kind that kflow sends together with those of the next steps.
    fn writes(&mut self) -> Vec<Line> {
        let (count, folder) = (1 + self.dice.below(3), format!("w/a{}", self.area));
        let edited = format!("{folder}/{}", self.dice.pick(&PATHS));
        match self.dice.below(4) {
            0 => (0..=count).map(|_| Line::Append(edited.clone(), self.name('l', 0))).collect(),
            1 => (0..=count)
                .map(|_| Line::File(format!("{folder}/n/{}", self.name('n', 0)), "new".into(), None))
                .collect(),
            _ => (0..count).flat_map(|_| self.piece_below(5, 0, 0)).collect(),
        }
    }

    fn piece(&mut self, depth: usize, loops: usize) -> Vec<Line> {
        self.piece_below(if depth < 2 { 15 } else { 12 }, depth, loops)
    }

    fn piece_below(&mut self, kinds: usize, depth: usize, loops: usize) -> Vec<Line> {
        let path = format!("w/a{}/{}", self.area, self.dice.pick(&PATHS));
        let mode = self.dice.pick(&[None, None, Some(0o700), Some(0o750)]);
        vec![match self.dice.below(kinds) {
            0 | 1 => Line::File(path, self.name('f', loops), mode),
            2 => Line::Append(path, self.name('l', loops)),
            3 => Line::Append(self.dice.pick(&[POOL, "w/./pool"]).into(), self.name('p', loops)),
            4 => Line::Dir(path, mode),
            5 => Line::Link(path, self.dice.pick(&["f", "d", "n"])),
            6 | 7 => Line::Remove(path),
            8 => Line::Trap(self.name('x', loops)),
            9..=11 => return self.commands(loops),
            12 | 13 => Line::If(!self.dice.one_in(3), self.lines(depth + 1, loops), self.lines(2, loops)),
            _ => Line::For(self.lines(depth + 1, loops + 1)),
        }]
    }

    /// One or two commands, bare or nested, with one block for them.
    fn commands(&mut self, loops: usize) -> Vec<Line> {
        let (mut lines, mut made) = (Vec::new(), Vec::new());
        for _ in 0..1 + self.dice.below(2) {
            let name = format!("w/m/{}", self.name('c', loops));
            lines.push(match self.dice.below(5) {
                0 => Line::If(!self.dice.one_in(4), vec![Line::Command(name.clone())], Vec::new()),
                1 => Line::For(vec![Line::Command(format!("{name}#{loops}-"))]),
                _ => Line::Command(name.clone()),
            });
            made.push(name);
            if self.dice.one_in(3) {
                lines.push(Line::Trap(self.name('x', loops)));
            }
        }
        match self.blocks {
            Blocks::Before => lines.insert(0, Line::Block(made)),
            Blocks::After => lines.push(Line::Block(made)),
            Blocks::Missing => {}
        }
        lines
    }
}

fn fill(name: &str, variable: impl Fn(usize) -> String) -> String {
    (0..4).fold(name.into(), |name: String, depth| name.replace(&format!("#{depth}"), &variable(depth)))
}

/// Carries the lines out on the model, and notes the traps on the way.
fn play(lines: &[Line], turns: &[usize], disk: &mut Disk, traps: &mut Vec<String>) -> Option<usize> {
    let named = |name: &str| fill(name, |depth| turns.get(depth).unwrap_or(&0).to_string());
    let mut changes = 0;
    for line in lines {
        changes += 1;
        match line {
            Line::File(path, text, mode) => disk.file(path, &format!("{}\n", named(text)), *mode)?,
            Line::Append(path, text) => disk.line(path, &named(text))?,
            Line::Dir(path, mode) => disk.dir(path, *mode)?,
            Line::Link(path, target) => disk.link(path, target)?,
            Line::Remove(path) => disk.remove(path)?,
            Line::Command(name) => disk.dir(&named(name), None)?,
            Line::Block(_) => {}
            Line::Trap(name) => traps.push(named(name)),
            Line::If(holds, then, otherwise) => {
                changes += play(if *holds { then } else { otherwise }, turns, disk, traps)?
            }
            Line::For(body) => {
                for turn in 0..2 {
                    changes += play(body, &[turns, &[turn]].concat(), disk, traps)?;
                }
            }
        }
    }
    Some(changes)
}

/// Written tightly, so that the formatter has something to change in each line.
fn write(lines: &[Line], loops: usize) -> String {
    let named = |name: &str| fill(name, |depth| format!("{{{{i{depth}}}}}"));
    let with = |mode: &Option<u32>| mode.map(|mode| format!(",mode:\"{mode:04o}\"")).unwrap_or_default();
    let one = |line: &Line| match line {
        Line::File(path, text, mode) => format!("file \"{path}\",content:\"{}\\n\"{}", named(text), with(mode)),
        Line::Append(path, text) => format!("line \"$ROOT/{path}\",\"{}\"", named(text)),
        Line::Dir(path, mode) => format!("dir  \"{path}\"{}", with(mode)),
        Line::Link(path, target) => format!("link \"{path}\",to:\"{target}\""),
        Line::Remove(path) => format!("remove  \"{path}\""),
        Line::Command(name) => format!("run `mkdir {}`,env:#{{A:\"1\"}}", named(name)),
        Line::Block(names) => format!("rollback{{run `rm -rf {}*`}}", named(&names.join("* "))),
        Line::Trap(name) => format!("check !exists( \"{}\" )", named(name)),
        Line::If(holds, then, otherwise) => {
            format!("if (1==1)=={holds} {{\n{}}} else {{\n{}}}", write(then, loops), write(otherwise, loops))
        }
        Line::For(body) => format!("for i{loops} in [0,1] {{\n{}}}", write(body, loops + 1)),
    };
    lines.iter().map(|line| one(line) + "\n").collect()
}

impl Recipe {
    pub fn generate(dice: &mut Dice, start: Disk) -> Self {
        let mut recipe = Self { parts: Vec::new(), disks: vec![start], traps: Vec::new(), changes: 0 };
        let mut author = Author { dice, names: 0, area: 0, blocks: Blocks::Missing };
        for number in 0..1 + author.dice.below(2) {
            let (mut disk, is_parallel, mut steps) = (recipe.end().clone(), author.dice.one_in(3), Vec::new());
            let count = if is_parallel { AREAS } else { 1 + author.dice.below(2) };
            let writers = if is_parallel || author.dice.one_in(2) { 0 } else { 1 + author.dice.below(3) };
            while steps.len() < count + writers {
                author.area = if is_parallel { steps.len() } else { 0 };
                author.blocks =
                    author.dice.pick(&[Blocks::Before, Blocks::Before, Blocks::After, Blocks::After, Blocks::Missing]);
                let lines = if (1..=writers).contains(&steps.len()) {
                    author.blocks = Blocks::Missing;
                    author.writes()
                } else {
                    author.lines(0, 0).into_iter().chain([Line::Trap(author.name('x', 0))]).collect()
                };
                let (mut after, mut traps) = (disk.clone(), Vec::new());
                if let Some(changes) = play(&lines, &[], &mut after, &mut traps) {
                    (disk, recipe.changes) = (after, recipe.changes + changes);
                    recipe.traps.extend(traps.into_iter().map(|trap| (trap, number)));
                    steps.push(Step { lines, blocks: author.blocks });
                }
            }
            recipe.parts.push(Part { steps, is_parallel, is_stage: author.dice.one_in(2) });
            recipe.disks.push(disk);
        }
        recipe
    }

    pub fn start(&self) -> &Disk {
        &self.disks[0]
    }

    pub fn end(&self) -> &Disk {
        self.disks.last().unwrap()
    }

    /// About as many as its journal will have.
    pub fn records(&self) -> usize {
        3 * self.changes + 4
    }

    /// The file that makes one line fail, and the disk at the checkpoint before that line.
    pub fn pick_failure(&self, dice: &mut Dice) -> Option<(String, Disk)> {
        let (trap, part) = self.traps[dice.below(self.traps.len())].clone();
        let checkpoint = self.parts[..part].iter().rposition(|part| part.is_stage).map_or(0, |stage| stage + 1);
        (!dice.one_in(3)).then(|| (trap, self.disks[checkpoint].clone()))
    }

    /// With `added`, each step that has blocks gets one more, at a place that this number picks.
    pub fn text(&self, added: Option<usize>) -> String {
        let mut text = String::new();
        for (number, part) in self.parts.iter().enumerate() {
            let step = |(index, step): (usize, &Step)| {
                let blocks = (0..step.lines.len()).filter(|&line| matches!(step.lines[line], Line::Block(_)));
                let places: Vec<_> = blocks.flat_map(|block| [block, block + 1]).chain([0]).collect();
                let place = added.filter(|_| step.blocks != Blocks::Missing).map(|pick| places[pick % places.len()]);
                let (above, below) = step.lines.split_at(place.unwrap_or(0));
                let block = place.map_or("", |_| "rollback { run `true` }\n");
                format!("step s{number}_{index} {{\n{}{block}{}}}\n", write(above, 0), write(below, 0))
            };
            let mut steps: String = part.steps.iter().enumerate().map(step).collect();
            if part.is_parallel {
                steps = format!("parallel {{\n{steps}}}\n");
            }
            text += &if part.is_stage { format!("stage p{number} {{\n{steps}}}\n") } else { steps };
        }
        text
    }
}
