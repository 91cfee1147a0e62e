// The flame graph. It hangs from its root, and only the rows in sight are drawn.

import { Boxes, NARROWEST_LABEL, ROW_HEIGHT } from "./boxes.js";
import { KINDS, libraryOf } from "./data.js";
import { button, changeDetector, choice, enable, h, legend, onKeys, swatch } from "./dom.js";
import { amount, clamp, fileName } from "./format.js";
import { CallNode, EVERYTHING } from "./tree.js";

/** @import { Store } from "./store.js" */

const WAITING_KEY = { id: "waiting", label: "Off the CPU" };
const TRENDS_KEY = [
  { id: "grown", label: "Grew" },
  { id: "shrunk", label: "Shrank" },
  { id: "unknown", label: "Within noise" },
];

export class FlameGraph {
  #store;
  #boxes;
  #root;
  /** The node that has the full width. */
  #zoomed;
  /** The node that the keys act on. */
  #current;
  /** @type {CallNode | undefined} */
  #hovered;
  /** Where the pointer is, while it is on the graph. @type {MouseEvent | undefined} */
  #pointer;
  /** The matches of the search: those that were gone to, and the others. @type {CallNode[]} */
  #visited = [];
  /** @type {Iterator<CallNode, void> | undefined} */
  #unvisited;
  #treeChanged = changeDetector();
  #zoomChanged = changeDetector();
  #layoutChanged = changeDetector();
  #searchChanged = changeDetector();

