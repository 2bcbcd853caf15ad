// The live page: it sends what the user does to the simulation, and plays the records that come back.
// The other end is classroom/lesson.py.

/** Ask the server, whose address holds the token. */
async function askServer(request) {
  const reply = await fetch(location.href, { method: "POST", body: JSON.stringify(request) });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

/** Ask the notebook's widget, in whose frame the page is. */
function askNotebook(request) {
  const { port1, port2 } = new MessageChannel();
  parent.postMessage(request, "*", [port2]);
  return new Promise((resolve, reject) => {
    port1.onmessage = ({ data }) => ("failure" in data ? reject(new Error(data.failure)) : resolve(data));
  });
}

class Live {
  constructor(player, state) {
    this.player = player;
    this.ask = state.inNotebook ? askNotebook : askServer;
    this.queue = Promise.resolve();
    this.actions = new Actions(this);
    this.listen();
    this.showState(state);
    this.keepUp();
  }

  get lastRun() {
    return this.player.runs.at(-1);
  }

  listen() {
    const { player } = this;
    document.body.classList.add("live");
    byId("live").hidden = false;
    byId("speed").prepend(new Option("auto", "auto"));
    byId("speed").value = "auto";
    player.stage.onState = (variable, state) => this.send({ do: "toggle", variable, state });
    player.onSeek = () => this.actions.show(player.chosen);
    byId("retract-all").addEventListener("click", () => this.send({ do: "retract" }));
    byId("save").addEventListener("click", () => this.send({ do: "save" }));
    byId("problem").addEventListener("click", () => this.showProblem(""));
    byId("options").addEventListener("change", () =>
      this.send({
        do: "configure",
        method: byId("method").value,
        schedule: byId("schedule").value,
        damping: byId("damping").value,
      }),
    );
    addEventListener("focus", () => this.send()); // another window may have done something
  }

  /** Requests go one at a time, in order. The promise is of the problem with this one, if any. */
  send(command) {
    this.queue = this.queue.then(() => this.exchange(command));
    return this.queue;
  }

  async exchange(command) {
    const seen = { runs: this.player.runs.length, records: this.lastRun.records.length };
    let reply;
    try {
      reply = await this.ask({ ...seen, command });
    } catch (error) {
      return this.showProblem(`The simulation does not answer, so this is only a replay now (${error.message}).`);
    }
    if (reply.page) download(reply.page, `${run.name || "pearlnet"}.html`);
    this.takeIn(reply.runs, Boolean(command));
    if (command || reply.live.problem) this.showProblem(reply.live.problem);
    this.showState(reply.live);
    this.keepUp();
    return reply.live.problem;
  }

  /** While the simulation has more to do, ask for it. */
  keepUp() {
    if (this.lastRun.status !== "running" || this.isAsking) return;
    this.isAsking = true;
    setTimeout(() => {
      this.isAsking = false;
      this.send();
    });
  }

  /** The first is what the last run has gained, and any others are new runs. */
  takeIn([{ records: gained, ...ending }, ...later], isOwn) {
    const { player, lastRun } = this;
    if (!gained.length && !later.length && ending.summary === lastRun.summary) return;
    if (isOwn && run !== lastRun) player.open(player.runs.length - 1, { atEnd: true });
    const isWatching = isOwn || (run === lastRun && player.frame.kind === "end");
    Object.assign(lastRun, ending, { records: lastRun.records.concat(gained) });
    player.runs.push(...later);
    if (later.length && isWatching) {
      player.open(player.runs.length - 1, { atEnd: false });
      player.newsBegan = 0;
      player.setPlaying(true);
    } else if (run === lastRun) player.readOn({ news: isOwn || (isWatching && !player.playing) });
    else player.describeRun();
  }

  showState({ methods, schedules, method, schedule, damping, iterative, problem }) {
    const offer = (id, choices, value) => {
      if (!byId(id).length) byId(id).append(...choices.map((choice) => new Option(choice)));
      byId(id).value = value;
    };
    offer("method", methods, method);
    offer("schedule", schedules, schedule);
    if (document.activeElement !== byId("damping")) byId("damping").value = damping;
    for (const id of ["schedule", "damping"]) byId(id).disabled = !iterative;
    if (problem) this.showProblem(problem);
    this.actions.show(this.player.chosen);
  }

  showProblem(words) {
    byId("problem").textContent = words;
    return words;
  }
}

function download(page, name) {
  const href = URL.createObjectURL(new Blob([page], { type: "text/html" }));
  Object.assign(element("a"), { href, download: name }).click();
}
