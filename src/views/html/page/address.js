// Keeping the view in the page's address, so that links, reloading and Back all work.

import { EVERYTHING } from "./tree.js";

/** @import { Profile, Span } from "./data.js" */
/** @import { State } from "./store.js" */

/** Browsers refuse to change the address as often as a pointer moves. In milliseconds. */
const GESTURE_DELAY = 150;

/**
 * @template T
 * @typedef {{name: string, format(value: T): string, parse(text: string): T | undefined, isPortable?: boolean}} Field
 * `parse` gives undefined for what is not valid. A portable field means the same in any report
 */

/**
 * @param {Profile} profile
 * @returns {{[Key in keyof State]: Field<State[Key]>}}
 */
function fieldsOf({ events, threads, functions, libraries, sections, whole }) {
  const indices = (/** @type {string} */ text, /** @type {unknown[]} */ list) => {
    const numbers = /^\d+(\.\d+)*$/.test(text) ? text.split(".").map(Number) : undefined;
    return numbers?.every((it) => it < list.length) ? numbers : undefined;
  };
  /** @type {(name: string, list: unknown[]) => Field<number>} */
  const index = (name, list) => ({ name, format: String, parse: (it) => indices(it, list)?.[0] });
  /** @type {<T extends string | boolean>(name: string, ...words: T[]) => Field<T>} */
  const oneOf = (name, ...words) => ({
    name,
    format: String,
    parse: (text) => words.find((it) => String(it) === text),
    isPortable: true,
  });
  /** @type {(name: string) => Field<Span | null>} */
  const span = (name) => ({
    name,
    format: (it) => (it ? `${it.start}-${it.end}` : ""),
    parse(text) {
      const [start, end] = text.split("-").map(Number);
      return whole.start <= start && start < end && end <= whole.end ? { start, end } : undefined;
    },
  });
  return {
    tab: oneOf("tab", "flame", "functions", "breakdown", "recording"),
    event: index("event", events),
    threads: {
      name: "threads",
      format: (it) => [...it].join("."),
      parse: (text) => new Set(indices(text, threads)),
    },
    range: span("range"),
    magnified: span("magnified"),
    section: index("section", sections),
    time: oneOf("time", "all", "running", "waiting"),
    isFolded: oneOf("folded", true, false),
    query: { name: "search", format: String, parse: String, isPortable: true },
    isBottomUp: oneOf("bottom-up", true, false),
    flameRoot: index("root", functions),
    zoom: { name: "zoom", format: (it) => it.join("."), parse: (text) => indices(text, functions) },
    func: index("function", functions),
    detail: oneOf("detail", "calls", "source", "assembly"),
    column: oneOf("sort", "total", "self", "function", "library"),
    isReversed: oneOf("reversed", true, false),
    library: index("library", libraries),
  };
}

/** @returns {State} */
function firstState() {
  return {
    tab: "flame",
    event: 0,
    threads: new Set(),
    range: null,
    magnified: null,
    section: null,
    time: "all",
    isFolded: true,
    query: "",
    isBottomUp: false,
    flameRoot: EVERYTHING,
    zoom: [],
    func: null,
    detail: "calls",
    column: "self",
    isReversed: false,
    library: null,
  };
}

export class Address {
  #id;
  #fields;
  /** @type {unknown} */
  #gesture;
  /** @type {{hash: string, timer: number} | undefined} */
  #postponed;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#id = profile.id;
    this.#fields = /** @type {[keyof State, Field<unknown>][]} */ (
      Object.entries(fieldsOf(profile))
    );
  }

  load() {
    clearTimeout(this.#postponed?.timer);
    this.#postponed = this.#gesture = undefined;
    const pairs = new URLSearchParams(location.hash.slice(1));
    // The file may have been written anew, and then its numbers stand for other things.
    const isOurs = (pairs.get("report") ?? this.#id) === this.#id;
    const state = firstState();
    for (const [key, { name, parse, isPortable }] of this.#fields) {
      const text = pairs.get(name);
      const value = text !== null && (isOurs || isPortable) ? parse(text) : undefined;
      if (value !== undefined) Object.assign(state, { [key]: value });
    }
    return state;
  }

  /**
   * @param {State} state
   * @param {unknown} gesture the changes of one gesture, such as a drag, are one step of the history
   */
  save(state, gesture) {
    const [first, pairs] = [firstState(), new URLSearchParams()];
    let isPortable = true;
    for (const [key, field] of this.#fields) {
      const text = field.format(state[key]);
      if (text === field.format(first[key])) continue;
      pairs.set(field.name, text);
      isPortable &&= field.isPortable === true;
    }
    if (!isPortable) pairs.set("report", this.#id);
    const hash = String(pairs);

    const postponed = this.#postponed;
    clearTimeout(postponed?.timer);
    this.#postponed = undefined;
    if (gesture && gesture === this.#gesture) {
      const timer = setTimeout(() => go("replaceState", hash), GESTURE_DELAY);
      this.#postponed = { hash, timer };
    } else {
      if (postponed) go("replaceState", postponed.hash);
      this.#gesture = go("pushState", hash) ? gesture : undefined;
    }
  }
}

/**
 * @param {"pushState" | "replaceState"} method
 * @param {string} hash
 * @returns whether the address changed
 */
function go(method, hash) {
  if (hash === location.hash.slice(1)) return false;
  try {
    history[method](null, "", `#${hash}`);
    return true;
  } catch {
    // A sandboxed frame may not, nor may a page whose reader holds a key down. It works regardless.
    return false;
  }
}
