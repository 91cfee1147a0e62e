// The picture in a thread's lane: its samples in bins of time, stacked by their kind of code.

import { KINDS, libraryOf } from "./data.js";
import { freshContext, themeValue } from "./dom.js";
import { isShown } from "./selection.js";

/** @import { Profile, Span } from "./data.js" */
/** @import { Selection } from "./selection.js" */

const BIN_WIDTH = 3;
/** A bin has a weight for each kind of code, and one for waiting. */
const LAYERS = [...KINDS.map((kind) => kind.id), "waiting"];

export class Bins {
  #count;
  /** A comparison has a strip for the base, and one beneath it for the new side. */
  #strips;
  #all;
  /** @type {Float32Array[]} */
  #byThread = [];
  /** Threads share one scale, so that their lanes can be compared. */
  #threadPeak;
  #colours = LAYERS.map((layer) => themeValue(`${layer}-solid`));

  /**
   * @param {Profile} profile
   * @param {Selection} selection its threads and range do not matter
   * @param {Span} shown
   * @param {number} width
   */
  constructor(profile, selection, { start, end }, width) {
    const count = (this.#count = Math.max(1, Math.floor(width / BIN_WIDTH)));
    const runs = profile.comparison?.runs;
    this.#strips = runs ? 2 : 1;
    this.#all = new Float32Array(this.#strips * count * LAYERS.length);
    const binTime = (end - start) / count;
    const isTime = profile.events[selection.event].unit === "nanoseconds";
    const kinds = profile.stacks.func.map((func, stack) => stack && libraryOf(profile, func).kind);
    for (const track of profile.tracks.filter((it) => isShown(it, selection))) {
      const { thread, offCpu, times, weights } = track;
      const stacks = selection.isFolded ? track.folded : track.unfolded;
      const side = runs?.[track.recording].side ?? 0;
      const scale = 1 / (runs?.filter((run) => run.side === side).length ?? 1);
      this.#byThread[thread] ??= new Float32Array(this.#all.length);
      const bins = this.#byThread[thread].subarray(side * count * LAYERS.length);
      for (let i = 0; i < times.length && times[i] < end; i++) {
        const from = (times[i] - start) / binTime;
        const layer = offCpu ? KINDS.length : kinds[stacks[i]];
        // Time is spread over the bins that it covers, or samples and bins would beat.
        const length = isTime ? weights[i] / binTime : 0;
        if (!length && from >= 0)
          bins[Math.floor(from) * LAYERS.length + layer] += weights[i] * scale;
        const to = length && Math.min(from + length, count);
        for (let bin = Math.max(0, Math.floor(from)); bin < to; bin++) {
          const covered = Math.min(to, bin + 1) - Math.max(from, bin);
          bins[bin * LAYERS.length + layer] += covered * binTime * scale;
        }
      }
    }
    this.#byThread.forEach((bins) => bins.forEach((weight, slot) => (this.#all[slot] += weight)));
    this.#threadPeak = this.#byThread.reduce((peak, bins) => Math.max(peak, peakOf(bins)), 0);
  }

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {number} [thread] by default, all
   */
  draw(canvas, thread) {
    const { clientWidth: width, clientHeight: height } = canvas;
    const context = freshContext(canvas, width, height);
    const bins = thread === undefined ? this.#all : this.#byThread[thread];
    if (!bins) return;
    const peak = thread === undefined ? peakOf(bins) : this.#threadPeak;
    const [count, stripHeight] = [this.#count, height / this.#strips];
    for (let bin = 0; bin < count * this.#strips; bin++) {
      const layers = bins.subarray(bin * LAYERS.length, (bin + 1) * LAYERS.length);
      const sum = layers.reduce((a, b) => a + b);
      if (!sum) continue;
      // Even a single sample is to be seen.
      const scale = Math.max(((stripHeight - 2) * sum) / peak, 1.5) / sum;
      const [left, right] = [0, 1].map((it) => Math.round((((bin % count) + it) * width) / count));
      let top = stripHeight * (Math.floor(bin / count) + 1);
      layers.forEach((weight, layer) => {
        if (!weight) return;
        context.fillStyle = this.#colours[layer];
        context.fillRect(left, (top -= weight * scale), right - left, weight * scale);
      });
    }
  }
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
