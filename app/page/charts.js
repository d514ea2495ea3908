// Charts, by Plotly. It reads labels as markup, so no link's id or warning may go into one.

import { OutOfReach } from "./api.js";
import { el, say } from "./dom.js";

const PHASE_SCALE = [[0, "#e2d9e2"], [0.25, "#5e80b9"], [0.5, "#2f1436"], [0.75, "#b25652"], [1, "#e2d9e2"]];
export const PHASE = { colorscale: PHASE_SCALE, zmin: -180, zmax: 180 };

let loading;

/** It is large, so only a view that has charts fetches it. */
export function loadPlotly() {
  loading ??= new Promise((done, failed) => {
    const onerror = () => {
      loading = undefined;
      failed(new OutOfReach("The charts could not be loaded."));
    };
    document.head.append(el("script", { src: "page/plotly.min.js", onload: done, onerror }));
  });
  return loading;
}

export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function axis(title, extra) {
  const line = colour("line");
  const plain = { gridcolor: line, linecolor: line, zeroline: false, automargin: true };
  // Dragging would zoom, where a finger means to scroll.
  const fixedrange = matchMedia("(pointer: coarse)").matches;
  return { title: { text: title, standoff: 8 }, ...plain, fixedrange, ...extra };
}

/** A figure with a title, a chart, and a note that can stand in for the chart. */
export class Chart {
  constructor(title, signal, kind = "") {
    this.plot = el("div", { class: "plot", role: "img", "aria-label": title, hidden: true });
    this.note = el("p", { class: "note" }, "Loading…");
    this.element = el("figure", { class: kind }, el("figcaption", {}, title), this.plot, this.note);
    this.signal = signal;
    signal.addEventListener("abort", () => window.Plotly?.purge(this.plot));
  }

  /** Show only why there is nothing to draw. */
  empty(reason) {
    this.plot.hidden = true;
    say(this.note, reason);
  }

  lines(traces, { x, y, xaxis, yaxis, note }) {
    const styled = traces.map(({ colour: name = "ours", dash, ...trace }) => ({
      mode: trace.x.length > 1 ? "lines" : "markers",
      line: { color: colour(name), width: 1.8, dash },
      marker: { color: colour(name) },
      yhoverformat: ".2f",
      ...trace,
    }));
    const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
    const layout = { xaxis: axis(x, xaxis), yaxis: axis(y, yaxis), hovermode: "x unified", legend };
    this.draw(styled, { ...layout, showlegend: traces.length > 1 }, note);
  }

  /** Draw `trace.z`, with its first row at the top, as on the surface. */
  map(trace, { x, y, z, bar, note }) {
    const colorbar = { title: { text: z, side: "right" }, thickness: 12, outlinewidth: 0, ...bar };
    const hovertemplate = `${x}: %{x}<br>${y}: %{y}<br>${z}: %{z:.1f}<extra></extra>`;
    const [rows, cols] = [trace.z.length, trace.z[0].length];
    const ticks = (length) => (trace.x ? { dtick: 0.25, tickangle: 0 } : length > 8 ? {} : { dtick: 1 });
    const square = rows > 1 && cols > 1 ? { scaleanchor: "x" } : {};
    const plain = { showgrid: false, constrain: "domain" };
    const layout = {
      xaxis: axis(x, { ...plain, ...ticks(cols) }),
      yaxis: axis(y, { ...plain, ...ticks(rows), ...square, autorange: "reversed" }),
    };
    this.draw([{ type: "heatmap", colorscale: "Viridis", colorbar, hovertemplate, ...trace }], layout, note);
  }

  draw(traces, layout, note = "") {
    if (this.signal.aborted) return;
    this.plot.hidden = false;
    say(this.note, note);
    const style = {
      margin: { l: 8, r: 8, t: 8, b: 8 },
      font: { family: "system-ui, sans-serif", size: 12, color: colour("text") },
      paper_bgcolor: colour("card"),
      plot_bgcolor: colour("card"),
      uirevision: "kept",
    };
    Plotly.react(this.plot, traces, { ...style, ...layout }, { displayModeBar: false, responsive: true });
  }
}
