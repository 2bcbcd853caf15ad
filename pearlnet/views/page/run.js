// The run that is open: what each node held at each moment, and the frames that the cursor moves through.
// A moment is a position in the records and means just before that record. Hop 2e carries π down
// edge e, and hop 2e + 1 carries λ back. This mirrors timeline.py.

const WIPES = ["reset", "crash"];
const TINY = 2 ** -900;

let run, variables, vertices, hops, records, messages, frames;
/** On perfect links a message is shown arriving as it is sent. Otherwise its journey has steps of its own. */
let instant;
/** Each time that a message is on a bad link: from the record that put it there to the one that ends it. */
let journeys;
/** The record of each partition and cut link, with the record that put an `end` to it. */
let breaks;

/** The natural logarithm of a packed value; see numerics/packing.py. */
const logOf = (packed) => (packed > 0 && packed < TINY ? (-900 * Math.LN2 * TINY) / packed : Math.log(packed));
const sizeOf = (scope) => scope.reduce((size, v) => size * variables[v].states.length, 1);

/** How many of some sorted numbers are below a limit. */
function countBelow(sorted, limit) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}
const lastBefore = (positions, moment) => positions[countBelow(positions, moment) - 1] ?? -1;

function openRun(data) {
  run = data;
  variables = run.outline.variables.map((variable, number) => ({
    ...variable,
    number,
    name: isolated(variable.name),
    states: variable.states.map(isolated),
    original: run.copies[number],
    evidence: [],
  }));
  vertices = run.outline.vertices.map((vertex, number) => ({
    ...vertex,
    number,
    name: isolated(vertex.name),
    inward: [],
    wipes: [],
    outages: [],
    edits: [],
    changes: [],
  }));
  hops = run.outline.edges
    .flatMap(({ parent, child, scope }, edge) => [
      { kind: "pi", sender: parent, receiver: child, scope, edge, reverse: 2 * edge + 1 },
      { kind: "lambda", sender: child, receiver: parent, scope, edge, reverse: 2 * edge },
    ])
    .map((hop, id) => ({ ...hop, id, said: [], heard: [], forgotten: [] }));
  for (const hop of hops) vertices[hop.receiver].inward.push(hop);
  for (const vertex of vertices) for (const v of vertex.holds) variables[v].home = vertex;
  records = [];
  messages = [];
  breaks = [];
  readOn();
}

/** Take in the records that the run has gained. */
function readOn() {
  for (const row of run.records.slice(records.length)) records.push(indexed(recordOf(row, records.length)));
  instant = records.every(
    ({ kind, time, message, isMessage }) => !message || isMessage || (kind === "receive" && time <= message.time + 1),
  );
  journeys = instant ? [] : traceJourneys();
  frames = cutFrames();
}

/** From a row of run_data.py. An event's `message` is the one that it is about, and a message's is itself. */
function recordOf([kind, time, ...rest], position) {
  if (kind !== "pi" && kind !== "lambda") {
    const [order, fields] = rest;
    return { ...fields, kind, time, position, message: messages[order - 1] };
  }
  const [hop, cause, values] = rest;
  const message = { kind, time, position, hop: hops[hop], cause, values, fates: [], isMessage: true };
  messages.push(message);
  return Object.assign(message, { message, order: messages.length });
}

function indexed(record) {
  const { kind, position, message, isMessage, node, nodes, variable } = record;
  const vertex = vertices[message ? message.hop.receiver : node];
  if (isMessage) message.hop.said.push(position);
  else message?.fates.push(record);
  if (kind === "receive") message.hop.heard.push(position);
  if (kind === "observe" || kind === "retract") variables[variable].evidence.push(position);
  if (WIPES.includes(kind)) vertex.wipes.push(position);
  if (kind === "crash" || kind === "restart") vertex?.outages.push(position);
  if (record.tables) vertex.edits.push(position);
  if (kind === "forget") vertex.inward.find(({ sender }) => sender === nodes[0]).forgotten.push(position);
  if ((kind === "partition" || kind === "cut") && nodes) breaks.push(record);
  if (kind === "repair" || kind === "mend") {
    const begun = kind === "mend" ? "cut" : "partition";
    const ended = breaks.find((other) => !other.end && other.kind === begun && `${other.nodes}` === `${nodes}`);
    if (ended) ended.end = record;
  }
  vertex?.changes.push(position);
  return record;
}

