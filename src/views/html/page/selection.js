// Adding up the samples that are selected. Every number on the page comes from here.

import { Change, sumOf } from "./change.js";
import { amount, exact, percent } from "./format.js";

/** @import { Run } from "./change.js" */
/** @import { Profile, Span, Track, Unit } from "./data.js" */

/**
 * @typedef {object} Selection
 * @property {number} event
 * @property {Set<number>} threads empty for all
 * @property {Span | null} range
 * @property {"all" | "running" | "waiting"} time
 * @property {boolean} isFolded
 *
 * @typedef {(sums: Sums) => number} Measure picks some of the samples, such as a function's
 *
 * @typedef {object} Figure a measure as it is shown: a share, or in a comparison a change
 * @property {boolean} isZero
 * @property {number} fraction of the whole
 * @property {number} rank for sorting
 * @property {string} trend a class name
 * @property {string} amount
 * @property {string} percent
 * @property {string} text both of those
 * @property {string} title
 */

/** @type {Measure} */
export const ALL_SAMPLES = (sums) => sums.total;

/**
 * The samples that end in `stacks`.
 * @param {number[]} stacks
 * @returns {Measure}
 */
export function selfOf(stacks) {
  return (sums) => stacks.reduce((sum, stack) => sum + sums.stackSelf[stack], 0);
}

/**
 * Those, and the samples of their callees.
 * @param {number[]} stacks
 * @returns {Measure}
 */
export function totalOf(stacks) {
  return (sums) => stacks.reduce((sum, stack) => sum + sums.stackTotal[stack], 0);
}

/**
 * Whether `time` admits the samples of `track`.
 * @param {Track} track
 * @param {Pick<Selection, "event" | "time">} selection
 */
export function isShown(track, { event, time }) {
  return track.event === event && time !== (track.offCpu ? "running" : "waiting");
}

/**
 * Whether an event has both time on the CPU and time off it.
 * @param {Profile} profile
 * @param {number} event
 */
export function isMixed({ tracks }, event) {
  return new Set(tracks.filter((it) => it.event === event).map((it) => it.offCpu)).size === 2;
}

/** Some quantity of each sample, added up in every way that the page needs. */
export class Sums {
  total = 0;

  /** @param {Profile} profile */
  constructor({ threads, functions, stackCount }) {
    /** Whether the thread is selected or not. */
    this.ofThread = new Float64Array(threads.length);
    /** By stack, of the samples that end there. */
    this.stackSelf = new Float64Array(stackCount);
    /** By stack, with its callees. */
    this.stackTotal = new Float64Array(stackCount);
    this.functionSelf = new Float64Array(functions.length);
    this.functionTotal = new Float64Array(functions.length);
  }

  /**
   * @param {Sums} other
   * @param {number} scale
   */
  add(other, scale) {
    other.ofThread.forEach((it, thread) => (this.ofThread[thread] += it * scale));
    other.stackSelf.forEach((it, stack) => (this.stackSelf[stack] += it * scale));
  }

  /**
   * Works out the rest from `stackSelf`.
   * @param {Profile} profile
   */
  complete({ stacks: { caller, func, isRecursive } }) {
    const { stackSelf, stackTotal, functionSelf, functionTotal } = this;
    stackTotal.set(stackSelf);
    for (let stack = caller.length - 1; stack > 0; stack--) {
      stackTotal[caller[stack]] += stackTotal[stack];
      functionSelf[func[stack]] += stackSelf[stack];
      if (!isRecursive[stack]) functionTotal[func[stack]] += stackTotal[stack];
    }
    this.total = stackTotal[0];
    return this;
  }
}

/**
 * The part of a sample's weight that lies in `range`. Only a wait can lie there in part.
 * @param {Track} track
 * @param {number} index
 * @param {Span} range
 */
function weightWithin({ times, weights, offCpu }, index, { start, end }) {
  const time = times[index];
  if (!offCpu) return time >= start && time < end ? weights[index] : -1;
  const overlap = Math.min(time + weights[index], end) - Math.max(time, start);
  return overlap > 0 ? Math.round(overlap) : -1;
}

/** @implements {Figure} */
class Share {
  trend = "";
  #weight;
  #unit;

