// The details of a host: all that the recipe does there.

const hostSubject = (host) => ({ title: `host ${host.name}`, body: () => describeHost(host) });

function hostEntry(host) {
  const own = host.nodes.length > 0 && (verdict(host.nodes) || count(host.nodes.length, "step"));
  const guests = host.guests.length > 0 && `${count(host.guests.length, "step")} via it`;
  const words = [own, guests].filter(Boolean).join("; ") || "no steps";
  return entry(hostSubject(host), worst([...host.nodes, ...host.guests]), `host ${host.name}`, words);
}

function describeHost(host) {
  const staying = [...host.nodes, ...host.guests].filter((node) => node.step.wayBack.mayStay);
  return [
    host.groups.length > 0 && fact("Groups", host.groups.join(", ")),
    staying.length > 0 && fact("No full undo", nameList([...new Set(staying.map((node) => node.step))])),
    listed("Steps", host.nodes, (node) => entry(nodeSubject(node), node.mark, node.step.name, nodeWords(node))),
    listed("Steps of other hosts that act here", host.guests.toSorted(byRank), nodeEntry),
    listed("Watches", watches.filter((watch) => watch.hosts.includes(host)), watchEntry),
  ];
}
