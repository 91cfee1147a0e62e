// The fields in which a range of time is typed, and the buttons beside them.

import { button, changeDetector, enable, h } from "./dom.js";
import { SECOND, clamp, inSeconds } from "./format.js";

/** @import { Store } from "./store.js" */

export class RangeControls {
  #store;
  #rangeChanged = changeDetector();
  /** What the fields held before anything was typed. @type {string[]} */
  #written = [];
  #fields = ["From", "To"].map((label) =>
    h("input", {
      inputMode: "decimal",
      ariaLabel: `${label}, in seconds`,
      onchange: () => this.#takeTyped(),
    }),
  );
  #magnify = button("Magnify", () => this.magnify());
  #clear = button("Clear", () => this.clear(), { title: "Select all threads and all of the time" });
  /** Why what was typed is not taken. */
  fault = h("p", { className: "fault", role: "alert" });

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    const [from, to] = this.#fields;
    const parts = [from, "to", to, "s", this.#magnify, this.#clear];
    this.element = h("div", { className: "range" }, ...parts);
  }

  magnify() {
    this.#store.update({ magnified: this.#store.state.range });
  }

  clear() {
    this.#fill();
    this.#store.clearSelection();
  }

  render() {
    const { range, magnified, threads, time } = this.#store.state;
    if (this.#rangeChanged(range)) this.#fill();
    enable(this.#magnify, range?.start !== magnified?.start || range?.end !== magnified?.end);
    enable(this.#clear, range || threads.size || time !== "all" || this.fault.textContent);
  }

  #fill() {
    const { state, profile } = this.#store;
    this.#written = inSeconds(state.range ?? profile.whole);
    this.#fields.forEach((field, index) => (field.value = this.#written[index]));
    this.#refuse("");
  }

  /** @param {string} reason */
  #refuse(reason) {
    this.fault.textContent = reason && `${reason}, so the selection is as it was.`;
    for (const field of this.#fields) field.ariaInvalid = String(reason !== "");
  }

  #takeTyped() {
    const { state, profile } = this.#store;
    const { whole } = profile;
    const bounds = inSeconds(whole);
    const [start, end] = this.#fields.map(({ value }, index) => {
      const key = index ? "end" : "start";
      // Both of these were rounded to be shown.
      if (value === this.#written[index]) return (state.range ?? whole)[key];
      if (!value.trim() || Number(value) === Number(bounds[index])) return whole[key];
      return Math.round(Number(value) * SECOND);
    });
    if (Number.isNaN(start + end)) {
      this.#refuse("A range takes seconds, such as 1.5");
    } else if ([start, end].some((it) => it !== clamp(it, whole.start, whole.end))) {
      this.#refuse(`The timeline only runs from ${bounds[0]} to ${bounds[1]} s`);
    } else if (start >= end) {
      this.#refuse("A range must end after it begins");
    } else {
      this.#store.update({ range: { start, end } });
    }
    this.render();
  }
}
