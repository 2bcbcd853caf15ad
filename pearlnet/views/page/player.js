// The cursor, and the buttons and keys that move it. The page has several runs if a live page's method was changed.

const SECONDS_PER_STEP = 1.3;
const GLIDE = 0.6; // of a step
const NEWS_SECONDS = 2.5; // at the automatic speed, for all that one click sets off
const LONGEST_NEWS_STEP = 0.6;
const ROOM_FOR_PANEL = 1000; // the width from which a picture that is too large in any case opens beside the panel

class Player {
  constructor(runs, { isLive }) {
    const choose = (subject) => this.choose(subject);
    this.runs = runs;
    this.isLive = isLive;
    this.asNetwork = isLive;
    this.newsBegan = 0;
    this.stage = new Stage(choose);
    this.stage.onChip = (variable) => this.find(variable);
    this.inspector = new Inspector(choose, (record) => this.visit(frameAt(record.position).index), isLive);
    this.journal = new Journal((index) => this.visit(index));
    this.chart = new Chart();
    this.calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.listen();
    this.open(isLive ? runs.length - 1 : 0, { atEnd: isLive });
    this.stage.viewport.whenVisible(() => this.arrange());
  }

  open(number, { atEnd }) {
    const isSamePicture = this.asNetwork && (run?.network ?? run?.picture) === (this.runs[number].network ?? this.runs[number].picture);
    this.number = number;
    this.chosen = undefined;
    openRun(this.runs[number]);
    this.stage.open(this.asNetwork);
    this.introduce();
    this.seek(atEnd ? frames.length - 1 : 0);
    if (!isSamePicture) this.frameView();
  }

  /** Begin with a picture that can be read: without the panel if that helps. */
  arrange() {
    const { viewport } = this.stage;
    this.showPanel(false);
    const fitsAlone = viewport.fittingScale >= READABLE;
    this.showPanel(true);
    this.showPanel(innerWidth >= ROOM_FOR_PANEL && (viewport.fittingScale >= READABLE || !fitsAlone));
    this.frameView();
  }

  /** The whole picture if it can be read, and else the part where things are happening. */
  frameView() {
    const { viewport, scene } = this.stage;
    const message = this.frame.message ?? messages[0];
    const [box] = [...scene.boxesOf(this.chosen ?? vertices[message?.hop.receiver]), ...scene.boxes.values()];
    viewport.fitOrClose(box?.centre);
  }

  /** Bring all that describes the open run up to date. */
  introduce() {
    const clustered = vertices[0]?.role === "cluster";
    Object.assign(byId("status"), { textContent: run.status, className: run.status });
    byId("summary").textContent = run.summary.slice(run.status.length).replace(/^:? /, "");
    byId("notices").textContent = run.notices.join(" ");
    byId("scrub").max = frames.length - 1;
    byId("pi-means").textContent = clustered ? "away from the root" : "cause to effect";
    byId("lambda-means").textContent = clustered ? "towards the root" : "effect to cause";
    byId("views").hidden = !run.network;
    byId("as-network").setAttribute("aria-pressed", this.asNetwork);
    byId("as-clusters").setAttribute("aria-pressed", !this.asNetwork);
    byId("runs").hidden = this.runs.length < 2;
    byId("runs").replaceChildren(...this.runs.map(({ title }, i) => new Option(`${i + 1}: ${title}`, i, false, i === this.number)));
    this.journal.read();
    this.chart.read();
  }

