// Elements, numbers and sentences. A user's text only ever becomes a text node.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\u202a-\u202e]/;
const ISOLATES = /[\u2068\u2069]/g;
const NEARLY_ONE = 0.01; // within this of 1, a number gets the digits that show how near it is
const ROUNDING = 1e-12; // and within this it may be 1 but for rounding

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className && { className });
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}
const span = (className, ...children) => element("span", className, ...children);
const bold = (...children) => element("b", "", ...children);
const button = (words, onclick, className) => Object.assign(element("button", className, words), { onclick });
function anchor(words, onclick) {
  const link = Object.assign(element("a", "", words), { onclick, tabIndex: 0 });
  link.addEventListener("keydown", ({ key }) => key === "Enter" && onclick());
  return link;
}
const heading = (...children) => element("h3", "", ...children);
const paragraph = (...children) => element("p", "", ...children);
const remark = (...children) => element("p", "faint", ...children);
const keyCap = (name) => element("kbd", "", name);
const listItem = (...children) => element("li", "", ...children);
const andMore = (total, most, noun) => total > most && remark(`… and ${counted(total - most, `more ${noun}`)}`);
const firstOf = (length, most) => [...Array(Math.min(length, most)).keys()];
function tableRow(heads, cells) {
  const wrapped = (tag, contents) => contents.map((content) => element(tag, "", content));
  return element("tr", "", wrapped("th", heads), wrapped("td", cells));
}
const tokenFor = (kind) => element("b", `token ${kind}`, GLYPHS[kind]);
const joined = (items, joint) => items.flatMap((item, i) => (i ? [joint, item] : [item]));
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** A name in a right-to-left script is fenced off, or it would turn the arrows and numbers beside it around. */
const isolated = (name) => (RIGHT_TO_LEFT.test(name) ? `\u2068${name}\u2069` : name);

/** The number with this natural logarithm, even if no double can hold it. */
function figure(log, digits = 4) {
  if (log === -Infinity) return "0";
  if (log < -ROUNDING && log > -NEARLY_ONE) {
    return String(Number(Math.exp(log).toFixed(Math.min(15, digits - 1 - Math.floor(Math.log10(-log))))));
  }
  const tens = log / Math.LN10;
  if (tens > -4 && tens < 6) return String(Number(Math.exp(log).toPrecision(digits)));
  const exponent = Math.floor(tens + 1e-9);
  return `${Number((10 ** (tens - exponent)).toPrecision(digits))}e${exponent}`;
}

/** The belief in some states to three decimals, but only what is certain or impossible looks it. */
function shortBelief(logs, states) {
  const log = logSum(states.map((state) => logs[state]));
  const value = Math.exp(log);
  if (log === -Infinity) return "0";
  if (logs.every((other, state) => other === -Infinity || states.includes(state))) return "1";
  if (value < 0.0005) return "<.001";
  return value >= 0.9995 ? ">.999" : value.toFixed(3);
}

/** The labels of one joint state of some variables. */
function statesAt(scope, place) {
  return scope.map((v, i) => {
    const { states } = variables[v];
    return states[Math.floor(place / sizeOf(scope.slice(i + 1))) % states.length];
  });
}

/** The places of the largest of some numbers, in order. */
const likeliest = (logs, most) =>
  [...logs.keys()]
    .sort((a, b) => logs[b] - logs[a] || a - b)
    .slice(0, most)
    .sort((a, b) => a - b);

function byState(scope, logs, most) {
  const parts = likeliest(logs, most).map((i) => [`${statesAt(scope, i).join(",")}:\u00a0`, digitsOf(logs[i])]);
  return joined([...parts, ...(logs.length > most ? [`and ${logs.length - most} more`] : [])], "\u00a0· ");
}

/** A number that no line is broken in. */
const digitsOf = (log, tone = "") => span(`figure ${tone}`, figure(log));

