// When each step ran on each host, and when it was undone.

// A step with more hosts than this shows its most pressing ones, and the others as one row.
const HOSTS_ON_TIMELINE = 5;
// After a pause this long the timeline starts a new part, or a rollback on the next day would squeeze the run into a line.
const LONG_PAUSE = 60_000;
const MOST_TICKS = 5;

const earliest = (spans) => spans.reduce((first, { start }) => Math.min(first, start), Infinity);
const latest = (spans) => spans.reduce((last, { end }) => Math.max(last, end), -Infinity);

// Each time that a step went forward or back on a host. The time is missing if nobody recorded it.
function spansOf(node) {
  const span = (time, more) => ({ node, start: time?.[0], end: time && time[0] + time[1], ...more });
  const { undo } = node.result;
  const began = node.time || node.mark === marks.unfinished || undo;
  // The way forward of an undone step was a change like any other.
  const mark = [marks.undone, marks.not_undone].includes(node.mark) ? marks.changed : node.mark;
  return [
    began && span(node.time, { mark: node.time ? mark : marks.unfinished, critical: node.critical }),
    undo && span(node.undoTime, { mark: undo.mark, isUndo: true }),
  ].filter(Boolean);
}

function splitAtPauses(spans) {
  const parts = [];
  let end = -Infinity;
  for (const span of spans.toSorted((one, other) => one.start - other.start)) {
    if (span.start - end > LONG_PAUSE) parts.push([]);
    parts.at(-1).push(span);
    end = Math.max(end, span.end);
  }
  return parts;
}

// Each row is the spans that it stands for.
function rowsOf(spans) {
  const groups = Map.groupBy(spans, (span) => `${Boolean(span.isUndo)} ${span.node.step.name}`);
  const urgency = (span) => (span.mark.rank <= marks.unfinished.rank ? 0 : span.critical ? 1 : 2);
  const rows = [...groups.values()].flatMap((group) => {
    group.sort((one, other) => urgency(one) - urgency(other));
    const rest = group.length > HOSTS_ON_TIMELINE ? group.splice(HOSTS_ON_TIMELINE - 1) : [];
    return [...group.map((span) => [span]), rest];
  });
  const timed = rows.filter((row) => row.length > 0).map((row) => ({ row, start: earliest(row) }));
  return timed.sort((one, other) => one.start - other.start).map(({ row }) => row);
}

function tickLength(whole) {
  const lengths = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat([1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].map((s) => s * 1000));
  return lengths.find((length) => whole / length <= MOST_TICKS) ?? Math.ceil(whole / MOST_TICKS / 3_600_000) * 3_600_000;
}

function timelineRow(row, track, time) {
  const [{ node, isUndo }] = row;
  const mark = worst(row);
  const subject = row.length === 1 ? nodeSubject(node) : stepSubject(node.step);
  const name = element("span", "", symbol(mark), isUndo && "undo ", node.step.name);
  const host = element("span", "host", row.length === 1 ? node.host.name : `${row.length} more hosts`);
  const parts = [element("span", "name", name, host), element("span", "track", track), element("span", "time", time)];
  return button(`row ${mark.key}${isUndo ? " undo" : ""}`, (opener) => openDetails(subject, opener), parts);
}

function timelinePart(spans) {
  const start = earliest(spans);
  const whole = Math.max(1, latest(spans) - start);
  const percent = (milliseconds) => `${(100 * milliseconds) / whole}%`;
  const placed = (made, from) => {
    made.style.left = `min(${percent(from)}, 100% - 5px)`;
    return made;
  };
  const length = tickLength(whole);
  // A label at the very end would stick out.
  const ticks = Array.from({ length: Math.ceil((0.88 * whole) / length) }, (_, index) => index * length);
  const axis = element("span", "track", ticks.map((at) => placed(element("span", "tick", at ? duration(at) : "0"), at)));
  const rows = rowsOf(spans).map((row) => {
    const [from, to] = [earliest(row), latest(row)];
    const bar = placed(element("span", row.length === 1 && row[0].critical ? "bar critical" : "bar"), from - start);
    bar.style.width = percent(to - from);
    return timelineRow(row, bar, duration(to - from));
  });
  const caption = element("p", "", `From ${new Date(start).toISOString().slice(0, 19).replace("T", " ")} UTC, ${duration(whole)} in all.`);
  const part = element("div", "", caption, element("div", "axis", axis), rows);
  part.style.setProperty("--tick", percent(length));
  return part;
}

function buildTimeline() {
  const spans = allNodes.flatMap(spansOf);
  const untimed = rowsOf(spans.filter((span) => span.start === undefined));
  const why = ([{ isUndo }]) => (isUndo ? "its time was not recorded" : "its end was not seen");
  byId("timeline").append(
    element("p", "", "Thick bars are the critical path, and hollow ones are undos."),
    ...splitAtPauses(spans.filter((span) => span.start !== undefined)).map(timelinePart),
    element("div", "", untimed.map((row) => timelineRow(row, why(row)))),
  );
}

function toggleTimeline() {
  const [timeline, toggle] = [byId("timeline"), byId("show-timeline")];
  if (toggle.hidden) return;
  if (!timeline.hasChildNodes()) buildTimeline();
  timeline.hidden = !timeline.hidden;
  toggle.setAttribute("aria-pressed", !timeline.hidden);
  // On a narrow screen the other panels take its place.
  if (!timeline.hidden && !timeline.checkVisibility()) {
    hideDetails();
    clearSearch();
  }
}
