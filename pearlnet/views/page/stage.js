// The picture at a frame: beliefs, evidence, faults, a mark for each message that a node holds, and the tokens.

const MANY_NODES = 60;
const TOKEN_MARGIN = 30;

class Stage {
  /** `choose` is given the vertex, variable or message that was clicked. */
  constructor(choose) {
    const world = byId("world");
    this.lit = [];
    this.viewport = new Viewport(byId("stage"), world, () => this.tokens.place());
    this.tokens = new Tokens(this.viewport);
    byId("stage").addEventListener("click", ({ target }) => {
      if (this.viewport.dragged) return;
      const row = this.onState && target.closest(".state");
      if (row) this.onState(Number(row.parentNode.dataset.variable), Number(row.dataset.state));
      else choose(this.subjectOf(target));
    });
    world.addEventListener("keydown", ({ key, target }) => key === "Enter" && choose(this.subjectOf(target)));
    world.addEventListener(
      "focusin",
      ({ target }) => target.matches(":focus-visible") && this.reveal(this.subjectOf(target)),
    );
  }

  /** Put up one of the open run's pictures. */
  open(asNetwork) {
    this.scene = asNetwork && run.network ? new NetworkScene() : new MessageScene();
    this.observed = null;
    this.tokens.clear();
    this.viewport.open(this.scene.svg);
  }

  /** The subject that a click means, if any. An edge means the latest message on it. */
  subjectOf(target) {
    const shape = target.closest("[data-node], [data-order], [data-hop], [data-edge]");
    const { node, order, hop, edge } = shape?.dataset ?? {};
    if (node) return [...this.scene.boxes.values()].find((box) => box.shape === shape)?.subject;
    if (order) return messages[order - 1];
    const { moment } = this.frame;
    if (hop) return messages[shown(hops[hop], moment).order - 1];
    if (!edge || !this.scene.edges) return undefined;
    const orders = [2 * edge, 2 * edge + 1].map((id) => said(hops[id], moment).order ?? 0);
    return messages[Math.max(...orders) - 1];
  }

  /** Show a frame, with the messages gliding to their places for some seconds. */
  show(frame, seconds, chosen) {
    this.frame = frame;
    this.showBoxes(frame, seconds);
    this.showEvidence(frame);
    this.tokens.show(this.scene, frame, seconds);
    for (const [shape, name] of this.lit) shape.classList.remove(name);
    this.lit = this.highlights(frame, chosen).flatMap(([shapes, name]) => shapes.map((shape) => [shape, name]));
    for (const [shape, name] of this.lit) shape.classList.add(name);
  }

  /** Each is some shapes, and the class that they have for this frame. */
  highlights(frame, chosen) {
    const { scene } = this;
    const shapesOf = (subject) => scene.boxesOf(subject).map(({ shape }) => shape);
    const along = (some) => some.flatMap((hop) => scene.shapesOf(hop));
    const hop = frame.message?.hop;
    const hasArrived = frame.kind === "receive" || instant;
    const busy = (hasArrived ? hop?.receiver : hop?.sender) ?? frame.node;
    const faults = breaksAt(frame.moment);
    const cutOff = faults.filter(({ kind }) => kind === "partition").flatMap(({ nodes }) => nodes);
    return [
      [along(hop ? [hop] : []), hop?.kind],
      [shapesOf(vertices[busy]), "busy"],
      [shapesOf(chosen), "chosen"],
      [cutOff.flatMap((node) => shapesOf(vertices[node])), "apart"],
      [along(faults.flatMap((fault) => hops.filter((each) => severs(fault, each)))), "cut"],
      [along(frame.kind === "end" ? run.stale.map((id) => hops[id]) : []), "stale"],
    ];
  }

  /** Bring what a frame is about into sight. */
  follow({ message, node, nodes, variable }) {
    const { scene, viewport } = this;
    const point = message && scene.pointOn(message.hop, instant ? scene.restingShare(message.hop) : 0.5);
    if (point && !viewport.sees(point, -TOKEN_MARGIN)) viewport.centre(point);
    if (!message) this.reveal(variables[variable] ?? vertices[node ?? nodes?.[0]]);
  }

  /** Bring a vertex or a variable into sight. */
  reveal(subject) {
    const [box] = this.scene.boxesOf(subject);
    if (box && !this.viewport.holds(box.shape)) this.viewport.centre(box.centre);
  }

  /** Of many boxes, those that are out of sight or too small to read wait until the cursor rests. */
  showBoxes(frame, seconds) {
    const { viewport } = this;
    const boxes = [...this.scene.boxes.values()];
    const all = boxes.length < MANY_NODES || frame.kind === "end";
    const urgent = ({ centre, reach }) => all || (viewport.scale >= UNREADABLE && viewport.sees(centre, reach));
    for (const box of boxes) if (urgent(box)) this.showBox(box, frame, seconds);
    clearTimeout(this.catchUp);
    this.catchUp = setTimeout(() => boxes.forEach((box) => this.showBox(box, frame, 0)), 2 * PAUSE);
  }

  showBox(box, frame, seconds) {
    if (!box.show(frame, seconds)) return;
    for (const hop of box.subject.inward ?? [])
      this.scene.markOf(hop)?.classList.toggle("on", Boolean(shown(hop, frame.moment).order));
  }

  showEvidence(frame) {
    const observable = variables.filter(({ evidence, original }) => evidence.length && original === undefined);
    const seen = observable.map(({ number }) => evidenceShown(number, frame)).filter(Boolean);
    const observed = seen.map(({ position }) => position).join();
    if (observed === this.observed) return;
    this.observed = observed;
    const chip = (record) => button(observation(record), () => this.onChip(variables[record.variable]), "chip");
    byId("evidence").replaceChildren(
      span("faint", seen.length ? `Evidence (${seen.length})` : "No evidence"),
      ...seen.map(chip),
    );
  }
}
