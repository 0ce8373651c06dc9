//! The graph as a picture that needs no other program. Its font is monospaced, so text is measured by counting.

use super::Diagram;
use super::layout::{self, Block, Frame, Role};
use super::markup::escaped;
use super::terminal::width;

/// The widths of a character of a name and of a caption, with a little to spare for wider fonts.
const NAME_CHARACTER: f64 = 7.9;
const CAPTION_CHARACTER: f64 = 6.7;
const LINE: f64 = 16.0;
const PADDING: f64 = 12.0;
/// Between layers, and between the blocks of a layer.
const DOWN_STEP: f64 = 20.0;
const ACROSS_STEP: f64 = 36.0;
const SPACING: f64 = 10.0;
/// How far below a block's top a sideways edge meets it.
const ANCHOR: f64 = 20.0;

const STYLE: &str = "text{font:13px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:#1f2328}\
    .strong{font-weight:700}.caption{font-size:11px;fill:#57606a}.caption.strong{fill:#1f2328}\
    .edge{fill:none;stroke:#6e7781;stroke-width:1.3}.stage{fill:#818b98;fill-opacity:.08;stroke:#afb8c1}\
    .group{fill:none;stroke:#afb8c1;stroke-dasharray:4 3}";

/// Markup whose top left corner is at the origin.
#[derive(Default)]
struct Drawing {
    width: f64,
    height: f64,
    markup: String,
}

/// Lines of text, each with its style class.
struct Heading(Vec<(&'static str, String)>);

impl Heading {
    fn of(lines: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        Self(lines.into_iter().filter(|(_, text)| !text.is_empty()).collect())
    }

    fn width(&self) -> f64 {
        let character = |class: &str| if class.contains("caption") { CAPTION_CHARACTER } else { NAME_CHARACTER };
        self.0.iter().map(|(class, text)| (width(text) as f64 * character(class)).ceil()).fold(0.0, f64::max)
    }

    fn height(&self) -> f64 {
        self.0.len() as f64 * LINE
    }

    fn markup(&self) -> String {
        let line = |(row, (class, text)): (usize, &(&str, String))| {
            format!(
                "<text class=\"{class}\" x=\"{PADDING}\" y=\"{}\">{}</text>\n",
                19.0 + row as f64 * LINE,
                escaped(text)
            )
        };
        self.0.iter().enumerate().map(line).collect()
    }
}

impl Diagram<'_> {
    /// A standalone SVG document.
    pub fn svg(&self) -> String {
        let Drawing { width, height, markup } = self.draw_frame(&layout::arrange(&self.folded));
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" role=\"img\">\n\
             <title>{}</title>\n<style>{STYLE}</style>\n\
             <marker id=\"arrow\" viewBox=\"0 0 6 6\" refX=\"6\" refY=\"3\" markerWidth=\"5\" markerHeight=\"5\" orient=\"auto\">\
             <path d=\"M0 0L6 3L0 6z\" fill=\"#6e7781\"/></marker>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{markup}</svg>\n",
            escaped(&self.title)
        )
    }

    fn step_heading(&self, item: usize) -> Heading {
        let item = &self.folded.items[item];
        let name = match self.history {
            Some(_) => format!("{} {}", self.most_pressing(item).symbol(), item.label),
            None => item.label.clone(),
        };
        let captions = [("caption", self.caption(item)), ("caption", item.via_text())];
        Heading::of([("name", name)].into_iter().chain(captions).chain([("caption strong", item.badge_text())]))
    }

    fn draw_step(&self, index: usize, width: f64) -> Drawing {
        let item = &self.folded.items[index];
        let heading = self.step_heading(index);
        let height = heading.height() + PADDING;
        let (fill, outline) = self.most_pressing(item).colors();
        let (corner, weight) = if item.badges.iter().any(|badge| badge.stands_out()) { (0, 3) } else { (6, 1) };
        let markup = format!(
            "<title>{}</title><rect class=\"step\" width=\"{width}\" height=\"{height}\" rx=\"{corner}\" fill=\"{fill}\" \
             stroke=\"{outline}\" stroke-width=\"{weight}\"/>\n{}",
            escaped(&item.name),
            heading.markup()
        );
        Drawing { width, height, markup }
    }

    fn draw_frame(&self, frame: &Frame) -> Drawing {
        let (class, heading) = match frame.role {
            Role::Recipe => (None, Heading::of([("strong", self.title.clone()), ("caption", self.size())])),
            Role::Stage(item) => {
                let item = &self.folded.items[item];
                let notes = item.notes().into_iter().map(|note| ("caption", note));
                (Some("stage"), Heading::of([("strong", item.label.clone())].into_iter().chain(notes)))
            }
            Role::Sequence => (Some("group"), Heading::of([])),
            Role::Parallel => (Some("group"), Heading::of([("caption", "in parallel".to_owned())])),
        };
        let inside = self.draw_layers(frame);
        let top = heading.height() + PADDING;
        let width = inside.width.max(heading.width()) + 2.0 * PADDING;
        let height = top + inside.height + PADDING;
        let outline =
            class.map(|class| format!("<rect class=\"{class}\" width=\"{width}\" height=\"{height}\" rx=\"8\"/>\n"));
        let left = (width - inside.width) / 2.0;
        Drawing {
            width,
            height,
            markup: outline.unwrap_or_default() + heading.markup().as_str() + moved(&inside, left, top).as_str(),
        }
    }

    fn draw_layers(&self, frame: &Frame) -> Drawing {
        let step_width = |block: &Block| match block {
            Block::Step { item } => self.step_heading(*item).width() + 2.0 * PADDING,
            _ => 0.0,
        };
        // Steps that stand above each other are equally wide.
        let lone = frame.layers.iter().filter(|layer| layer.len() == 1 && !frame.across);
        let lone_width = lone.flatten().map(step_width).fold(0.0, f64::max);
        let draw_layer = |layer: &Vec<Block>| {
            let shared = if frame.across || layer.len() == 1 {
                layer.iter().map(step_width).fold(lone_width, f64::max)
            } else {
                0.0
            };
            let draw = |block: &Block| match block {
                Block::Step { item } => self.draw_step(*item, step_width(block).max(shared)),
                Block::Frame(inner) => self.draw_frame(inner),
                Block::Gap if frame.across => Drawing { height: 2.0 * ANCHOR, ..Drawing::default() },
                Block::Gap => Drawing { width: SPACING, ..Drawing::default() },
            };
            layer.iter().map(draw).collect()
        };
        connect(frame, &frame.layers.iter().map(draw_layer).collect::<Vec<_>>())
    }
}

