// Where a link's power comes from, its surface, and its downloads.

import { call, linkPath } from "./api.js";
import { degrees, mapPairs, npy, pairsOf, save, saveTable } from "./arrays.js";
import { Chart, PHASE } from "./charts.js";
import { count, decibels, el, say } from "./dom.js";

// A gain map spans at least some dB, so that an even surface looks even.
const [RANGE_DB, MAP_RANGE_DB, LEAST_SPAN_DB] = [40, 25, 10];
const POWER = "power (dB from the peak)";
const BY_POWER = { y: POWER, yaxis: { range: [-RANGE_DB, 2] } };
const GRID = { x: "column", y: "row" };
const TITLES = {
  surface: "Angle at the surface",
  antennas: "Angle at the antennas",
  delay: "Delay",
  doppler: "Doppler shift",
  gain: "Latest estimate: gain",
  phase: "Latest estimate: phase",
  best: "Best configuration",
};

export class Profile {
  constructor(id, signal) {
    Object.assign(this, { id, signal });
    this.charts = Object.fromEntries(Object.entries(TITLES).map(([name, title]) => [name, new Chart(title, signal)]));
    this.trouble = el("p", { class: "warning" });
    this.failure = el("p", { class: "warning", role: "alert" });
    this.asOf = el("span", { class: "note" });
    this.antenna = el("select", { onchange: () => this.drawEstimate() });
    this.picker = el("label", { hidden: true }, "Antenna ", this.antenna);
    this.saveBeam = el("button", { disabled: true, onclick: () => this.downloadBeam() }, "Download the configuration");
    this.saveCombiner = el("button", { hidden: true, onclick: () => this.downloadCombiner() }, "Download its combiner");
    this.saveKernel = el("button", { disabled: true, onclick: () => this.downloadKernel() }, "Download the kernel");
    const row = (...names) => el("div", { class: "charts" }, names.map((name) => this.charts[name].element));
    this.element = el("div", {},
      el("div", { class: "bar" }, el("h2", {}, "Where the power comes from"), this.asOf),
      this.trouble,
      row("surface", "antennas", "delay", "doppler"),
      el("div", { class: "bar" }, el("h2", {}, "On the surface"), this.picker),
      row("gain", "phase", "best"),
      el("p", { class: "bar" }, this.saveKernel, this.saveBeam, this.saveCombiner),
      this.failure,
    );
  }

  async refresh({ hardware }) {
    const { signal } = this;
    this.hardware = hardware;
    this.profile = await call("GET", `${linkPath(this.id)}/profile?encoding=base64`, { signal });
    const body = { link: this.id, encoding: "base64" };
    this.beam = this.profile.surface && (await call("POST", "beamform", { body, signal }));
    say(this.asOf, this.profile.frames ? `as of frame ${count(this.profile.frames)}` : "");
    this.saveBeam.disabled = this.saveKernel.disabled = !this.beam;
    this.saveCombiner.hidden = !this.beam || hardware.antennas === 1;
    this.drawSpectra();
    this.drawEstimate();
    this.drawBeam();
  }

  get shape() {
    const { elements } = this.hardware;
    return Array.isArray(elements) ? elements : [1, elements];
  }

  /** Return `value(re, im)` of each element, by rows, from entry `first` of an array on. */
  onGrid(array, first, value) {
    const [pairs, [rows, cols]] = [pairsOf(array), this.shape];
    return Array.from({ length: rows }, (_, row) => mapPairs(pairs, first + row * cols, cols, value));
  }

  drawSpectra() {
    const { surface, antennas, delay, doppler, known_up_to: unknown } = this.profile;
    const { charts, hardware } = this;
    const absent = surface ? "This link cannot tell." : "Nothing has been learned yet.";
    for (const name of ["surface", "antennas", "delay", "doppler"]) {
      if (!this.profile[name]) charts[name].empty(absent);
    }
    charts.surface.element.hidden = this.shape.every((length) => length === 1);
    charts.antennas.element.hidden = hardware.antennas === 1;
    charts.delay.element.hidden = !hardware.subcarriers;
    const line = (x, y) => [{ x, y: y.map((value) => Math.max(value, -RANGE_DB)), name: "power" }];
    if (surface) {
      const [down, across] = surface.axes;
      const note = [
        "Cycles are the spacing in wavelengths times the sum of both hops' direction cosines.",
        unknown?.includes("conjugate") && "This radio cannot tell an angle from its mirror image through zero.",
        !Array.isArray(hardware.elements) && "The surface's shape was not given, so it counts as one row.",
      ].filter(Boolean).join(" ");
      if (down.length > 1 && across.length > 1) {
        const trace = { x: across, y: down, z: surface.power_db, zmin: -MAP_RANGE_DB, zmax: 0 };
        charts.surface.map(trace, { x: "cycles per column", y: "cycles per row", z: POWER, note });
      } else {
        const places = down.length > 1 ? down : across;
        charts.surface.lines(line(places, surface.power_db.flat()), { x: surface.unit, ...BY_POWER, note });
      }
    }
    if (antennas) charts.antennas.lines(line(antennas.axes[0], antennas.power_db), { x: "cycles per antenna", ...BY_POWER });
    if (delay) {
      const [trace] = line(delay.axes[0].map((seconds) => 1e9 * seconds), delay.power_db);
      charts.delay.lines([{ ...trace, mode: "lines+markers" }], { x: "delay (ns)", ...BY_POWER });
    }
    if (doppler) {
      const note = "A spike at zero is a channel that stays put, and a flat line one that is new in each frame.";
      charts.doppler.lines(line(doppler.axes[0], doppler.power_db), { x: `shift (${doppler.unit})`, ...BY_POWER, note });
    }
  }

