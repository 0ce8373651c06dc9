// The keys that work everywhere, and the buttons that do the same.

function toggleTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

// Details that a search led to close first, so that Escape goes back to the results and then to the whole graph.
function leave(event) {
  const isInSearch = event.target === searchBox || byId("results").contains(event.target);
  if (!panel.hidden && !(isInSearch && searchBox.value)) return closeDetails();
  clearSearch();
}

const keys = {
  "/": () => {
    searchBox.focus();
    searchBox.select();
  },
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => fit(),
  o: () => byId("show-overview").click(),
  t: toggleTimeline,
  Backspace: goBack,
  ArrowLeft: () => pan(80, 0),
  ArrowRight: () => pan(-80, 0),
  ArrowUp: () => pan(0, 80),
  ArrowDown: () => pan(0, -80),
};

document.addEventListener("keydown", (event) => {
  const scrolls = event.key.startsWith("Arrow") && event.target.closest("#details, #timeline, .hosts");
  const isTyped = event.target === searchBox || event.ctrlKey || event.metaKey || event.altKey;
  const action = event.key === "Escape" ? leave : !scrolls && !isTyped && Object.hasOwn(keys, event.key) && keys[event.key];
  if (!action) return;
  event.preventDefault();
  action(event);
});

byId("zoom-in").addEventListener("click", keys["+"]);
byId("zoom-out").addEventListener("click", keys["-"]);
byId("fit").addEventListener("click", keys[0]);
byId("show-timeline").addEventListener("click", toggleTimeline);
byId("theme").addEventListener("click", toggleTheme);