  /**
   * @param {number} weight
   * @param {number} whole
   * @param {Unit} unit
   */
  constructor(weight, whole, unit) {
    this.isZero = !weight;
    this.fraction = this.rank = whole && weight / whole;
    this.#weight = weight;
    this.#unit = unit;
  }

  get amount() {
    return amount(this.#weight, this.#unit);
  }

  get percent() {
    return percent(this.fraction, 1);
  }

  get text() {
    return `${this.percent}, ${this.amount}`;
  }

  get title() {
    return exact(this.#weight);
  }
}

/** The weights of the selected samples. */
export class Weights {
  #selection;
  /** By recording, in a comparison. @type {Run[]} */
  #runs = [];

  /**
   * @param {Profile} profile
   * @param {Selection} selection
   */
  constructor(profile, selection) {
    this.profile = profile;
    this.unit = profile.events[selection.event].unit;
    this.#selection = selection;
    const tracks = profile.tracks.filter((track) => isShown(track, selection));
    const waits = tracks.filter((track) => track.offCpu);
    /** By recording, how many are selected. */
    this.samples = profile.recordings.map(() => 0);
    /** The part of `sums` that was spent off the CPU, if any can have been. */
    this.waiting = waits.length && !profile.comparison ? this.#sum(waits) : null;
    /** In a comparison, each is the mean of the two sides' shares. */
    this.sums = profile.comparison ? this.#sumRuns(tracks) : this.#sum(tracks, this.samples);
  }

  /**
   * @param {Measure} part
   * @param {Measure} whole
   * @param {"total" | "row" | "frame"} among how many are looked at, which makes chance changes likelier
   * @returns {Figure}
   */
  figure(part, whole = ALL_SAMPLES, among = "row") {
    const { comparison, events } = this.profile;
    if (!comparison) return new Share(part(this.sums), whole(this.sums), this.unit);
    const event = comparison.events.find((it) => it.name === events[this.#selection.event].name);
    const criticals = (event ?? comparison.events[0])[among];
    return new Change(comparison, this.#runs, this.unit, { part, whole, criticals });
  }

  /**
   * @param {Track[]} tracks
   * @param {number[]} counts by recording, to add the selected samples to
   * @param {boolean} ofSquares whether to sum their variances instead
   */
  #sum(tracks, counts = [], ofSquares = false) {
    const { threads, range, isFolded } = this.#selection;
    const sums = new Sums(this.profile);
    for (const track of tracks) {
      const isSelected = !threads.size || threads.has(track.thread);
      const stacks = isFolded ? track.folded : track.unfolded;
      let count = 0;
      for (let i = 0; i < stacks.length; i++) {
        let weight = range ? weightWithin(track, i, range) : track.weights[i];
        if (weight < 0) continue;
        if (ofSquares) weight *= weight * (1 - (track.chances?.[i] ?? 0));
        sums.ofThread[track.thread] += weight;
        if (!isSelected) continue;
        sums.stackSelf[stacks[i]] += weight;
        count++;
      }
      counts[track.recording] += count;
    }
    return sums.complete(this.profile);
  }

  /** @param {Track[]} tracks */
  #sumRuns(tracks) {
    const { comparison, recordings } = this.profile;
    const { range } = this.#selection;
    comparison?.runs.forEach(({ side, scale }, index) => {
      const { start, end } = recordings[index];
      if (comparison.isPerSecond && range) {
        const overlap = Math.min(end, range.end) - Math.max(start, range.start);
        if (overlap <= 0) return;
        scale *= (end - start) / overlap;
      }
      const own = tracks.filter((track) => track.recording === index);
      const [weights, squares] = [this.#sum(own, this.samples), this.#sum(own, [], true)];
      this.#runs.push({ side, scale, samples: this.samples[index], weights, squares });
    });
    // So code that went away is drawn as well as new code.
    const mean = new Sums(this.profile);
    for (const side of [0, 1]) {
      const sums = this.#runs.filter((run) => run.side === side).map((run) => run.weights);
      const total = sumOf(sums.map(ALL_SAMPLES));
      for (const it of sums) mean.add(it, 0.5 / (total || sumOf([...it.ofThread]) || 1));
    }
    return mean.complete(this.profile);
  }
}
