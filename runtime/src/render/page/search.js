// Finds hosts, stages, watches and steps, lists them, and dims the rest of the graph.

const searchBox = byId("search");
// Where the graph was before the search moved it.
let viewBeforeSearch;

// A pattern spares a lower-case copy of every diff.
function finder(query, isWord = false) {
  const text = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = new RegExp(isWord ? `(?<![a-z0-9])${text}(?![a-z0-9])` : text, "i");
  return (text) => text !== undefined && pattern.test(text);
}

function resultHas(result, has) {
  const inChange = (change) => has(change.summary) || has(change.diff) || has(change.output);
  const { rollback } = result;
  return (
    (result.mark !== marks.planned && has(result.mark.words)) ||
    [result.reason, result.failure, result.findings, result.undo?.text, result.undo?.mark.words].some(has) ||
    result.changes?.some(inChange) ||
    (rollback && (rollback.changes.some(inChange) || [rollback.left, rollback.obstacles, rollback.doubts].flat().some(has)))
  );
}

function stepHas(step, has) {
  const texts = [step.name, step.source, step.wayBack.words, ...step.badges.map((badge) => badge.words)];
  return [...texts, ...step.actions.map((action) => action.source)].some(has) || step.results.some((result) => resultHas(result, has));
}

// `STEP@HOST`, as the terminal prints it.
function findNodes(query) {
  const [name, host] = query.split("@");
  if (!host) return [];
  const inStep = finder(name);
  return findHosts(host).flatMap((host) => host.nodes.filter((node) => inStep(node.step.name)));
}

const hostsNamed = (name) => hosts.filter((host) => host.name.toLowerCase() === name.toLowerCase());

// A whole name wins over the names that only hold it.
function findHosts(query) {
  const [has, named] = [finder(query), hostsNamed(query)];
  return named.length > 0 ? named : hosts.filter((host) => has(host.name) || host.groups.some(has));
}

// Each match has its line in the list, and may have a card.
function find(query) {
  // Whoever looks for the host `lb` does not mean each `rollback`.
  const [has, foundHosts] = [finder(query, hostsNamed(query).length > 0), findHosts(query)];
  const isFound = new Set(foundHosts);
  const touching = foundHosts.flatMap((host) => [host.nodes, host.guests]);
  // The search for one host lists its own results, and not those of each step's whole fleet.
  const nodes = [...new Set([...(foundHosts.length === 1 ? touching.flat() : []), ...findNodes(query)])];
  const [listedSteps, touched] = [new Set(nodes.map((node) => node.step)), new Set()];
  for (const some of touching) for (const node of some) touched.add(node.step);
  const stageHas = (stage) => has(`stage ${stage.name}`) || stage.failures.some(has);
  const watchHas = (watch) =>
    [`watch ${watch.name}`, `watch ${watch.label}`, ...watch.checks, ...watch.failures.map(({ text }) => text)].some(has) ||
    (watch.mark === marks.failed && has(watch.mark.words)) ||
    watch.hosts.some((host) => isFound.has(host));
  const match = (draw) => (thing) => ({ draw: () => draw(thing), card: (thing.step ?? thing).card });
  return [
    foundHosts.map(match(hostEntry)),
    nodes.map(match(nodeEntry)),
    stages.filter(stageHas).map(match(stageEntry)),
    watches.filter(watchHas).map(match(watchEntry)),
    steps.filter((step) => !listedSteps.has(step) && (touched.has(step) || stepHas(step, has))).map(match(stepEntry)),
  ].flat();
}

function search() {
  const query = searchBox.value.trim();
  const matches = query ? find(query) : [];
  const cards = new Set(matches.map(({ card }) => card).filter(Boolean));
  for (const { card } of [...steps, ...watches]) card.inert = query !== "" && !cards.has(card);
  byId("results").hidden = query === "";
  byId("matches").value = query && `${matches.length} found`;
  byId("found").replaceChildren(list(matches, ({ draw }) => draw()));
  byId("results").scrollTop = 0;
  if (query) {
    hideDetails();
    viewBeforeSearch ??= { ...view };
    if (cards.size > 0) reveal(cards.values().next().value);
  } else {
    Object.assign(view, viewBeforeSearch);
    viewBeforeSearch = undefined;
    pan(0, 0);
  }
}

function clearSearch() {
  if (byId("results").contains(document.activeElement)) searchBox.focus();
  searchBox.value = "";
  search();
}

const resultButtons = () => [...byId("found").querySelectorAll("button:not([hidden])")];

function stepThroughResults(event) {
  const stops = [searchBox, ...resultButtons()];
  const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Enter" && event.target === searchBox) stops[1]?.click();
  else if (direction) stops[stops.indexOf(event.target) + direction]?.focus();
  else return;
  event.preventDefault();
  event.stopPropagation();
}

searchBox.addEventListener("input", search);
for (const area of [searchBox, byId("results")]) area.addEventListener("keydown", stepThroughResults);
