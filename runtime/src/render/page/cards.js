// Builds the graph's cards and frames. The browser sizes the nested layers.

// What has stayed of a step, and what a rollback would make of the rest.
function aftermath(step) {
  const line = (className, words, applies) => {
    if (!step.results.some(applies)) return undefined;
    const hosts = step.nodes.filter((node) => applies(node.result)).map((node) => node.host);
    return element("div", className, `${words} on ${hosts.length > 1 ? count(hosts.length, "host") : hosts[0].name}`);
  };
  return [
    line("warning", "Left in place", wasLeft),
    line("warning", "A rollback would fail", (result) => fate(result) === "blocked"),
    line("warning", "A rollback may fail", (result) => fate(result) === "doubtful"),
    line("warning", "A rollback would leave changes", (result) => fate(result) === "left"),
    line("", "A rollback would undo it", (result) => fate(result) === "undone"),
  ];
}

function buildStep(step) {
  const dot = step.label.lastIndexOf(".") + 1;
  const name = [element("span", "", step.label.slice(0, dot)), step.label.slice(dot)];
  const title = button("title", (opener) => openDetails(stepSubject(step), opener), symbol(step.mark), name);
  const fold = element("details", "", element("summary", "", step.caption));
  // A thousand hosts cost nothing until their step is opened.
  const listHosts = () => fold.append(element("div", "hosts", list(step.nodes.toSorted(byRank), hostOfNodeEntry)));
  fold.addEventListener("toggle", listHosts, { once: true });
  const via = step.via && element("div", "via", step.via);
  // Without its label, "Undone automatically" could be read as what has happened.
  const way = element("div", "", "Way back: ", wayBack("span", step.wayBack));
  const parts = [title, fold, via, way, aftermath(step), badges(step)];
  step.card = element("div", `step ${step.mark.key}`, parts);
  step.card.classList.toggle("loud", step.badges.some((badge) => badge.loud));
  return step.card;
}

function stageHeading(stage) {
  stage.card = element("h2", "", button("", (opener) => openDetails(stageSubject(stage), opener), stage.label));
  const batches = stage.notes.filter((note) => !note.startsWith("watch ")).map((note) => element("small", "", note));
  for (const watch of stage.watches) {
    const open = (opener) => openDetails(watchSubject(watch), opener);
    const failures = watch.failedSamples > 0 && `, ${count(watch.failedSamples, "failed sample")}`;
    watch.card = button("watch", open, symbol(watch.mark), `watch ${watch.label}`, failures);
  }
  return [stage.card, batches, stage.watches.map((watch) => watch.card)];
}

function buildBlock(block) {
  if (block.kind === "step") return buildStep(items[block.item]);
  return block.kind === "gap" ? element("div", "gap") : buildFrame(block);
}

function buildFrame(frame) {
  const inside = element("div", frame.across ? "layers across" : "layers");
  inside.classList.toggle("branching", frame.layers.some((layer) => layer.length > 1));
  const layers = frame.layers.map((blocks) => {
    const layer = inside.appendChild(element("div", "layer"));
    return blocks.map((block) => layer.appendChild(buildBlock(block)));
  });
  inside.prepend(edgeSheet(frame, layers));
  const stage = frame.role === "stage" && stageHeading(items[frame.item]);
  return element("div", `frame ${frame.role}`, stage, frame.role === "parallel" && element("small", "", "in parallel"), inside);
}
