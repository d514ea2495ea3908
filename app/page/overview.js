// Every link in one table, or how to make the first.

import { call, keepUp, linkPath, reportTrouble } from "./api.js";
import { isSimulated, removeButton, simulatedTag, startDemo } from "./demo.js";
import { ago, codeBlock, count, decibels, el, hardwareInWords, needsALook, plural, say, snrInWords, warningsInWords } from "./dom.js";

const PAGE = 50;
// A sparkline spans at least this many dB, so that a steady link looks steady.
const LEAST_SPAN_DB = 10;
const SVG = "http://www.w3.org/2000/svg";
const NATURAL = new Intl.Collator("en", { numeric: true });

// Each has what it sorts by, with the links that most need a look first.
const COLUMNS = [
  { name: "Link", sort: (link) => link.link },
  { name: "Hardware", text: (link) => hardwareInWords(link.hardware) },
  { name: "Frames", text: (link) => count(link.frames), sort: (link) => link.frames },
  { name: "Last frame", text: (link) => ago(link.idle_seconds), sort: (link) => -link.idle_seconds },
  { name: "Predicted NMSE", text: (link) => decibels(link.predicted_nmse_db), sort: (link) => -link.predicted_nmse_db },
  { name: "SNR", text: snrInWords, sort: (link) => link.snr_db },
  { name: "Warning", text: warningsInWords, sort: (link) => (needsALook(link) ? 0 : link.frames - link.warned_frame) },
];
// It outlasts a visit to a link.
const chosen = { search: "", column: COLUMNS[0], direction: 1, page: 0 };

export function showOverview(main, signal) {
  const body = el("div", {}, el("p", { class: "note" }, "Loading…"));
  main.append(el("h1", {}, "Links"), body);
  const [welcome, table] = [welcomePanel(), new Table(refresh)];

  async function refresh() {
    const { links } = await call("GET", "overview", { signal, seconds: 5 });
    const wanted = links.length ? table.element : welcome;
    if (body.firstChild !== wanted) body.replaceChildren(wanted);
    table.show(links);
  }

  keepUp(refresh, { signal, seconds: 1.5, share: 0.015, failed: reportTrouble });
}

function welcomePanel() {
  const trouble = el("p", { class: "warning", role: "alert" });
  const address = new URL(".", location).href.replace(/\/$/, "");
  const example = `from rispilot import Client

ris = Client("${address}")  # with api_key=..., if the service has one
link = ris.create_link("user-1", antennas=4, elements=(8, 8))
for update in link.track(measure, pilots=16):  # measure(design) is your radio
    print(update.predicted_nmse_db)`;

  async function start({ target }) {
    target.disabled = true;
    try {
      location.hash = `#/${linkPath(await startDemo())}`;
    } catch (error) {
      say(trouble, error.message);
      target.disabled = false;
    }
  }

  return el("div", { class: "card" },
    el("h2", {}, "There are no links yet"),
    el("p", {}, "A link learns one user's channel from its pilots, frame by frame. Make one, and it will show here."),
    codeBlock(example),
    el("h2", {}, "Or watch a simulated one"),
    el("p", {}, "A simulated user walks past a surface while this page is open. Its pilots go through the real API, and its true error is drawn beside the predicted one."),
    el("button", { class: "primary", onclick: start }, "Start the demonstration"),
    trouble,
  );
}

