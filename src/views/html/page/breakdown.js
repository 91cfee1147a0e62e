// Where the samples fell: by process, thread, library and function. Each column narrows the next.

import { BarList, functionBar } from "./bars.js";
import { h } from "./dom.js";
import { fileName } from "./format.js";

/** @import { Store } from "./store.js" */

export class Breakdown {
  #store;
  /** @type {number | null} */
  #library = null;
  #processes = new BarList("Processes");
  #threads = new BarList("Threads");
  #libraries = new BarList("Libraries");
  #functions = new BarList("Functions", true);

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    const columns = [this.#processes, this.#threads, this.#libraries, this.#functions];
    this.element = h("div", { className: "breakdown" }, ...columns.map((it) => it.element));
  }

  focus() {
    this.element.querySelector("button")?.focus();
  }

  render() {
    this.#showThreads();
    this.#showCode();
  }

  #showThreads() {
    const store = this.#store;
    const { profile, weights, state } = store;
    const sumOf = (/** @type {number[]} */ threads) =>
      threads.reduce((sum, it) => sum + weights.ofThread[it], 0);
    const bar = (
      /** @type {{name: string, id: string}} */ { name, id },
      /** @type {number[]} */ threads,
    ) => ({
      name,
      note: id,
      weight: sumOf(threads),
      isPicked: threads.every((it) => state.threads.has(it)),
      onclick: (/** @type {MouseEvent} */ click) => store.toggleThreads(threads, click),
    });
    /** @type {number[][]} */
    const members = profile.processes.map(() => []);
    profile.threads.forEach(({ process }, thread) => members[process].push(thread));
    const processes = profile.processes.map((process, index) => bar(process, members[index]));
    this.#processes.show(processes, sumOf(members.flat()), weights.unit);

    const inView = members
      .filter((threads) => !state.threads.size || threads.some((it) => state.threads.has(it)))
      .flat();
    this.#threads.show(
      inView.map((it) => bar(profile.threads[it], [it])),
      sumOf(inView),
      weights.unit,
    );
  }

  #showCode() {
    const { profile, weights, matches } = this.#store;
    const selfOf = (/** @type {number} */ func) =>
      matches?.[func] === 0 ? 0 : weights.functionSelf[func];
    const ofLibrary = new Float64Array(profile.libraries.length);
    profile.functions.forEach(({ library }, func) => (ofLibrary[library] += selfOf(func)));
    if (this.#library !== null && !ofLibrary[this.#library]) this.#library = null;

    const libraries = profile.libraries.map(({ path, kind }, library) => ({
      name: fileName(path),
      note: path.slice(0, -fileName(path).length),
      kind,
      weight: ofLibrary[library],
      isPicked: library === this.#library,
      onclick: () => {
        this.#library = library === this.#library ? null : library;
        this.#showCode();
      },
    }));
    this.#libraries.show(libraries, weights.total, weights.unit);

    const functions = profile.functions.flatMap(({ library }, func) =>
      selfOf(func) && library === (this.#library ?? library)
        ? functionBar(this.#store, func, selfOf(func))
        : [],
    );
    this.#functions.show(functions, weights.total, weights.unit);
  }
}
