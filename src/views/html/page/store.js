// What the reader has chosen, and what follows from it.

import { parseSearch } from "../../web/search.js";
import { Address } from "./address.js";
import { changeDetector } from "./dom.js";
import { abbreviations } from "./format.js";
import { Weights, isMixed, totalOf } from "./selection.js";
import { outermost } from "./stacks.js";

/** @import { Profile, Section, Span } from "./data.js" */
/** @import { Measure, Selection } from "./selection.js" */

/**
 * @typedef {object} Choices
 * @property {"flame" | "functions" | "breakdown" | "recording"} tab
 * @property {Span | null} magnified the part of the timeline that is in sight. It holds the range
 * @property {number | null} section the one that the threads and the range are those of
 * @property {string} query
 * @property {boolean} isBottomUp
 * @property {number} flameRoot a function, or EVERYTHING
 * @property {number[]} zoom the functions from there to the box that has the full width
 * @property {number | null} func the function whose details are shown
 * @property {"calls" | "source" | "assembly"} detail
 * @property {"total" | "self" | "function" | "library"} column that the table is sorted by
 * @property {boolean} isReversed
 * @property {number | null} library the one that is picked in the breakdown
 *
 * @typedef {Selection & Choices} State
 * @typedef {{element: HTMLElement, render(): void, focus(): void}} View
 */

export class Store {
  #selectionChanged = changeDetector();
  #queryChanged = changeDetector();
  #address;
  #onChange;
  isDark = false;
  /** By function, whether the search finds it. @type {Uint8Array | null} */
  matches = null;
  /** The samples that have one of those on their stack. @type {Measure} */
  matched = () => 0;
  /** What is wrong with the search. @type {string | undefined} */
  searchFault;

  /**
   * @param {Profile} profile
   * @param {() => void} onChange
   */
  constructor(profile, onChange) {
    this.profile = profile;
    this.#onChange = onChange;
    this.#address = new Address(profile);
    this.state = this.#address.load();
    this.weights = this.#derive();
    addEventListener("popstate", () => {
      Object.assign(this.state, this.#address.load());
      this.weights = this.#derive();
      onChange();
    });
  }

  /**
   * @param {Partial<State>} change
   * @param {unknown} [gesture] the same for changes that Back should undo together
   */
  update(change, gesture) {
    const { state } = this;
    const changes = (/** @type {(keyof State)[]} */ ...keys) =>
      keys.some((key) => key in change && change[key] !== state[key]);
    if (changes("threads", "range")) state.section = null;
    if (changes("isBottomUp", "flameRoot", "isFolded")) state.zoom = [];
    Object.assign(state, change);
    this.weights = this.#derive();
    this.#address.save(state, gesture);
    this.#onChange();
  }

  /** @param {boolean} isDark */
  setTheme(isDark) {
    this.isDark = isDark;
    this.#onChange();
  }

  /**
   * Selects `threads`, or with Ctrl, Cmd or Shift held adds them. Doing it again undoes it.
   * @param {number[]} threads
   * @param {MouseEvent} click
   */
  toggleThreads(threads, click) {
    const before = this.state.threads;
    const areSelected = threads.every((it) => before.has(it));
    const keepsOthers = click.ctrlKey || click.metaKey || click.shiftKey;
    const after = new Set(keepsOthers ? before : []);
    const removes = areSelected && (keepsOthers || before.size === threads.length);
    for (const thread of threads) after[removes ? "delete" : "add"](thread);
    this.update({ threads: after });
  }

  /** @param {Section} section */
  selectSection({ id, lane, start, end }) {
    const threads = new Set(this.profile.sectionLanes[lane].threads);
    this.update({ section: id, threads, range: { start, end: Math.max(end, start + 1) } });
  }

  clearSelection() {
    this.update({ threads: new Set(), range: null, magnified: null, time: "all" });
  }

  /**
   * Opens its details, and ends a search that would keep it out of the table.
   * @param {number} func
   */
  showFunction(func) {
    const query = this.matches?.[func] === 0 ? "" : this.state.query;
    this.update({ tab: "functions", func, query });
  }

  /**
   * Makes the state consistent, and brings up to date what follows from it.
   * @returns {Weights}
   */
  #derive() {
    const { state, profile } = this;
    if (state.magnified) {
      const { start, end } = (state.range ??= state.magnified);
      const shown = state.magnified;
      if (start < shown.start || end > shown.end) {
        state.magnified = { start: Math.min(start, shown.start), end: Math.max(end, shown.end) };
      }
    }
    if (!isMixed(profile, state.event)) state.time = "all";
    if (this.#queryChanged(state.query)) this.#search();
    const { event, threads, range, time, isFolded } = state;
    if (!this.#selectionChanged(event, threads, range, time, isFolded)) return this.weights;
    return new Weights(profile, { event, threads, range, time, isFolded });
  }

  /** A function matches by its library's path, or by any form of its name that is drawn. */
  #search() {
    const { functions, libraries, stacks } = this.profile;
    const search = parseSearch(this.state.query);
    this.searchFault = search?.fault;
    this.matches = null;
    if (!search || search.fault) return;
    const inLibrary = libraries.map(({ path }) => search.matches(path));
    const matches = Uint8Array.from(
      functions,
      (it) => +(inLibrary[it.library] || abbreviations(it).some(search.matches)),
    );
    const key = [0];
    const [found = []] = outermost(stacks, (it) => (matches[stacks.func[it]] ? key : undefined));
    [this.matches, this.matched] = [matches, totalOf(found)];
  }
}
