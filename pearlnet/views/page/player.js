// The cursor, and all that follows it.
// The page has several runs if a live page's method was changed.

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
    listenForControls(this);
    this.open(isLive ? runs.length - 1 : 0, { atEnd: isLive });
    this.stage.viewport.whenVisible(() => this.arrange());
  }

  open(number, { atEnd }) {
    const pictureOf = (each) => each?.network ?? each?.picture;
    const isSamePicture = this.asNetwork && pictureOf(run) === pictureOf(this.runs[number]);
    this.number = number;
    this.chosen = undefined;
    openRun(this.runs[number]);
    this.stage.open(this.asNetwork);
    this.describeRun();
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
  describeRun() {
    showHeader(this.asNetwork);
    listRuns(this.runs, this.number);
    byId("scrub").max = frames.length - 1;
    this.journal.read();
    this.chart.read();
  }

  showAs(asNetwork) {
    this.asNetwork = asNetwork;
    this.stage.open(asNetwork);
    this.describeRun();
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
    if (index === this.frame.index && this.runs[this.number + direction])
      this.open(this.number + direction, { atEnd: direction < 0 });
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
    this.describeRun();
    const { index } = frameAt(position);
    if (!news) return this.seek(index);
    this.newsBegan = index;
    const { index: first } = frames.slice(index).find(({ isMessage }) => isMessage) ?? frames[index];
    this.seek(first, GLIDE * this.secondsPerStep);
    if (this.frame.kind !== "end" || run.status === "running") this.setPlaying(true, 0);
  }

  get secondsPerStep() {
    const { value } = byId("speed");
    if (value !== "auto") return SECONDS_PER_STEP / value;
    return Math.min(LONGEST_NEWS_STEP, NEWS_SECONDS / Math.max(1, frames.length - this.newsBegan));
  }

  /** `owed` is how many steps to take at once. */
  setPlaying(playing, owed = 1) {
    this.playing = playing;
    byId("play").classList.toggle("playing", playing);
    cancelAnimationFrame(this.request);
    if (!playing) return;
    if (owed && this.frame.kind === "end") {
      this.newsBegan = 0;
      this.seek(0);
    }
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
