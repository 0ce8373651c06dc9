// Builds the page.

canvas.append(buildFrame(layout));
buildHeader();
byId("show-timeline").hidden = !allNodes.some((node) => node.time || node.mark === marks.unfinished);
drawEdges();
// Unfolding a card's hosts moves the others.
const cardWatcher = new ResizeObserver(drawEdges);
for (const { card } of steps) cardWatcher.observe(card);
fit(READABLE);

// Whoever opens a run that went wrong has come for that.
const failedWatch = watches.find((watch) => watch.mark === marks.failed);
const troubledStep = [marks.failed, marks.not_undone, marks.unfinished]
  .map((mark) => steps.find((step) => step.results.some((result) => result.mark === mark)))
  .find(Boolean);
if (failedWatch) openDetails(watchSubject(failedWatch), failedWatch.card);
else if (troubledStep) openDetails(stepSubject(troubledStep), troubledStep.card.querySelector(".title"));
