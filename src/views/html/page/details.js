// One function: its callers and callees, its source and its assembly.

import { BarList, functionBar } from "./bars.js";
import { libraryOf } from "./data.js";
import { button, changeDetector, choice, h, swatch, withBar } from "./dom.js";
import { amount, listedName, percent } from "./format.js";
import { CallNode } from "./tree.js";

/** @import { Listing } from "./data.js" */
/** @import { Store } from "./store.js" */

export class FunctionDetails {
  #store;
  /** An index into the choice of views. */
  #wanted = 0;
  #changed = changeDetector();
  #heading = h("div", { className: "heading" });
  #callers = new BarList("Callers");
  #callees = new BarList("Callees");
  #calls = h("div", { className: "calls" }, this.#callers.element, this.#callees.element);
  #code = h("div", { className: "code", tabIndex: 0, role: "region", ariaLabel: "Code" });
  #views = choice("View", ["Calls", "Source", "Assembly"], (index) => {
    this.#wanted = index;
    this.show(this.#func);
  });
  #func = 0;

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    const graph = (/** @type {string} */ label, /** @type {boolean} */ isBottomUp) =>
      button(label, () => store.update({ tab: "flame", flameRoot: this.#func, isBottomUp }));
    this.#views.element.hidden = !store.profile.code.length;
    this.element = h(
      "section",
      { className: "details", ariaLabel: "Function details" },
      this.#heading,
      h(
        "div",
        { className: "toolbar" },
        this.#views.element,
        graph("Graph of callers", true),
        graph("Graph of callees", false),
      ),
      this.#calls,
      this.#code,
    );
  }

  /** @param {number} func */
  show(func) {
    const { profile, weights } = this.#store;
    this.#func = func;
    if (!this.#changed(func, weights, this.#wanted)) return;
    const { name } = profile.functions[func];
    const { path, kind } = libraryOf(profile, func);
    const figure = (/** @type {string} */ label, /** @type {number} */ weight) =>
      h(
        "span",
        {},
        h("b", {}, percent(weight, weights.total)),
        ` ${label}, ${amount(weight, weights.unit)}`,
      );
    this.#heading.replaceChildren(
      h("h2", {}, listedName(name)),
      h("small", { className: "signature", hidden: listedName(name) === name }, name),
      h("p", { className: "library" }, swatch(kind), path),
      h(
        "p",
        { className: "figures" },
        figure("total", weights.functionTotal[func]),
        figure("self", weights.functionSelf[func]),
      ),
    );
    this.#views.show(this.#wanted);
    this.#calls.hidden = this.#wanted !== 0;
    this.#code.hidden = this.#wanted === 0;
    if (this.#wanted === 0) this.#showCalls();
    else
      this.#showCode(
        profile.code.find((it) => it.func === func)?.[this.#wanted === 1 ? "source" : "assembly"] ??
          [],
      );
  }

  #showCalls() {
    const store = this.#store;
    for (const list of [this.#callers, this.#callees]) {
      const root = CallNode.root(store.weights, list === this.#callers, this.#func);
      const bars = root.children.map(({ func, total }) => functionBar(store, func, total));
      list.show(bars, root.total, store.weights.unit);
    }
  }

  /** @param {Listing[]} listings */
  #showCode(listings) {
    this.#code.replaceChildren(...listings.map((listing) => this.#tableOf(listing)));
    if (!listings.length) {
      this.#code.append(
        h("p", { className: "empty" }, "The report does not have this for this function."),
      );
    }
    this.#code.querySelector(".hottest")?.scrollIntoView({ block: "center" });
  }

  /** @param {Listing} listing */
  #tableOf(listing) {
    const { weights } = this.#store;
    const whole = weights.functionTotal[this.#func];
    const ofLines = weights.ofLines(listing);
    const most = ofLines.reduce((most, { total }) => Math.max(most, total), 0);
    const share = (/** @type {number} */ weight) =>
      weight
        ? withBar(
            h(
              "td",
              { className: "number", title: amount(weight, weights.unit) },
              percent(weight, whole),
            ),
            weight,
            whole,
          )
        : h("td");
    const body = h("tbody");
    listing.lines.forEach(([label, text], index) => {
      const { total, self } = ofLines[index];
      const className = !label ? "remark" : !total ? "" : total === most ? "hot hottest" : "hot";
      body.append(
        h(
          "tr",
          { className },
          share(total),
          share(self),
          h("td", { className: "label" }, label),
          h("td", {}, text),
        ),
      );
    });
    const titles = [
      h("th", { className: "number" }, "Total"),
      h("th", { className: "number" }, "Self"),
      h("th", { colSpan: 2 }, listing.title),
    ];
    return h("table", {}, h("thead", {}, h("tr", {}, ...titles)), body);
  }
}