  listen() {
    const { viewport } = this.stage;
    const actions = [
      ["first", ["Home"], () => this.visit(0)],
      ["last", ["End"], () => this.visit(frames.length - 1)],
      ["back", ["ArrowLeft", "PageUp"], (event) => this.step(-1, event.shiftKey)],
      ["next", ["ArrowRight", "PageDown"], (event) => this.step(1, event.shiftKey)],
      ["play", [" "], () => this.setPlaying(!this.playing)],
      ["zoom-in", ["+", "="], () => viewport.zoom(1.4)],
      ["zoom-out", ["-"], () => viewport.zoom(1 / 1.4)],
      ["zoom-fit", ["f", "F", "0"], () => viewport.fit()],
      ["toggle-panel", ["d", "D"], () => this.showPanel(byId("panel").hidden)],
      ["as-network", [], () => this.showAs(true)],
      ["as-clusters", [], () => this.showAs(false)],
      [null, ["/"], () => byId("find").focus()],
      [null, ["Escape"], () => this.choose()],
    ];
    const isTyping = ({ target }) => target.closest("dialog, input:not(#scrub)");
    for (const [id, , action] of actions) byId(id)?.addEventListener("click", action);
    addEventListener("keydown", (event) => {
      const action = actions.find(([, keys]) => keys.includes(event.key))?.[2];
      if (!action || isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action(event);
    });
    addEventListener("keyup", (event) => event.key === " " && !isTyping(event) && event.preventDefault()); // or it presses a button
    byId("scrub").addEventListener("input", ({ target }) => {
      this.setPlaying(false);
      this.seek(target.valueAsNumber);
    });
    byId("scrub").addEventListener("change", () => this.stage.follow(this.frame));
    byId("runs").addEventListener("change", ({ target }) => {
      this.setPlaying(false);
      this.open(Number(target.value), { atEnd: true });
    });
    listenForSearch((subject) => this.find(subject));
  }

  showAs(asNetwork) {
    this.asNetwork = asNetwork;
    this.stage.open(asNetwork);
    this.introduce();
    this.seek(this.frame.index);
    this.frameView();
  }

  showPanel(open) {
    byId("panel").hidden = !open;
    byId("toggle-panel").setAttribute("aria-pressed", open);
    this.stage.viewport.resized();
    this.inspect();
  }

  choose(subject) {
    this.chosen = subject;
    if (subject) this.showPanel(true);
    this.seek(this.frame.index);
    this.stage.reveal(subject);
  }

  /** Choose a variable or a vertex, and go to it. */
  find(subject) {
    if (subject.states && run.network && !this.stage.scene.pointOf(subject)) this.showAs(true);
    this.choose(subject.states && !run.network ? subject.home : subject);
    this.stage.viewport.fitOrClose(this.stage.scene.pointOf(subject));
  }

  /** The frame one step on or back. A step of a tick ends on the last frame of that tick. */
  neighbour(index, direction, byTick) {
    const last = frames.length - 1;
    const endsTick = (i) => i <= 0 || i >= last - 1 || frames[i + 1].time !== frames[i].time;
    let next = index + direction;
    while ((byTick || byId("unit").value === "tick") && !endsTick(next)) next += direction;
    return Math.min(Math.max(next, 0), last);
  }

  /** A step past either end of a run leads into the next or the last. */
  step(direction, byTick) {
    const index = this.neighbour(this.frame.index, direction, byTick);
    if (index === this.frame.index && this.runs[this.number + direction]) this.open(this.number + direction, { atEnd: direction < 0 });
    else this.visit(index, direction > 0 ? GLIDE * SECONDS_PER_STEP : 0);
  }

  /** Go to a frame by hand. */
  visit(index, seconds = 0) {
    this.setPlaying(false);
    this.seek(index, seconds);
    this.stage.follow(this.frame);
  }

  /** When the cursor moves, a chosen node stays chosen, to be watched; a chosen message gives way. */
  seek(index, seconds = 0) {
    if (this.chosen?.hop && index !== this.frame.index) this.chosen = undefined;
    this.frame = frames[index];
    this.journal.show(this.frame); // first: it reads the layout, which the rest then spoil
    this.stage.show(this.frame, this.calm ? 0 : seconds, this.chosen);
    this.chart.show(this.frame);
    this.inspect();
    byId("scrub").value = index;
    showCaption(caption(this.frame, this.isLive));
    this.onSeek?.();
  }

  inspect() {
    if (!byId("panel").hidden) this.inspector.show(this.frame, this.chosen);
  }

  /** The last run has more records. If they are `news`, play them; otherwise the cursor stays where it is. */
  readOn({ news }) {
    const position = news ? records.length : this.frame.position;
    readOn();
    this.introduce();
    const { index } = frameAt(position);
    if (!news) return this.seek(index);
    this.newsBegan = index;
    const { index: first } = frames.slice(index).find(({ isMessage }) => isMessage) ?? frames[index];
    this.seek(first, GLIDE * this.secondsPerStep);
    if (this.frame.kind !== "end" || run.status === "running") this.setPlaying(true, 0);
  }

  get secondsPerStep() {
    const { value } = byId("speed");
    return value === "auto" ? Math.min(LONGEST_NEWS_STEP, NEWS_SECONDS / Math.max(1, frames.length - this.newsBegan)) : SECONDS_PER_STEP / value;
  }

  setPlaying(playing, owed = 1) {
    this.playing = playing;
    byId("play").classList.toggle("playing", playing);
    cancelAnimationFrame(this.request);
    if (!playing) return;
    if (owed && this.frame.kind === "end") this.seek((this.newsBegan = 0));
    this.advance(performance.now(), owed);
  }

  /** Take the steps that have fallen due. `owed` is how many there were at the time `since`. */
  advance(since, owed) {
    const now = performance.now();
    const seconds = this.secondsPerStep;
    let due = owed + Math.min(now - since, 250) / 1000 / seconds; // a hidden tab does not catch up
    let { index } = this.frame;
    for (; due >= 1; due--) index = this.neighbour(index, 1);
    if (index !== this.frame.index) {
      this.seek(index, seconds > 0.1 ? GLIDE * seconds : 0);
      if (seconds > 0.3 && byId("speed").value !== "auto") this.stage.follow(this.frame);
    }
    if (this.frame.kind === "end" && run.status !== "running") this.setPlaying(false);
    else this.request = requestAnimationFrame(() => this.advance(now, due));
  }
}

/** The caption grows to hold its longest sentence and then stays so, or the picture would jump at every step. */
function showCaption(words) {
  const line = byId("caption");
  line.replaceChildren(span("", words));
  line.style.minHeight = `${line.offsetHeight}px`;
}
addEventListener("resize", () => (byId("caption").style.minHeight = ""));
