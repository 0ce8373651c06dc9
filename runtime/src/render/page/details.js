// The panel that describes a step, and the timeline of a run.

// More different results than this are reached through the step's list of hosts.
const MOST_RESULTS = 20;

function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 1) return `${milliseconds}ms`;
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)}s`;
  return `${Math.floor(seconds / 60)}m${String(seconds % 60).padStart(2, "0")}s`;
}

function section(tag, heading, text) {
  return text ? [element(tag, "", heading), element("pre", "", text)] : [];
}

function diff(text) {
  const block = element("pre", "diff");
  let inHeader = true;
  for (const line of text.replace(/\n$/, "").split("\n")) {
    inHeader &&= !line.startsWith("@@");
    const kind = inHeader ? "" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]];
    block.append(element("span", kind ?? "", `${line}\n`));
  }
  return block;
}

function result(nodes) {
  const [node] = nodes;
  const hosts = nodes.slice(0, 5).map(({ host }) => host).join(", ");
  const others = nodes.length > 5 && ` and ${nodes.length - 5} more`;
  const time = nodes.length === 1 && node.start && element("small", "", ` ${duration(node.duration)}`);
  const change = (change) => [
    ...section("h4", "Change", change.summary),
    change.diff && diff(change.diff),
    ...section("h4", "Output", change.output),
  ];
  return [
    element("h3", "", symbol(node.mark), `${words(node.mark)} on ${hosts}`, others, time),
    ...section("h4", "Failure", node.failure),
    ...section("h4", "Reason", node.reason),
    ...(node.changes ?? []).flatMap(change),
    ...section("h4", "Probes", node.probes?.join("\n")),
    ...section("h4", "Undo", node.undone),
    ...section("h4", "A rollback would", node.undoStack?.join("\n")),
  ];
}

// Hosts with the same result are described once, those with the step's most pressing result first.
function results(item, nodes) {
  const alike = new Map();
  for (const node of nodes) {
    const key = JSON.stringify({ ...node, host: 0, start: 0, duration: 0, critical: 0 });
    if (!alike.has(key)) alike.set(key, []);
    alike.get(key).push(node);
  }
  const pressing = ([node]) => Number(node.mark[0] === item.mark[0]);
  const groups = [...alike.values()].sort((one, other) => pressing(other) - pressing(one));
  const more = groups.length > MOST_RESULTS && element("p", "", "For the other hosts, open the step's list of hosts.");
  return [...groups.slice(0, MOST_RESULTS).flatMap(result), more];
}

let chosen;

function showDetails(item, node) {
  chosen?.card.classList.remove("chosen");
  chosen = item;
  item.card.classList.add("chosen");
  const parts = [
    button("close", hideDetails, "Close"),
    element("h2", "", node ? `${item.name}@${node.host}` : item.name),
    element("small", "", item.place),
    badges(item),
    ...results(item, node ? [node] : item.nodes),
    ...section("h3", "Guards", item.guards.join("\n")),
    ...section("h3", "Declared undo", item.undo.join("\n")),
    ...section("h3", "Source", item.source),
  ];
  const panel = byId("details");
  panel.replaceChildren(...parts.filter(Boolean));
  panel.hidden = false;
  panel.scrollTop = 0;
  panel.focus();
  reveal(item.card);
}

function hideDetails() {
  byId("details").hidden = true;
  chosen?.card.classList.remove("chosen");
  chosen?.card.querySelector(".title").focus();
  chosen = undefined;
}

// One row for each step, with a thin bar from its first start to its last end and a thick one on the critical path.
function buildTimeline() {
  const span = (nodes) => ({
    start: nodes.reduce((first, node) => Math.min(first, node.start), Infinity),
    end: nodes.reduce((last, node) => Math.max(last, node.start + node.duration), 0),
  });
  const rows = steps
    .map((item) => ({ item, nodes: item.nodes.filter((node) => node.start) }))
    .filter(({ nodes }) => nodes.length > 0)
    .map((row) => ({ ...row, ...span(row.nodes) }))
    .sort((one, other) => one.start - other.start);
  if (rows.length === 0) return;
  const whole = span(rows.flatMap(({ nodes }) => nodes));
  const percent = (milliseconds) => `${(100 * milliseconds) / Math.max(1, whole.end - whole.start)}%`;
  const bar = (className, { start, end }) => {
    const made = element("span", className);
    made.style.left = percent(start - whole.start);
    made.style.width = percent(end - start);
    return made;
  };
  const caption = `${duration(whole.end - whole.start)} in all. Thick bars and ▸ mark the critical path.`;
  byId("timeline").append(element("p", "", caption));
  for (const row of rows) {
    const critical = row.nodes.filter((node) => node.critical);
    const track = element("span", "track", bar("bar", row));
    for (const node of critical) track.append(bar(`bar critical ${node.mark[0]}`, span([node])));
    const name = element("span", "", critical.length > 0 ? "▸ " : "\u00a0 ", symbol(row.item.mark), row.item.name);
    const time = element("span", "", duration(row.end - row.start));
    byId("timeline").append(button(`row ${row.item.mark[0]}`, () => showDetails(row.item), name, track, time));
  }
  byId("show-timeline").hidden = false;
}
