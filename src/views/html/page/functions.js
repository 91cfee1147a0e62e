// The table of functions, beside the details of the chosen one.

import { libraryOf } from "./data.js";
import { FunctionDetails } from "./details.js";
import { button, changeDetector, h, onKeys, swatch, withBar } from "./dom.js";
import { amount, counted, exact, fileName, listedName, percent } from "./format.js";

/** @import { Store } from "./store.js" */

/** More are added as the reader scrolls. */
const ROWS_AT_A_TIME = 100;

/** @type {{title: string, isNumber: boolean, key: (store: Store, func: number) => number | string}[]} */
const COLUMNS = [
  { title: "Total", isNumber: true, key: (store, func) => store.weights.functionTotal[func] },
  { title: "Self", isNumber: true, key: (store, func) => store.weights.functionSelf[func] },
  {
    title: "Function",
    isNumber: false,
    key: (store, func) => listedName(store.profile.functions[func].name).toLowerCase(),
  },
  {
    title: "Library",
    isNumber: false,
    key: (store, func) => fileName(libraryOf(store.profile, func).path).toLowerCase(),
  },
];

export class FunctionTable {
  #store;
  #details;
  #order = { column: COLUMNS[1], isDescending: true };
  /** The functions in the table, in its order. @type {number[]} */
  #listed = [];
  #listChanged = changeDetector();
  #choiceChanged = changeDetector();

  #headers = COLUMNS.map((column) =>
    h(
      "th",
      { className: column.isNumber ? "number" : column.title.toLowerCase() },
      button(column.title, () => this.#sortBy(column)),
    ),
  );
  #body = h("tbody");
  #table = h(
    "table",
    { role: "grid", ariaLabel: "Functions", tabIndex: 0 },
    h("thead", {}, h("tr", {}, ...this.#headers)),
    this.#body,
  );
  #scroller = h("div", { className: "scroller" }, this.#table);
  #count = h("div", { className: "status" });

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    this.#details = new FunctionDetails(store);
    const table = h("div", { className: "table" }, this.#scroller, this.#count);
    this.element = h("div", { className: "functions" }, table, this.#details.element);
    this.#scroller.onscroll = () => {
      const { scrollTop, clientHeight, scrollHeight } = this.#scroller;
      if (scrollTop + 2 * clientHeight > scrollHeight)
        this.#extendTo(this.#body.rows.length + ROWS_AT_A_TIME);
    };
    onKeys(this.#table, {
      ArrowDown: () => this.#move(1),
      ArrowUp: () => this.#move(-1),
      PageDown: () => this.#move(20),
      PageUp: () => this.#move(-20),
      Home: () => this.#move(-Infinity),
    });
  }

  focus() {
    this.#table.focus({ preventScroll: true });
  }

  /** The function whose details are shown. @returns {number | undefined} */
  get #chosen() {
    return this.#store.state.func ?? this.#listed[0];
  }

  render() {
    const { weights, matches } = this.#store;
    const isNew = this.#listChanged(weights, matches, this.#order);
    if (isNew) this.#list();
    const chosen = this.#chosen;
    const index = this.#listed.indexOf(chosen ?? -1);
    const isNewChoice = this.#choiceChanged(chosen);
    // Laying out all the rows above a function far down the list would take seconds.
    if (isNewChoice && index < this.#body.rows.length + 10 * ROWS_AT_A_TIME)
      this.#extendTo(index + 2);
    this.#body.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    const row = this.#body.rows[index];
    row?.setAttribute("aria-selected", "true");
    this.#table.setAttribute("aria-activedescendant", row?.id ?? "");
    if (isNewChoice) row?.scrollIntoView({ block: "nearest" });
    this.#details.element.hidden = chosen === undefined;
    if (chosen !== undefined) this.#details.show(chosen);
  }

  #list() {
    const store = this.#store;
    const { functionTotal, total } = store.weights;
    const { minFunctionShare, functions } = store.profile;
    const { column, isDescending } = this.#order;
    const found = [...functions.keys()].filter(
      (func) => functionTotal[func] && store.matches?.[func] !== 0,
    );
    const keyed = found
      .filter((func) => functionTotal[func] >= total * minFunctionShare)
      .map((func) => ({ func, key: column.key(store, func) }));
    const sign = isDescending ? -1 : 1;
    keyed.sort((a, b) =>
      a.key === b.key
        ? functionTotal[b.func] - functionTotal[a.func]
        : a.key < b.key
          ? -sign
          : sign,
    );
    this.#listed = keyed.map(({ func }) => func);

    const hidden = found.length - keyed.length;
    const rest = hidden ? `, and ${exact(hidden)} below ${percent(minFunctionShare, 1)}` : "";
    this.#count.textContent = counted(keyed.length, "function") + rest;
    this.#headers.forEach((header, index) => {
      header.ariaSort =
        COLUMNS[index] !== column ? null : isDescending ? "descending" : "ascending";
    });
    this.#body.replaceChildren();
    this.#scroller.scrollTop = 0;
    this.#extendTo(ROWS_AT_A_TIME);
  }

  /** @param {number} length */
  #extendTo(length) {
    const store = this.#store;
    const { functionTotal, functionSelf, total, unit } = store.weights;
    const mostSelf = functionSelf.reduce((most, weight) => Math.max(most, weight), 0);
    const share = (/** @type {number} */ weight, /** @type {number} */ fullBar) => {
      const figures = weight
        ? [h("small", {}, amount(weight, unit)), " ", h("span", {}, percent(weight, total))]
        : [];
      return withBar(
        h("td", { className: "number", title: exact(weight) }, ...figures),
        weight,
        fullBar,
      );
    };
    for (const func of this.#listed.slice(this.#body.rows.length, length)) {
      const { name } = store.profile.functions[func];
      const { path, kind } = libraryOf(store.profile, func);
      const row = h(
        "tr",
        { id: `function-${func}`, onclick: () => store.update({ func }) },
        share(functionTotal[func], total),
        share(functionSelf[func], mostSelf),
        h("td", { title: name }, listedName(name)),
        h("td", { className: "library", title: path }, swatch(kind), fileName(path)),
      );
      this.#body.append(row);
    }
  }

  /** @param {(typeof COLUMNS)[number]} column */
  #sortBy(column) {
    const isAgain = column === this.#order.column;
    this.#order = { column, isDescending: isAgain ? !this.#order.isDescending : column.isNumber };
    this.render();
  }

  /** @param {number} step */
  #move(step) {
    const index = this.#listed.indexOf(this.#chosen ?? -1) + step;
    this.#store.update({
      func: this.#listed[Math.max(0, Math.min(index, this.#listed.length - 1))],
    });
  }
}