/** The last message among `positions` that came after the `wipe`. If there is none, the hop's starting values. */
function carried(hop, positions, wipe, moment) {
  const position = lastBefore(positions, moment);
  if (position > wipe) return records[position].message;
  const size = sizeOf(hop.scope);
  return { values: run.start && wipe < 0 ? run.start[hop.id] : Array(size).fill(1 / size) };
}
const lastUnheard = (hop, moment) =>
  Math.max(lastBefore(vertices[hop.receiver].wipes, moment), lastBefore(hop.forgotten, moment));
const heard = (hop, moment) => carried(hop, hop.heard, lastUnheard(hop, moment), moment);
const said = (hop, moment) => carried(hop, hop.said, lastBefore(vertices[hop.sender].wipes, moment), moment);
/** What the picture shows as held: on perfect links, a message counts from when it is sent. */
const shown = (hop, moment) => carried(hop, instant ? hop.said : hop.heard, lastUnheard(hop, moment), moment);

function evidenceOf(v, moment) {
  const record = records[lastBefore(variables[v].evidence, moment)];
  return record?.kind === "observe" ? record : null;
}
const tablesOf = (vertex, moment) =>
  vertex.tables && (records[lastBefore(vertex.edits, moment)]?.tables ?? vertex.tables);
const isDown = (vertex, moment) => records[lastBefore(vertex.outages, moment)]?.kind === "crash";
const breaksAt = (moment) => breaks.filter(({ position, end }) => position < moment && !(end?.position < moment));

/** Whether a partition or a cut stands between the ends of a hop. */
function severs({ kind, nodes }, { sender, receiver }) {
  const ends = nodes.includes(sender) + nodes.includes(receiver);
  return ends === (kind === "cut" ? 2 : 1);
}

/** The variables that a vertex's tables and messages are about. */
function membersOf(vertex) {
  const scopes = [...(vertex.tables ?? []), ...vertex.inward].flatMap(({ scope }) => scope);
  vertex.members ??= [...new Set([...vertex.holds, ...scopes])].filter((v) => variables[v].fixed === undefined);
  return vertex.members;
}

function traceJourneys() {
  const traced = [];
  const open = new Map();
  for (const record of records) {
    const { kind, message } = record;
    if (record.isMessage || (message && (kind === "resend" || kind === "duplicate"))) {
      record.journey = { message, from: record };
      traced.push(record.journey);
      open.set(message, [...(open.get(message) ?? []), record.journey]);
    } else if (message) {
      record.journey = open.get(message).shift();
      if (record.journey) record.journey.to = record;
    }
  }
  return traced;
}

/** The first frame has the evidence that the run began with, and the last has the run's result. */
function cutFrames() {
  const opening = records.findIndex(({ kind }) => kind !== "observe");
  const cut = [{ kind: "start", time: 0, position: (opening < 0 ? records.length : opening) - 1 }];
  for (const record of records.slice(cut[0].position + 1)) {
    const repeats = record.kind === "reset" && cut.at(-1).kind === "reset" && !record.words;
    if (repeats) cut[cut.length - 1] = Object.assign(record, { others: (cut.at(-1).others ?? 0) + 1 });
    else if (!(instant && record.kind === "receive")) cut.push(record);
  }
  cut.push({ kind: "end", time: records.at(-1)?.time ?? 0, position: records.length });
  cut.forEach((frame, index) => {
    frame.index = index;
    frame.moment = frame.position + 1;
  });
  return cut;
}

/** The first frame at or after a position in the records. */
const frameAt = (position) => frames.find((frame) => frame.position >= position) ?? frames.at(-1);
