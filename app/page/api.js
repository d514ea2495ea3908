// The service's public API, and the loops that keep a view up to date.

import { say } from "./dom.js";

const KEY = "rispilot key";
const [RETRY_MS, LONGEST_MS] = [2000, 120_000];

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export class OutOfReach extends Error {}

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

/** Return a reply's fields. A refused key also sends the window a "locked" event. */
export async function call(method, path, { body, signal, seconds } = {}) {
  const sent = key.get();
  const headers = body ? { "Content-Type": "application/json" } : {};
  // A header holds bytes, and the service expects the key's in UTF-8.
  if (sent) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(sent))}`;
  const signals = [signal, seconds && AbortSignal.timeout(1000 * seconds)].filter(Boolean);
  let response, reply;
  try {
    const options = { method, headers, body: body && JSON.stringify(body), cache: "no-store" };
    response = await fetch(path, { ...options, signal: AbortSignal.any(signals) });
    reply = response.status === 204 ? {} : await response.json();
  } catch (error) {
    // Whatever answers without JSON is a proxy, and not the service.
    throw signal?.aborted ? error : new OutOfReach("The service is out of reach.");
  }
  if (response.ok) return reply;
  if (response.status === 401 && sent === key.get()) dispatchEvent(new Event("locked"));
  throw new Refusal(response.status, reply.detail);
}

export const linkPath = (link) => `links/${encodeURIComponent(link)}`;

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/**
 * Repeat `step` until `signal` ends it, while the page can be seen.
 *
 * It waits at least `seconds` between steps, and so long that they take only a `share` of the time.
 * `failed` is told of each error, and of each success with none.
 */
export async function keepUp(step, { signal, seconds, share, failed }) {
  let before = 0;
  while (!signal.aborted) {
    let wait = RETRY_MS;
    try {
      const started = performance.now();
      await step();
      const spent = performance.now() - started;
      // One slow step, such as the first, says little of the next.
      wait = Math.max(1000 * seconds, Math.min(Math.min(spent, before) / share, LONGEST_MS));
      before = spent;
      if (!signal.aborted) failed(null);
    } catch (error) {
      if (!signal.aborted) failed(error);
    }
    await pause(wait);
    while (document.hidden && !signal.aborted) await pause(500);
  }
}

let answeredAt;

/** Say at the top of the page that the service fails, or with no `error` that it has answered. */
export function reportTrouble(error) {
  if (!error) answeredAt = new Date();
  const since = answeredAt ? ` What you see is from ${answeredAt.toLocaleTimeString()}.` : "";
  showBanner(error ? `${error.message}${since} Trying again.` : "");
}

/** Begin a view, of which nothing has been heard yet. */
export function clearTrouble() {
  answeredAt = undefined;
  showBanner("");
}

function showBanner(text) {
  const banner = document.getElementById("trouble");
  say(banner, text);
  banner.hidden = !text;
  document.body.classList.toggle("stale", Boolean(text));
}
