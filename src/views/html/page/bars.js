// A list of figures, each with a bar, of which one can be picked.

import { libraryOf } from "./data.js";
import { arrowsMoveFocus, h, swatch, withBar } from "./dom.js";
import { exact, fileName, shortName } from "./format.js";
import { ALL_SAMPLES } from "./selection.js";

/** @import { Measure, Weights } from "./selection.js" */
/** @import { Store } from "./store.js" */

/**
 * @typedef {object} Bar
 * @property {string} name
 * @property {string} note
 * @property {string} [fullName]
 * @property {Measure} measure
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
   * @param {Weights} weights
   * @param {Measure} whole what the shares are of
   * @param {number} limit
   */
  show(bars, weights, whole = ALL_SAMPLES, limit = BARS_AT_A_TIME) {
    const list = this.#list;
    const focused = [...list.children].findIndex((it) => it === document.activeElement);
    const weigh = (/** @type {Bar} */ bar) => ({ bar, figure: weights.figure(bar.measure, whole) });
    const sorted = bars
      .map(weigh)
      .filter(({ bar, figure }) => !figure.isZero || bar.isPicked)
      .sort((a, b) => b.figure.rank - a.figure.rank);
    const rest = sorted.splice(limit);
    const greatest = Math.max(...sorted.map((it) => it.figure.fraction));
    if (rest.length) {
      sorted.push(
        weigh({
          name: `${exact(rest.length)} more`,
          note: "",
          measure: (sums) => rest.reduce((sum, it) => sum + it.bar.measure(sums), 0),
          onclick: () => this.show(bars, weights, whole, limit + BARS_AT_A_TIME),
        }),
      );
    }
    const rows = sorted.map(({ bar, figure }, index) => {
      const { name, fullName, note, kind, isPicked, onclick } = bar;
      const row = h(
        "button",
        {
          onclick,
          className: figure.trend,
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
        h("small", { className: "number", title: figure.title }, figure.amount),
        h("span", { className: "number", title: figure.text }, figure.percent),
      );
      return withBar(row, figure.fraction, this.#isRelative ? greatest : 1);
    });
    list.replaceChildren(...(rows.length ? rows : [h("p", { className: "empty" }, "None")]));
    if (focused >= 0) rows[Math.min(focused, rows.length - 1)]?.focus();
  }
}

/**
 * A bar that leads to the function's details.
 * @param {Store} store
 * @param {number} func
 * @param {Measure} measure
 * @returns {Bar}
 */
export function functionBar(store, func, measure) {
  const { path, kind } = libraryOf(store.profile, func);
  const names = store.profile.functions[func];
  const onclick = () => store.showFunction(func);
  const note = fileName(path);
  return { name: shortName(names), fullName: names.name, note, measure, kind, onclick };
}
