// Reading what `simpleperf report-html` put in the page. `../header.rs` and `../columns.rs` write it.

import { linkStacks } from "./stacks.js";

/** @import { Stacks } from "./stacks.js" */

/**
 * @typedef {"nanoseconds" | "bytes" | "blocks" | "events"} Unit
 * @typedef {{start: number, end: number}} Span from `start` up to, but without, `end`, in nanoseconds
 * @typedef {{name: string, unit: Unit}} ProfileEvent
 * @typedef {{name: string, id: string, recording?: number}} Member a process or a thread
 * @typedef {{path: string, kind: number}} Library `kind` is an index into KINDS
 * @typedef {{held: number[], snapshots: {time: number, name: string}[]}} Heap `held` has the most bytes in each of some equal steps
 * @typedef {[label: string, text: string, frames: number[], hasInlinedCode: number]} Line
 * @typedef {{title: string, lines: Line[]}} Listing
 * @typedef {{func: number, source: Listing[], assembly: Listing[]}} Code
 * @typedef {Span & {id: number, lane: number, title: string, name: string, isPartial: boolean}} Section
 * @typedef {{isAsync: boolean, owner: number, threads: number[], length: number}} SectionLane `owner` is a thread, or a process
 *
 * @typedef {object} Func
 * @property {string} name
 * @property {string} [short]
 * @property {number} [namespace] how much of the short name can go too
 * @property {number} library
 * @property {number[]} [hosts] the functions that it was inlined into
 *
 * @typedef {object} Recording
 * @property {string} name
 * @property {number} start
 * @property {number} end
 * @property {number | null} duration if the recorder noted it
 * @property {number} timestamp
 * @property {number} samples
 * @property {number} lost
 * @property {string[][]} facts
 * @property {string[]} notes
 * @property {string[]} warnings
 * @property {Heap | null} heap
 *
 * @typedef {object} Comparison `Sides` in `../config.rs`
 * @property {string[]} names
 * @property {boolean} byShares
 * @property {boolean} isPerSecond
 * @property {boolean} isMemory
 * @property {{side: number, scale: number}[]} runs
 * @property {{name: string, total: number[], row: number[], frame: number[]}[]} events
 *
 * @typedef {object} Header
 * @property {string} title
 * @property {string[]} notes
 * @property {string | null} folding what the switch for Java stacks says, if it changes any
 * @property {Comparison | null} comparison
 * @property {Recording[]} recordings end to end on the timeline, unless they are compared
 * @property {number} tick the unit of the samples' packed times
 * @property {ProfileEvent[]} events
 * @property {Member[]} processes
 * @property {(Member & {process: number})[]} threads
 * @property {Library[]} libraries
 * @property {Func[]} functions
 * @property {number} frameCount
 * @property {number} stackCount
 * @property {{event: number, thread: number, recording: number, offCpu: boolean, length: number}[]} tracks
 * @property {[title: string, name: string][]} sectionTitles
 * @property {SectionLane[]} sectionLanes
 * @property {Code[]} code
 * @property {number} minFunctionShare
 * @property {number} minChainShare
 *
 * @typedef {object} Track one thread's samples of one event, in order of time
 * @property {number} event
 * @property {number} thread
 * @property {number} recording
 * @property {boolean} offCpu each sample is a wait, which lasts for as long as its weight
 * @property {Float64Array} times
 * @property {Float64Array} weights
 * @property {Int32Array} folded its stacks
 * @property {Int32Array} unfolded
 * @property {Float64Array | null} chances of a heap's blocks being sampled
 *
 * @typedef {object} Unpacked
 * @property {string} id tells it from another report that had the same file name
 * @property {Span} whole
 * @property {Stacks} stacks
 * @property {Track[]} tracks
 * @property {Section[]} sections lane by lane, and there in order of their starts
 *
 * @typedef {Omit<Header, "tracks"> & Unpacked} Profile
 * @typedef {(length: number) => Float64Array} NextColumn
 */

/** The kinds of code, each of which has a colour. */
export const KINDS = [
  { id: "app", label: "Native" },
  { id: "java", label: "Java, Kotlin" },
  { id: "system", label: "System" },
  { id: "kernel", label: "Kernel" },
  { id: "unknown", label: "Unknown" },
];

const CERTAIN = 2 ** 24;

/** @returns {Promise<Profile>} */
export async function loadProfile() {
  const textOf = (/** @type {string} */ id) => document.getElementById(id)?.textContent ?? "";
  const [json, columns] = ["header", "columns"].map(textOf);
  /** @type {Header} */
  const header = JSON.parse(json);
  const next = columnsIn(await inflate(columns));
  const start = Math.min(...header.recordings.map((it) => it.start));
  return {
    ...header,
    id: (json.length * 1e4 + columns.length).toString(36),
    whole: { start, end: Math.max(start + 1, ...header.recordings.map((it) => it.end)) },
    stacks: readStacks(header, next),
    tracks: readTracks(header, next),
    sections: readSections(header, next),
  };
}

/**
 * @param {Profile} profile
 * @param {number} func
 */
export function libraryOf(profile, func) {
  return profile.libraries[profile.functions[func].library];
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * A reader of columns of LEB128 numbers.
 * @param {Uint8Array} bytes
 */
function columnsIn(bytes) {
  let end = 0;
  return (/** @type {number} */ length) => {
    const column = new Float64Array(length);
    let at = end;
    for (let i = 0; i < length; i++) {
      let value = 0;
      // It multiplies, since shifts stop at 32 bits.
      for (let scale = 1, byte = 128; byte & 128; scale *= 128) {
        byte = bytes[at++];
        value += (byte & 127) * scale;
      }
      column[i] = value;
    }
    end = at;
    return column;
  };
}

/**
 * @param {Header} header
 * @param {NextColumn} next
 */
function readStacks({ frameCount, stackCount }, next) {
  const [caller, frame] = [new Int32Array(stackCount), new Int32Array(stackCount)];
  const functionOfFrame = next(frameCount);
  next(stackCount - 1).forEach((stepsBack, i) => (caller[i + 1] = i + 1 - stepsBack));
  frame.set(next(stackCount - 1), 1);
  return linkStacks(caller, frame, functionOfFrame);
}

/**
 * @param {Header} header
 * @param {NextColumn} next
 * @returns {Track[]}
 */
function readTracks({ tracks, tick, folding, comparison }, next) {
  return tracks.map(({ length, ...track }) => {
    const times = next(length);
    for (let i = 0, ticks = 0; i < length; i++) times[i] = (ticks += times[i]) * tick;
    const weights = next(length);
    const folded = new Int32Array(next(length));
    const unfolded = folding ? new Int32Array(next(length)) : folded;
    const chances = comparison?.isMemory ? next(length).map((it) => it / CERTAIN) : null;
    return { ...track, times, weights, folded, unfolded, chances };
  });
}

/**
 * @param {Header} header
 * @param {NextColumn} next
 */
function readSections({ sectionLanes, sectionTitles }, next) {
  /** @type {Section[]} */
  const sections = [];
  sectionLanes.forEach(({ length }, lane) => {
    const [steps, lengths, titles] = [next(length), next(length), next(length)];
    for (let i = 0, start = 0; i < length; i++) {
      const [title, name] = sectionTitles[titles[i] >> 1];
      const end = (start += steps[i]) + lengths[i];
      const isPartial = titles[i] % 2 === 1;
      sections.push({ id: sections.length, lane, title, name, start, end, isPartial });
    }
  });
  return sections;
}
