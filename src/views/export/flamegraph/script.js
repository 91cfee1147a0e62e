// Zoom and search. Names are only ever read and written as text.
"use strict";

const LABELLED_PERCENT = 1;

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
  return { element, index, name, details, left, top, width, end: Infinity };
});
const byElement = new Map(allFrames.map((frame) => [frame.element, frame]));
/** @type {Frame[]} */
const unfinished = [];
for (const frame of allFrames) {
  for (let last; (last = unfinished.at(-1)) && last.top >= frame.top; unfinished.pop()) {
    last.end = frame.index;
  }
  unfinished.push(frame);
}

/** @type {(outer: Frame, inner: Frame) => boolean} */
const contains = (outer, inner) => outer.index <= inner.index && inner.index < outer.end;

/** @param {Frame} frame */
function addLabel({ element, name }) {
  const label = document.createElementNS(element.namespaceURI, "text");
  label.setAttribute("x", "3");
  label.setAttribute("y", "13");
  label.textContent = name;
  element.append(label);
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
    const label = element.querySelector("text");
    if (width < LABELLED_PERCENT) label?.remove();
    else if (!label) addLabel(frame);
  }
}

/**
 * Text that is no regular expression, such as `operator[`, is searched for as it is.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function matcher(text) {
  try {
    const pattern = new RegExp(text, "i");
    return (name) => pattern.test(name) || name.includes(text);
  } catch {
    return (name) => name.includes(text);
  }
}

/** @param {string} text */
function search(text) {
  const matches = matcher(text);
  let percent = 0;
  let counted = null;
  for (const frame of allFrames) {
    const isMatch = text !== "" && frame.index > 0 && matches(frame.name);
    frame.element.classList.toggle("match", isMatch);
    if (isMatch && !(counted && contains(counted, frame))) {
      percent += frame.width;
      counted = frame;
    }
  }
  byId("matched").textContent = text && `Matched ${percent.toFixed(2)}%`;
}

/** @param {Event} event */
function frameOf({ target }) {
  const element = target instanceof Element && target.closest("svg");
  return element ? byElement.get(element) : undefined;
}

byId("frames").addEventListener("click", (event) => zoom(frameOf(event) ?? allFrames[0]));
searchBox.addEventListener("input", () => search(searchBox.value));

document.addEventListener("mouseover", (event) => {
  const frame = frameOf(event);
  byId("details").textContent = frame ? `${frame.details}: ${frame.name}` : "";
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== searchBox) {
    event.preventDefault();
    searchBox.focus();
  } else if (event.key === "Escape") {
    searchBox.value = "";
    search("");
    zoom(allFrames[0]);
  }
});
