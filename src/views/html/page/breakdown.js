// Where the samples fell: by process, thread, library and function. Each column narrows the next.

import { BarList, functionBar } from "./bars.js";
import { h } from "./dom.js";
import { fileName, memberId } from "./format.js";

/** @import { Member } from "./data.js" */
/** @import { Measure } from "./selection.js" */
/** @import { Store } from "./store.js" */

/** @type {(column: "ofThread" | "functionSelf", members: number[]) => Measure} */
const ofMembers = (column, members) => (sums) =>
  members.reduce((sum, it) => sum + sums[column][it], 0);

export class Breakdown {
  #store;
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
    const bar = (/** @type {Member} */ member, /** @type {number[]} */ threads) => ({
      name: member.name,
      note: memberId(profile, member),
      measure: ofMembers("ofThread", threads),
      isPicked: threads.every((it) => state.threads.has(it)),
      onclick: (/** @type {MouseEvent} */ click) => store.toggleThreads(threads, click),
    });
    /** @type {number[][]} */
    const members = profile.processes.map(() => []);
    profile.threads.forEach(({ process }, thread) => members[process].push(thread));
    const processes = profile.processes.map((process, index) => bar(process, members[index]));
    this.#processes.show(processes, weights, ofMembers("ofThread", members.flat()));

    const inView = members
      .filter((threads) => !state.threads.size || threads.some((it) => state.threads.has(it)))
      .flat();
    const threads = inView.map((it) => bar(profile.threads[it], [it]));
    this.#threads.show(threads, weights, ofMembers("ofThread", inView));
  }

  #showCode() {
    const store = this.#store;
    const { profile, weights, matches, state } = store;
    /** @type {number[][]} */
    const members = profile.libraries.map(() => []);
    profile.functions.forEach(({ library }, func) => {
      if (weights.sums.functionSelf[func] && matches?.[func] !== 0) members[library].push(func);
    });
    const libraries = profile.libraries.map(({ path, kind }, library) => ({
      name: fileName(path),
      note: path.slice(0, -fileName(path).length),
      kind,
      measure: ofMembers("functionSelf", members[library]),
      isPicked: library === state.library,
      onclick: () => store.update({ library: library === state.library ? null : library }),
    }));
    this.#libraries.show(libraries, weights);

    const inView = state.library === null ? members.flat() : members[state.library];
    const bar = (/** @type {number} */ func) =>
      functionBar(store, func, (sums) => sums.functionSelf[func]);
    this.#functions.show(inView.map(bar), weights);
  }
}
