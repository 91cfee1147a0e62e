// The boxes of the flame graph: where they lie, and how they are painted.

import { KINDS, libraryOf } from "./data.js";
import { freshContext, themeValue } from "./dom.js";
import { abbreviations } from "./format.js";
import { EVERYTHING } from "./tree.js";

/** @import { Profile } from "./data.js" */
/** @import { CallNode } from "./tree.js" */
/** @typedef {{node: CallNode, left: number, width: number}} Box */

export const ROW_HEIGHT = 19;
export const NARROWEST_LABEL = 26;
const NARROWEST_BOX = 0.7;
const LABEL_PADDING = 4;
/** Where a box is waiting, a strip of this height still shows its kind of code. */
const STRIP_HEIGHT = 3;

export class Boxes {
  #profile;
  /** By function: the forms of its name, and their widths. @type {[string, number][][]} */
  #labels = [];
  /** The depth of the node that has the full width. */
  #zoomDepth = 0;
  /** In a comparison, the greatest real change that is drawn. */
  #greatest = 0;
  /** @type {Box[][]} */
  rows = [];

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
  }

  /**
   * @param {CallNode} zoomed
   * @param {number} width
   */
  layOut(zoomed, width) {
    const { path } = zoomed;
    const scale = width / zoomed.total;
    const least = Math.max(NARROWEST_BOX / scale, path[0].total * this.#profile.minChainShare);
    this.#zoomDepth = zoomed.depth;
    this.rows = zoomed.total ? path.map((node) => [{ node, left: 0, width }]) : [];
    for (let row = this.rows.at(-1); row?.length; this.rows.push(row)) {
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
    if (!this.#profile.comparison) return;
    const changes = this.rows.flat().map((box) => box.node.figure);
    this.#greatest = changes.reduce((most, it) => Math.max(most, it.trend ? it.fraction : 0), 0);
  }

  /**
   * @param {number} x
   * @param {number} y from the top of the first row
   */
  at(x, y) {
    const row = this.rows[Math.floor(y / ROW_HEIGHT)];
    return row?.find(({ left, width }) => x >= left && x < left + width)?.node;
  }

  /**
   * Paints the rows that are in sight.
   * @param {HTMLCanvasElement} canvas
   * @param {HTMLElement} viewport
   * @param {{matches: Uint8Array | null, hovered?: CallNode, focused?: CallNode}} marks
   */
  paint(canvas, { clientWidth, clientHeight, scrollTop }, { matches, hovered, focused }) {
    const height = Math.min(clientHeight, this.rows.length * ROW_HEIGHT);
    const context = freshContext(canvas, clientWidth, height);
    canvas.style.height = `${height}px`;
    const names = [...KINDS.map((it) => it.id), "ink", "match", "waiting", "grown", "shrunk"];
    const theme = Object.fromEntries(names.map((name) => [name, themeValue(name)]));
    context.font = `12px ${themeValue("font")}`;
    context.textBaseline = "middle";
    context.strokeStyle = theme.ink;
    const first = Math.floor(Math.max(0, scrollTop) / ROW_HEIGHT);
    for (const row of this.rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 1)) {
      for (const { node, left, width } of row) {
        const top = node.depth * ROW_HEIGHT - scrollTop;
        const isMatch = matches?.[node.func];
        const isFaded = !isMatch && (matches || node.depth < this.#zoomDepth);
        const { colour, strength } = isMatch ? { colour: "match", strength: 1 } : this.#look(node);
        const [drawn, idle] = [Math.max(width - 1, 0.6), isMatch ? 0 : node.waiting / node.total];
        const busy = drawn * (1 - idle);
        context.globalAlpha = isFaded ? 0.35 : strength;
        context.fillStyle = theme[colour];
        context.fillRect(left, top, busy, ROW_HEIGHT - 1);
        if (idle) {
          const above = ROW_HEIGHT - 1 - STRIP_HEIGHT;
          context.fillRect(left + busy, top + above, drawn - busy, STRIP_HEIGHT);
          context.globalAlpha = isFaded ? 0.35 : 1;
          context.fillStyle = theme.waiting;
          context.fillRect(left + busy, top, drawn - busy, above);
        }
        context.globalAlpha = isFaded ? 0.7 : 1;
        if (width >= NARROWEST_LABEL) {
          context.fillStyle = theme.ink;
          const label = this.#label(node, width - 2 * LABEL_PADDING, context);
          context.fillText(label, left + LABEL_PADDING, top + ROW_HEIGHT / 2);
        }
        if (node === hovered || node === focused) {
          context.globalAlpha = 1;
          context.lineWidth = node === hovered ? 1 : 2;
          context.strokeRect(left + 1, top + 1, Math.max(width - 3, 1), ROW_HEIGHT - 3);
        }
      }
    }
  }

  /** @param {CallNode} node */
  #look(node) {
    const trend = this.#profile.comparison && node.figure.trend;
    if (trend)
      return { colour: trend, strength: 0.4 + (0.6 * node.figure.fraction) / this.#greatest };
    const isPlain = this.#profile.comparison || node.func === EVERYTHING;
    const colour = isPlain ? "unknown" : KINDS[libraryOf(this.#profile, node.func).kind].id;
    // A slight variation, the same for each function everywhere, sets neighbours apart.
    return { colour, strength: 1 - (Math.abs(node.func * 7) % 5) * 0.06 };
  }

  /**
   * Ever shorter forms of a node's name.
   * @param {number} func
   */
  namesOf(func) {
    return abbreviations(this.#profile.functions[func] ?? { name: "All samples" });
  }

  /**
   * The longest form of the node's name that fits in `room`, or else the start of the shortest.
   * @param {CallNode} node
   * @param {number} room
   * @param {CanvasRenderingContext2D} context
   */
  #label({ func }, room, context) {
    const widthOf = (/** @type {string} */ text) => context.measureText(text).width;
    const forms = (this.#labels[func + 1] ??= this.namesOf(func).map((it) => [it, widthOf(it)]));
    const [text, width] = forms.find((form) => form[1] <= room) ?? forms[forms.length - 1];
    if (width <= room) return text;
    let length = Math.floor((text.length * room) / width);
    while (length > 0 && widthOf(`${text.slice(0, length)}…`) > room) length--;
    return length ? `${text.slice(0, length)}…` : "";
  }
}
