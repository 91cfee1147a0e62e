// The plot of held memory over time, for heap recordings.

import { changeDetector, h } from "./dom.js";
import { amount } from "./format.js";

/** @import { Profile, Span } from "./data.js" */

/** More marks than this would hide the plot, so then only those with names are drawn. */
const MOST_MARKS = 60;

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/**
 * It is of all threads, whatever is selected, and is hidden without a heap recording.
 * @param {Profile} profile
 */
export function memoryPlot({ recordings }) {
  const steps = recordings.flatMap(({ start, end, heap }) => {
    const held = heap?.held ?? [];
    const at = (/** @type {number} */ step) => start + ((end - start) * step) / held.length;
    return held.map((bytes, index) => ({ from: at(index), to: at(index + 1), bytes }));
  });
  const snapshots = recordings.flatMap(
    ({ heap }) => heap?.snapshots.map((it, index) => ({ ...it, number: index + 1 })) ?? [],
  );
  const peak = steps.reduce((most, it) => Math.max(most, it.bytes), 0);
  const summary = `at most ${amount(peak, "bytes")}`;
  const reading = h("output", {}, summary);
  const plot = h("div", { role: "img", ariaLabel: `Held memory, ${summary}` });
  plot.onpointerleave = () => (reading.textContent = summary);

  const draw = (/** @type {Span} */ { start, end }) => {
    const across = (/** @type {number} */ time) => (time - start) / (end - start);
    const area = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
    const bars = steps.map(
      ({ from, to, bytes }) => `M${across(from)} 1V${1 - bytes / (peak || 1)}H${across(to)}V1Z`,
    );
    area.append(svg("path", { d: bars.join("") }));
    const inSight = snapshots.filter(({ time }) => start <= time && time <= end);
    const marks = inSight
      .filter(({ name }) => name || inSight.length <= MOST_MARKS)
      .map(({ time, name, number }) => {
        const mark = h("span", { title: `Snapshot ${number}` }, name || String(number));
        mark.style.left = `${100 * across(time)}%`;
        return mark;
      });
    plot.replaceChildren(area, ...marks);
    plot.onpointermove = ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      const time = Math.round(start + ((end - start) * (clientX - left)) / width);
      const bytes = steps.find(({ from, to }) => from <= time && time < to)?.bytes ?? 0;
      reading.textContent = `${amount(bytes, "bytes")} at ${amount(time, "nanoseconds")}`;
    };
  };
  const label = h("p", {}, h("strong", {}, "Held memory"), reading);
  const hasChanged = changeDetector();
  return {
    element: h("section", { className: "memory", hidden: !steps.length }, label, plot),
    render: (/** @type {Span} */ shown) => hasChanged(shown) && draw(shown),
  };
}
