// A lane of sections: named stretches of a thread's time, each beneath the one that it is nested in.

import { button, freshContext, h, themeValue } from "./dom.js";
import { counted, lengthOf } from "./format.js";

/** @import { Section, Span } from "./data.js" */
/** @import { Store } from "./store.js" */

const SECTION_HEIGHT = 16;
/** Sections that nest more deeply share the last row. */
const MOST_ROWS = 24;
/** How many pixels a click may miss a section by. */
const REACH = 2;

/** @param {Section} section */
export function describeSection(section) {
  return `${section.title}, ${section.isPartial ? "at least " : ""}${lengthOf(section)}`;
}

/**
 * Selects the slowest of `sections`, or the next slowest of the name of the one that is selected.
 * @param {Store} store
 * @param {Section[]} sections
 */
export function selectSlowest(store, sections) {
  const selected = sections.find((it) => it.id === store.state.section);
  const ranked = sections
    .filter((it) => it.name === (selected ?? it).name)
    .sort((a, b) => b.end - b.start - (a.end - a.start));
  const next = ranked.at((ranked.findIndex((it) => it === selected) + 1) % ranked.length);
  if (next) store.selectSection(next);
}

export class SectionRows {
  #store;
  /** @type {Section[][]} */
  #rows = [];
  canvas = h("canvas");

  /**
   * @param {Store} store
   * @param {number} lane
   * @param {Section[]} sections its own
   */
  constructor(store, lane, sections) {
    this.#store = store;
    for (const section of sections) {
      const free = this.#rows.findIndex((row) => row[row.length - 1].end <= section.start);
      (this.#rows[free < 0 ? Math.min(this.#rows.length, MOST_ROWS - 1) : free] ??= []).push(
        section,
      );
    }
    const { isAsync, owner } = store.profile.sectionLanes[lane];
    const count = counted(sections.length, isAsync ? "async section" : "section");
    const name = isAsync ? `${count} of ${store.profile.processes[owner].name}` : count;
    const label = button("", () => selectSlowest(store, sections), {
      title: "Select the slowest, and then the next slowest of its name",
      tabIndex: -1,
    });
    label.append(h("span", { className: "name" }, name), h("small", {}, "slowest"));
    this.element = h("div", { className: "sections" }, label, this.canvas);
    this.element.style.height = `${this.#rows.length * SECTION_HEIGHT + 3}px`;
    this.canvas.onpointermove = (event) => {
      const section = this.at(event);
      this.canvas.title = section ? describeSection(section) : "";
      this.canvas.style.cursor = section ? "pointer" : "";
    };
  }

  /**
   * The section under the pointer, or else the longest within reach.
   * @param {MouseEvent} event
   */
  at({ clientX, clientY }) {
    const { start, end } = this.#store.state.magnified ?? this.#store.profile.whole;
    const { left, top, width } = this.canvas.getBoundingClientRect();
    const pixel = (end - start) / width;
    const time = start + (clientX - left) * pixel;
    const row = this.#rows[Math.floor((clientY - top - 1) / SECTION_HEIGHT)] ?? [];
    const within = (/** @type {number} */ reach) =>
      row.filter((it) => it.start - reach <= time && time < it.end + reach);
    const near = within(REACH * pixel).sort((a, b) => b.end - b.start - (a.end - a.start));
    return within(0).at(-1) ?? near.at(0);
  }

  /** @param {Span} shown */
  draw({ start, end }) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = freshContext(this.canvas, width, height);
    const [plain, picked, ink, font] = ["section", "match", "ink", "font"].map(themeValue);
    context.font = `11px ${font}`;
    context.textBaseline = "middle";
    const scale = width / (end - start);
    this.#rows.forEach((row, depth) => {
      const top = depth * SECTION_HEIGHT + 1;
      let drawnTo = -1;
      for (const { id, title, start: from, end: to } of row) {
        const left = Math.max(0, (from - start) * scale);
        const right = Math.min(width, (to - start) * scale);
        const isSelected = id === this.#store.state.section;
        if (to < start || from > end || (right < drawnTo && !isSelected)) continue;
        const length = Math.max(right - left - 1, 1);
        drawnTo = left + length;
        context.fillStyle = isSelected ? picked : plain;
        context.fillRect(left, top, length, SECTION_HEIGHT - 1);
        if (length < 24) continue;
        context.save();
        context.beginPath();
        context.rect(left, top, length - 2, SECTION_HEIGHT);
        context.clip();
        context.fillStyle = ink;
        context.fillText(title, left + 3, top + SECTION_HEIGHT / 2);
        context.restore();
      }
    });
  }
}
