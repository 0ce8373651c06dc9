// Pan, zoom, search, theme and keys; and the start of the page.

const viewport = byId("viewport");
const canvas = byId("canvas");
const view = { x: 0, y: 0, scale: 1 };
// Below this scale, names can't be read.
const READABLE = 0.7;

function pan(right, down) {
  view.x += right;
  view.y += down;
  canvas.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

// The point at (x, y) of the viewport stays where it is.
function zoom(factor, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) {
  const ratio = Math.min(3, Math.max(0.02, view.scale * factor)) / view.scale;
  view.scale *= ratio;
  pan((x - view.x) * (1 - ratio), (y - view.y) * (1 - ratio));
}

function fit(smallest = 0) {
  const whole = Math.min(1, viewport.clientWidth / canvas.offsetWidth, viewport.clientHeight / canvas.offsetHeight);
  view.scale = Math.max(smallest, whole);
  view.x = Math.max(0, (viewport.clientWidth - canvas.offsetWidth * view.scale) / 2);
  view.y = 0;
  pan(0, 0);
}

function reveal(target) {
  const [box, frame] = [target.getBoundingClientRect(), viewport.getBoundingClientRect()];
  const shift = (low, high) =>
    box[low] < frame[low] || box[high] > frame[high] ? (frame[low] + frame[high] - box[low] - box[high]) / 2 : 0;
  pan(shift("left", "right"), shift("top", "bottom"));
}

viewport.addEventListener("pointerdown", (event) => {
  if (!event.target.closest(".step")) viewport.setPointerCapture(event.pointerId);
});
viewport.addEventListener("pointermove", (event) => {
  if (viewport.hasPointerCapture(event.pointerId)) pan(event.movementX, event.movementY);
});
viewport.addEventListener("focusin", (event) => {
  if (event.target !== viewport && event.target.matches(":focus-visible")) reveal(event.target);
});
viewport.addEventListener(
  "wheel",
  (event) => {
    if (event.target.closest(".hosts") && !event.ctrlKey) return;
    event.preventDefault();
    const frame = viewport.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) {
      zoom(Math.exp(-event.deltaY / 300), event.clientX - frame.left, event.clientY - frame.top);
    } else {
      pan(-event.deltaX, -event.deltaY);
    }
  },
  { passive: false },
);

let matches = [];
let nextMatch = 0;

function searchText(item) {
  const ofChange = (change) => [change.summary, change.diff, change.output];
  const ofNode = (node) => [`${item.name}@${node.host}`, words(node.mark), node.reason, node.failure, node.changes?.map(ofChange)];
  return [item.source, item.badges.map((badge) => badge.words), item.nodes.map(ofNode)].flat(4).join("\n").toLowerCase();
}

function search() {
  const query = byId("search").value.trim().toLowerCase();
  matches = steps.filter((item) => query && (item.text ??= searchText(item)).includes(query));
  nextMatch = 0;
  for (const item of steps) item.card.classList.remove("match");
  for (const item of matches) item.card.classList.add("match");
  canvas.classList.toggle("searching", query !== "");
  byId("matches").value = query && `${matches.length} found`;
  if (matches.length > 0) reveal(matches[0].card);
}

byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || matches.length === 0) return;
  if (view.scale < READABLE) zoom(1 / view.scale);
  showDetails(matches[nextMatch++ % matches.length]);
  event.target.focus();
});

function toggleTimeline() {
  byId("timeline").hidden = !byId("timeline").hidden;
  byId("show-timeline").setAttribute("aria-pressed", !byId("timeline").hidden);
}

function toggleTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

const keys = {
  "/": () => byId("search").focus(),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => fit(),
  ArrowLeft: () => pan(80, 0),
  ArrowRight: () => pan(-80, 0),
  ArrowUp: () => pan(0, 80),
  ArrowDown: () => pan(0, -80),
};

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return hideDetails();
  const scrolls = event.key.startsWith("Arrow") && event.target.closest("#details, #timeline");
  if (scrolls || event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});

byId("zoom-in").addEventListener("click", keys["+"]);
byId("zoom-out").addEventListener("click", keys["-"]);
byId("fit").addEventListener("click", keys[0]);
byId("show-timeline").addEventListener("click", toggleTimeline);
byId("theme").addEventListener("click", toggleTheme);

canvas.append(buildFrame(layout));
buildLegend();
buildTimeline();
drawEdges();
fit(READABLE);

// Whoever opens a failed run has come for the failure.
const failed = steps.find((item) => item.mark[0] === "failed");
if (failed) showDetails(failed);
