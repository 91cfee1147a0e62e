// A list of shares, each with a bar, of which one can be picked.

import { libraryOf } from "./data.js";
import { arrowsMoveFocus, h, swatch, withBar } from "./dom.js";
import { amount, exact, fileName, listedName, percent } from "./format.js";

/** @import { Unit } from "./data.js" */
/** @import { Store } from "./store.js" */

/**
 * @typedef {object} Bar
 * @property {string} name
 * @property {string} note
 * @property {string} [fullName]
 * @property {number} weight
 * @property {number} [kind]
 * @property {boolean} [isPicked]
 * @property {(click: MouseEvent) => void} onclick
 */

const BARS_AT_A_TIME = 100;

export class BarList {
  #list = arrowsMoveFocus(h("div", { className: "list" }));

  #isRelative;

  /**
   * @param {string} title
   * @param {boolean} isRelative whether the greatest share fills the width, however small it is
   */
  constructor(title, isRelative = false) {
    this.#isRelative = isRelative;
    this.element = h(
      "section",
      { className: "bars", ariaLabel: title },
      h("h3", {}, title),
      this.#list,
    );
  }

  /**
   * @param {Bar[]} bars
   * @param {number} whole what the shares are of
   * @param {Unit} unit
   * @param {number} limit
   */
  show(bars, whole, unit, limit = BARS_AT_A_TIME) {
    const list = this.#list;
    const focused = [...list.children].findIndex((it) => it === document.activeElement);
    const sorted = bars.filter((bar) => bar.weight).sort((a, b) => b.weight - a.weight);
    const rest = sorted.slice(limit);
    const others = {
      name: `${exact(rest.length)} more`,
      note: "",
      weight: rest.reduce((sum, bar) => sum + bar.weight, 0),
      onclick: () => this.show(bars, whole, unit, limit + BARS_AT_A_TIME),
    };
    /** @type {Bar[]} */
    const shown = [...sorted.slice(0, limit), ...(rest.length ? [others] : [])];
    const rows = shown.map(({ name, fullName, note, weight, kind, isPicked, onclick }, index) => {
      const row = h(
        "button",
        {
          onclick,
          title: `${fullName ?? name}\n${note}`,
          tabIndex: index ? -1 : 0,
          ariaPressed: isPicked?.toString() ?? null,
        },
        h(
          "span",
          { className: "name" },
          kind !== undefined && swatch(kind),
          name,
          " ",
          h("small", {}, note),
        ),
        h("small", { className: "number", title: exact(weight) }, amount(weight, unit)),
        h("span", { className: "number" }, percent(weight, whole)),
      );
      return withBar(row, weight, this.#isRelative ? sorted[0].weight : whole);
    });
    list.replaceChildren(...(rows.length ? rows : [h("p", { className: "empty" }, "None")]));
    if (focused >= 0) rows[Math.min(focused, rows.length - 1)]?.focus();
  }
}

/**
 * A bar that leads to the function's details.
 * @param {Store} store
 * @param {number} func
 * @param {number} weight
 * @returns {Bar}
 */
export function functionBar(store, func, weight) {
  const { path, kind } = libraryOf(store.profile, func);
  const onclick = () => store.update({ tab: "functions", func });
  const fullName = store.profile.functions[func].name;
  return {
    get name() {
      return listedName(fullName);
    },
    fullName,
    note: fileName(path),
    weight,
    kind,
    onclick,
  };
}
