// A box in the picture: its belief bars, and whether it is observed or down.

const ruler = document.createElement("canvas").getContext("2d");

/** The picture was laid out without knowing the font. Text that is too wide in this browser is narrowed to its room. */
function squeeze(text) {
  const room = Number(text.dataset.room);
  ruler.font = `${text.getAttribute("font-weight") ?? ""} 12px Helvetica, Arial, sans-serif`;
  if (ruler.measureText(text.textContent).width <= room) text.removeAttribute("textLength");
  else {
    text.setAttribute("textLength", room - 2);
    text.setAttribute("lengthAdjust", "spacingAndGlyphs");
  }
}

/** At the end of cutset conditioning, the states that were only tried in turn are no longer evidence. */
function evidenceShown(v, frame) {
  const tried = run.mixture && frame.kind === "end" && variables[v].evidence.length > 1;
  return tried ? null : evidenceOf(v, frame.moment);
}

class NodeBox {
  constructor(shape, subject) {
    this.shape = shape;
    this.subject = subject;
    this.vertex = subject.states ? subject.home : subject;
    this.gauges = [...shape.querySelectorAll(".gauge")].map((gauge) => new Gauge(gauge));
    const { e: x, f: y } = shape.transform.baseVal[0].matrix;
    const { width, height } = shape.querySelector(".frame");
    this.centre = { x: x + width.baseVal.value / 2, y: y + height.baseVal.value / 2 };
    this.reach = Math.max(width.baseVal.value, height.baseVal.value) / 2;
    shape.setAttribute("tabindex", 0);
    shape.classList.toggle("copy", variables[this.vertex?.holds[0]]?.original !== undefined);
  }

  /** Show a frame, and say whether anything could have changed. */
  show(frame, seconds) {
    const { vertex, shape, gauges } = this;
    const version = !vertex || reportsResult(frame, vertex) ? run.beliefs : countBelow(vertex.changes, frame.moment);
    if (version === this.version) return false;
    this.version = version;
    for (const gauge of gauges) gauge.show(frame, seconds);
    shape.classList.toggle("observed", this.subject.role !== "cluster" && gauges.some(({ isObserved }) => isObserved));
    shape.classList.toggle("down", Boolean(vertex) && isDown(vertex, frame.moment));
    return true;
  }
}

class Gauge {
  constructor(shape) {
    this.shape = shape;
    this.variable = Number(shape.dataset.variable);
    this.labels = JSON.parse(shape.dataset.labels ?? "null"); // only if there are more states than rows
    this.rows = [...shape.querySelectorAll(".state")];
  }

  show(frame, seconds) {
    const logs = beliefOf(this.variable, frame);
    this.isObserved = Boolean(evidenceShown(this.variable, frame));
    this.shape.classList.toggle("observed", this.isObserved);
    if (this.labels && logs) this.chooseLikeliest(logs);
    for (const row of this.rows) {
      const [track, bar, , value] = row.children;
      const state = Number(row.dataset.state);
      const words = logs ? shortBelief(logs, [state]) : "?";
      bar.belief = logs ? Math.exp(logs[state]) : 0;
      if (value.textContent === words) continue; // spare the browser a repaint
      value.textContent = words;
      bar.style.transition = `width ${seconds / 2}s ${0.7 * seconds}s`; // as the message lands
      bar.setAttribute("width", bar.belief * track.getAttribute("width"));
    }
  }

  chooseLikeliest(logs) {
    const ranked = [...logs.keys()].sort((a, b) => logs[b] - logs[a] || a - b);
    const others = ranked.splice(this.rows.length);
    ranked
      .sort((a, b) => a - b)
      .forEach((state, i) => {
        const label = this.rows[i].querySelector(".label");
        this.rows[i].dataset.state = state;
        label.textContent = this.labels[state];
        squeeze(label);
      });
    this.shape.querySelector(".remark").textContent = `${others.length} others: ${shortBelief(logs, others)}`;
  }
}
