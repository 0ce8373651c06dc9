// The page's data, with its numbers turned into references.
"use strict";

const byId = (id) => document.getElementById(id);
const { layout, hosts, marks: markList, run, items } = JSON.parse(byId("data").textContent);
const marks = Object.fromEntries(markList.map((mark, rank) => [mark.key, { ...mark, rank }]));
const steps = items.filter((item) => item?.nodes);
const stages = items.filter((item) => item?.watches);
const watches = stages.flatMap((stage) => stage.watches);

const hostsAt = (numbers) => numbers.map((number) => hosts[number]);
const byRank = (one, other) => one.mark.rank - other.mark.rank;
const worst = (things) => things.reduce((mark, thing) => (thing.mark.rank < mark.rank ? thing.mark : mark), marks.planned);

// A node is a step on one host. A host's `nodes` run on it, and its `guests` reach it with `via`.
for (const host of hosts) Object.assign(host, { nodes: [], guests: [] });
for (const step of steps) {
  for (const result of step.results) {
    result.mark = marks[result.mark];
    if (result.undo) result.undo.mark = marks[result.undo.mark];
  }
  for (const node of step.nodes) {
    node.step = step;
    node.host = hosts[node.host];
    node.result = step.results[node.result];
    node.mark = node.result.mark;
    node.host.nodes.push(node);
    node.via &&= hostsAt(node.via);
    node.via?.forEach((host) => host.guests.push(node));
  }
  step.mark = worst(step.results);
}
for (const stage of stages) {
  stage.hosts = hostsAt(stage.hosts);
  stage.batches = stage.batches.map(hostsAt);
  for (const watch of stage.watches) {
    watch.stage = stage;
    watch.name = `${stage.name}.${watch.label}`;
    watch.hosts = hostsAt(watch.hosts);
    for (const entry of [...watch.samples, ...watch.failures]) entry.host = hosts[entry.host];
    watch.failedSamples = watch.samples.reduce((sum, { failures }) => sum + failures, 0);
    const sampled = watch.failedSamples > 0 ? marks.unknown : marks.ok;
    watch.mark = watch.failures.length > 0 ? marks.failed : watch.samples.length > 0 ? sampled : marks.planned;
  }
}

const isWithin = (item, stage) => Boolean(item) && (items[item.parent] === stage || isWithin(items[item.parent], stage));
const stepsOf = (stage) => steps.filter((step) => isWithin(step, stage));

// Its undo was due, and did not put everything back. A failed step can be so too.
const wasLeft = (result) => result.undo?.mark === marks.not_undone;

// What a rollback from here would come to, if the step has changes in place.
function fate({ rollback }) {
  if (!rollback) return undefined;
  if (rollback.obstacles.length > 0) return "blocked";
  if (rollback.doubts.length > 0) return "doubtful";
  if (rollback.left.length > 0) return "left";
  return rollback.changes.length > 0 ? "undone" : undefined;
}

// Each mark with how many nodes have it, the most pressing first.
function tally(nodes) {
  const counts = new Map();
  for (const { mark } of nodes) counts.set(mark, (counts.get(mark) ?? 0) + 1);
  counts.delete(marks.planned);
  return [...counts].map(([mark, count]) => ({ mark, count })).sort(byRank);
}
