// The flame graph. It hangs from its root, and only the rows in sight are drawn.

import { KINDS, libraryOf } from "./data.js";
import {
  button,
  changeDetector,
  choice,
  freshContext,
  h,
  onKeys,
  swatch,
  themeValue,
} from "./dom.js";
import { abbreviations, amount, exact, fileName, percent } from "./format.js";
import { CallNode, EVERYTHING } from "./tree.js";

/** @import { Store } from "./store.js" */
/** @typedef {{node: CallNode, left: number, width: number}} Box */

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 0.7;
const NARROWEST_LABEL = 26;
const LABEL_PADDING = 4;

export class FlameGraph {
  #store;
  #root;
  /** The node that has the full width. */
  #zoomed;
  /** The node that the keys act on. */
  #current;
  /** @type {CallNode | undefined} */
  #hovered;
  /** @type {Box[][]} */
  #rows = [];
  #treeChanged = changeDetector();
  #layoutChanged = changeDetector();
  /** By function: the forms of its name, and their widths. @type {[string, number][][]} */
  #labels = [];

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
  #empty = h("p", { className: "empty" }, "No samples are selected.");
  #direction = choice("Direction", ["Top down", "Bottom up"], (index) =>
    this.#store.update({ isBottomUp: index === 1 }),
  );
  #unroot = button("", () => this.#store.update({ flameRoot: EVERYTHING }), {
    className: "chip",
    title: "Show all functions again",
  });
  #unzoom = button("Reset zoom", () => this.#zoom(this.#root));
  #details = button("Function details", () => this.#openDetails());

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    this.#root = this.#zoomed = this.#current = CallNode.root(store.weights, false, EVERYTHING);
    const present = new Set(store.profile.libraries.map((library) => library.kind));
    const legend = KINDS.map(
      ({ label }, kind) => present.has(kind) && h("span", {}, swatch(kind), label),
    );
    this.element = h(
      "div",
      { className: "flame" },
      h(
        "div",
        { className: "toolbar" },
        this.#direction.element,
        this.#unzoom,
        this.#details,
        this.#unroot,
        h("div", { className: "legend" }, ...legend),
      ),
      this.#empty,
      this.#viewport,
      this.#status,
      this.#tooltip,
    );

    this.#viewport.onscroll = this.#viewport.onfocus = this.#viewport.onblur = () => this.#paint();
    this.#canvas.onpointermove = (event) => this.#hover(this.#nodeAt(event), event);
    this.#canvas.onpointerleave = (event) => this.#hover(undefined, event);
    this.#canvas.onclick = (event) => this.#zoom(this.#nodeAt(event) ?? this.#zoomed);
    onKeys(this.#viewport, {
      ArrowUp: () => this.#moveTo(this.#current.parent),
      ArrowDown: () =>
        this.#moveTo(
          this.#rows[this.#current.depth + 1]?.find((box) => box.node.parent === this.#current)
            ?.node,
        ),
      ArrowLeft: () => this.#moveAlongRow(-1),
      ArrowRight: () => this.#moveAlongRow(1),
      Home: () => this.#moveTo(this.#zoomed),
      Enter: () => this.#zoom(this.#current),
      Backspace: () => this.#zoom(this.#zoomed.parent ?? this.#root),
      Escape: () => (this.#zoomed === this.#root ? this.#unroot.click() : this.#zoom(this.#root)),
      d: () => this.#openDetails(),
      n: () => this.#moveToMatch(),
    });
  }

  focus() {
    this.#viewport.focus();
  }

  render() {
    const { weights, state } = this.#store;
    if (this.#treeChanged(weights, state.isBottomUp, state.flameRoot)) {
      const root = CallNode.root(weights, state.isBottomUp, state.flameRoot);
      // Another thread or range keeps the zoom, for comparing them.
      const isSameShape =
        root.func === this.#root.func && root.isBottomUp === this.#root.isBottomUp;
      this.#zoomed = this.#current = isSameShape ? root.counterpartOf(this.#zoomed) : root;
      this.#root = root;
      this.#hovered = undefined;
    }
    this.#direction.show(Number(state.isBottomUp));
    this.#unroot.hidden = state.flameRoot === EVERYTHING;
    this.#unroot.textContent = `${state.isBottomUp ? "Callers" : "Callees"} of ${abbreviations(this.#nameOf(this.#root))[2]}`;
    this.#unzoom.disabled = this.#zoomed === this.#root;
    this.#details.disabled = this.#current.func === EVERYTHING;
    this.#empty.hidden = this.#root.total > 0;
    this.#status.replaceChildren(...this.#describe(this.#current));
    if (this.#layoutChanged(this.#zoomed, this.#viewport.clientWidth)) this.#layOut();
    this.#paint();
  }

  #layOut() {
    const width = this.#viewport.clientWidth;
    const scale = width / this.#zoomed.total;
    const least = Math.max(
      NARROWEST_BOX / scale,
      this.#root.total * this.#store.profile.minChainShare,
    );
    this.#rows = this.#root.total
      ? this.#zoomed.path.map((node) => [{ node, left: 0, width }])
      : [];
    for (let row = this.#rows.at(-1); row?.length; this.#rows.push(row)) {
      row = row.flatMap(({ node: parent, left }) =>
        parent.children
          .filter((node) => node.total >= least)
          .map((node) => {
            const box = { node, left, width: node.total * scale };
            left += box.width;
            return box;
          }),
      );
    }
    this.#sheet.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
  }

  #paint() {
    const { profile, matches } = this.#store;
    const { clientWidth, clientHeight, scrollTop } = this.#viewport;
    const height = Math.min(clientHeight, this.#rows.length * ROW_HEIGHT);
    const context = freshContext(this.#canvas, clientWidth, height);
    this.#canvas.style.height = `${height}px`;
    const [ink, match, muted, font] = ["ink", "match", "unknown", "font"].map(themeValue);
    const colours = KINDS.map(({ id }) => themeValue(id));
    const isFocused = document.activeElement === this.#viewport;
    context.font = `12px ${font}`;
    context.textBaseline = "middle";
    context.strokeStyle = ink;
    const first = Math.floor(Math.max(0, scrollTop) / ROW_HEIGHT);
    for (const row of this.#rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 1)) {
      for (const { node, left, width } of row) {
        const top = node.depth * ROW_HEIGHT - scrollTop;
        const colour =
          node.func === EVERYTHING ? muted : colours[libraryOf(profile, node.func).kind];
        const isMatch = matches?.[node.func];
        const isFaded = !isMatch && (matches || node.depth < this.#zoomed.depth);
        // A slight variation, the same for each function everywhere, sets neighbours apart.
        context.globalAlpha = isMatch
          ? 1
          : isFaded
            ? 0.35
            : 1 - (Math.abs(node.func * 7) % 5) * 0.06;
        context.fillStyle = isMatch ? match : colour;
        context.fillRect(left, top, Math.max(width - 1, 0.6), ROW_HEIGHT - 1);
        context.globalAlpha = isFaded ? 0.7 : 1;
        if (width >= NARROWEST_LABEL) {
          context.fillStyle = ink;
          const label = this.#label(node, width - 2 * LABEL_PADDING, context);
          context.fillText(label, left + LABEL_PADDING, top + ROW_HEIGHT / 2);
        }
        if (node === this.#hovered || (node === this.#current && isFocused)) {
          context.globalAlpha = 1;
          context.lineWidth = node === this.#hovered ? 1 : 2;
          context.strokeRect(left + 1, top + 1, Math.max(width - 3, 1), ROW_HEIGHT - 3);
        }
      }
    }
  }

  /**
   * The longest form of the node's name that fits in `room`, or else the start of the shortest.
   * @param {CallNode} node
   * @param {number} room
   * @param {CanvasRenderingContext2D} context
   */
  #label(node, room, context) {
    const widthOf = (/** @type {string} */ text) => context.measureText(text).width;
    const forms = (this.#labels[node.func + 1] ??= abbreviations(this.#nameOf(node)).map((it) => [
      it,
      widthOf(it),
    ]));
    const [text, width] = forms.find((form) => form[1] <= room) ?? forms[forms.length - 1];
    if (width <= room) return text;
    let length = Math.floor((text.length * room) / width);
    while (length > 0 && widthOf(`${text.slice(0, length)}…`) > room) length--;
    return length ? `${text.slice(0, length)}…` : "";
  }

  /** @param {CallNode} node */
  #nameOf({ func }) {
    return func === EVERYTHING ? "All samples" : this.#store.profile.functions[func].name;
  }

  /** @param {CallNode} node */
  #describe(node) {
    const { profile, weights } = this.#store;
    const library = node.func === EVERYTHING ? null : libraryOf(profile, node.func);
    const self = node.stacks.reduce((sum, stack) => sum + weights.stackSelf[stack], 0);
    const figures = [
      `${percent(node.total, weights.total)} total`,
      library && !node.isBottomUp && `${percent(self, weights.total)} self`,
      amount(node.total, weights.unit),
    ];
    return [
      h("b", { className: "name" }, this.#nameOf(node)),
      h(
        "span",
        { className: "library", title: library?.path ?? "" },
        library && swatch(library.kind),
        library && fileName(library.path),
      ),
      h(
        "span",
        { className: "number", title: exact(node.total) },
        figures.filter(Boolean).join(" · "),
      ),
    ];
  }

  /** @param {MouseEvent} event */
  #nodeAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#viewport.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ left, width }) => offsetX >= left && offsetX < left + width)?.node;
  }

  /**
   * @param {CallNode | undefined} node
   * @param {MouseEvent} event
   */
  #hover(node, { clientX, clientY }) {
    const tooltip = this.#tooltip;
    tooltip.hidden = !node;
    if (node !== this.#hovered) {
      this.#hovered = node;
      this.#canvas.style.cursor = node ? "pointer" : "";
      if (node) tooltip.replaceChildren(...this.#describe(node));
      this.#paint();
    }
    const fitsBelow = clientY + tooltip.offsetHeight + 24 < innerHeight;
    tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
    tooltip.style.top = `${fitsBelow ? clientY + 18 : clientY - tooltip.offsetHeight - 10}px`;
  }

  /** @param {CallNode} node */
  #zoom(node) {
    this.#zoomed = node;
    this.#moveTo(node);
  }

  /** @param {CallNode | null | undefined} node */
  #moveTo(node) {
    if (!node) return;
    this.#current = node;
    this.#hovered = undefined;
    this.#tooltip.hidden = true;
    this.render();
    const viewport = this.#viewport;
    const least = (node.depth + 4) * ROW_HEIGHT - viewport.clientHeight;
    viewport.scrollTop = Math.min(Math.max(viewport.scrollTop, least), node.depth * ROW_HEIGHT);
  }

  /** @param {number} step */
  #moveAlongRow(step) {
    const row = this.#rows[this.#current.depth] ?? [];
    this.#moveTo(row[row.findIndex((box) => box.node === this.#current) + step]?.node);
  }

  /** Goes to the next narrower box that the search found, and from the last to the widest. */
  #moveToMatch() {
    const found = this.#rows
      .flat()
      .map((box) => box.node)
      .filter((node) => this.#store.matches?.[node.func]);
    found.sort((a, b) => b.total - a.total);
    this.#moveTo(found[(found.indexOf(this.#current) + 1) % found.length]);
  }

  #openDetails() {
    const { func } = this.#current;
    if (func !== EVERYTHING) this.#store.update({ tab: "functions", func });
  }
}
