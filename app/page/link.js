// One link: its figures over the frames, its warnings, and its surface.

import { call, keepUp, linkPath, reportTrouble } from "./api.js";
import { Chart, colour, loadPlotly } from "./charts.js";
import { demo, isSimulated, removeButton, simulatedTag } from "./demo.js";
import { ago, count, decibels, el, figure, hardwareInWords, isSilent, plural, say, snrInWords } from "./dom.js";
import { Profile } from "./profile.js";

const WARNINGS_SHOWN = 6;
const FIGURES = {
  Frames: (link) => count(link.frames),
  "Last frame": (link) => ago(link.idle_seconds),
  "Predicted NMSE": (link) => decibels(link.predicted_nmse_db),
  Fit: (link) => figure(link.fit, 2),
  SNR: snrInWords,
};

export function showLink(main, signal, id) {
  const [hardware, missing, simulation] = [el("p", { class: "note" }), el("p", { class: "card", hidden: true }), el("span")];
  const figures = Object.keys(FIGURES).map((name) => el("div", {}, el("dt", {}, name), el("dd", {}, "–")));
  const [history, profile] = [new History(id, signal), new Profile(id, signal)];
  const body = el("div", { hidden: true },
    hardware,
    isSimulated(id) && el("p", { class: "card bar" }, simulatedTag(), simulation, removeButton(id, () => (location.hash = "#/"))),
    el("dl", { class: "figures" }, figures),
    history.element,
    profile.element,
  );
  main.append(el("h1", {}, id), missing, body);
  let standing;

  async function refresh() {
    try {
      [standing] = (await call("GET", `overview?link=${encodeURIComponent(id)}`, { signal, seconds: 5 })).links;
    } catch (error) {
      if (error.status !== 404 && error.status !== 422) throw error;
      standing = undefined;
      say(missing, "There is no such link. It will show here if it is made.");
    }
    [body.hidden, missing.hidden] = [!standing, Boolean(standing)];
    if (!standing) return;
    say(hardware, hardwareInWords(standing.hardware));
    say(simulation, aboutSimulation(id));
    Object.values(FIGURES).forEach((text, index) => say(figures[index].lastChild, text(standing)));
  }

  /** Fetch a part again only once the link has moved on. */
  function follow(part, pace) {
    let drawn;
    const step = async () => {
      const { frames, recent_nmse_db: recent, hardware: shape } = standing ?? {};
      const version = JSON.stringify([frames, recent, shape]);
      if (!standing || version === drawn) return;
      await loadPlotly();
      await part.refresh(standing);
      drawn = version;
    };
    keepUp(step, { signal, failed: (error) => say(part.trouble, error?.message ?? ""), ...pace });
  }

  refresh().catch(() => {}).then(() => {
    // The browser may share its cores with the service. Only a demonstration can spare them.
    const share = id === demo.link ? 0.1 : 0.012;
    keepUp(refresh, { signal, seconds: 1.5, share, failed: reportTrouble });
    follow(history, { seconds: 2, share });
    follow(profile, { seconds: 4, share });
  });
}

function aboutSimulation(id) {
  if (id !== demo.link) return "This demonstration runs only in the tab that started it.";
  if (demo.stopped) return `The demonstration has stopped. ${demo.stopped}`;
  return "A user walks while this page is open, with 6 pilots a frame for 72 unknowns.";
}

class History {
  constructor(id, signal) {
    Object.assign(this, { id, signal });
    this.charts = ["NMSE", "Fit", "SNR"].map((title) => new Chart(title, signal));
    this.trouble = el("p", { class: "warning" });
    this.warnings = el("ul");
    this.warned = el("section", { class: "card warned", hidden: true }, el("h2", {}, "Warnings"), this.warnings);
    const charts = el("div", { class: "charts" }, this.charts.map((chart) => chart.element));
    this.asOf = el("span", { class: "note" });
    const heading = el("div", { class: "bar" }, el("h2", {}, "Over the frames"), this.asOf);
    this.element = el("div", {}, this.warned, heading, this.trouble, charts);
  }

  async refresh() {
    const history = await call("GET", `${linkPath(this.id)}/history`, { signal: this.signal, seconds: 30 });
    this.listWarnings(history);
    say(this.asOf, history.frames.length ? `up to frame ${count(history.frames.at(-1))}` : "");
    if (history.frames.length) this.draw(history);
    else this.charts.forEach((chart) => chart.empty("No frames are on record yet."));
  }

  draw({ frames: x, predicted_nmse_db: predicted, fit, snr_db: snr, warnings }) {
    const traces = [{ x, y: predicted, name: "predicted" }];
    if (this.id === demo.link) {
      traces.push({ x, y: x.map((frame) => demo.measured[frame] ?? null), name: "measured", colour: "first" });
    }
    const warned = [...x.keys()].filter((index) => warnings[index].length);
    if (warned.length) {
      const [frames, y] = [x, predicted].map((values) => warned.map((index) => values[index]));
      traces.push({ x: frames, y, name: "warned", mode: "markers", marker: { color: colour("warning"), symbol: "x" } });
    }
    const axes = { x: "frame", xaxis: x.length < 8 ? { dtick: 1 } : {} };
    const logarithms = fit.filter((value) => value > 0).map(Math.log10);
    const range = [Math.min(-0.5, ...logarithms) - 0.1, Math.max(0.5, ...logarithms) + 0.1];
    this.charts[0].lines(traces, { ...axes, y: "NMSE (dB)", note: "The predicted error, over each frame's own power." });
    this.charts[1].lines([{ x, y: fit, name: "fit" }], {
      ...axes,
      y: "fit (ratio)",
      yaxis: { type: "log", range, dtick: range[1] - range[0] < 3 ? "D2" : undefined, minorloglabels: "complete" },
      note: "Near 1 when a frame is as the link expected.",
    });
    const heard = snr.map((value) => (isSilent(value) ? null : value));
    const note = "One element's mean power over the noise. A noise that is learned is only a guess at first.";
    this.charts[2].lines([{ x, y: heard, name: "SNR" }], { ...axes, y: "SNR (dB)", note });
  }

  /** Warnings that differ only in their figures are one kind, and its latest is shown. */
  listWarnings({ frames, warnings }) {
    const kinds = new Map();
    warnings.forEach((sentences, index) => {
      for (const text of sentences) {
        const kind = text.replace(/[\d.]+(e[+-]?\d+)?/g, "");
        kinds.set(kind, { text, frame: frames[index], times: (kinds.get(kind)?.times ?? 0) + 1 });
      }
    });
    const latest = [...kinds.values()].sort((a, b) => b.frame - a.frame).slice(0, WARNINGS_SHOWN);
    this.warned.hidden = !latest.length;
    this.warnings.replaceChildren(
      ...latest.map(({ text, frame, times }) => {
        const when = times > 1 ? `${plural(times, "frame")}, up to frame ${count(frame)}` : `Frame ${count(frame)}`;
        return el("li", {}, el("strong", {}, `${when}: `), text);
      }),
    );
  }
}
