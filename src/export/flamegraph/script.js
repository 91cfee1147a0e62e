// Zoom and search. Names are only ever read and written as text.
"use strict";

const LABELLED_PERCENT = 1;
const byId = (id) => document.getElementById(id);

// Each frame is followed by those beneath it, up to the index `end`.
const frames = [...byId("frames").children].map((element, index) => {
  const [name, details] = element.firstChild.textContent.split("\n");
  const [left, top, width] = ["x", "y", "width"].map((key) => parseFloat(element.getAttribute(key)));
  return { element, index, name, details, left, top, width, end: Infinity };
});
const byElement = new Map(frames.map((frame) => [frame.element, frame]));
const unfinished = [];
for (const frame of frames) {
  while (unfinished.at(-1)?.top >= frame.top) unfinished.pop().end = frame.index;
  unfinished.push(frame);
}

const contains = (outer, inner) => outer.index <= inner.index && inner.index < outer.end;

function addLabel({ element, name }) {
  const label = document.createElementNS(element.namespaceURI, "text");
  label.setAttribute("x", 3);
  label.setAttribute("y", 13);
  label.textContent = name;
  element.append(label);
}

function zoom(target) {
  const scale = 100 / target.width;
  for (const frame of frames) {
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

// Text that is no regular expression, such as `operator[`, is searched for as it is.
function matcher(text) {
  try {
    const pattern = new RegExp(text, "i");
    return (name) => pattern.test(name) || name.includes(text);
  } catch {
    return (name) => name.includes(text);
  }
}

function search(text) {
  const matches = matcher(text);
  let percent = 0;
  let counted = null;
  for (const frame of frames) {
    const isMatch = text !== "" && frame.index > 0 && matches(frame.name);
    frame.element.classList.toggle("match", isMatch);
    if (isMatch && !(counted && contains(counted, frame))) {
      percent += frame.width;
      counted = frame;
    }
  }
  byId("matched").textContent = text && `Matched ${percent.toFixed(2)}%`;
}

const frameOf = (event) => byElement.get(event.target.closest("svg"));

byId("frames").addEventListener("click", (event) => zoom(frameOf(event) ?? frames[0]));
byId("search").addEventListener("input", (event) => search(event.target.value));

document.addEventListener("mouseover", (event) => {
  const frame = frameOf(event);
  byId("details").textContent = frame ? `${frame.details}: ${frame.name}` : "";
});

document.addEventListener("keydown", (event) => {
  const box = byId("search");
  if (event.key === "/" && event.target !== box) {
    event.preventDefault();
    box.focus();
  } else if (event.key === "Escape") {
    box.value = "";
    search("");
    zoom(frames[0]);
  }
});
