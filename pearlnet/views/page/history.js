// What happened to a message on its link, and what was still wrong when the run ended.

const MOST_FATES = 12;
const MOST_STALE = 200;

/** A message's losses, resends and arrival, each a link to its frame. Nothing, if it simply arrived. */
function historyOf(message, visit) {
  const { fates } = message;
  if (fates.every(({ kind }) => kind === "receive")) return null;
  const listed =
    fates.length > MOST_FATES ? [...fates.slice(0, MOST_FATES / 2), ...fates.slice(-MOST_FATES / 2)] : fates;
  const words = (record) => (record.isMessage ? "is sent" : fateOf(record));
  const link = (record) => anchor(words(record), () => visit(record));
  const step = (record) => listItem(`t=${record.time}: `, link(record));
  const isLost = fates.at(-1).kind === "drop" && !fates.some(({ kind }) => kind === "receive");
  return [
    heading("Its history"),
    element("ul", "history", [message, ...listed].map(step)),
    andMore(fates.length, MOST_FATES, "step"),
    isLost && element("p", "fault", "It is not sent again: ", whyNotResent(message, visit), "."),
  ];
}

function whyNotResent({ hop, position, fates }, visit) {
  const end = records.length;
  const later = records[hop.said[countBelow(hop.said, position + 1)]];
  const crash = records[vertices[hop.sender].outages.find((at) => at > position)];
  const barrier = breaksAt(end).find((fault) => severs(fault, hop));
  if (later)
    return [anchor(`#${later.order}`, () => visit(later)), ", a later message on the same edge, takes its place"];
  if (crash) return ["its sender ", anchor("crashes", () => visit(crash)), " and forgets it"];
  if (!run.complete || run.status === "running") return "not so far as the log goes";
  if (isDown(vertices[hop.receiver], end)) return "its receiver is down to the end";
  if (barrier) return ["the ", anchor(barrier.kind, () => visit(barrier)), " lasts to the end"];
  return fates.some(({ kind }) => kind === "resend")
    ? "its sender has given up"
    : "this link does not resend, or loses everything";
}

/** The nodes that are down, the breaks that last, and the edges whose latest message never arrived. */
function ending(choose) {
  const end = records.length;
  const down = vertices.filter((vertex) => isDown(vertex, end));
  const faults = [...down.map((vertex) => `${vertex.name} is down`), ...breaksAt(end).map(happening)];
  const stale = run.stale.slice(0, MOST_STALE).map((id) => {
    const last = said(hops[id], end);
    const words = route({ hop: hops[id] });
    if (!last.order) return listItem(words, span("faint", " (nothing sent)"));
    const link = anchor(words, () => choose(last));
    return listItem(link, ` #${last.order}`);
  });
  if (!faults.length && !stale.length) return null;
  const lines = faults.map((words) => listItem(words));
  const staleEdges = stale.length > 0 && [
    heading(counted(run.stale.length, "stale edge")),
    remark("The receiver lacks the sender's latest message. These are red and dotted in the picture."),
    element("ul", "stale", stale),
    andMore(run.stale.length, MOST_STALE, "edge"),
  ];
  return ["What is missing", [element("ul", "fault", lines), staleEdges]];
}
