// A lane for each thread, on which threads and a range of time are selected.

import { KINDS, libraryOf } from "./data.js";
import {
  arrowsMoveFocus,
  button,
  changeDetector,
  freshContext,
  h,
  onKeys,
  themeValue,
} from "./dom.js";
import { amount, percent } from "./format.js";
import { Weights } from "./selection.js";

/** @import { Span } from "./selection.js" */
/** @import { Store } from "./store.js" */
/** @typedef {{threads: number[], label: HTMLButtonElement, share: HTMLElement, canvas: HTMLCanvasElement}} Lane */

const BIN_WIDTH = 3;
/** A bin has a weight for each kind of code, and one for waiting. */
const LAYERS = [...KINDS.map((kind) => kind.id), "waiting"];
const SECOND = 1e9;

export class Timeline {
  #store;
  /** The stretch of time that is on the screen. @type {Span} */
  #shown;
  #whole;
  /** The first is that of all threads. @type {Lane[]} */
  #lanes = [];
  /** What to draw on each canvas, once it is scrolled to. @type {Map<Element, () => void>} */
  #undrawn = new Map();
  #observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting) this.#draw(target);
  });
  #eventChanged = changeDetector();
  #rangeChanged = changeDetector();
  #pictureChanged = changeDetector();

  #axis = h("div", { className: "axis", ariaHidden: "true" });
  #rows = arrowsMoveFocus(h("div", { className: "lanes", role: "group", ariaLabel: "Threads" }));
  #marker = h("div", { className: "marker" });
  #bounds = ["From", "To"].map((ariaLabel, index) =>
    h("input", {
      type: "number",
      min: "0",
      step: "any",
      ariaLabel: `${ariaLabel}, in seconds`,
      onchange: () => this.#takeTypedRange(index),
    }),
  );
  #zoomIn = button("Magnify", () => this.#show(this.#store.state.range ?? this.#whole));
  #clear = button("Clear", () => this.#reset(), {
    title: "Select all threads and all of the time",
  });

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    this.#shown = this.#whole = { start: 0, end: store.profile.duration };
    const [from, to] = this.#bounds;
    const controls = h(
      "div",
      { className: "range" },
      from,
      "to",
      to,
      "s",
      this.#zoomIn,
      this.#clear,
    );
    this.element = h(
      "section",
      { className: "timeline", ariaLabel: "Timeline" },
      h("div", { className: "ruler" }, controls, this.#axis),
      this.#rows,
      h("div", { className: "overlay" }, this.#marker),
    );
    this.#rows.onpointerdown = this.#axis.onpointerdown = (event) => this.#drag(event);
    onKeys(this.element, {
      ArrowLeft: (event) => this.#nudge(-1, event.shiftKey),
      ArrowRight: (event) => this.#nudge(1, event.shiftKey),
      Escape: () => this.#reset(),
    });
  }

  focus() {
    this.#lanes[0].label.focus();
  }

  render() {
    const { state, weights } = this.#store;
    if (this.#eventChanged(state.event)) this.#buildLanes();
    const width = this.#lanes[0].canvas.clientWidth;
    this.element.style.setProperty("--lane-width", `${width}px`);
    if (this.#pictureChanged(state.event, this.#shown, width, state.isDark)) {
      this.#drawAxis(width);
      this.#drawLanes(width);
    }

    const all = weights.ofThread.reduce((sum, weight) => sum + weight, 0);
    for (const { threads, label, share } of this.#lanes) {
      const [thread] = threads;
      label.ariaPressed = String(threads.length ? state.threads.has(thread) : !state.threads.size);
      share.textContent = threads.length
        ? percent(weights.ofThread[thread], all)
        : amount(all, weights.unit);
    }
    this.#rows.classList.toggle("filtered", state.threads.size > 0);

    const { start, end } = state.range ?? this.#whole;
    const decimals = Math.max(0, 3 - Math.floor(Math.log10((end - start) / SECOND)));
    if (this.#rangeChanged(state.range)) {
      [start, end].forEach(
        (time, i) => (this.#bounds[i].value = (time / SECOND).toFixed(decimals)),
      );
    }
    this.#marker.hidden = !state.range;
    this.#marker.style.left = this.#position(start);
    this.#marker.style.right = `calc(100% - ${this.#position(end)})`;
    this.#zoomIn.disabled = !state.range || state.range === this.#shown;
    this.#clear.disabled = !state.range && !state.threads.size && this.#shown === this.#whole;
  }

  #buildLanes() {
    const store = this.#store;
    const { threads, processes, tracks } = store.profile;
    const { event } = store.state;
    const { ofThread } = !store.state.range
      ? store.weights
      : new Weights(store.profile, event, new Set(), null);
    const present = new Set(tracks.filter((it) => it.event === event).map((it) => it.thread));
    const lane = (/** @type {number[]} */ threads, name = "", id = "", title = "") => {
      const share = h("span", { className: "number" });
      const onclick = (/** @type {MouseEvent} */ click) => store.toggleThreads(threads, click);
      const label = h(
        "button",
        { onclick, title, tabIndex: threads.length ? -1 : 0 },
        h("span", { className: "name" }, name, " ", h("small", {}, id)),
        share,
      );
      return { threads, label, share, canvas: h("canvas", { title: "Drag to select a range" }) };
    };
    const busiestFirst = [...present].sort((a, b) => ofThread[b] - ofThread[a]);
    this.#lanes = [
      lane([], "All threads", String(present.size)),
      ...busiestFirst.map((thread) => {
        const { name, id, process } = threads[thread];
        return lane(
          [thread],
          name,
          id,
          `${name} in ${processes[process].name} ${processes[process].id}`,
        );
      }),
    ];
    this.#rows.replaceChildren();
    for (const { label, canvas } of this.#lanes) this.#rows.append(h("div", {}, label, canvas));
  }

  /**
   * The weights in each of `count` bins of time: of all threads, and by thread.
   * @param {number} count
   */
  #bin(count) {
    const { profile, state } = this.#store;
    const { start, end } = this.#shown;
    const binTime = (end - start) / count;
    const isTime = profile.events[state.event].unit === "nanoseconds";
    const kinds = profile.stacks.func.map((func, stack) => stack && libraryOf(profile, func).kind);
    const all = new Float32Array(count * LAYERS.length);
    /** @type {Float32Array[]} */
    const byThread = [];
    for (const { event, thread, offCpu, times, stacks, weights } of profile.tracks) {
      if (event !== state.event) continue;
      const bins = (byThread[thread] ??= new Float32Array(all.length));
      for (let i = 0; i < times.length && times[i] < end; i++) {
        const from = (times[i] - start) / binTime;
        const layer = offCpu ? KINDS.length : kinds[stacks[i]];
        // Time is spread over the bins that it covers, or samples and bins would beat.
        const length = isTime ? weights[i] / binTime : 0;
        if (!length && from >= 0) bins[Math.floor(from) * LAYERS.length + layer] += weights[i];
        const to = length && Math.min(from + length, count);
        for (let bin = Math.max(0, Math.floor(from)); bin < to; bin++) {
          const covered = Math.min(to, bin + 1) - Math.max(from, bin);
          bins[bin * LAYERS.length + layer] += covered * binTime;
        }
      }
    }
    byThread.forEach((bins) => bins.forEach((weight, slot) => (all[slot] += weight)));
    return { all, byThread };
  }

  /** @param {number} width */
  #drawLanes(width) {
    const count = Math.max(1, Math.floor(width / BIN_WIDTH));
    const { all, byThread } = this.#bin(count);
    const colours = LAYERS.map((layer) => themeValue(`${layer}-solid`));
    // Threads share one scale, so that their lanes can be compared.
    const threadPeak = byThread.reduce((peak, bins) => Math.max(peak, peakOf(bins)), 0);
    this.#observer.disconnect();
    this.#undrawn.clear();
    for (const { threads, canvas } of this.#lanes) {
      const [bins, peak] = threads.length ? [byThread[threads[0]], threadPeak] : [all, peakOf(all)];
      this.#undrawn.set(canvas, () => drawBins(canvas, bins, peak, colours));
      this.#observer.observe(canvas);
    }
    // The observer would get to these a frame late.
    this.#lanes.slice(0, 10).forEach(({ canvas }) => this.#draw(canvas));
  }

  /** @param {Element} canvas */
  #draw(canvas) {
    this.#undrawn.get(canvas)?.();
    this.#undrawn.delete(canvas);
  }

  /** @param {number} width */
  #drawAxis(width) {
    const { start, end } = this.#shown;
    const least = Math.max(1, ((end - start) * 90) / Math.max(width, 90));
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((it) => it * power >= least) ?? 10);
    const mark = (/** @type {number} */ time, /** @type {Partial<HTMLElement>} */ properties) => {
      this.#axis.appendChild(h("span", properties)).style.left = this.#position(time);
    };
    this.#axis.replaceChildren();
    for (let time = Math.ceil(start / step) * step; time < end; time += step) {
      mark(time, { textContent: `${time / SECOND} s` });
    }
    for (const { name, start: time } of this.#store.profile.recordings.slice(1)) {
      if (time > start && time < end) mark(time, { className: "seam", title: `${name} begins` });
    }
  }

  /** @param {number} time */
  #position(time) {
    const { start, end } = this.#shown;
    return `${100 * clamp((time - start) / (end - start), 0, 1)}%`;
  }

  /** @param {Span} span */
  #show(span) {
    this.#shown = span;
    this.render();
  }

  #reset() {
    this.#shown = this.#whole;
    this.#store.update({ range: null, threads: new Set() });
  }

  /**
   * @param {number} a
   * @param {number} b
   */
  #select(a, b) {
    const [start, end] = [Math.min(a, b), Math.max(a, b)].map((it) =>
      clamp(Math.round(it), 0, this.#whole.end),
    );
    this.#store.update({ range: start < end ? { start, end } : null });
  }

  /** @param {number} index of the bound that was typed */
  #takeTypedRange(index) {
    const [from, to] = this.#bounds.map((input) => input.valueAsNumber * SECOND);
    // The bound that was not typed is shown rounded, so take it as it is.
    const { start, end } = this.#store.state.range ?? this.#whole;
    if (index === 0) this.#select(from || 0, from < end ? end : Infinity);
    else this.#select(to > start ? start : 0, Number.isNaN(to) ? Infinity : to);
  }

  /**
   * Moves the range, or only its end. Without a range, begins one.
   * @param {number} direction
   * @param {boolean} resizes
   */
  #nudge(direction, resizes) {
    const { range } = this.#store.state;
    const { start, end } = this.#shown;
    const step = (end - start) / 50;
    if (!range) return this.#select(start, start + 5 * step);
    if (resizes)
      return this.#select(range.start, Math.max(range.end + direction * step, range.start + step));
    const shift = clamp(direction * step, start - range.start, end - range.end);
    this.#select(range.start + shift, range.end + shift);
  }

  /** @param {PointerEvent} press */
  #drag(press) {
    const box = this.#lanes[0].canvas.getBoundingClientRect();
    if (press.button || press.clientX < box.left || press.clientX > box.right) return;
    const { start, end } = this.#shown;
    const timeAt = (/** @type {PointerEvent} */ event) =>
      start + (end - start) * clamp((event.clientX - box.left) / box.width, 0, 1);
    const isDrag = (/** @type {PointerEvent} */ event) =>
      Math.abs(event.clientX - press.clientX) > 2;
    const { element } = this;
    element.setPointerCapture(press.pointerId);
    element.onpointermove = (move) => isDrag(move) && this.#select(timeAt(press), timeAt(move));
    element.onpointerup = (release) => isDrag(release) || this.#store.update({ range: null });
    element.onlostpointercapture = () => (element.onpointermove = element.onpointerup = null);
  }
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/** @param {Float32Array} bins */
function peakOf(bins) {
  let peak = 0;
  for (let slot = 0, sum = 0; slot < bins.length; slot++) {
    sum = (slot % LAYERS.length ? sum : 0) + bins[slot];
    peak = Math.max(peak, sum);
  }
  return peak;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Float32Array} bins
 * @param {number} peak
 * @param {string[]} colours
 */
function drawBins(canvas, bins, peak, colours) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const context = freshContext(canvas, width, height);
  const count = bins.length / LAYERS.length;
  for (let bin = 0; bin < count; bin++) {
    const layers = bins.subarray(bin * LAYERS.length, (bin + 1) * LAYERS.length);
    const sum = layers.reduce((a, b) => a + b);
    if (!sum) continue;
    // Even a single sample is to be seen.
    const scale = Math.max(((height - 2) * sum) / peak, 1.5) / sum;
    const [left, right] = [bin, bin + 1].map((it) => Math.round((it * width) / count));
    let top = height;
    layers.forEach((weight, layer) => {
      if (!weight) return;
      context.fillStyle = colours[layer];
      context.fillRect(left, (top -= weight * scale), right - left, weight * scale);
    });
  }
}
