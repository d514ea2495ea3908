// Elements and words. Whatever comes from the service goes in as text, and never as markup.

/** Return an element. `on...` attributes are listeners, and strings among `children` are text. */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** Change an element's text only if it differs, which leaves a reader's selection alone. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const count = (value) => value.toLocaleString("en");
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const figure = (value, digits = 1) => value?.toFixed(digits).replace("-", "−") ?? "–";
export const decibels = (value) => (value === undefined ? "–" : `${figure(value)} dB`);

export function ago(seconds) {
  if (seconds === undefined) return "–";
  if (seconds < 2) return "just now";
  const units = [["days", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const [unit, length] = units.find(([, each]) => seconds >= 2 * each);
  return `${Math.floor(seconds / length)} ${unit} ago`;
}

export function hardwareInWords(hardware) {
  const { antennas, elements, rf_chains: chains = 1, phase_bits: bits } = hardware;
  if (!antennas) return "–";
  return [
    plural(antennas, "antenna"),
    Array.isArray(elements) ? `${elements.join(" × ")} elements` : plural(elements, "element"),
    chains > 1 && (chains === antennas ? "digital" : `${chains} chains`),
    bits && `${bits}-bit`,
    hardware.states && plural(hardware.states, "state"),
    hardware.lines && plural(hardware.lines, "control line"),
    hardware.subcarriers && plural(hardware.subcarriers, "subcarrier"),
    hardware.direct_path && "direct path",
    hardware.packet_offsets && "packets",
  ].filter(Boolean).map((part) => part.replaceAll(" ", "\u00a0")).join(", ");
}

export const isSilent = (snrDb) => snrDb <= -200;
export const snrInWords = ({ snr_db: snr }) => (isSilent(snr) ? "silent" : decibels(snr));
export const needsALook = (link) => link.warned_frame === link.frames || isSilent(link.snr_db);

/** Return how long ago a link's warnings came, and what they said. */
export function warningsInWords({ warnings, warned_frame: frame, frames, snr_db: snr }) {
  if (isSilent(snr) && frame !== frames) return "Nothing was received in the last frame.";
  if (!warnings.length) return "";
  const when = frame === frames ? "" : `${plural(frames - frame, "frame")} ago: `;
  return when + warnings.join(" ");
}

export function codeBlock(text) {
  return el("pre", { tabindex: 0 }, el("code", {}, text));
}
