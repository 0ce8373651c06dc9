// Builds the graph: the browser sizes the nested layers, and the edges are drawn to where it put them.
"use strict";

const { layout, items } = JSON.parse(document.getElementById("data").textContent);
const steps = items.filter((item) => item.nodes);
const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so nothing from a recipe or a host is ever parsed.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", action);
  return made;
}

const words = ([key]) => key.replace("_", " ");
const symbol = ([key, sign]) => key !== "planned" && element("span", `symbol ${key}`, `${sign} `);

function badges(item) {
  const badge = ({ words, loud }) => element("span", loud ? "badge loud" : "badge", words);
  return item.badges.length > 0 && element("div", "badges", ...item.badges.map(badge));
}

function buildStep(item) {
  const dot = item.label.lastIndexOf(".") + 1;
  const name = [element("span", "", item.label.slice(0, dot)), item.label.slice(dot)];
  const title = button("title", () => showDetails(item), symbol(item.mark), ...name);
  const fold = element("details", "", element("summary", "", item.caption));
  // A thousand hosts cost nothing until their step is opened.
  const listHosts = () => {
    const hosts = element("div", "hosts");
    for (const node of item.nodes) {
      const result = node.mark[0] !== "planned" && element("small", "", ` ${words(node.mark)}`);
      hosts.append(button("", () => showDetails(item, node), symbol(node.mark), node.host, result));
    }
    fold.append(hosts);
  };
  fold.addEventListener("toggle", listHosts, { once: true });
  fold.addEventListener("toggle", drawEdges);
  item.card = element("div", `step ${item.mark[0]}`, title, fold, badges(item));
  item.card.classList.toggle("loud", item.badges.some((badge) => badge.loud));
  return item.card;
}

const frames = [];
const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

function buildBlock(block) {
  if (block.kind === "step") return buildStep(items[block.item]);
  return block.kind === "gap" ? element("div", "gap") : buildFrame(block);
}

function buildFrame(frame) {
  const edges = svgElement("svg");
  edges.classList.add("edges");
  const inside = element("div", frame.across ? "layers across" : "layers", edges);
  inside.classList.toggle("branching", frame.layers.some((layer) => layer.length > 1));
  const layers = frame.layers.map((blocks) => {
    const layer = inside.appendChild(element("div", "layer"));
    return blocks.map((block) => layer.appendChild(buildBlock(block)));
  });
  frames.push({ frame, layers, edges });
  const heading = [];
  if (frame.role === "stage") {
    const stage = items[frame.item];
    heading.push(element("h2", "", stage.label), ...stage.notes.map((note) => element("small", "", note)));
  } else if (frame.role === "parallel") {
    heading.push(element("small", "", "in parallel"));
  }
  return element("div", `frame ${frame.role}`, ...heading, inside);
}

function edgePaths({ frame, layers }) {
  const point = (along, side) => (frame.across ? `${along} ${side}` : `${side} ${along}`);
  const start = (box) => (frame.across ? box.offsetLeft : box.offsetTop);
  const end = (box) => start(box) + (frame.across ? box.offsetWidth : box.offsetHeight);
  const side = (box) => (frame.across ? box.offsetTop + 20 : box.offsetLeft + box.offsetWidth / 2);
  const paths = { line: "", arrow: "" };
  for (const link of frame.links) {
    const from = layers[link.layer][link.from];
    const to = layers[link.layer + 1][link.to];
    // An edge bends only between layers, where it can cross no block.
    const [leaves, arrives, tip] = [end(from.parentElement), start(to) - 6, start(to)];
    const middle = (leaves + arrives) / 2;
    const [a, b] = [side(from), side(to)];
    paths.line += `M${point(end(from), a)}L${point(leaves, a)}`;
    paths.line += `C${point(middle, a)} ${point(middle, b)} ${point(arrives, b)}L${point(tip, b)}`;
    if (!to.classList.contains("gap")) {
      paths.arrow += `M${point(arrives, b - 3.5)}L${point(tip, b)}L${point(arrives, b + 3.5)}z`;
    }
  }
  return paths;
}

function drawEdges() {
  // Everything is measured before anything is drawn, so the page is laid out once.
  frames.map(edgePaths).forEach((paths, index) => {
    const drawn = Object.entries(paths).map(([className, outline]) => {
      const path = svgElement("path");
      path.classList.add(className);
      path.setAttribute("d", outline);
      return path;
    });
    frames[index].edges.replaceChildren(...drawn);
  });
}

function buildLegend() {
  const counts = new Map();
  for (const { mark } of steps.flatMap((item) => item.nodes)) {
    counts.set(mark[0], { mark, count: (counts.get(mark[0])?.count ?? 0) + 1 });
  }
  counts.delete("planned");
  for (const { mark, count } of counts.values()) {
    byId("legend").append(element("li", "", symbol(mark), `${count} ${words(mark)}`));
  }
}
