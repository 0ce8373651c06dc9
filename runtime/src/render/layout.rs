//! Arranges the folded graph in nested layers. The SVG and the page give the same arrangement their own sizes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::fold::{Folded, ROOT};

/// This many blocks with the same neighbours are stacked in one frame, where side by side they would be too wide.
const STACKED_FROM: usize = 4;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Block {
    Step {
        item: usize,
    },
    Frame(Frame),
    /// Room for an edge to pass through a layer.
    Gap,
}

#[derive(Serialize)]
pub(super) struct Frame {
    #[serde(flatten)]
    pub role: Role,
    /// Layers follow each other from left to right, and not downward.
    pub across: bool,
    pub layers: Vec<Vec<Block>>,
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "role", content = "item", rename_all = "snake_case")]
pub(super) enum Role {
    Recipe,
    Stage(usize),
    /// Consecutive steps between stages.
    Sequence,
    Parallel,
}

/// An edge from a block of one layer to a block of the next.
#[derive(Serialize)]
pub(super) struct Link {
    pub layer: usize,
    pub from: usize,
    pub to: usize,
}

type Edges = BTreeSet<(usize, usize)>;

/// Stages go from left to right and their steps downward, which suits a screen better than one long chain.
pub(super) fn arrange(folded: &Folded) -> Frame {
    let across = folded.items[ROOT].members.iter().any(|&member| folded.items[member].is_stage());
    frame(folded, ROOT, Role::Recipe, across)
}

fn frame(folded: &Folded, stage: usize, role: Role, across: bool) -> Frame {
    let block = |&item: &usize| match folded.items[item].is_stage() {
        true => Block::Frame(frame(folded, item, Role::Stage(item), false)),
        false => Block::Step { item },
    };
    let blocks: Vec<Block> = folded.items[stage].members.iter().map(block).collect();
    let edges: Edges = folded.items[stage].edges.iter().copied().collect();

    let stack = |blocks| Frame { role: Role::Parallel, across: true, layers: vec![blocks], links: Vec::new() };
    let (blocks, edges) = gather(&twins(blocks.len(), &edges), blocks, &edges, stack);
    if !across {
        return layered(role, false, blocks, &edges);
    }
    let sequence = |blocks: Vec<Block>| {
        let chain = (1..blocks.len()).map(|to| (to - 1, to)).collect();
        layered(Role::Sequence, false, blocks, &chain)
    };
    let (blocks, edges) = gather(&chains(&blocks, &edges), blocks, &edges, sequence);
    layered(role, true, blocks, &edges)
}

/// Each block's predecessors and successors.
fn neighbours(blocks: usize, edges: &Edges) -> Vec<(Vec<usize>, Vec<usize>)> {
    let mut neighbours = vec![(Vec::new(), Vec::new()); blocks];
    for &(from, to) in edges {
        neighbours[to].0.push(from);
        neighbours[from].1.push(to);
    }
    neighbours
}

/// For each block, the first of those that it is stacked with.
fn twins(blocks: usize, edges: &Edges) -> Vec<usize> {
    let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (block, neighbours) in neighbours(blocks, edges).into_iter().enumerate() {
        alike.entry(neighbours).or_default().push(block);
    }
    let mut leaders: Vec<usize> = (0..blocks).collect();
    for group in alike.values().filter(|group| group.len() >= STACKED_FROM) {
        group.iter().for_each(|&block| leaders[block] = group[0]);
    }
    leaders
}

/// For each block, the first of the unbranched run of steps that it is in.
fn chains(blocks: &[Block], edges: &Edges) -> Vec<usize> {
    let neighbours = neighbours(blocks.len(), edges);
    let is_stage = |block: usize| matches!(blocks[block], Block::Frame(Frame { role: Role::Stage(_), .. }));
    let mut leaders: Vec<usize> = (0..blocks.len()).collect();
    for &(from, to) in edges {
        if !is_stage(from) && !is_stage(to) && neighbours[from].1.len() == 1 && neighbours[to].0.len() == 1 {
            leaders[to] = leaders[from];
        }
    }
    leaders
}

/// Puts the blocks that share a leader in one frame, which takes over their edges.
fn gather(
    leaders: &[usize],
    blocks: Vec<Block>,
    edges: &Edges,
    wrap: impl Fn(Vec<Block>) -> Frame,
) -> (Vec<Block>, Edges) {
    let mut groups: BTreeMap<usize, Vec<Block>> = BTreeMap::new();
    for (block, &leader) in blocks.into_iter().zip(leaders) {
        groups.entry(leader).or_default().push(block);
    }
    let position: BTreeMap<usize, usize> =
        groups.keys().enumerate().map(|(position, &leader)| (leader, position)).collect();
    let edges = edges.iter().map(|&(from, to)| (position[&leaders[from]], position[&leaders[to]]));
    let block = |mut group: Vec<Block>| if group.len() == 1 { group.remove(0) } else { Block::Frame(wrap(group)) };
    (groups.into_values().map(block).collect(), edges.filter(|(from, to)| from != to).collect())
}

/// Puts each block one layer after the last that it waits for, near the blocks that lead to it.
fn layered(role: Role, across: bool, blocks: Vec<Block>, edges: &Edges) -> Frame {
    let neighbours = neighbours(blocks.len(), edges);
    let mut depth = vec![0; blocks.len()];
    for &(from, to) in edges {
        depth[to] = depth[to].max(depth[from] + 1);
    }
    // A slot is a block, or the gap through which that block's longer edges pass.
    let mut slots: Vec<Vec<usize>> = vec![Vec::new(); depth.iter().max().map_or(0, |deepest| deepest + 1)];
    for (block, (_, successors)) in neighbours.iter().enumerate() {
        let reach = successors.iter().map(|&to| depth[to]).max().unwrap_or(depth[block] + 1);
        slots[depth[block]..reach].iter_mut().for_each(|layer| layer.push(block));
    }
    let mut blocks: Vec<Option<Block>> = blocks.into_iter().map(Some).collect();
    let mut frame = Frame { role, across, layers: Vec::new(), links: Vec::new() };
    let mut place = vec![0; blocks.len()];
    for (layer, slots) in slots.into_iter().enumerate() {
        let sources = |slot: usize| match depth[slot] == layer {
            true => neighbours[slot].0.iter().map(|&from| place[from]).collect(),
            false => vec![place[slot]],
        };
        let mut slots: Vec<(usize, Vec<usize>)> = slots.into_iter().map(|slot| (slot, sources(slot))).collect();
        let centre = |sources: &[usize]| sources.iter().sum::<usize>() as f64 / sources.len().max(1) as f64;
        slots.sort_by(|one, other| centre(&one.1).total_cmp(&centre(&other.1)));
        for (to, (slot, sources)) in slots.iter().enumerate() {
            place[*slot] = to;
            frame.links.extend(sources.iter().map(|&from| Link { layer: layer - 1, from, to }));
        }
        frame.layers.push(slots.iter().map(|(slot, _)| blocks[*slot].take().unwrap_or(Block::Gap)).collect());
    }
    frame
}
