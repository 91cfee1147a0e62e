// The table of functions, beside the details of the chosen one.

import { libraryOf } from "./data.js";
import { FunctionDetails } from "./details.js";
import { button, changeDetector, h, onKeys, swatch, withBar } from "./dom.js";
import { clamp, counted, exact, fileName, percent, shortName } from "./format.js";

/** @import { Figure } from "./selection.js" */
/** @import { State, Store } from "./store.js" */

/** More are added as the reader scrolls. */
const ROWS_AT_A_TIME = 100;

/** @typedef {{func: number, total: Figure, self: Figure, name: string, library: string}} Entry */

/** Figures come greatest first. @type {{id: State["column"], title: string, key: (entry: Entry) => number | string}[]} */
const COLUMNS = [
  { id: "total", title: "Total", key: (it) => -it.total.rank },
  { id: "self", title: "Self", key: (it) => -it.self.rank },
  { id: "function", title: "Function", key: (it) => it.name.toLowerCase() },
  { id: "library", title: "Library", key: (it) => it.library.toLowerCase() },
];

/** @param {State["column"]} column */
const isFigure = (column) => column === "total" || column === "self";

export class FunctionTable {
  #store;
  #details;
  /** In the table's order. @type {Entry[]} */
  #listed = [];
  #listChanged = changeDetector();
  #choiceChanged = changeDetector();

  #headers;
  #body = h("tbody");
  #table;
  #scroller;
  #count = h("div", { className: "status" });

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    this.#details = new FunctionDetails(store);
    const { state, profile } = store;
    this.#headers = COLUMNS.map(({ id, title }) =>
      h(
        "th",
        { className: isFigure(id) ? "number" : id },
        button(profile.comparison && isFigure(id) ? `${title} change` : title, () =>
          store.update({ column: id, isReversed: id === state.column && !state.isReversed }),
        ),
      ),
    );
    this.#table = h(
      "table",
      { role: "grid", ariaLabel: "Functions", tabIndex: 0 },
      h("thead", {}, h("tr", {}, ...this.#headers)),
      this.#body,
    );
    this.#scroller = h("div", { className: "scroller" }, this.#table);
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

  /** The row whose details are shown: that of the chosen function, while the table has it. */
  get #chosen() {
    return Math.max(
      0,
      this.#listed.findIndex((it) => it.func === this.#store.state.func),
    );
  }

  render() {
    const { weights, matches, state } = this.#store;
    // A small function is listed too, while it is the chosen one.
    const guest = state.func !== null && this.#isSmall(state.func) ? state.func : null;
    const isNew = this.#listChanged(weights, matches, state.column, state.isReversed, guest);
    if (isNew) this.#list();
    const index = this.#chosen;
    const func = this.#listed.at(index)?.func;
    const isNewChoice = this.#choiceChanged(func);
    // Laying out all the rows above a function far down the list would take seconds.
    if (isNewChoice && index < this.#body.rows.length + 10 * ROWS_AT_A_TIME)
      this.#extendTo(index + 2);
    this.#body.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    const row = this.#body.rows[index];
    row?.setAttribute("aria-selected", "true");
    this.#table.setAttribute("aria-activedescendant", row?.id ?? "");
    if (isNewChoice && index) row?.scrollIntoView({ block: "nearest" });
    else if (isNewChoice) this.#scroller.scrollTop = 0;
    this.#details.element.hidden = func === undefined;
    if (func !== undefined) this.#details.show(func);
  }

  /** @param {number} func */
  #isSmall(func) {
    const { functionTotal, total } = this.#store.weights.sums;
    return functionTotal[func] < total * this.#store.profile.minFunctionShare;
  }

  #list() {
    const { weights, matches, profile, state } = this.#store;
    const { functionTotal } = weights.sums;
    const found = [...profile.functions.keys()].filter(
      (func) => functionTotal[func] && matches?.[func] !== 0,
    );
    const { key } = COLUMNS.find((it) => it.id === state.column) ?? COLUMNS[1];
    const keyed = found
      .filter((func) => !this.#isSmall(func) || func === state.func)
      .map((func) => ({
        func,
        total: weights.figure((sums) => sums.functionTotal[func]),
        self: weights.figure((sums) => sums.functionSelf[func]),
        name: shortName(profile.functions[func]),
        library: fileName(libraryOf(profile, func).path),
      }))
      .map((entry) => ({ entry, key: key(entry) }));
    const sign = state.isReversed ? -1 : 1;
    keyed.sort((a, b) =>
      a.key === b.key ? b.entry.total.rank - a.entry.total.rank : a.key < b.key ? -sign : sign,
    );
    this.#listed = keyed.map(({ entry }) => entry);

    const hidden = found.length - keyed.length;
    const rest = hidden
      ? `, and ${exact(hidden)} below ${percent(profile.minFunctionShare, 1)}`
      : "";
    const noise = profile.comparison ? "; ~ is within noise" : "";
    this.#count.textContent = counted(keyed.length, "function") + rest + noise;
    const order = isFigure(state.column) === state.isReversed ? "ascending" : "descending";
    this.#headers.forEach((it, i) => (it.ariaSort = COLUMNS[i].id === state.column ? order : null));
    this.#body.replaceChildren();
    this.#scroller.scrollTop = 0;
    this.#extendTo(ROWS_AT_A_TIME);
  }

  /** @param {number} length */
  #extendTo(length) {
    const store = this.#store;
    const mostSelf = this.#listed.reduce((most, it) => Math.max(most, it.self.fraction), 0);
    const cell = (/** @type {Figure} */ figure, /** @type {number} */ fullBar) => {
      const { isZero, amount, percent, title, trend, fraction } = figure;
      const parts = isZero ? [] : [h("small", {}, amount), " ", h("span", {}, percent)];
      return withBar(h("td", { className: `number ${trend}`, title }, ...parts), fraction, fullBar);
    };
    for (const entry of this.#listed.slice(this.#body.rows.length, length)) {
      const { func } = entry;
      const { path, kind } = libraryOf(store.profile, func);
      const row = h(
        "tr",
        { id: `function-${func}`, onclick: () => store.update({ func }) },
        cell(entry.total, 1),
        cell(entry.self, mostSelf),
        h("td", { title: store.profile.functions[func].name }, swatch(kind), entry.name),
        h("td", { className: "library", title: path }, entry.library),
      );
      this.#body.append(row);
    }
  }

  /** @param {number} step */
  #move(step) {
    const entry = this.#listed[clamp(this.#chosen + step, 0, this.#listed.length - 1)];
    if (entry) this.#store.update({ func: entry.func }, "table");
  }
}
