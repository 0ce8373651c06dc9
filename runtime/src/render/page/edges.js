// Draws the edges to where the browser has put the cards.

const sheets = [];
const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

function edgeSheet(frame, layers) {
  const sheet = svgElement("svg");
  sheet.classList.add("edges");
  sheet.setAttribute("aria-hidden", "true");
  sheets.push({ frame, layers, sheet });
  return sheet;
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
  sheets.map(edgePaths).forEach((paths, index) => {
    const drawn = Object.entries(paths).map(([className, outline]) => {
      const path = svgElement("path");
      path.classList.add(className);
      path.setAttribute("d", outline);
      return path;
    });
    sheets[index].sheet.replaceChildren(...drawn);
  });
}