/** This mirrors `observation` in beliefs.py. */
function observation({ variable, weights }) {
  const { name, states } = variables[variable];
  const allowed = states.filter((_, state) => weights[state] > 0);
  if (allowed.length === 1) return `${name}=${allowed[0]}`;
  if (weights.every((weight) => weight === 0 || weight === 1)) return `${name} in {${allowed.join(", ")}}`;
  return `${name}~(${states.map((state, i) => `${state} ${figure(logOf(weights[i]))}`).join(", ")})`;
}

/** A cluster's name is a list, which may be broken after its commas. */
const nameOf = ({ name, role }) => (role === "cluster" ? name.replaceAll(",", ",\u200b") : name);
const route = ({ hop }) => `${nameOf(vertices[hop.sender])} → ${nameOf(vertices[hop.receiver])}`;
const OCCASIONS = { start: "it has no one to wait for", turn: "its turn", damping: "damping left more to say" };
const FATES = {
  receive: () => "arrives",
  drop: (reason) => (reason === "loss" ? "is lost" : `is lost to a ${reason}`),
  resend: (reason) => `is sent again after a ${reason || "loss"}`,
  duplicate: () => "is duplicated",
  ignore: (reason) => `is ignored: ${reason}`,
};

const fateOf = ({ kind, words = "" }) => (Object.hasOwn(FATES, kind) ? FATES[kind](words) : `${kind} ${words}`);

/** What happens in a frame that is not the sending of a message. */
function happening(frame) {
  const { kind, message, words = "", node, nodes, variable, others } = frame;
  const name = vertices[node]?.name;
  const names = nodes?.map((each) => nameOf(vertices[each]));
  if (message)
    return [`#${message.order} `, span(kind === "receive" ? "" : "fault", fateOf(frame)), `  (${route(message)})`];
  switch (kind) {
    case "start":
      return "Start: no messages yet";
    case "end":
      return `End: ${run.status}`;
    case "observe":
      return span("evidence", "Observed ", bold(observation(frame)));
    case "retract":
      return span("evidence", "The evidence on ", bold(variables[variable].name), " is withdrawn");
    case "reset":
      return others ? `${counted(others + 1, "node")} forget their messages` : `${name} forgets its messages`;
    case "crash":
      return span("fault", `${name} crashes, and forgets its messages`);
    case "restart":
      return span("fault", `${name} restarts`);
    case "table":
      return span("evidence", `There is a ${words}`);
    case "forget":
      return span("fault", `${name} carries on without ${names[0]}`);
    case "cut":
      return span("fault", `The link between ${names.join(" and ")} is cut`);
    case "mend":
      return span("fault", `The link between ${names.join(" and ")} is mended`);
    case "partition":
      return span("fault", `A partition: ${names ? `${names.join(", ")} cut off` : words}`);
    case "repair":
      return span("fault", `A repair: ${names ? `${names.join(", ")} joined again` : words}`);
    default:
      return span("fault", `${kind}: ${words}`);
  }
}

function caption(frame, isLive) {
  if (frame.kind === "start")
    return ["No messages yet. Press ", keyCap("→"), " to step, or ", keyCap("Space"), " to play."];
  if (frame.kind === "end") {
    const stale = run.stale.length > 0 && span("fault", ` Details lists ${counted(run.stale.length, "stale edge")}.`);
    if (!isLive) return [bold("The end. "), run.summary, ".", stale];
    return run.status === "running"
      ? "Running…"
      : [bold("At rest. "), "Click a state to observe or retract it, or a name for more.", stale];
  }
  if (!frame.isMessage) return [frame.message && [tokenFor(frame.message.kind), " "], happening(frame)];
  const { hop, values, cause } = frame;
  let why = cause.startsWith("#") ? `after ${cause}` : isolated(cause);
  if (Object.hasOwn(OCCASIONS, cause)) why = OCCASIONS[cause];
  return [
    tokenFor(frame.kind),
    " ",
    bold(route(frame)),
    `\u2003about ${namesOf(hop.scope)}\u2003`,
    span(frame.kind, bold(byState(hop.scope, values.map(logOf), hop.scope.length > 1 ? 2 : 4))),
    span("faint", !(cause === "start" && run.residuals) && ` (${why})`),
  ];
}
