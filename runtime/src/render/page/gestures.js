// Dragging, pinching and the wheel. A drag may start on a card, and is then no click.

// A pointer that has moved fewer pixels than this may still be a click.
const CLICK_SLACK = 5;
const pointers = new Map();
let isDragging = false;

// The middle of the pointers within the viewport, and how far apart the first two are.
function grip() {
  const [one, other = one] = pointers.values();
  const frame = viewport.getBoundingClientRect();
  const spread = Math.hypot(one.x - other.x, one.y - other.y);
  return { x: (one.x + other.x) / 2 - frame.left, y: (one.y + other.y) / 2 - frame.top, spread };
}

viewport.addEventListener("pointerdown", (event) => {
  if (pointers.size === 0) isDragging = false;
  if (event.button === 0 && !event.target.closest(".hosts")) pointers.set(event.pointerId, { x: event.x, y: event.y });
});

addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  isDragging ||= pointers.size > 1 || Math.hypot(event.x - last.x, event.y - last.y) >= CLICK_SLACK;
  if (!isDragging) return;
  // From here on the click goes to the viewport, and not to the card.
  viewport.setPointerCapture(event.pointerId);
  const before = grip();
  pointers.set(event.pointerId, { x: event.x, y: event.y });
  const after = grip();
  pan(after.x - before.x, after.y - before.y);
  if (before.spread > 0 && after.spread > 0) zoom(after.spread / before.spread, after.x, after.y);
});

for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => pointers.delete(event.pointerId));

viewport.addEventListener(
  "click",
  (event) => {
    // A click that a key made has no count.
    if (!isDragging || event.detail === 0) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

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
