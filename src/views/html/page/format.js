// Numbers and names as people read them.

/** @import { Func, Member, Profile, Span, Unit } from "./data.js" */

/** @type {Record<Unit, [step: number, suffixes: string[]]>} */
const SCALES = {
  nanoseconds: [1000, [" ns", " µs", " ms", " s"]],
  bytes: [1024, [" B", " KiB", " MiB", " GiB", " TiB"]],
  blocks: [1000, ["", " k", " M", " G", " T"].map((it) => `${it} blocks`)],
  events: [1000, ["", " k", " M", " G", " T"].map((it) => `${it} events`)],
};

export const SECOND = 1e9;

/**
 * Three digits and a unit.
 * @param {number} value
 * @param {Unit} unit
 */
export function amount(value, unit) {
  const [step, suffixes] = SCALES[unit];
  let scale = 0;
  for (; value >= step && scale < suffixes.length - 1; scale++) value /= step;
  const decimals = scale === 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2;
  const text = value.toFixed(decimals) + suffixes[scale];
  return text.replace(/^(1 (block|event))s$/, "$1");
}

/**
 * Every digit, in threes. `toLocaleString` would first spend a tenth of a second on loading locales.
 * @param {number} value
 */
export function exact(value) {
  return String(value).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.005 ? "<0.01%" : `${share.toFixed(2)}%`;
}

/** @param {string} path */
export function fileName(path) {
  return path.startsWith("[") ? path : path.slice(path.lastIndexOf("/") + 1) || path;
}

/** @param {Span} span */
export function lengthOf({ start, end }) {
  return amount(end - start, "nanoseconds");
}

/**
 * Its ends in seconds, with the digits that its length calls for.
 * @param {Span} span
 */
export function inSeconds({ start, end }) {
  const decimals = clamp(3 - Math.floor(Math.log10((end - start) / SECOND)), 0, 9);
  return [start, end].map((time) => String(Number((time / SECOND).toFixed(decimals))));
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/** @param {Func} func */
export function shortName({ name, short }) {
  return short ?? name;
}

/**
 * Ever shorter forms of a function's name: whole, short, and as `Class.method`.
 * @param {Func} func
 */
export function abbreviations(func) {
  return [func.name, shortName(func), shortName(func).slice(func.namespace)];
}

/**
 * Its file's name, with the folders only if another has that too.
 * @param {Profile} profile
 * @param {number} recording
 */
export function recordingName({ recordings }, recording) {
  const { name } = recordings[recording];
  const namesakes = recordings.filter((it) => fileName(it.name) === fileName(name));
  return namesakes.length > 1 ? name : fileName(name);
}

/**
 * The id of a process or thread, and whose it is if there are several recordings.
 * @param {Profile} profile
 * @param {Member} member
 */
export function memberId(profile, { id, recording }) {
  const isPlain = recording === undefined || profile.recordings.length === 1;
  return isPlain ? id : `${id} in ${recordingName(profile, recording)}`;
}
