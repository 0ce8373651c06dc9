// The details of a stage, and of a watch.

const stageSubject = (stage) => ({ title: `stage ${stage.name}`, card: stage.card, body: () => describeStage(stage) });
const watchSubject = (watch) => ({ title: `watch ${watch.name}`, card: watch.card, body: () => describeWatch(watch, "h3") });

function stageEntry(stage) {
  const mark = worst([...stepsOf(stage), ...stage.watches.filter((watch) => watch.failures.length > 0)]);
  return entry(stageSubject(stage), mark, `stage ${stage.name}`, stage.notes.join(", "));
}

function watchWords(watch) {
  const samples = watch.samples.reduce((sum, { samples }) => sum + samples, 0);
  if (samples === 0) return `on ${nameList(watch.hosts, 2)}`;
  return `${count(samples, "sample")}, ${watch.failedSamples} failed`;
}

const watchEntry = (watch) => entry(watchSubject(watch), watch.mark, `watch ${watch.name}`, watchWords(watch));

function describeWatch(watch, tag) {
  const sampleEntry = ({ host, check, samples, failures, longestGap }) => {
    const name = watch.checks.length > 1 ? `${host.name}, check ${check + 1}` : host.name;
    const words = `${count(samples, "sample")}, ${failures} failed, at most ${duration(longestGap)} between passes`;
    const tripped = watch.failures.some((failure) => failure.host === host);
    return entry(hostSubject(host), failures === 0 ? marks.ok : tripped ? marks.failed : marks.unknown, name, words);
  };
  const samples = watch.samples.toSorted((one, other) => other.failures - one.failures);
  return [
    element("small", "", watch.place),
    fact("Hosts", nameList(watch.hosts)),
    watch.failures.slice(0, MOST_RESULTS).map(({ host, text }) => section(tag, `Failed on ${host.name}`, text)),
    section(tag, "Checks", watch.checks.join("\n")),
    samples.length > 0 && [element(tag, "", "Samples"), list(samples, sampleEntry)],
    samples.length === 0 && [element(tag, "", "Hosts"), list(watch.hosts, hostEntry)],
  ];
}

// The batches that went wrong come first.
function describeBatches(stage, members) {
  const inStage = new Set(members);
  const batches = stage.batches.map((hosts, index) => {
    const nodes = hosts.flatMap((host) => host.nodes.filter((node) => inStage.has(node.step)));
    return { title: `batch ${index + 1} of ${stage.name}`, number: index + 1, hosts, nodes, mark: worst(nodes) };
  });
  const wentWrong = ({ mark }) => Number(mark.rank <= marks.unfinished.rank);
  batches.sort((one, other) => wentWrong(other) - wentWrong(one));
  return listed("Batches", batches, ({ title, number, hosts, nodes, mark }) => {
    const body = () => [listed("Hosts", hosts, hostEntry), listed("Steps", nodes, nodeEntry)];
    return entry({ title, card: stage.card, body }, mark, `${number}: ${nameList(hosts, 3)}`, verdict(nodes));
  });
}

function describeStage(stage) {
  const members = stepsOf(stage);
  const nodes = members.flatMap((step) => step.nodes);
  const touched = [...new Set([...stage.hosts, ...nodes.flatMap((node) => [node.host, ...(node.via ?? [])])])];
  const failed = nodes.filter((node) => node.mark.rank <= marks.unfinished.rank).sort(byRank);
  return [
    element("small", "", stage.place),
    fact("Hosts", nameList(touched)),
    stage.batches.length > 0 && fact("Rolling", count(stage.batches.length, "batch", "batches"), stage.by && `, by ${stage.by}`),
    fact("Its end", stage.checkpoint ? "is a checkpoint" : "is no checkpoint, because of atomic"),
    section("h3", "Failure", stage.failures.join("\n\n")),
    listed("Failures", failed, nodeEntry),
    stage.watches.map((watch) => [element("h3", "", symbol(watch.mark), `Watch ${watch.label}`), describeWatch(watch, "h4")]),
    listed("Steps", members, stepEntry),
    describeBatches(stage, members),
    listed("Hosts", touched, hostEntry),
  ];
}
