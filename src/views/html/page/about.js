// The facts of each recording, and the help on keys.

import { h } from "./dom.js";
import { exact, percent } from "./format.js";

/** @import { Profile, Recording } from "./data.js" */
/** @import { View } from "./store.js" */

/** @type {Record<string, string[][]>} */
const KEYS = {
  Anywhere: [
    ["1 2 3 4", "Switch the view"],
    ["/", "Search functions and libraries; /between slashes/ is a regular expression"],
    ["b", "Turn the flame graph top down or bottom up"],
    ["e", "Show the next event"],
    ["t", "Go to the timeline"],
    ["?", "Show this help"],
  ],
  Timeline: [
    ["↑ ↓ Enter", "Select a thread; with Shift, several"],
    ["← →", "Begin or move a range; with Shift, resize it"],
    ["Esc", "Select everything"],
  ],
  "Flame graph": [
    ["← ↑ ↓ →", "Move"],
    ["Enter", "Zoom in"],
    ["Backspace", "Zoom out one step"],
    ["Esc", "Zoom out fully"],
    ["n", "Go to the next match of the search"],
    ["d", "Show the function's details"],
  ],
};

/** @param {(string | Node)[][]} pairs */
function definitions(pairs) {
  return h("dl", {}, ...pairs.flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));
}

/**
 * How many samples the recorder lost, and what share of all that is.
 * @param {Recording[]} recordings
 */
export function losses(recordings) {
  const lost = recordings.reduce((sum, it) => sum + it.lost, 0);
  const all = recordings.reduce((sum, it) => sum + it.samples, lost);
  return { lost, text: `${exact(lost)} (${percent(lost, all)})` };
}

/**
 * @param {Profile} profile
 * @returns {View}
 */
export function recordingFacts({ recordings }) {
  const sections = recordings.map((it) => {
    const counts = [
      ["Samples", exact(it.samples)],
      ["Lost samples", losses([it]).text],
    ];
    if (it.timestamp) counts.unshift(["Recorded", new Date(it.timestamp * 1000).toLocaleString()]);
    return h("section", {}, h("h2", {}, it.name), definitions([...counts, ...it.facts]));
  });
  const element = h("div", { className: "facts", tabIndex: 0 }, ...sections);
  return { element, render() {}, focus: () => element.focus() };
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
