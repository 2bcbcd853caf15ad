// What the live page lets one do to the chosen variable, node or link. All of it acts on the present.

const MOST_CELLS = 1024; // in a table that can be edited
const MOST_LINKS = 12;

class Actions {
  constructor(live) {
    this.live = live;
  }

  /** The buttons are made again only when they would differ, so that a click on one is never lost to a step. */
  show(subject) {
    const offers = subject && run === this.live.lastRun ? this.offersFor(subject).filter((row) => row.length > 1) : [];
    const version = JSON.stringify([subject?.name, subject?.order, this.live.player.number, offers]);
    if (version === this.version) return;
    this.version = version;
    const made = ({ words, pressed, act }) => {
      const offer = button(words, act);
      if (pressed !== undefined) offer.setAttribute("aria-pressed", pressed);
      return offer;
    };
    byId("actions").replaceChildren(
      ...offers.map(([name, ...row]) => element("div", "", bold(name), row.filter(Boolean).map(made))),
    );
  }

  /** Rows of a name and some buttons. */
  offersFor(subject) {
    if (subject.hop) return [["Link", this.linkOffer(subject.hop, "this link")]];
    const vertex = subject.states ? subject.home : subject;
    const held = subject.states ? [subject] : vertex.holds.map((v) => variables[v]);
    return [
      ...held.map((variable) => this.evidenceOffers(variable)),
      this.tableOffers(subject),
      this.faultOffers(vertex),
    ];
  }

  tableOffers(subject) {
    const tables = () =>
      subject.states ? [tableFor(subject, records.length)] : (tablesOf(subject, records.length) ?? []);
    const isEditable = (table) =>
      table?.values.length <= MOST_CELLS && table.scope.every((v) => v < run.beliefs.length);
    const offer = (table) => ({
      words: `Edit ${tableTerm(table).symbol}`,
      act: () => this.editTable(tables().find(({ name }) => name === table.name)), // as it is by then
    });
    return ["Table", ...tables().filter(isEditable).map(offer)];
  }

  evidenceOffers({ name, number: variable, states }) {
    const weights = evidenceOf(variable, records.length)?.weights;
    const isOnly = (state) => Boolean(weights?.every((weight, other) => weight > 0 === (other === state)));
    return [
      name,
      ...states.map((words, state) => ({
        words,
        pressed: isOnly(state),
        act: () => this.live.send({ do: "toggle", variable, state }),
      })),
      { words: "Likelihood…", act: () => this.editLikelihood(variable) },
      weights && { words: "Retract", act: () => this.live.send({ do: "retract", variable }) },
    ];
  }

  faultOffers(vertex) {
    const down = isDown(vertex, records.length);
    const noun = vertex.role === "cluster" ? nameOf(vertex) : "this node";
    return [
      "Faults",
      {
        words: `${down ? "Restart" : "Crash"} ${noun}`,
        act: () => this.live.send({ do: "crash", node: vertex.number, undo: down }),
      },
      ...vertex.inward
        .slice(0, MOST_LINKS)
        .map((hop) => this.linkOffer(hop, `the link to ${nameOf(vertices[hop.sender])}`)),
    ];
  }

  linkOffer(hop, noun) {
    const isCut = breaksAt(records.length).some((fault) => fault.kind === "cut" && severs(fault, hop));
    return {
      words: `${isCut ? "Mend" : "Cut"} ${noun}`,
      act: () => this.live.send({ do: "cut", edge: hop.edge, undo: isCut }),
    };
  }

  editLikelihood(variable) {
    const { name, states } = variables[variable];
    const weights = evidenceOf(variable, records.length)?.weights ?? states.map(() => 1);
    const advice = "How likely is what was seen, under each state? Only the ratios matter.";
    const commandFor = (typed) => ({ do: "weigh", variable, weights: typed });
    this.edit(`A likelihood for ${name}`, advice, [variable], weights, commandFor);
  }

  editTable(table) {
    const advice = table.conditional === false ? "Weights from 0; only the ratios matter." : "Each row must sum to 1.";
    const commandFor = (typed) => ({ do: "table", name: table.name, values: typed });
    this.edit(tableTerm(table).symbol, advice, table.scope, table.values, commandFor);
  }

  /** A dialog with a field for each joint state. It stays open, with the reason, if the simulation refuses them. */
  edit(title, advice, scope, packed, commandFor) {
    const dialog = byId("editor");
    const given = scope.slice(0, -1);
    const { states } = variables[scope.at(-1)];
    const fields = packed.map((value, place) =>
      Object.assign(element("input"), {
        value: value < TINY ? 0 : Number(value.toPrecision(15)),
        inputMode: "decimal",
        ariaLabel: statesAt(scope, place).join(", "),
      }),
    );
    const head = tableRow([...given.map((v) => bold(variables[v].name)), ...states], []);
    const rows = firstOf(sizeOf(given), Infinity).map((i) =>
      tableRow(statesAt(given, i), fields.slice(i * states.length, (i + 1) * states.length)),
    );
    const problem = Object.assign(element("p", "fault"), { role: "alert" });
    const apply = async () => {
      problem.textContent = await this.live.send(commandFor(fields.map(({ value }) => value)));
      this.live.showProblem("");
      if (!problem.textContent) dialog.close();
    };
    const buttons = [button("Apply", apply, "primary"), button("Cancel", () => dialog.close())];
    const table = element("div", "cells", element("table", "", head, rows));
    dialog.replaceChildren(element("h2", "", title), remark(advice), table, problem, element("div", "buttons", buttons));
    table.addEventListener("keydown", ({ key }) => key === "Enter" && apply());
    dialog.showModal();
  }
}
