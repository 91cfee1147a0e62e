// The facts of each recording, and the help on keys.

import { h } from "./dom.js";
import { amount, exact, lengthOf, percent } from "./format.js";

/** @import { Profile, Recording } from "./data.js" */
/** @import { View } from "./store.js" */

/** @type {Record<string, string[][]>} */
const KEYS = {
  Anywhere: [
    ["1 2 3 4", "Switch the view"],
    ["/", "Search functions and libraries; /between slashes/ is a regular expression"],
    ["n N", "Go to the next or previous match in the flame graph"],
    ["b", "Turn the flame graph top down or bottom up"],
    ["e", "Show the next event"],
    ["f", "Fold or unfold ART's frames"],
    ["w", "Show all time, time on the CPU, or waits"],
    ["s", "Select the slowest section, or the next slowest of its name"],
    ["t", "Go to the timeline"],
    ["?", "Show this help"],
  ],
  Timeline: [
    ["↑ ↓ Enter", "Select a thread; with Shift, several"],
    ["← →", "Begin or move a range; with Shift, resize it"],
    ["m", "Magnify the range"],
    ["Esc", "Select everything"],
  ],
  "Flame graph": [
    ["← ↑ ↓ →", "Move"],
    ["Enter", "Zoom in"],
    ["Backspace", "Zoom out one step"],
    ["Esc", "Zoom out fully"],
    ["d", "Show the function's details"],
  ],
};

/** @param {(string | Node)[][]} pairs */
function definitions(pairs) {
  return h("dl", {}, ...pairs.flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));
}

/**
 * How many samples the recorder lost, and what share of all that is.
 * @param {Recording} recording
 */
export function losses({ lost, samples }) {
  return `${exact(lost)} (${percent(lost, lost + samples)})`;
}

/** @param {Recording} recording */
function factsOf(recording) {
  const { timestamp, duration, samples, facts, notes } = recording;
  const ended = () => new Date(timestamp * 1000).toLocaleString([], { timeZoneName: "short" });
  const unknown = `not recorded; the samples span ${lengthOf(recording)}`;
  return [
    ...(timestamp ? [["Recorded", ended()]] : []),
    ["Duration", duration === null ? unknown : amount(duration, "nanoseconds")],
    ["Samples", exact(samples)],
    ["Lost samples", losses(recording)],
    ...notes.map((note) => note.split(/: (.*)/s)),
    ...facts,
  ];
}

/**
 * @param {Profile} profile
 * @returns {View}
 */
export function recordingFacts({ recordings, comparison }) {
  const element = h("div", { className: "facts", tabIndex: 0 });
  const describe = (/** @type {Recording} */ recording, /** @type {number} */ index) => {
    const side = comparison && ["Base: ", "New: "][comparison.runs[index].side];
    return h("section", {}, h("h2", {}, side, recording.name), definitions(factsOf(recording)));
  };
  // Not before it is asked for, as a date needs the locales to be loaded.
  const render = () => element.hasChildNodes() || element.append(...recordings.map(describe));
  return { element, render, focus: () => element.focus() };
}

export function helpDialog() {
  const keyCaps = (/** @type {string} */ keys) =>
    h("span", {}, ...keys.split(" ").map((key) => h("kbd", {}, key)));
  const sections = Object.entries(KEYS).flatMap(([title, rows]) => [
    h("h3", {}, title),
    definitions(rows.map(([keys, effect]) => [keyCaps(keys), effect])),
  ]);
  return h(
    "dialog",
    { ariaLabel: "Keys" },
    ...sections,
    h("form", { method: "dialog" }, h("button", {}, "Close")),
  );
}
