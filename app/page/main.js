// Shows the view that the address names, or asks for the key.

import { clearTrouble, key } from "./api.js";
import { resumeDemo } from "./demo.js";
import { el } from "./dom.js";
import { showLink } from "./link.js";
import { showOverview } from "./overview.js";
import { showPlanner } from "./planner.js";

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
let view;

/** End the present view and its requests; return the signal that will end the next. */
function clear(title) {
  view?.abort();
  view = new AbortController();
  main.replaceChildren();
  document.title = `${title} · rispilot`;
  clearTrouble();
  byId("forget").hidden = !key.get();
  // A browser cannot send the key to /docs.
  byId("to-docs").hidden = Boolean(key.get());
  return view.signal;
}

function route() {
  const [path, query] = location.hash.slice(1).split("?");
  const planner = path === "/planner";
  // An id holds nothing that needs escaping, but a browser may have escaped its colons.
  const link = path.match(/^\/links\/(.+)/)?.[1].replaceAll(/%3A/gi, ":");
  byId("to-planner").ariaCurrent = planner ? "page" : null;
  byId("to-links").ariaCurrent = planner || link ? null : "page";
  if (planner) showPlanner(main, clear("Planner"), new URLSearchParams(query));
  else if (link) showLink(main, clear(link), link);
  else showOverview(main, clear("Links"));
}

function askForKey() {
  const refused = Boolean(key.get());
  if (!refused && byId("key")) return;
  key.forget();
  clear("Key");
  byId("to-docs").hidden = true;
  const input = el("input", { id: "key", type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    key.set(input.value.trim());
    start();
  };
  main.append(
    el("h1", {}, "This service needs its key"),
    el("form", { class: "card", onsubmit },
      el("p", {}, "It is the value of RISPILOT_API_KEY. This tab keeps it until you close it."),
      el("p", { class: "bar" }, el("label", {}, "API key ", input), el("button", { class: "primary" }, "Open")),
      refused && el("p", { class: "warning", role: "alert" }, "That key was refused."),
    ),
  );
  input.focus();
}

function start() {
  route();
  resumeDemo();
}

addEventListener("locked", askForKey);
addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
byId("forget").addEventListener("click", () => {
  key.forget();
  route();
});
start();
