// Complex arrays from the wire, and files made of them.

import { el } from "./dom.js";

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/** Return a base64 array's numbers by rows, with each real part before its imaginary one. */
export const pairsOf = (array) => new Float64Array(bytesOf(array.base64).buffer);

/** Return `value(re, im)` for `length` entries of `pairs`, from entry `first` on. */
export function mapPairs(pairs, first, length, value) {
  return Array.from({ length }, (_, n) => value(pairs[2 * (first + n)], pairs[2 * (first + n) + 1]));
}

export const degrees = (re, im) => (Math.atan2(im, re) * 180) / Math.PI;

/** Return a base64 matrix as a NumPy file, of version 1.0. */
export function npy(matrix) {
  const header = `{'descr': '<c16', 'fortran_order': False, 'shape': (${matrix.shape.join(", ")})}`;
  const magic = Uint8Array.of(0x93, ...new TextEncoder().encode("NUMPY"), 1, 0, 118, 0);
  return new Blob([magic, `${header.padEnd(117)}\n`, bytesOf(matrix.base64)]);
}

export function save(name, blob) {
  const address = URL.createObjectURL(blob);
  el("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

export const saveTable = (name, lines) => save(name, new Blob([lines.join("\n"), "\n"]));
