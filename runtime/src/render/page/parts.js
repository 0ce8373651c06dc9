// The small parts that cards, lists and panels are made of.

// A list shows this many entries at a time.
const LIST_PAGE = 50;

// Strings among the children become text nodes, so nothing from a recipe or a host is ever parsed.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, children);
  made.addEventListener("click", () => action(made));
  return made;
}

const count = (number, noun, plural = `${noun}s`) => `${number} ${number === 1 ? noun : plural}`;
const symbol = (mark) => mark && mark !== marks.planned && element("span", `symbol ${mark.key}`, `${mark.symbol} `);
const verdict = (nodes) => tally(nodes).map(({ mark, count }) => `${count} ${mark.words}`).join(", ");
const section = (tag, heading, text) => text && [element(tag, "", heading), element("pre", "", text)];
const fact = (label, ...text) => element("p", "", element("small", "", `${label} `), text);

function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  const two = (number) => String(number).padStart(2, "0");
  if (seconds < 1) return `${milliseconds}ms`;
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${two(seconds % 60)}s`;
  return `${Math.floor(seconds / 3600)}h${two(Math.floor(seconds / 60) % 60)}m`;
}

function nameList(named, most = 5) {
  const names = named.slice(0, most).map(({ name }) => name).join(", ");
  return named.length > most ? `${names} and ${named.length - most} more` : names;
}

// A line of a list. It opens a subject: a step, stage, watch or host.
function entry(subject, mark, name, aside) {
  const parts = [element("span", "", symbol(mark), name), aside && element("small", "", aside)];
  return button("entry", (opener) => openDetails(subject, opener), parts);
}

// Only what is shown is built, so a list of thousands costs no more than a short one.
function list(things, draw) {
  const made = element("div", "list");
  const more = button("control", () => extend().focus());
  let shown = 0;
  function extend() {
    const added = things.slice(shown, (shown += LIST_PAGE)).map(draw);
    made.append(...added, more);
    more.textContent = `Show more (${things.length - shown} left)`;
    more.hidden = shown >= things.length;
    return added[0];
  }
  extend();
  return made;
}

const listed = (heading, things, draw) => things.length > 0 && [element("h3", "", heading), list(things, draw)];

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

function badges(step) {
  const badge = ({ words, loud }) => element("span", loud ? "badge loud" : "badge", words);
  return step.badges.length > 0 && element("div", "badges", step.badges.map(badge));
}

const wayBack = (tag, { words, mayStay }) => element(tag, mayStay ? "way-back warning" : "way-back", words);
