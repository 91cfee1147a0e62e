// Adding up the samples that are selected. Every number on the page comes from here.

/** @import { Listing, Profile, Track } from "./data.js" */
/** @typedef {{start: number, end: number}} Span from `start` up to, but without, `end` */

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

/** The weights of one event's samples, in some threads and a range of time. */
export class Weights {
  /**
   * @param {Profile} profile
   * @param {number} event
   * @param {Set<number>} threads empty for all
   * @param {Span | null} range
   */
  constructor(profile, event, threads, range) {
    const { caller, func, isRecursive } = profile.stacks;
    this.profile = profile;
    this.unit = profile.events[event].unit;
    this.samples = 0;
    /** The part of `total` that was spent off the CPU. */
    this.waiting = 0;
    /** Within the range, whether the thread is selected or not. */
    this.ofThread = new Float64Array(profile.threads.length);
    /** By stack, of the samples that end there. */
    this.stackSelf = new Float64Array(profile.stackCount);
    for (const track of profile.tracks) {
      if (track.event === event)
        this.#add(track, range, !threads.size || threads.has(track.thread));
    }

    /** By stack, with its callees. */
    this.stackTotal = this.stackSelf.slice();
    this.functionSelf = new Float64Array(profile.functions.length);
    this.functionTotal = new Float64Array(profile.functions.length);
    for (let stack = profile.stackCount - 1; stack > 0; stack--) {
      this.stackTotal[caller[stack]] += this.stackTotal[stack];
      this.functionSelf[func[stack]] += this.stackSelf[stack];
      if (!isRecursive[stack]) this.functionTotal[func[stack]] += this.stackTotal[stack];
    }
    this.total = this.stackTotal[0];
  }

  /**
   * @param {Track} track
   * @param {Span | null} range
   * @param {boolean} isSelected
   */
  #add(track, range, isSelected) {
    for (let i = 0; i < track.times.length; i++) {
      const weight = range ? weightWithin(track, i, range) : track.weights[i];
      if (weight < 0) continue;
      this.ofThread[track.thread] += weight;
      if (!isSelected) continue;
      this.stackSelf[track.stacks[i]] += weight;
      this.samples++;
      if (track.offCpu) this.waiting += weight;
    }
  }

  /**
   * The weight of the samples that have any of the functions on their stack.
   * @param {Uint8Array} isWanted by function
   */
  ofAny(isWanted) {
    const { caller, func } = this.profile.stacks;
    const isCounted = new Uint8Array(caller.length);
    let sum = 0;
    for (let stack = 1; stack < caller.length; stack++) {
      if (!isCounted[caller[stack]] && isWanted[func[stack]]) sum += this.stackTotal[stack];
      isCounted[stack] = isCounted[caller[stack]] | isWanted[func[stack]];
    }
    return sum;
  }

  /**
   * The weights of each line. A sample counts once for a line, however often it recurses there.
   * @param {Listing} listing
   */
  ofLines({ lines }) {
    const { caller, frame, isRecursive } = this.profile.stacks;
    const lineOfFrame = new Int32Array(this.profile.frameCount).fill(-1);
    lines.forEach(([, , frames], line) => frames.forEach((it) => (lineOfFrame[it] = line)));
    const weights = lines.map(() => ({ self: 0, total: 0 }));
    for (let stack = 1; stack < caller.length; stack++) {
      const line = lineOfFrame[frame[stack]];
      if (line < 0) continue;
      let outer = isRecursive[stack] ? caller[stack] : 0;
      while (outer && lineOfFrame[frame[outer]] !== line) outer = caller[outer];
      weights[line].self += this.stackSelf[stack];
      if (!outer) weights[line].total += this.stackTotal[stack];
    }
    return weights;
  }
}

/**
 * Which functions match a search, by their name or their library's path. Case is ignored, and
 * text between slashes is a regular expression.
 * @param {Profile} profile
 * @param {string} query
 * @returns {Uint8Array | null} null if nothing is searched for
 */
export function findFunctions(profile, query) {
  if (!query) return null;
  const lowerCase = query.toLowerCase();
  let matches = (/** @type {string} */ text) => text.toLowerCase().includes(lowerCase);
  try {
    const source = /^\/(.+)\/$/.exec(query)?.[1];
    const pattern = source && new RegExp(source, "i");
    if (pattern) matches = (text) => pattern.test(text);
  } catch {
    // No regular expression, then, but text.
  }
  const inLibrary = profile.libraries.map(({ path }) => matches(path));
  return Uint8Array.from(profile.functions, (it) => +(inLibrary[it.library] || matches(it.name)));
}
