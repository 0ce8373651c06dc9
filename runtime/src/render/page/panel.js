// The panel of details. It shows one subject: `{ title, card, body() }`. Closing it gives the focus back to what opened it.

const panel = byId("details");
// The subjects that led to the present one, which is last. Each remembers which of its buttons was followed.
let trail = [];
let panelOpener;

const panelButtons = () => [...panel.querySelectorAll("button")];

function drawDetails() {
  const { subject } = trail.at(-1);
  const back = trail.length > 1 && button("control", goBack, "Back");
  const top = element("div", "top", element("h2", "", subject.title), back, button("control", closeDetails, "Close"));
  panel.replaceChildren(top, element("div", "", subject.body()));
  panel.hidden = false;
  panel.scrollTop = 0;
  panel.focus();
  highlight(subject.card);
  if (subject.card) reveal(subject.card);
}

function highlight(card) {
  canvas.querySelector(".chosen")?.classList.remove("chosen");
  card?.classList.add("chosen");
}

function openDetails(subject, opener) {
  if (panel.contains(opener)) trail.at(-1).followed = panelButtons().indexOf(opener);
  else [trail, panelOpener] = [[], opener];
  trail.push({ subject });
  drawDetails();
}

function goBack() {
  if (trail.length < 2) return;
  trail.pop();
  drawDetails();
  panelButtons()[trail.at(-1).followed]?.focus();
}

function hideDetails() {
  panel.hidden = true;
  trail = [];
  highlight(undefined);
}

function closeDetails() {
  hideDetails();
  panelOpener?.focus();
  // The opener may be gone, or dimmed by a search.
  if (document.activeElement !== panelOpener) viewport.focus();
}
