// The whole at a glance: the header's counts, and the panel of what went wrong, what can't be undone and which hosts.

const overviewSubject = { title: "Overview", body: describeOverview };
const allNodes = steps.flatMap((step) => step.nodes);
const stayingSteps = steps.filter((step) => step.wayBack.mayStay);

// A run that was rolled back to a checkpoint has kept what came before it.
function runState() {
  const changed = run.state === "rolled back" ? allNodes.filter((node) => node.result.rollback).length : 0;
  return changed > 0 ? `rolled back in part; ${count(changed, "step stays", "steps stay")}` : run.state;
}

function buildHeader() {
  const state = run.state && element("li", "", element("strong", "", `Run ${runState()}`));
  const counts = tally(allNodes).map(({ mark, count }) => element("li", "", symbol(mark), `${count} ${mark.words}`));
  const staying = `${count(stayingSteps.length, "step")} with no full undo`;
  const open = (opener) => openDetails(overviewSubject, opener);
  const warning = stayingSteps.length > 0 && element("li", "", button("warning", open, staying));
  byId("legend").append(...[state, ...counts, warning].filter(Boolean));
  byId("notice").textContent = run.notice ?? "";
  byId("notice").hidden = !run.notice;
  byId("show-overview").addEventListener("click", (event) => open(event.currentTarget));
}

function describeRollback() {
  const byFate = Map.groupBy(allNodes, (node) => fate(node.result));
  const part = (heading, key, words) => {
    const nodes = byFate.get(key) ?? [];
    const draw = (node) => entry(nodeSubject(node), undefined, nodeId(node), words(node.result.rollback).join("; "));
    return nodes.length > 0 && [element("h4", "", `${heading}: ${count(nodes.length, "step")}`), list(nodes.toReversed(), draw)];
  };
  const parts = [
    part("Would fail", "blocked", ({ obstacles }) => obstacles),
    part("May fail", "doubtful", ({ doubts }) => doubts),
    part("Would be left", "left", ({ left }) => left),
    part("Would be undone", "undone", ({ changes }) => changes.map((change) => change.summary)),
  ].filter(Boolean);
  const source = run.askedHosts
    ? "The hosts were asked."
    : `This is from the journal. To ask the hosts too: kflow graph --run ${run.id} --dry-run`;
  return [element("h3", "", "A rollback from here"), element("p", "", parts.length > 0 ? source : "It has nothing to undo."), parts];
}

function describeOverview() {
  const stayingEntry = (step) => entry(stepSubject(step), step.mark, step.name, step.wayBack.words);
  const usedHosts = hosts.filter((host) => host.nodes.length + host.guests.length > 0);
  const ranked = usedHosts.map((host) => ({ host, mark: worst(host.nodes) })).sort(byRank);
  return [
    run.state && fact("State", runState()),
    run.dropped.length > 0 && fact("It went on without", nameList(hostsAt(run.dropped), LIST_PAGE)),
    listed("What stopped it", run.problems, ({ id, text }) => element("div", "", section("h4", id, text))),
    listed("Left in place", allNodes.filter((node) => wasLeft(node.result)), nodeEntry),
    section("h3", "What to do next", run.next.join("\n")),
    listed("Steps with no full undo", stayingSteps, stayingEntry) || element("p", "", "Every step has a way back, or needs none."),
    run.id && describeRollback(),
    listed("Watches", watches, watchEntry),
    listed(count(usedHosts.length, "host"), ranked, ({ host }) => hostEntry(host)),
  ];
}
