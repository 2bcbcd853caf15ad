// The buttons and keys of the player, and the lines of text around the picture.

function listenForControls(player) {
  const { viewport } = player.stage;
  const actions = [
    { id: "first", keys: ["Home"], act: () => player.visit(0) },
    { id: "last", keys: ["End"], act: () => player.visit(frames.length - 1) },
    { id: "back", keys: ["ArrowLeft", "PageUp"], act: (event) => player.step(-1, event.shiftKey) },
    { id: "next", keys: ["ArrowRight", "PageDown"], act: (event) => player.step(1, event.shiftKey) },
    { id: "play", keys: [" "], act: () => player.setPlaying(!player.playing) },
    { id: "zoom-in", keys: ["+", "="], act: () => viewport.zoom(1.4) },
    { id: "zoom-out", keys: ["-"], act: () => viewport.zoom(1 / 1.4) },
    { id: "zoom-fit", keys: ["f", "F", "0"], act: () => viewport.fit() },
    { id: "toggle-panel", keys: ["d", "D"], act: () => player.showPanel(byId("panel").hidden) },
    { id: "as-network", act: () => player.showAs(true) },
    { id: "as-clusters", act: () => player.showAs(false) },
    { keys: ["/"], act: () => byId("find").focus() },
    { keys: ["Escape"], act: () => player.choose() },
  ];
  const isTyping = ({ target }) => target.closest("dialog, input:not(#scrub)");
  for (const { id, act } of actions) if (id) byId(id).addEventListener("click", act);
  addEventListener("keydown", (event) => {
    const action = actions.find(({ keys }) => keys?.includes(event.key));
    if (!action || isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action.act(event);
  });
  // Otherwise Space would also press the button that has the focus.
  addEventListener("keyup", (event) => event.key === " " && !isTyping(event) && event.preventDefault());
  byId("scrub").addEventListener("input", ({ target }) => {
    player.setPlaying(false);
    player.seek(target.valueAsNumber);
  });
  byId("scrub").addEventListener("change", () => player.stage.follow(player.frame));
  byId("runs").addEventListener("change", ({ target }) => {
    player.setPlaying(false);
    player.open(Number(target.value), { atEnd: true });
  });
  listenForSearch((subject) => player.find(subject));
}

function showHeader(asNetwork) {
  const clustered = vertices[0]?.role === "cluster";
  Object.assign(byId("status"), { textContent: run.status, className: run.status });
  byId("summary").textContent = run.summary.slice(run.status.length).replace(/^:? /, "");
  byId("notices").textContent = run.notices.join(" ");
  byId("pi-means").textContent = clustered ? "away from the root" : "cause to effect";
  byId("lambda-means").textContent = clustered ? "towards the root" : "effect to cause";
  byId("views").hidden = !run.network;
  byId("as-network").setAttribute("aria-pressed", asNetwork);
  byId("as-clusters").setAttribute("aria-pressed", !asNetwork);
}

function listRuns(runs, open) {
  const list = byId("runs");
  list.hidden = runs.length < 2;
  list.replaceChildren(...runs.map(({ title }, i) => new Option(`${i + 1}: ${title}`, i)));
  list.value = open;
}

/** The caption grows to hold its longest sentence and then stays so, or the picture would jump at every step. */
function showCaption(words) {
  const line = byId("caption");
  line.replaceChildren(span("", words));
  line.style.minHeight = `${line.offsetHeight}px`;
}
addEventListener("resize", () => (byId("caption").style.minHeight = ""));
