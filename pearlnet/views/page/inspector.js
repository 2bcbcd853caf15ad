// The panel about a message, a node or a variable.

const CLUSTERS = `Loops would let a message come back and be counted twice, so the variables are merged into clusters.
  Two clusters talk about the variables that they share, their separator: λ towards the root, and π away from it.
  Each variable's bars are in just one cluster.
  In the view of the network, a message lights up its cluster and outlines its separator.`;

const COPIES = "It is given each state in turn, and ends with that variable's belief.";

const noWorking = () =>
  run.rule ? `The rule is ${run.rule}, which this page does not work out.` : "Too large to work out here.";

const beliefColumn = (logs) => ({ name: "belief", tone: "outcome", logs });

class Inspector {
  /** `visit` goes to a record's frame. */
  constructor(choose, visit, isLive) {
    Object.assign(this, { choose, visit, isLive, pane: byId("inspector") });
    new ResizeObserver(() => this.foldWideTables()).observe(this.pane);
  }

  /** Show what the user has chosen, or else what the frame is about. */
  show(frame, chosen) {
    const subject = chosen ?? frame.message ?? vertices[frame.node];
    const [title, body] = this.about(subject, frame);
    const close = chosen && button("Close", () => this.choose());
    if (close) close.title = "Esc";
    this.pane.replaceChildren(element("div", "", element("h2", "", title, close), body));
    if (subject !== this.subject) this.pane.scrollTop = 0;
    this.subject = subject;
    this.foldWideTables();
  }

  about(subject, frame) {
    if (!subject) return (frame.kind === "end" && ending(this.choose)) || guide(this.isLive);
    if (subject.hop) return this.message(subject);
    const title = [
      span("", nameOf(subject), " ", span("faint", frame.kind === "end" ? "at the end" : `at time ${frame.time}`)),
    ];
    return [title, subject.states ? this.variable(subject, frame) : this.node(subject, frame)];
  }

  /** The rows of a table that is too wide for the panel run on like sentences, so that no number is cut. */
  foldWideTables() {
    const tables = [...this.pane.querySelectorAll("table:not(.folded)")];
    const wide = tables.filter((table) => table.offsetWidth > table.parentNode.clientWidth);
    for (const table of wide) {
      const labels = table.matches(".headed") ? [...table.rows[0].cells].map(({ textContent }) => textContent) : [];
      for (const { cells } of table.rows) labels.forEach((label, i) => (cells[i].dataset.label = label));
      table.classList.add("folded");
    }
  }

  message(message) {
    const { hop, order, kind, position } = message;
    const vertex = vertices[hop.sender];
    const sent = message.values.map(logOf);
    const title = [
      tokenFor(kind),
      span("", route(message), " ", span("faint", `#${order}, about ${namesOf(hop.scope)}`)),
    ];
    const history = historyOf(message, this.visit);
    if (!vertex.tables) return [title, [history, remark(noWorking()), byState(hop.scope, sent, MOST_STATES)]];
    const working = new Working(vertex, position, heard, hop.reverse);
    const { logs } = working.message(hop);
    // A message with an entry below the floor was sent with no floor and no damping.
    const isFaint = sent.some((log) => log > -Infinity && log < LOG_FLOOR - Math.LN2);
    const hasFloor = run.residuals && !isFaint;
    const fresh = normalised(logs).map((log) => (hasFloor && log > -Infinity ? Math.max(log, LOG_FLOOR) : log));
    const damped = run.damping && !isFaint ? damping(hop.scope, said(hop, position), fresh, sent) : null;
    const arithmetic = [
      this.inputs(working),
      steps(working),
      normalising(hop.scope, logs, fresh, !damped),
      damped,
      tables(working.tables),
    ];
    return [title, [history, history && heading("Its arithmetic"), arithmetic]];
  }

  /** A variable of the network behind some clusters. */
  variable(variable, frame) {
    const { number, home } = variable;
    const belief = beliefOf(number, frame);
    const table = tableFor(variable, frame.moment);
    const where = home
      ? ["Its belief is worked out in the cluster ", anchor(nameOf(home), () => this.choose(home)), "."]
      : "It was observed from the start, so it is cut out of every cluster.";
    return [belief && grid([number], [beliefColumn(belief)]), remark(where), table && tables([tableTerm(table)])];
  }

  node(vertex, frame) {
    const beliefs = vertex.holds.map((v) => beliefOf(v, frame));
    const original = variables[variables[vertex.holds[0]]?.original];
    const copy = original && remark(`A copy of ${original.name}, which cuts a loop. `, COPIES);
    if (reportsResult(frame, vertex) || !vertex.tables) {
      const why = vertex.tables ? "As the run reported it; the messages shown do not lead here." : noWorking();
      return [copy, vertex.holds.map((v, i) => beliefs[i] && grid([v], [beliefColumn(beliefs[i])])), remark(why)];
    }
    const working = new Working(vertex, frame.moment, shown);
    const grids = vertex.holds.map((v, i) => {
      working.belief(v);
      if (!working.pi) return grid([v], [beliefColumn(beliefs[i])]);
      const pi = { name: "π", tone: "pi", logs: working.pi[0].logs };
      const lambda = { name: "λ", tone: "lambda", logs: working.lam[0]?.logs ?? beliefs[i].map(() => 0) };
      return grid([v], [pi, lambda, beliefColumn(beliefs[i])]);
    });
    const inputs = this.inputs(working);
    const rule = grids.length > 0 && remark("The belief is BEL divided by its sum.");
    return [copy, grids, tables(working.tables), inputs && [heading("What it holds"), inputs], steps(working), rule];
  }

  inputs({ above, below }) {
    const terms = [...above, ...below];
    const source = ({ held }) => {
      if (!held?.order) return held && "(none yet)";
      const link = anchor(`#${held.order}`, () => this.choose(held));
      link.title = "How was it worked out?";
      return link;
    };
    const rows = terms.slice(0, MOST_TERMS).map((term) => {
      const values = span("", byState(term.scope, term.logs, 4));
      return element("div", `input ${term.tone}`, span("", term.symbol, " ", source(term)), values);
    });
    return terms.length > 0 && [rows, andMore(terms.length, MOST_TERMS, "message")];
  }
}

function guide(isLive) {
  const keys = [
    ["→ ←", "step forward or back"],
    ["Shift → ←", "step by a whole tick"],
    ["Space", "play or pause"],
    ["Home End", "go to the start or the end"],
    ["+ − F", "zoom, or fit; or drag and scroll"],
    ["/", "find a node"],
    ["D", "show or hide this panel"],
  ];
  const changing = paragraph(
    [bold("Click a state"), " to observe it, and again to retract. "],
    [bold("Click a name"), " to give a likelihood, edit a table, crash a node or cut a link."],
  );
  const bars = paragraph(
    "The bars are each node's belief, from what it has heard so far. ",
    "A small mark on an arc is a message that the node next to it holds.",
  );
  const asking = paragraph(
    [bold("Click a node"), " for its table, π, λ and belief, or "],
    [bold("a message"), " for its arithmetic."],
  );
  const clusters = vertices[0]?.role === "cluster" && paragraph(CLUSTERS);
  const rows = keys.map(([names, action]) => row(joined(names.split(" ").map(keyCap), " "), action));
  return ["How to read this", [isLive && changing, clusters, bars, asking, element("table", "", rows)]];
}