  #canvas = h("canvas");
  #sheet = h("div", {}, this.#canvas);
  #viewport = h(
    "div",
    {
      className: "viewport",
      tabIndex: 0,
      role: "application",
      ariaLabel: "Flame graph. The arrow keys move, Enter zooms in and Escape zooms out.",
    },
    this.#sheet,
  );
  #status = h("div", { className: "status", role: "status" });
  #tooltip = h("div", { className: "tooltip", hidden: true });
  #legend = h("div", { className: "legend" });
  #remark = h("small", { className: "remark" });
  #direction = choice("Direction", ["Top down", "Bottom up"], (index) =>
    this.#store.update({ isBottomUp: index === 1 }),
  );
  #unroot = button("", () => this.#store.update({ flameRoot: EVERYTHING }), {
    className: "chip",
    title: "Show all functions again",
  });
  #unzoom = button("Reset zoom", () => this.#zoom(this.#root));
  #details = button("Function details", () => this.#openDetails());
  #next = button("Next match", () => this.moveToMatch(1));

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    this.#boxes = new Boxes(store.profile);
    this.#root = this.#zoomed = this.#current = CallNode.root(store.weights, false, EVERYTHING);
    const controls = [this.#direction.element, this.#unzoom, this.#details, this.#next];
    this.element = h(
      "div",
      { className: "flame" },
      h("div", { className: "toolbar" }, ...controls, this.#unroot, this.#remark, this.#legend),
      this.#viewport,
      this.#status,
      this.#tooltip,
    );

    this.#viewport.onfocus = this.#viewport.onblur = () => this.#paint();
    this.#viewport.onscroll = () => {
      this.#hover(this.#pointer);
      this.#paint();
    };
    this.#canvas.onpointermove = (event) => this.#hover(event);
    this.#canvas.onpointerleave = () => this.#hover(undefined);
    // After the first click of two, another box may be under the pointer.
    this.#canvas.onclick = (event) => event.detail < 2 && this.#zoom(this.#nodeAt(event));
    const below = () => this.#boxes.rows[this.#current.depth + 1] ?? [];
    onKeys(this.#viewport, {
      ArrowUp: () => this.#moveTo(this.#current.parent),
      ArrowDown: () => this.#moveTo(below().find((it) => it.node.parent === this.#current)?.node),
      ArrowLeft: () => this.#moveAlongRow(-1),
      ArrowRight: () => this.#moveAlongRow(1),
      Home: () => this.#moveTo(this.#zoomed),
      Enter: () => this.#zoom(this.#current),
      Backspace: () => this.#zoom(this.#zoomed.parent ?? this.#root),
      Escape: () => (store.state.zoom.length ? this.#unzoom : this.#unroot).click(),
      d: () => this.#openDetails(),
    });
  }

  focus() {
    this.#viewport.focus();
  }

  render() {
    const { weights, state, matches } = this.#store;
    const { isBottomUp, flameRoot, zoom } = state;
    if (this.#treeChanged(weights, isBottomUp, flameRoot)) {
      this.#root = CallNode.root(weights, isBottomUp, flameRoot);
      this.#legend.replaceChildren(...legend(this.#key()));
    }
    // The zoom outlasts a selection that lacks it, for comparing threads or ranges.
    const isNewZoom = this.#zoomChanged(this.#root, zoom);
    if (isNewZoom) this.#zoomed = this.#current = this.#root.follow(zoom);
    if (this.#searchChanged(this.#root, matches))
      [this.#visited, this.#unvisited] = [[], undefined];

    const briefName = (/** @type {number} */ func) => this.#boxes.namesOf(func)[2];
    const isZoomLost = this.#zoomed.depth < zoom.length;
    this.#remark.hidden = !isZoomLost;
    if (isZoomLost)
      this.#remark.textContent = `The zoom, ${briefName(zoom[zoom.length - 1])}, has no samples here`;
    this.#direction.show(Number(isBottomUp));
    this.#unroot.hidden = flameRoot === EVERYTHING;
    this.#unroot.textContent = `${isBottomUp ? "Callers" : "Callees"} of ${briefName(flameRoot)}`;
    this.#next.hidden = !matches;
    enable(this.#unzoom, zoom.length);
    enable(this.#details, this.#current.func !== EVERYTHING);
    this.#status.replaceChildren(...this.#describe(this.#current));
    if (this.#layoutChanged(this.#zoomed, this.#viewport.clientWidth)) {
      this.#boxes.layOut(this.#zoomed, this.#viewport.clientWidth);
      this.#sheet.style.height = `${this.#boxes.rows.length * ROW_HEIGHT}px`;
      this.#hover(undefined);
    }
    if (isNewZoom) this.#scrollTo(this.#zoomed);
    this.#paint();
  }

  /**
   * Goes through what the search found from the widest box on, and zooms as that takes.
   * @param {1 | -1} step
   */
  moveToMatch(step) {
    const { matches, profile } = this.#store;
    if (!matches) return;
    this.#unvisited ??= this.#root.find(matches, this.#root.total * profile.minChainShare);
    const index = Math.max(0, this.#visited.indexOf(this.#current) + step);
    const fresh = index === this.#visited.length && this.#unvisited.next().value;
    if (fresh) this.#visited.push(fresh);
    const match = this.#visited.at(index) ?? this.#visited.at(0);
    if (!match) return;
    const box = this.#boxes.rows[match.depth]?.find((it) => it.node === match);
    if (!box || box.width < NARROWEST_LABEL / 4) {
      const widest = (match.total * this.#viewport.clientWidth) / (2 * NARROWEST_LABEL);
      this.#zoom(match.path.find((it) => it.total <= widest) ?? match, "match");
    }
    this.#moveTo(match);
  }

  #key() {
    const { profile, weights } = this.#store;
    if (profile.comparison) return TRENDS_KEY;
    const present = new Set(profile.libraries.map((library) => library.kind));
    const kinds = KINDS.filter((_, kind) => present.has(kind));
    return weights.waiting ? [...kinds, WAITING_KEY] : kinds;
  }

  #paint() {
    const focused = document.activeElement === this.#viewport ? this.#current : undefined;
    const marks = { matches: this.#store.matches, hovered: this.#hovered, focused };
    this.#boxes.paint(this.#canvas, this.#viewport, marks);
  }

  /** @param {CallNode} node */
  #describe(node) {
    const { profile, weights } = this.#store;
    const { figure, total, waiting } = node;
    const library = node.func === EVERYTHING ? null : libraryOf(profile, node.func);
    const self = library && !node.isBottomUp && node.selfFigure;
    const split = [total - waiting, waiting].map((it) => amount(it, weights.unit));
    const figures = profile.comparison
      ? [figure.text, self && `${self.percent} self`]
      : [
          `${figure.percent} total`,
          self && `${self.percent} self`,
          figure.amount,
          weights.waiting && `${split[0]} running, ${split[1]} off the CPU`,
        ];
    return [
      h("b", { className: "name" }, this.#boxes.namesOf(node.func)[0]),
      h(
        "span",
        { className: "library", title: library?.path ?? "" },
        library && swatch(library.kind),
        library && fileName(library.path),
      ),
      h("span", { className: "number", title: figure.title }, figures.filter(Boolean).join(" · ")),
    ];
  }

  /** @param {MouseEvent} event */
  #nodeAt({ clientX, clientY }) {
    const { left, top } = this.#viewport.getBoundingClientRect();
    return this.#boxes.at(clientX - left, clientY - top + this.#viewport.scrollTop);
  }

  /** @param {MouseEvent | undefined} pointer */
  #hover(pointer) {
    const [tooltip, node] = [this.#tooltip, pointer && this.#nodeAt(pointer)];
    this.#pointer = pointer;
    tooltip.hidden = !node;
    if (node !== this.#hovered) {
      this.#hovered = node;
      this.#canvas.style.cursor = node ? "pointer" : "";
      if (node) tooltip.replaceChildren(...this.#describe(node));
      this.#paint();
    }
    if (!pointer) return;
    const { clientX, clientY } = pointer;
    const fitsBelow = clientY + tooltip.offsetHeight + 24 < innerHeight;
    tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
    tooltip.style.top = `${fitsBelow ? clientY + 18 : clientY - tooltip.offsetHeight - 10}px`;
  }

  /**
   * @param {CallNode | undefined} node
   * @param {unknown} [gesture]
   */
  #zoom(node, gesture) {
    if (node) this.#store.update({ zoom: node.route }, gesture);
  }

  /** @param {CallNode | null | undefined} node */
  #moveTo(node) {
    if (!node) return;
    this.#current = node;
    this.#hover(undefined);
    this.#scrollTo(node);
    this.render();
  }

  /** @param {CallNode} node */
  #scrollTo({ depth }) {
    const viewport = this.#viewport;
    const least = (depth + 4) * ROW_HEIGHT - viewport.clientHeight;
    viewport.scrollTop = clamp(viewport.scrollTop, least, depth * ROW_HEIGHT);
  }

  /** @param {number} step */
  #moveAlongRow(step) {
    const row = this.#boxes.rows[this.#current.depth] ?? [];
    this.#moveTo(row[row.findIndex((box) => box.node === this.#current) + step]?.node);
  }

  #openDetails() {
    const { func } = this.#current;
    if (func !== EVERYTHING) this.#store.showFunction(func);
  }
}