fn moved(drawing: &Drawing, x: f64, y: f64) -> String {
    format!("<g transform=\"translate({x} {y})\">{}</g>\n", drawing.markup)
}

/// Where edges meet a block: `side` is measured across the flow, the others along it.
struct Place {
    side: f64,
    start: f64,
    end: f64,
    layer_end: f64,
}

/// Places the layers one after another, and draws the links between them.
fn connect(frame: &Frame, layers: &[Vec<Drawing>]) -> Drawing {
    // Turns (along, side) into (x, y), and the other way round.
    let turn = |one: f64, other: f64| if frame.across { (one, other) } else { (other, one) };
    let extent = |drawing: &Drawing| turn(drawing.width, drawing.height);
    let breadth = |layer: &Vec<Drawing>| layer.iter().map(|block| extent(block).1 + SPACING).sum::<f64>() - SPACING;
    let broadest = layers.iter().map(breadth).fold(0.0, f64::max);

    let mut markup = String::new();
    let mut places: Vec<Vec<Place>> = Vec::new();
    let mut layer_end = 0.0;
    for (index, layer) in layers.iter().enumerate() {
        let branches = index > 0 && layer.len().max(layers[index - 1].len()) > 1;
        let step = if frame.across || branches { ACROSS_STEP } else { DOWN_STEP };
        let start = if index == 0 { 0.0 } else { layer_end + step };
        layer_end = start + layer.iter().map(|block| extent(block).0).fold(0.0, f64::max);
        let mut side = if frame.across { 0.0 } else { (broadest - breadth(layer)) / 2.0 };
        let mut place = |block: &Drawing| {
            let (length, thickness) = extent(block);
            let (x, y) = turn(start, side);
            markup.push_str(&moved(block, x, y));
            let anchor = side + if frame.across { ANCHOR } else { thickness / 2.0 };
            side += thickness + SPACING;
            Place { side: anchor, start, end: start + length, layer_end }
        };
        places.push(layer.iter().map(&mut place).collect());
    }
    let point = |along: f64, side: f64| {
        let (x, y) = turn(along, side);
        format!("{x} {y}")
    };
    for link in &frame.links {
        let (from, to) = (&places[link.layer][link.from], &places[link.layer + 1][link.to]);
        // The edge bends only between layers, where it can cross no block, and arrives straight for its arrow's sake.
        let bend_end = to.start - 6.0;
        let middle = (from.layer_end + bend_end) / 2.0;
        let arrow = if matches!(frame.layers[link.layer + 1][link.to], Block::Gap) {
            ""
        } else {
            " marker-end=\"url(#arrow)\""
        };
        markup.push_str(&format!(
            "<path class=\"edge\" d=\"M{}L{}C{} {} {}L{}\"{arrow}/>\n",
            point(from.end, from.side),
            point(from.layer_end, from.side),
            point(middle, from.side),
            point(middle, to.side),
            point(bend_end, to.side),
            point(to.start, to.side),
        ));
    }
    let (width, height) = turn(layer_end, broadest);
    Drawing { width, height, markup }
}
