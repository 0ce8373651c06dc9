// Which part of the graph is in view, and at what scale.

const viewport = byId("viewport");
const canvas = byId("canvas");
// It counts from the middle of the top edge, so a panel that opens beside the graph leaves it in the middle.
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
  pan((x - viewport.clientWidth / 2 - view.x) * (1 - ratio), (y - view.y) * (1 - ratio));
}

function fit(smallest = 0) {
  const whole = Math.min(1, viewport.clientWidth / canvas.offsetWidth, viewport.clientHeight / canvas.offsetHeight);
  view.scale = Math.max(smallest, whole);
  view.x = -Math.min(viewport.clientWidth, canvas.offsetWidth * view.scale) / 2;
  view.y = 0;
  pan(0, 0);
}

function reveal(target) {
  const [box, frame] = [target.getBoundingClientRect(), viewport.getBoundingClientRect()];
  const shift = (low, high) => {
    if (box[low] >= frame[low] && box[high] <= frame[high]) return 0;
    // What is too large for the view shows its beginning.
    return Math.max((frame[low] + frame[high] - box[low] - box[high]) / 2, frame[low] - box[low]);
  };
  pan(shift("left", "right"), shift("top", "bottom"));
}
