// A simulated user who walks. Its radio lives here: the service gets only the noisy pilots.

import { call, linkPath, OutOfReach, pause } from "./api.js";
import { pairsOf } from "./arrays.js";
import { el, say } from "./dom.js";

const SAVED = "rispilot demonstration";
const [ANTENNAS, SIDE, PILOTS, NOISE_VARIANCE] = [2, 6, 6, 0.1];
const GEOMETRY = { antennas: ANTENNAS, elements: [SIDE, SIDE] };
const ELEMENTS = SIDE * SIDE;
// A walker at 3.5 GHz, with a frame each millisecond, played far slower. At the end it turns back.
const [TRAVEL, FRAME_SECONDS, STEPS, PLAYED_MS] = [0.016, 1e-3, 2000, 200];
const KEPT = 1000;

/** `link` is this tab's own demonstration, and `measured` maps its frames to their true NMSE. */
export const demo = JSON.parse(sessionStorage.getItem(SAVED)) ?? { measured: {} };
let running;

export const isSimulated = (link) => /^simulated-walker-[0-9a-f]{8}$/.test(link);
export const simulatedTag = () => el("span", { class: "tag" }, "Simulated");

export async function startDemo() {
  const [seed] = crypto.getRandomValues(new Uint32Array(1));
  const link = `simulated-walker-${seed.toString(16).padStart(8, "0")}`;
  await call("PUT", linkPath(link), { body: { ...GEOMETRY, noise_variance: NOISE_VARIANCE } });
  remember({ link, seed, measured: {} });
  resumeDemo();
  return link;
}

/** Go on with this tab's demonstration, if it has one. */
export async function resumeDemo() {
  running?.abort();
  const { signal } = (running = new AbortController());
  while (demo.link && !signal.aborted) {
    try {
      await walk(demo.link, signal);
    } catch (error) {
      if (signal.aborted || error.status === 401) return;
      if (!(error instanceof OutOfReach || error.status === 503)) {
        demo.stopped = error.message;
        return;
      }
      await pause(2000);
    }
  }
}

export function removeButton(link, removed) {
  const button = el("button", { "aria-label": `Remove ${link}` }, "Remove");
  button.addEventListener("click", async () => {
    try {
      await call("DELETE", linkPath(link));
    } catch (error) {
      if (error.status !== 404) return say(button, "Not removed: try again");
    }
    if (link === demo.link) {
      running?.abort();
      remember({ link: undefined, measured: {} });
    }
    removed();
  });
  return button;
}

function remember(changes) {
  sessionStorage.setItem(SAVED, JSON.stringify(Object.assign(demo, { stopped: undefined }, changes)));
}

async function walk(link, signal) {
  const post = (path, body) => call("POST", path, { body: { ...body, encoding: "base64" }, signal });
  const drawn = await post("scenario/channels", { ...GEOMETRY, frames: STEPS, travel: TRAVEL, seed: demo.seed });
  const [path, size] = [pairsOf(drawn.channels), 2 * ANTENNAS * ELEMENTS];
  let { frames } = await call("GET", linkPath(link), { signal });
  let design = await post("design", { link, pilots: PILOTS });
  while (!signal.aborted) {
    const due = pause(PLAYED_MS);
    const step = STEPS - 1 - Math.abs((frames % (2 * STEPS - 2)) - (STEPS - 1));
    const channel = path.subarray(step * size, (step + 1) * size);
    const update = await post("kernel/update", {
      link,
      design_id: design.design_id,
      received: receive(design, channel),
      time: frames * FRAME_SECONDS,
      next_pilots: PILOTS,
    });
    ({ frames, next_design: design } = update);
    demo.measured[frames] = nmseDb(pairsOf(update.channel), channel);
    delete demo.measured[frames - KEPT];
    remember({});
    await due;
  }
}

/** Return conj(combiner) @ channel @ phase_shifts + noise, for each pilot. */
function receive(design, channel) {
  const [combiners, shifts] = [pairsOf(design.combiners), pairsOf(design.phase_shifts)];
  const received = { re: [], im: [] };
  for (let pilot = 0; pilot < PILOTS; pilot++) {
    const size = Math.sqrt(-NOISE_VARIANCE * Math.log(1 - Math.random()));
    const angle = 2 * Math.PI * Math.random();
    let [re, im] = [size * Math.cos(angle), size * Math.sin(angle)];
    for (let antenna = 0; antenna < ANTENNAS; antenna++) {
      let [heardRe, heardIm] = [0, 0];
      for (let element = 0; element < ELEMENTS; element++) {
        const [h, v] = [2 * (antenna * ELEMENTS + element), 2 * (pilot * ELEMENTS + element)];
        heardRe += channel[h] * shifts[v] - channel[h + 1] * shifts[v + 1];
        heardIm += channel[h] * shifts[v + 1] + channel[h + 1] * shifts[v];
      }
      const w = 2 * (pilot * ANTENNAS + antenna);
      re += combiners[w] * heardRe + combiners[w + 1] * heardIm;
      im += combiners[w] * heardIm - combiners[w + 1] * heardRe;
    }
    received.re.push(re);
    received.im.push(im);
  }
  return received;
}

function nmseDb(estimate, channel) {
  const error = channel.reduce((sum, value, index) => sum + (estimate[index] - value) ** 2, 0);
  return 10 * Math.log10(error / channel.reduce((sum, value) => sum + value ** 2, 0));
}
