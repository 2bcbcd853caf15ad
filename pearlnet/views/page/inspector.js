// The arithmetic of a message, or the state of a node. Each number has the colour of where it came from.

const MOST_STATES = 12;
const MOST_ROWS = 32;
const MOST_PRODUCTS = 8;
const MOST_TERMS = 12;
const MOST_STEPS = 8;

const row = (head, ...cells) => element("tr", "", element("th", "", head), cells.map((cell) => element("td", "", cell)));
const heading = (...children) => element("h3", "", ...children);
const remark = (...children) => element("p", "faint", ...children);
const andMore = (total, most, noun) => total > most && remark(`… and ${counted(total - most, `more ${noun}`)}`);
const noWorking = () => (run.rule ? `The rule is ${run.rule}, which this page does not work out.` : "Too large to work out here.");
const firstOf = (length, most) => [...Array(Math.min(length, most)).keys()];

class Inspector {
  constructor(choose) {
    this.choose = choose;
  }

  /** Show what the user has chosen, or else what the frame is about. */
  show(frame, chosen) {
    const subject = chosen ?? frame.message;
    const [title, body] = !subject ? guide() : subject.hop ? this.message(subject) : this.node(subject, frame);
    const close = chosen && Object.assign(element("button", "", "Close"), { onclick: () => this.choose(), title: "Esc" });
    byId("inspector").replaceChildren(element("div", "", element("h2", "", title, close), body));
    if (subject !== this.subject) byId("inspector").scrollTop = 0;
    this.subject = subject;
  }

  message(message) {
    const { hop, order, kind, position } = message;
    const [vertex, sent] = [vertices[hop.sender], message.values.map(logOf)];
    const title = [tokenFor(kind), span("", route(message), " ", span("faint", `#${order}, about ${namesOf(hop.scope)}`))];
    if (!vertex.tables) return [title, [remark(noWorking()), byState(hop.scope, sent, MOST_STATES)]];
    const working = new Working(vertex, position, heard, hop.id ^ 1);
    const { logs } = working.message(hop);
    const isFaint = sent.some((log) => log > -Infinity && log < LOG_FLOOR - Math.LN2); // sent with no floor and no damping
    const fresh = normalised(logs).map((log) => (run.residuals && !isFaint && log > -Infinity ? Math.max(log, LOG_FLOOR) : log));
    const damped = run.damping && !isFaint ? damping(hop.scope, said(hop, position), fresh, sent) : null;
    return [title, [this.inputs(working), steps(working), normalising(hop.scope, logs, fresh, !damped), damped, tables(working)]];
  }

  node(vertex, frame) {
    const title = [span("", nameOf(vertex), " ", span("faint", frame.kind === "end" ? "at the end" : `at time ${frame.time}`))];
    const beliefs = beliefsAt(vertex, frame);
    if (reportsResult(frame, vertex) || !vertex.tables) {
      const why = vertex.tables ? "As the run reported it; the messages shown do not lead here." : noWorking();
      return [title, [vertex.holds.map((v, i) => beliefs[i] && grid([v], [["belief", "outcome", beliefs[i]]])), remark(why)]];
    }
    const working = new Working(vertex, frame.moment, shown);
    const grids = vertex.holds.map((v, i) => {
      working.belief(v);
      const ones = beliefs[i].map(() => 0);
      const parts = working.pi ? [["π", "pi", working.pi[0].logs], ["λ", "lambda", working.lam[0]?.logs ?? ones]] : [];
      return grid([v], [...parts, ["belief", "outcome", beliefs[i]]]);
    });
    const inputs = this.inputs(working);
    const rule = grids.length > 0 && remark("The belief is BEL divided by its sum.");
    return [title, [grids, tables(working), inputs && [heading("What it holds"), inputs], steps(working), rule]];
  }

  inputs({ above, below }) {
    const terms = [...above, ...below];
    const source = ({ held }) => held && (held.order
      ? Object.assign(element("a", "", `#${held.order}`), { onclick: () => this.choose(held), title: "How was it worked out?" })
      : "(none yet)");
    const rows = terms.slice(0, MOST_TERMS).map((term) => (
      element("div", `input ${term.tone}`, span("", term.symbol, " ", source(term)), span("", byState(term.scope, term.logs, 4)))
    ));
    return terms.length > 0 && [rows, andMore(terms.length, MOST_TERMS, "message")];
  }
}

function guide() {
  const keys = [
    ["→ ←", "step forward or back"], ["Shift → ←", "step by a whole tick"], ["Space", "play or pause"],
    ["Home End", "go to the start or the end"], ["+ − F", "zoom, or fit; or drag and scroll"], ["D", "show or hide this panel"],
  ];
  return ["How to read this", [
    element("p", "", "The bars are each node's belief, from what it has heard so far. A small mark on an arc is a message that the node next to it holds."),
    element("p", "", bold("Click a node"), " for its table, π, λ and belief, or ", bold("a message"), " for its arithmetic."),
    element("table", "", keys.map(([names, action]) => row(joined(names.split(" ").map((key) => element("kbd", "", key)), " "), action))),
  ]];
}

/** A row for each state, and a column for each [heading, tone, logs]. */
function grid(scope, columns) {
  const head = row(namesOf(scope), ...columns.map(([name, tone]) => span(tone, bold(name))));
  const rows = firstOf(sizeOf(scope), MOST_ROWS).map((i) => (
    row(statesAt(scope, i).join(","), ...columns.map(([, tone, logs]) => span(tone, figure(logs[i], 6))))
  ));
  return [element("table", "", head, rows), andMore(sizeOf(scope), MOST_ROWS, "state")];
}

