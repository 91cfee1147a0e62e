// The plot of held memory over time, for heap recordings.

import { h } from "./dom.js";
import { amount } from "./format.js";

/** @import { Profile } from "./data.js" */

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
 * It is of all threads and all of the time, whatever is selected. `null` without a heap recording.
 * @param {Profile} profile
 */
export function memoryPlot({ recordings, duration }) {
  const heaps = recordings.flatMap(({ start, heap }) => (heap ? [{ start, ...heap }] : []));
  if (heaps.length === 0) return null;
  const steps = heaps.flatMap(({ start, length, held }) =>
    held.map((bytes, index) => ({
      from: (start + (length * index) / held.length) / duration,
      to: (start + (length * (index + 1)) / held.length) / duration,
      bytes,
    })),
  );
  const peak = steps.reduce((most, it) => Math.max(most, it.bytes), 0);
  const area = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  const bars = steps.map((it) => `M${it.from} 1V${1 - it.bytes / (peak || 1)}H${it.to}V1Z`);
  area.append(svg("path", { d: bars.join("") }));

  const snapshots = heaps.flatMap(({ start, snapshots }) =>
    snapshots.map(({ time, name }, index) => ({ at: (start + time) / duration, name, index })),
  );
  const marks = snapshots
    .filter(({ name }) => name || snapshots.length <= MOST_MARKS)
    .map(({ at, name, index }) => {
      const mark = h("span", { title: `Snapshot ${index + 1}` }, name || String(index + 1));
      mark.style.left = `${100 * at}%`;
      return mark;
    });

  const summary = `at most ${amount(peak, "bytes")}`;
  const reading = h("output", {}, summary);
  const plot = h("div", { role: "img", ariaLabel: `Held memory, ${summary}` }, area, ...marks);
  plot.onpointermove = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    const at = (clientX - left) / width;
    const bytes = steps.find(({ from, to }) => from <= at && at < to)?.bytes ?? 0;
    reading.textContent = `${amount(bytes, "bytes")} at ${amount(Math.round(at * duration), "nanoseconds")}`;
  };
  plot.onpointerleave = () => (reading.textContent = summary);
  const label = h("p", {}, h("strong", {}, "Held memory"), reading);
  return h("section", { className: "memory" }, label, plot);
}
