// What the reader has chosen, and what follows from it.

import { changeDetector } from "./dom.js";
import { Weights, findFunctions } from "./selection.js";
import { EVERYTHING } from "./tree.js";

/** @import { Profile } from "./data.js" */
/** @import { Span } from "./selection.js" */

/**
 * @typedef {object} State
 * @property {number} event
 * @property {Set<number>} threads empty for all
 * @property {Span | null} range
 * @property {string} query
 * @property {"flame" | "functions" | "breakdown" | "recording"} tab
 * @property {boolean} isBottomUp
 * @property {number} flameRoot a function, or EVERYTHING
 * @property {number | null} func the function whose details are shown
 * @property {boolean} isDark
 *
 * @typedef {{element: HTMLElement, render(): void, focus(): void}} View
 */

export class Store {
  #selectionChanged = changeDetector();
  #queryChanged = changeDetector();
  #onChange;

  /**
   * @param {Profile} profile
   * @param {boolean} isDark
   * @param {() => void} onChange
   */
  constructor(profile, isDark, onChange) {
    this.profile = profile;
    this.#onChange = onChange;
    /** @type {State} */
    this.state = {
      event: profile.tracks.reduce(
        (first, it) => Math.min(first, it.event),
        profile.events.length - 1,
      ),
      threads: new Set(),
      range: null,
      query: "",
      tab: "flame",
      isBottomUp: false,
      flameRoot: EVERYTHING,
      func: null,
      isDark,
    };
    this.weights = this.#weigh();
    /** By function, whether the search finds it. @type {Uint8Array | null} */
    this.matches = null;
  }

  /** @param {Partial<State>} change */
  update(change) {
    const { query } = Object.assign(this.state, change);
    this.weights = this.#weigh();
    if (this.#queryChanged(query)) this.matches = findFunctions(this.profile, query);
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

  /** @returns {Weights} */
  #weigh() {
    const { event, threads, range } = this.state;
    const hasChanged = this.#selectionChanged(event, threads, range);
    return hasChanged ? new Weights(this.profile, event, threads, range) : this.weights;
  }
}
