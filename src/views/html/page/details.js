// One function: its callers and callees, its source and its assembly.

import { BarList, functionBar } from "./bars.js";
import { showCode } from "./code.js";
import { libraryOf } from "./data.js";
import { button, changeDetector, choice, h, swatch } from "./dom.js";
import { shortName } from "./format.js";
import { ALL_SAMPLES, totalOf } from "./selection.js";
import { outermost } from "./stacks.js";

/** @import { Measure } from "./selection.js" */
/** @import { Store } from "./store.js" */

const DETAILS = /** @type {const} */ (["calls", "source", "assembly"]);

export class FunctionDetails {
  #store;
  #func = 0;
  #changed = changeDetector();
  #heading = h("div", { className: "heading" });
  #signature = h("small", { className: "signature" });
  #callers = new BarList("Callers");
  #callees = new BarList("Callees");
  #calls = h("div", { className: "calls" }, this.#callers.element, this.#callees.element);
  #code = h("div", { className: "code", tabIndex: 0, role: "region", ariaLabel: "Code" });
  #views = choice("View", ["Calls", "Source", "Assembly"], (index) =>
    this.#store.update({ detail: DETAILS[index] }),
  );
  #copy = button("", () => this.#copyName());

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    const graph = (/** @type {string} */ label, /** @type {boolean} */ isBottomUp) =>
      button(label, () => store.update({ tab: "flame", flameRoot: this.#func, isBottomUp }));
    this.#views.element.hidden = !store.profile.code.length;
    const graphs = [graph("Graph of callers", true), graph("Graph of callees", false)];
    this.element = h(
      "section",
      { className: "details", ariaLabel: "Function details" },
      this.#heading,
      h("div", { className: "toolbar" }, this.#views.element, ...graphs, this.#copy),
      this.#calls,
      this.#code,
    );
  }

  /** @param {number} func */
  show(func) {
    const { profile, weights, state } = this.#store;
    const detail = profile.code.length ? state.detail : "calls";
    this.#func = func;
    if (!this.#changed(func, weights, detail)) return;
    const names = profile.functions[func];
    const { path, kind } = libraryOf(profile, func);
    const figure = (/** @type {string} */ label, /** @type {Measure} */ measure) =>
      h("span", {}, h("b", {}, label), " ", weights.figure(measure).text);
    Object.assign(this.#signature, { textContent: names.name, hidden: !names.short });
    this.#copy.textContent = "Copy name";
    this.#heading.replaceChildren(
      h("h2", {}, shortName(names)),
      this.#signature,
      h("p", { className: "library" }, swatch(kind), path),
      h(
        "p",
        { className: "figures" },
        figure("Total", (sums) => sums.functionTotal[func]),
        figure("Self", (sums) => sums.functionSelf[func]),
      ),
    );
    this.#views.show(DETAILS.indexOf(detail));
    this.#calls.hidden = detail !== "calls";
    this.#code.hidden = detail === "calls";
    if (detail === "calls") this.#showCalls(func);
    else showCode(this.#code, this.#store, func, detail);
  }

  /**
   * A call counts at any depth of a recursion, and a sample once for each function that it has
   * called or been called by.
   * @param {number} chosen
   */
  #showCalls(chosen) {
    const store = this.#store;
    const { stacks, comparison } = store.profile;
    const { caller, func } = stacks;
    /** A new function has no cost that its calls could be a share of. @type {Measure} */
    const whole = comparison ? ALL_SAMPLES : (sums) => sums.functionTotal[chosen];
    for (const list of [this.#callers, this.#callees]) {
      const calls = outermost(stacks, (stack) => {
        if (!caller[stack]) return undefined;
        const [near, far] =
          list === this.#callers ? [stack, caller[stack]] : [caller[stack], stack];
        return func[near] === chosen ? [func[far]] : undefined;
      });
      const bars = calls.flatMap((sites, other) => functionBar(store, other, totalOf(sites)));
      list.show(bars, store.weights, whole);
    }
  }

  async #copyName() {
    try {
      await navigator.clipboard.writeText(this.#store.profile.functions[this.#func].name);
      this.#copy.textContent = "Copied";
    } catch {
      // A page that was served without TLS has no clipboard.
      this.#signature.hidden = false;
      getSelection()?.selectAllChildren(this.#signature);
      this.#copy.textContent = "Selected; now copy it";
    }
  }
}
