// Numbers and names as people read them.

/** @import { Unit } from "./data.js" */

/** @type {Record<Unit, [step: number, suffixes: string[]]>} */
const SCALES = {
  nanoseconds: [1000, [" ns", " µs", " ms", " s"]],
  bytes: [1024, [" B", " KiB", " MiB", " GiB", " TiB"]],
  count: [1000, ["", " k", " M", " G", " T"]],
};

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
  return value.toFixed(decimals) + suffixes[scale];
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

/**
 * A C++ or Java name without its return type, template arguments and parameters.
 * @param {string} name
 */
function bareName(name) {
  let bare = name.replaceAll("(anonymous namespace)::", "");
  for (let before = ""; before !== bare;) {
    before = bare;
    bare = bare.replace(/(?<=\w(?<!operator)|operator[-+*/=()[\]]+)<[^<>]*>/g, "");
  }
  const parameters = bare.search(/(?<!operator)\(/);
  // What is local to a function, such as a lambda, has parameters in the midst of its name.
  if (parameters <= 0 || bare.includes(")::")) return bare;
  const head = bare.slice(0, parameters);
  // The name of an operator may have spaces of its own.
  const operator = head.search(/\boperator\b/);
  return head.slice(head.lastIndexOf(" ", operator < 0 ? Infinity : operator) + 1) || bare;
}

/**
 * Ever shorter forms of a function's name: whole, bare, and as `Class.method`.
 * @param {string} name
 */
export function abbreviations(name) {
  const bare = bareName(name);
  return [name, bare, /[\w$]+(::|\.)[\w$~<>=+*/[\]()-]+$/.exec(bare.slice(-200))?.[0] ?? bare];
}

/**
 * A function's name for a list, where a long one would be cut off before it got to the point.
 * @param {string} name
 */
export function listedName(name) {
  return name.length > 50 ? bareName(name) : name;
}
