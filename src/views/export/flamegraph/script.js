// Zoom, search and keys for the SVGs. Names are only ever read and written as text.

import { parseSearch } from "../../web/search.js";

// As in `svg.rs`.
const LABELLED_PERCENT = 1;
const QUALIFIED_PERCENT = 25;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** @typedef {(typeof allFrames)[number]} Frame */

// Each frame is followed by those beneath it, up to the index `end`.
const allFrames = [...byId("frames").children].map((element, index) => {
  const [name, details] = (element.firstChild?.textContent ?? "").split("\n");
  const [left, top, width] = ["x", "y", "width"].map((key) =>
    parseFloat(element.getAttribute(key) ?? ""),
  );
  const label = element.getAttribute("data-label") ?? name;
  const brief = element.getAttribute("data-brief") ?? label;
  const library = details.split(/ in (.*)/)[1] ?? "";
  /** Of the whole, or of each side of a comparison. */
  const shares = element.getAttribute("data-shares")?.split(" ").map(Number) ?? [width / 100];
  const place = { left, top, width, parent: 0, end: Infinity };
  return { element, index, name, label, brief, library, details, shares, ...place };
});
const byElement = new Map(allFrames.map((frame) => [frame.element, frame]));
/** @type {Frame[]} */
const unfinished = [];
for (const frame of allFrames) {
  for (let last; (last = unfinished.at(-1)) && last.top >= frame.top; unfinished.pop()) {
    last.end = frame.index;
  }
  frame.parent = unfinished.at(-1)?.index ?? 0;
  unfinished.push(frame);
}

const root = allFrames[0];
/** The frame that has the full width, and the one that the keys act on. */
let [zoomed, current] = [root, root];
/** Widest first. @type {Frame[]} */
let matches = [];

/** @type {(outer: Frame, inner: Frame) => boolean} */
const contains = (outer, inner) => outer.index <= inner.index && inner.index < outer.end;

/**
 * @param {Frame} frame
 * @param {number} width
 */
function relabel({ element, label, brief }, width) {
  element.querySelector("text")?.remove();
  if (width < LABELLED_PERCENT) return;
  const text = document.createElementNS(element.namespaceURI, "text");
  text.setAttribute("x", "3");
  text.setAttribute("y", "13");
  text.textContent = width >= QUALIFIED_PERCENT ? label : brief;
  element.append(text);
}

/** @param {Frame} target */
function zoom(target) {
  const scale = 100 / target.width;
  for (const frame of allFrames) {
    const { element } = frame;
    const isAbove = frame !== target && contains(frame, target);
    const isShown = isAbove || contains(target, frame);
    element.classList.toggle("above", isAbove);
    element.classList.toggle("hidden", !isShown);
    if (!isShown) continue;
    const width = isAbove ? 100 : frame.width * scale;
    element.setAttribute("x", `${isAbove ? 0 : (frame.left - target.left) * scale}%`);
    element.setAttribute("width", `${width}%`);
    relabel(frame, width);
  }
  zoomed = target;
  byId("reset").ariaDisabled = String(target === root);
  search();
  moveTo(target);
}

/**
 * How much of `outer` has a match on its stack, at or beneath it.
 * @param {Frame} outer
 */
function matchedShare(outer) {
  const sums = outer.shares.map(() => 0);
  let counted = null;
  for (const frame of allFrames.slice(outer.index, outer.end)) {
    if (!frame.element.classList.contains("match") || (counted && contains(counted, frame)))
      continue;
    frame.shares.forEach((share, side) => (sums[side] += share));
    counted = frame;
  }
  const [before, after] = sums.map(
    (it, side) => `${((100 * it) / (outer.shares[side] || 1)).toFixed(2)}%`,
  );
  return after ? `${before} before and ${after} after` : before;
}

