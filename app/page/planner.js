// NMSE against pilots for some hardware and a scenario, with the Python that gives the same.

import { call, OutOfReach } from "./api.js";
import { Chart, loadPlotly } from "./charts.js";
import { codeBlock, el, figure, say } from "./dom.js";

const POINTS = 6;
const whole = (least, most) => ({ type: "number", min: least, max: most, step: 1 });
const FIELDS = {
  Hardware: {
    antennas: { label: "Antennas", value: 4, input: whole(1, 256) },
    chains: { label: "RF chains", value: 1, input: whole(1, 256) },
    rows: { label: "Surface rows", value: 8, input: whole(1, 4096) },
    cols: { label: "Surface columns", value: 8, input: whole(1, 4096) },
    bits: { label: "Phases", value: 0, options: { 0: "continuous", 1: "1-bit", 2: "2-bit", 3: "3-bit" } },
  },
  Scenario: {
    model: { label: "Model", value: "A", options: { A: "CDL-A", B: "CDL-B", C: "CDL-C", D: "CDL-D (line of sight)", E: "CDL-E (line of sight)" } },
    spacing: { label: "Spacing (wavelengths)", value: 0.25, input: { type: "number", min: 0.05, max: 10, step: "any" } },
    coupling: { label: "Mutual coupling", value: 1, options: { 0: "off", 1: "on" } },
    snr: { label: "SNR of one element (dB)", value: 10, input: { type: "number", min: -200, max: 200, step: "any" } },
    pilots: { label: "Most pilots", value: 48, input: whole(1, 4096) },
  },
};
// The first is ours, and also gives the bound.
const METHODS = [
  { method: "armo-joint", name: "rispilot", colour: "ours" },
  { method: "random", name: "random", colour: "first" },
  { method: "dft", name: "DFT", colour: "second" },
  { method: "ice-filling", name: "ice filling", colour: "third", suits: ({ antennas, chains }) => chains === 1 || chains < antennas },
  { method: "armo-paper", name: "the paper's Algorithm 1", colour: "fourth", suits: ({ chains }) => chains === 1 },
];

export function showPlanner(main, signal, query) {
  const chart = new Chart("Predicted NMSE against pilots", signal, "tall");
  const [status, table, code] = [el("span", { role: "status" }), el("div", { class: "scroll", tabindex: 0 }), el("div")];
  const stop = el("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Stop");
  const results = el("div", { hidden: true }, chart.element, table, el("h2", {}, "The same in Python"), code);
  const form = el("form", { class: "card", onsubmit: plan },
    Object.entries(FIELDS).map(([legend, fields]) =>
      el("fieldset", {}, el("legend", {}, legend), Object.entries(fields).map(([name, each]) => field(name, each, query))),
    ),
    el("p", { class: "bar" }, el("button", { class: "primary" }, "Plan"), stop, status),
  );
  main.append(el("h1", {}, "Planner"), el("p", { class: "note" }, "How many pilots would a link need, with its kernel known? Every method is estimated by MMSE."), form, results);
  let running;
  // This view has nothing to keep up, but should ask for a key before a form is filled in.
  call("GET", "links", { signal }).catch(() => {});

  async function plan(event) {
    event.preventDefault();
    running?.abort();
    const own = (running = new AbortController());
    const chosen = new URLSearchParams(new FormData(form));
    history.replaceState(null, "", `#/planner?${chosen}`);
    const job = jobOf(Object.fromEntries(chosen));
    [results.hidden, stop.hidden, status.className] = [true, false, ""];
    code.replaceChildren(codeBlock(python(job)));
    let ending = "Done.";
    try {
      await loadPlotly();
      for await (const [curves, progress] of sweep(job, AbortSignal.any([signal, own.signal]))) {
        results.hidden = false;
        say(status, progress);
        chart.lines(curves, { x: "pilots", y: "NMSE (dB)", xaxis: { tickvals: job.counts } });
        table.replaceChildren(tableOf(job.counts, curves));
      }
    } catch (error) {
      ending = own.signal.aborted ? "Stopped." : error.message + (error instanceof OutOfReach ? " Try again." : "");
      if (!own.signal.aborted) status.className = "warning";
    }
    if (running !== own) return;
    stop.hidden = true;
    say(status, ending);
  }
}

function field(name, { label, value, input, options }, query) {
  const control = options
    ? el("select", { name }, Object.entries(options).map(([each, text]) => new Option(text, each)))
    : el("input", { name, required: true, ...input });
  control.value = query.get(name) ?? value;
  if (!control.value) control.value = value;
  return el("label", {}, label, control);
}

function jobOf({ model, ...numbers }) {
  const chosen = Object.fromEntries(Object.entries(numbers).map(([name, text]) => [name, Number(text)]));
  const scenario = { model: `CDL-${model}`, spacing: chosen.spacing, coupling: Boolean(chosen.coupling) };
  const fields = { kernel: { scenario }, antennas: chosen.antennas, elements: [chosen.rows, chosen.cols], snr_db: chosen.snr };
  if (chosen.chains > 1) fields.rf_chains = chosen.chains;
  if (chosen.bits) fields.phase_bits = chosen.bits;
  const counts = Array.from({ length: POINTS }, (_, index) => Math.ceil((chosen.pilots * (index + 1)) / POINTS));
  return { fields, counts: [...new Set(counts)], methods: METHODS.filter(({ suits }) => suits?.(chosen) ?? true) };
}

/** Yield the curves so far, and how far that is. One design at a time leaves room for links. */
async function* sweep({ fields, counts, methods }, signal) {
  const curve = (name, colour, more) => ({ name, colour, x: [], y: [], mode: "lines+markers", ...more });
  const curves = [curve("bound", "muted", { dash: "dash", mode: "lines" })];
  let done = 0;
  for (const { method, name, colour } of methods) {
    curves.push(curve(name, colour));
    for (const pilots of counts) {
      const body = { ...fields, method, pilots, store: false, encoding: "base64" };
      const design = await call("POST", "design", { body, signal });
      const add = (to, value) => Object.assign(to, { x: [...to.x, pilots], y: [...to.y, value] });
      add(curves.at(-1), design.predicted_nmse_db);
      if (curves.length === 2) add(curves[0], design.bound_nmse_db);
      yield [curves, `${++done} of ${methods.length * counts.length} designs…`];
    }
  }
}

function tableOf(counts, curves) {
  return el("table", { class: "numbers" },
    el("caption", {}, "NMSE in dB, by the number of pilots"),
    el("thead", {}, el("tr", {}, el("th", { scope: "col" }, "Pilots"), counts.map((pilots) => el("th", { scope: "col" }, pilots)))),
    el("tbody", {}, curves.map(({ name, y }) =>
      el("tr", {}, el("th", { scope: "row" }, name), counts.map((_, index) => el("td", {}, figure(y[index])))),
    )),
  );
}

function python({ fields, counts, methods }) {
  const literal = (value) =>
    JSON.stringify(value).replaceAll(/[:,]/g, "$& ").replaceAll("true", "True").replaceAll("false", "False");
  const settings = Object.entries(fields).map(([name, value]) => `    ${name}=${literal(value)},`);
  return `from rispilot import Local

ris = Local()
settings = dict(
${settings.join("\n")}
)
for method in ${literal(methods.map(({ method }) => method))}:
    for pilots in ${literal(counts)}:
        design = ris.design(method=method, pilots=pilots, **settings)
        print(method, pilots, design.predicted_nmse_db, design.bound_nmse_db)`;
}
