// The details of a step, on all of its hosts or on one.

// More different results than this are reached through the step's list of hosts.
const MOST_RESULTS = 10;

const stepSubject = (step) => ({ title: step.name, card: step.card, body: () => describeStep(step, step.nodes) });
const nodeSubject = (node) => ({ title: nodeId(node), card: node.step.card, body: () => describeStep(node.step, [node]) });
const nodeId = (node) => `${node.step.name}@${node.host.name}`;

function nodeWords(node) {
  const result = node.mark === marks.planned ? node.step.wayBack.words : node.mark.words;
  const left = node.mark !== marks.not_undone && wasLeft(node.result) && "not undone";
  return [result, left, node.via && `via ${nameList(node.via)}`].filter(Boolean).join(", ");
}

function stepEntry(step) {
  const words = [verdict(step.nodes) || step.wayBack.words, step.via].filter(Boolean).join(", ");
  return entry(stepSubject(step), step.mark, step.name, words);
}

const nodeEntry = (node) => entry(nodeSubject(node), node.mark, nodeId(node), nodeWords(node));
const hostOfNodeEntry = (node) => entry(nodeSubject(node), node.mark, node.host.name, nodeWords(node));

function describeChanges(heading, changes = []) {
  return changes.map((change) => [
    section("h4", heading, change.summary),
    change.diff && diff(change.diff),
    section("h4", "Output", change.output),
  ]);
}

function describeResult(nodes) {
  const [{ result, time }] = nodes;
  const { mark, rollback } = result;
  const took = nodes.length === 1 && time && element("small", "", ` ${duration(time[1])}`);
  return [
    element("h3", "", symbol(mark), `${mark.words} on ${nameList(nodes.map((node) => node.host))}`, took),
    mark === marks.unfinished && element("p", "", "It began a change, and its end was not seen."),
    section("h4", "Failure", result.failure),
    section("h4", "Reason", result.reason),
    describeChanges("Change", result.changes),
    section("h4", "Findings", result.findings),
    section("h4", "Probes", result.probes?.join("\n")),
    section("h4", wasLeft(result) ? "Not undone" : "Undo", result.undo?.text),
    rollback && [
      section("h4", "In the way of a rollback", rollback.obstacles.join("\n")),
      section("h4", "Perhaps in the way", rollback.doubts.join("\n")),
      section("h4", "A rollback would leave", rollback.left.join("\n")),
      describeChanges("A rollback would", rollback.changes),
      section("h4", "Notes on a rollback", rollback.notes.join("\n")),
    ],
  ];
}

// Hosts with the same result are described once, the most pressing result first.
function describeResults(nodes) {
  const known = nodes.filter((node) => node.mark !== marks.planned);
  const groups = [...Map.groupBy(known, (node) => node.result).values()].sort(([one], [other]) => byRank(one, other));
  const more = groups.length > MOST_RESULTS && element("p", "", "The other results are in the list of hosts below.");
  return [groups.slice(0, MOST_RESULTS).map(describeResult), more];
}

function describeWayBack(changes) {
  return changes.map(({ source, action, wayBack: way }) => {
    const heading = wayBack("h4", way);
    if (action) heading.append(`, in the action ${action}`);
    return [heading, element("pre", "", source)];
  });
}

function describeAction(action) {
  return [
    element("h3", "", `Action ${action.name} `, element("small", "", action.place)),
    element("pre", "", action.source),
    describeWayBack(action.changes.filter((change) => change.wayBack.mayStay)),
  ];
}

function describeStep(step, nodes) {
  const others = [...new Set(nodes.flatMap((node) => node.via ?? []))];
  const [own] = nodes;
  return [
    element("small", "", step.place),
    fact("Hosts", nameList(nodes.map((node) => node.host)), step.via && `, ${step.via}`),
    fact("Way back", wayBack("span", step.wayBack)),
    badges(step),
    describeResults(nodes),
    nodes.length > 1 ? listed("Hosts", nodes.toSorted(byRank), hostOfNodeEntry) : listed("Host", [own.host], hostEntry),
    listed("Reached with via", others, hostEntry),
    section("h3", "Guards", step.guards.join("\n")),
    step.changes.length > 0 && [element("h3", "", "The way back, line by line"), describeWayBack(step.changes)],
    section("h3", "Source", step.source),
    step.actions.map(describeAction),
  ];
}