function search() {
  const query = parseSearch(searchBox.value);
  const isMatch = (/** @type {Frame} */ { index, name, label, brief, library }) =>
    index > 0 &&
    query !== null &&
    [name, label, brief, library].some((it) => it && query.matches(it));
  matches = allFrames.filter((frame) => frame.element.classList.toggle("match", isMatch(frame)));
  matches.sort((a, b) => b.width - a.width);
  const ofZoomed = zoomed === root ? "" : `${matchedShare(zoomed)} of ${zoomed.label}; `;
  byId("matched").textContent =
    query && (query.fault ?? `Matched ${ofZoomed}${matchedShare(root)}${ofZoomed && " of all"}`);
}

/** @param {Frame} frame */
function describe({ details, name }) {
  byId("details").textContent = `${details}: ${name}`;
}

/** @param {Frame | undefined} frame */
function moveTo(frame) {
  if (!frame) return;
  current.element.classList.remove("current");
  current = frame;
  current.element.classList.add("current");
  describe(frame);
  const { top, bottom } = frame.element.children[1].getBoundingClientRect();
  const header = byId("header").children[0].getBoundingClientRect();
  scrollBy(
    0,
    Math.min(top - header.height, Math.max(0, bottom + 3 * (bottom - top) - innerHeight)),
  );
}

/** @param {number} step */
function moveAlongRow(step) {
  const row = allFrames.filter((it) => it.top === current.top && contains(zoomed, it));
  if (row.includes(current)) moveTo(row[row.indexOf(current) + step]);
}

/** @param {number} step */
function moveToMatch(step) {
  const match = matches.at(Math.max(0, matches.indexOf(current) + step) % matches.length);
  if (!match) return;
  const fits = (/** @type {Frame} */ outer) =>
    contains(outer, match) && (100 * match.width) / outer.width >= LABELLED_PERCENT;
  if (!fits(zoomed) && !contains(match, zoomed)) zoom(allFrames.find(fits) ?? match);
  moveTo(match);
}

/** @param {Event} event */
function frameOf({ target }) {
  const element = target instanceof Element && target.closest("svg");
  return element ? byElement.get(element) : undefined;
}

function reset() {
  searchBox.value = "";
  searchBox.blur();
  zoom(root);
}

/** The widest of the frames that are shown right beneath the current one. */
function widestChild() {
  const isShown = (/** @type {Frame} */ it) => contains(zoomed, it) || contains(it, zoomed);
  const beneath = allFrames.slice(current.index + 1, current.end);
  const children = beneath.filter((it) => it.parent === current.index && isShown(it));
  return children.sort((a, b) => b.width - a.width).at(0);
}

/** As in the HTML report. @type {Record<string, () => void>} */
const ACTIONS = {
  ArrowUp: () => moveTo(allFrames[current.parent]),
  ArrowDown: () => moveTo(widestChild()),
  ArrowLeft: () => moveAlongRow(-1),
  ArrowRight: () => moveAlongRow(1),
  Enter: () => zoom(current),
  Backspace: () => zoom(allFrames[zoomed.parent]),
  Escape: reset,
  "/": () => searchBox.focus(),
  n: () => moveToMatch(1),
  N: () => moveToMatch(-1),
};

/** @type {Record<string, () => void>} */
const SEARCH_ACTIONS = {
  Enter() {
    searchBox.blur();
    moveToMatch(1);
  },
  Escape: reset,
};

document.addEventListener("keydown", (event) => {
  const actions = event.target === searchBox ? SEARCH_ACTIONS : ACTIONS;
  const isClick = event.target === byId("reset") && event.key === "Enter";
  const isTaken = isClick || event.ctrlKey || event.metaKey || event.altKey;
  if (isTaken || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
});
// After the first click of two, another frame may be under the pointer.
byId("frames").addEventListener("click", (it) => it.detail < 2 && zoom(frameOf(it) ?? root));
byId("reset").addEventListener("click", () => zoom(root));
searchBox.addEventListener("input", search);
document.addEventListener("mouseover", (event) => describe(frameOf(event) ?? current));
// SVG has no sticky positioning.
addEventListener("scroll", () =>
  byId("header").setAttribute("transform", `translate(0 ${scrollY})`),
);
byId("reset").ariaDisabled = "true";
byId("controls").hidden = false;
