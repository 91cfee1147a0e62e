// A function's source or assembly, with the shares of each line.

import { button, h, withBar } from "./dom.js";
import { shortName } from "./format.js";
import { selfOf, totalOf } from "./selection.js";
import { outermost } from "./stacks.js";

/** @import { Listing } from "./data.js" */
/** @import { Figure, Weights } from "./selection.js" */
/** @import { Store } from "./store.js" */

/**
 * @param {HTMLElement} element
 * @param {Store} store
 * @param {number} func
 * @param {"source" | "assembly"} form
 */
export function showCode(element, store, func, form) {
  const { code, functions } = store.profile;
  const listings = code.find((it) => it.func === func)?.[form] ?? [];
  const hosts = (form === "assembly" && functions[func].hosts) || [];
  const links = hosts
    .filter((host) => host !== func && store.weights.sums.functionTotal[host])
    .map((host) => button(shortName(functions[host]), () => store.showFunction(host)));
  element.replaceChildren(...listings.map((listing) => tableOf(listing, store.weights, func)));
  if (links.length) {
    element.prepend(h("p", { className: "toolbar" }, "It was inlined into", ...links));
  } else if (!listings.length) {
    element.append(h("p", { className: "empty" }, `The report has no ${form} of this function.`));
  }
  const hottest = element.querySelector(".hottest")?.getBoundingClientRect();
  const { top, height } = element.getBoundingClientRect();
  if (hottest) element.scrollTop += hottest.top - top - height / 2;
}

/**
 * The figures of each line. A sample counts once for a line, however often it recurses there.
 * @param {Listing} listing
 * @param {Weights} weights
 * @param {number} func
 */
function weighLines({ lines }, weights, func) {
  const { stacks } = weights.profile;
  /** Inlined code is on its own line, and on that of its call. @type {Map<number, number[]>} */
  const linesOfFrame = new Map();
  lines.forEach(([, , frames], line) =>
    frames.forEach((it) => linesOfFrame.set(it, [...(linesOfFrame.get(it) ?? []), line])),
  );
  const linesOf = (/** @type {number} */ stack) => linesOfFrame.get(stacks.frame[stack]);
  /** @type {number[][]} */
  const all = lines.map(() => []);
  for (let stack = 1; stack < stacks.frame.length; stack++) {
    linesOf(stack)?.forEach((line) => all[line].push(stack));
  }
  const outer = outermost(stacks, linesOf);
  return lines.map((_, line) =>
    [totalOf(outer[line] ?? []), selfOf(all[line])].map((measure) =>
      weights.figure(measure, (sums) => sums.functionTotal[func]),
    ),
  );
}

/**
 * @param {Listing} listing
 * @param {Weights} weights
 * @param {number} func
 */
function tableOf(listing, weights, func) {
  const figures = weighLines(listing, weights, func);
  const most = figures.reduce((most, [total]) => Math.max(most, total.fraction), 0);
  const cell = (/** @type {Figure} */ { isZero, amount, percent, fraction }) =>
    isZero
      ? h("td")
      : withBar(h("td", { className: "number", title: amount }, percent), fraction, 1);
  const body = h("tbody");
  listing.lines.forEach(([label, text, , hasInlinedCode], index) => {
    const [{ isZero, fraction }] = figures[index];
    const className = !label ? "remark" : isZero ? "" : fraction === most ? "hot hottest" : "hot";
    const title = "This also counts for the line that calls it";
    const tag = !!hasInlinedCode && h("small", { className: "tag", title }, "inlined");
    const cells = [h("td", { className: "label" }, label), h("td", {}, text, tag)];
    body.append(h("tr", { className }, ...figures[index].map(cell), ...cells));
  });
  const titles = [
    h("th", { className: "number" }, "Total"),
    h("th", { className: "number" }, "Self"),
    h("th", { colSpan: 2 }, listing.title),
  ];
  return h("table", {}, h("thead", {}, h("tr", {}, ...titles)), body);
}