class Table {
  constructor(refresh) {
    this.refresh = refresh;
    this.rows = new Map();
    const choose = (changes) => {
      Object.assign(chosen, { page: 0 }, changes);
      this.show(this.links);
    };
    const oninput = ({ target }) => choose({ search: target.value });
    this.headers = COLUMNS.map((column) => {
      const onclick = () => choose({ column, direction: chosen.column === column ? -chosen.direction : 1 });
      return el("th", { scope: "col" }, column.sort ? el("button", { onclick }, column.name) : el("span", {}, column.name));
    });
    this.total = el("p");
    this.body = el("tbody");
    this.place = el("span");
    this.pager = el("p", { class: "bar" },
      el("button", { onclick: () => choose({ page: chosen.page - 1 }) }, "Previous"),
      this.place,
      el("button", { onclick: () => choose({ page: chosen.page + 1 }) }, "Next"),
    );
    this.element = el("div", {},
      el("div", { class: "bar spread" },
        this.total,
        el("label", {}, "Find a link ", el("input", { type: "search", value: chosen.search, oninput })),
      ),
      el("table", { class: "links" }, el("thead", {}, el("tr", {}, this.headers)), this.body),
      this.pager,
    );
  }

  show(links) {
    this.links = links;
    const search = chosen.search.trim().toLowerCase();
    const found = links.filter(({ link }) => link.toLowerCase().includes(search)).sort(inOrder);
    chosen.page = Math.max(Math.min(chosen.page, Math.ceil(found.length / PAGE) - 1), 0);
    const first = chosen.page * PAGE;
    const shown = found.slice(first, first + PAGE);
    const warned = links.filter(needsALook).length;
    const matching = search ? ` ${count(found.length)} found.` : "";
    say(this.total, `${plural(links.length, "link")}, ${count(warned)} with a warning on the last frame.${matching}`);
    say(this.place, `${count(first + 1)} to ${count(first + shown.length)} of ${count(found.length)}`);
    this.pager.hidden = found.length <= PAGE;
    this.headers.forEach((header, index) => {
      const sorted = COLUMNS[index] === chosen.column;
      header.ariaSort = sorted ? (chosen.direction > 0 ? "ascending" : "descending") : null;
    });
    this.arrange(shown);
  }

  /** Rows are kept from one refresh to the next, and with them the keyboard's place. */
  arrange(shown) {
    const focused = document.activeElement;
    this.rows = new Map(shown.map(({ link }) => [link, this.rows.get(link) ?? newRow(link, this.refresh)]));
    const rows = shown.map((link) => fill(this.rows.get(link.link), link));
    if (rows.length !== this.body.rows.length || rows.some((row, index) => row !== this.body.rows[index])) {
      this.body.replaceChildren(...rows);
      focused?.focus({ preventScroll: true });
    }
  }
}

/** Links that lack the figure come last, either way. */
function inOrder(one, other) {
  const [a, b] = [one, other].map(chosen.column.sort);
  if (typeof a === "string") return chosen.direction * NATURAL.compare(a, b);
  return isNaN(a) - isNaN(b) || chosen.direction * (a - b) || NATURAL.compare(one.link, other.link);
}

function newRow(link, refresh) {
  const name = el("th", { scope: "row" }, el("a", { href: `#/${linkPath(link)}` }, link));
  if (isSimulated(link)) name.append(" ", simulatedTag(), " ", removeButton(link, refresh));
  const row = el("tr", {}, name, COLUMNS.slice(1).map((column) => el("td", { "data-label": column.name }, el("span"))));
  const sparkline = document.createElementNS(SVG, "svg");
  sparkline.setAttribute("viewBox", "0 -2 80 24");
  sparkline.setAttribute("aria-hidden", true);
  sparkline.append(document.createElementNS(SVG, "polyline"));
  row.querySelector('[data-label="Predicted NMSE"]').append(sparkline);
  return row;
}

function fill(row, link) {
  COLUMNS.forEach((column, index) => column.text && say(row.cells[index].firstChild, column.text(link)));
  row.classList.toggle("warned", needsALook(link));
  const values = link.recent_nmse_db;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const scale = 20 / Math.max(high - low, LEAST_SPAN_DB);
  const points = values.map((value, index) => [2 * (40 - values.length + index), 10 - scale * (value - (low + high) / 2)]);
  row.querySelector("polyline").setAttribute("points", points.join(" "));
  return row;
}