function tables(working) {
  const shownTables = working.tables.slice(0, MOST_STEPS).map(({ symbol, scope, logs }) => {
    const [given, last] = [scope.slice(0, -1), scope.slice(-1)];
    const columns = firstOf(sizeOf(last), MOST_STATES);
    const line = (heads, cells) => element("tr", "", heads.map((text) => element("th", "", text)), cells.map((text) => element("td", "", text)));
    const head = line(given.map((v) => bold(variables[v].name)), columns.map((j) => span("faint", bold(statesAt(last, j)))));
    const rows = firstOf(sizeOf(given), MOST_ROWS).map((i) => (
      line(statesAt(given, i), columns.map((j) => figure(logs[i * sizeOf(last) + j])))
    ));
    return [heading(symbol), element("table", "", head, rows), andMore(sizeOf(given), MOST_ROWS, "row"), andMore(sizeOf(last), MOST_STATES, "column")];
  });
  return [shownTables, andMore(working.tables.length, MOST_STEPS, "table")];
}

function steps({ steps: all }) {
  const earlier = all.length > MOST_STEPS && remark(`${counted(all.length - MOST_STEPS, "earlier step")} of the same kind are left out.`);
  return [earlier, all.slice(-MOST_STEPS).map(sums)];
}

/** One step's formula, and its sum of products for each state. Of a long sum, the largest are shown. */
function sums({ symbol, tone, scope, summed, terms, products, logs }) {
  const [columns, first, others] = [sizeOf(summed), terms.slice(0, MOST_TERMS), terms.slice(MOST_TERMS)];
  const at = terms.map((term) => places(term.scope, [...scope, ...summed]));
  const product = (i) => {
    const factors = first.map((term, t) => span(term.tone, figure(term.logs[at[t][i]])));
    const rest = others.reduce((log, term, t) => log + term.logs[at[MOST_TERMS + t][i]], 0);
    if (others.length) factors.push(span("faint", `${figure(rest)} (${others.length} more)`));
    return span(factors.length < 6 ? "term" : "", factors.length ? joined(factors, "\u200b×") : "1");
  };
  const line = (state) => {
    const bySize = firstOf(columns, columns).map((j) => state * columns + j).sort((a, b) => products[b] - products[a] || a - b);
    const kept = columns > MOST_PRODUCTS ? MOST_PRODUCTS / 2 : columns;
    const parts = bySize.slice(0, kept).sort((a, b) => a - b).map(product);
    const rest = bySize.slice(kept).map((i) => products[i]);
    if (rest.length) parts.push(span("faint", `${figure(logSum(rest))} (${rest.length} smaller)`));
    return [joined(parts, " + "), " ", span("term", "= ", span(tone, bold(figure(logs[state]))))];
  };
  const factors = [...first.map((term) => span(term.tone, term.symbol)), ...(others.length ? ["…"] : [])];
  const sigma = summed.length > 0 && ["Σ", element("sub", "", namesOf(summed)), " "];
  return [heading(span(tone, symbol), " = ", sigma, factors.length ? joined(factors, " × ") : "1"), lines(scope, line)];
}

function lines(scope, line) {
  const rows = firstOf(sizeOf(scope), MOST_STATES).map((i) => row(statesAt(scope, i).join(","), line(i)));
  return [element("table", "", rows), andMore(sizeOf(scope), MOST_STATES, "state")];
}

function normalising(scope, logs, fresh, isLast) {
  const total = logSum(logs);
  if (total === -Infinity) return remark("Every state has weight 0: as things stand, the evidence is impossible.");
  return [heading("Normalise"), lines(scope, (i) => [
    `${figure(logs[i])} / ${figure(total)} ${fresh[i] > logs[i] - total + 1e-6 ? "is raised to the floor," : "="} `,
    span(isLast ? "outcome" : "", figure(fresh[i])),
  ])];
}

function damping(scope, before, fresh, sent) {
  const whole = before.values.map(logOf);
  const left = whole.map((log, i) => (fresh[i] === -Infinity ? fresh[i] : log));
  const old = logSum(left) === -Infinity ? fresh : normalised(left);
  const weight = run.damping === "adaptive" ? weightBetween(old, fresh, sent) : run.damping;
  if (Number.isNaN(weight)) return null;
  const [kept, rest] = [weight, 1 - weight].map((share) => figure(Math.log(share)));
  const source = before.order ? `#${before.order}` : "the starting message";
  const trimmed = left.some((log, i) => log !== whole[i]) && ", less the states that are now ruled out";
  const line = (i) => [`${kept}×${figure(old[i])} + ${rest}×${figure(fresh[i])} = `, span("outcome", figure(sent[i]))];
  return [heading(`Damp: keep ${kept} of ${source}`, trimmed), lines(scope, line)];
}

/** An adaptive weight is not logged, but only one fits. NaN if the message did not move. */
function weightBetween(old, fresh, sent) {
  const gaps = old.map((log, i) => Math.exp(log) - Math.exp(fresh[i]));
  const i = gaps.reduce((widest, gap, other) => (Math.abs(gap) > Math.abs(gaps[widest]) ? other : widest), 0);
  const share = (Math.exp(sent[i]) - Math.exp(fresh[i])) / gaps[i];
  return Math.abs(gaps[i]) < 1e-11 ? NaN : Math.min(1, Math.max(0, share));
}