  drawEstimate() {
    const { channel, subcarrier, known_up_to: unknown } = this.profile;
    const { gain, phase } = this.charts;
    if (!channel) return [gain, phase].forEach((chart) => chart.empty("There is no estimate yet."));
    const [antennas, columns] = channel.shape;
    if (this.antenna.length !== antennas) {
      this.antenna.replaceChildren(...Array.from({ length: antennas }, (_, index) => new Option(index)));
    }
    this.picker.hidden = antennas === 1;
    const first = this.antenna.selectedIndex * columns;
    const gains = this.onGrid(channel, first, (re, im) => (re || im ? 20 * Math.log10(Math.hypot(re, im)) : null));
    const heard = gains.flat().filter((value) => value !== null);
    if (!heard.length) return [gain, phase].forEach((chart) => chart.empty("Nothing was received in that frame."));
    const note = subcarrier === undefined ? "" : `On subcarrier ${subcarrier}.`;
    const zmax = Math.max(...heard);
    gain.map({ z: gains, zmax, zmin: Math.min(...heard, zmax - LEAST_SPAN_DB) }, { ...GRID, z: "gain (dB)", note });
    const caveat = unknown ? `Known only up to: ${unknown.join(", ")}.` : "";
    phase.map({ z: this.onGrid(channel, first, degrees), ...PHASE }, { ...GRID, z: "phase (degrees)", bar: { dtick: 90 }, note: caveat });
  }

  drawBeam() {
    const { beam, charts: { best } } = this;
    if (!beam) return best.empty("Nothing has been learned yet.");
    const note = [`For the next frame, with a gain of ${decibels(beam.gain_db)}.`, ...beam.warnings].join(" ");
    const { phase_bits: bits, states = 2 ** bits } = this.hardware;
    if (states !== 2) {
      const phases = this.onGrid(beam.phase_shifts, 0, degrees);
      return best.map({ z: phases, ...PHASE }, { ...GRID, z: "phase (degrees)", bar: { dtick: 90 }, note });
    }
    // Opposite phases may be the two ends of a cyclic scale, and would look alike.
    const [rows, cols] = this.shape;
    const z = Array.from({ length: rows }, (_, row) => beam.state_indices.slice(row * cols, (row + 1) * cols));
    const colorscale = [[0, "#d7dde3"], [0.5, "#d7dde3"], [0.5, "#1f4e79"], [1, "#1f4e79"]];
    best.map({ z, colorscale, zmin: -0.5, zmax: 1.5 }, { ...GRID, z: "state", bar: { tickvals: [0, 1] }, note });
  }

  downloadBeam() {
    const { phase_shifts: shifts, state_indices: states } = this.beam;
    const cells = this.onGrid(shifts, 0, (re, im) => [re, im, degrees(re, im)]);
    const lines = cells.flatMap((each, row) => each.map((values, col) => [row, col, ...values]));
    const header = ["row", "column", "re", "im", "phase_deg"];
    if (states) [header, ...lines].forEach((line, index) => line.push(index ? states[index - 1] : "state"));
    saveTable(`${this.id}-configuration.csv`, [header, ...lines]);
  }

  /** With several chains over a band, each subcarrier has its own. */
  downloadCombiner() {
    const [{ combiner }, { antennas }] = [this.beam, this.hardware];
    const pairs = pairsOf(combiner);
    const weights = mapPairs(pairs, 0, pairs.length / 2, (re, im) => [re, im]);
    const lines = weights.map((weight, index) => [Math.floor(index / antennas), index % antennas, ...weight]);
    const table = [["subcarrier", "antenna", "re", "im"], ...lines];
    saveTable(`${this.id}-combiner.csv`, combiner.shape.length > 1 ? table : table.map((line) => line.slice(1)));
  }

  async downloadKernel() {
    if (this.saveKernel.ariaBusy) return;
    this.saveKernel.ariaBusy = "true";
    try {
      const reply = await call("GET", `${linkPath(this.id)}/kernel?encoding=base64`, { signal: this.signal });
      if (reply.kernel.dense) save(`${this.id}-kernel.npy`, npy(reply.kernel.dense));
      else {
        const { antennas, elements, frequencies, direct_path } = await call("GET", linkPath(this.id), { signal: this.signal });
        const fields = { antennas, elements, frequencies, direct_path, ...reply };
        save(`${this.id}-kernel.json`, new Blob([JSON.stringify(fields)]));
      }
      say(this.failure, "");
    } catch (error) {
      say(this.failure, error.message);
    }
    this.saveKernel.ariaBusy = null;
  }
}
