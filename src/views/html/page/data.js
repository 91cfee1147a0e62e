// Reading what `simpleperf report-html` put in the page. `../header.rs` and `../columns.rs` write it.

/**
 * @typedef {"nanoseconds" | "bytes" | "count"} Unit
 * @typedef {{name: string, unit: Unit}} ProfileEvent
 * @typedef {{name: string, id: string, process: number}} Thread
 * @typedef {{name: string, id: string}} Process
 * @typedef {{path: string, kind: number}} Library `kind` is an index into KINDS
 * @typedef {{name: string, library: number}} Func
 * @typedef {{name: string, start: number, timestamp: number, samples: number, lost: number, facts: string[][], heap: Heap | null}} Recording
 * @typedef {{length: number, held: number[], snapshots: {time: number, name: string}[], warnings: string[]}} Heap `held` has the most bytes in each of some equal steps
 * @typedef {[label: string, text: string, frames: number[]]} Line
 * @typedef {{title: string, lines: Line[]}} Listing
 * @typedef {{func: number, source: Listing[], assembly: Listing[]}} Code
 *
 * @typedef {object} Header
 * @property {string} title
 * @property {Recording[]} recordings laid end to end on the timeline
 * @property {number} duration in nanoseconds, as all times are
 * @property {number} tick the unit of the packed times
 * @property {ProfileEvent[]} events
 * @property {Process[]} processes
 * @property {Thread[]} threads
 * @property {Library[]} libraries
 * @property {Func[]} functions
 * @property {number} frameCount
 * @property {number} stackCount
 * @property {{event: number, thread: number, offCpu: boolean, length: number}[]} tracks
 * @property {Code[]} code
 * @property {number} minFunctionShare
 * @property {number} minChainShare
 *
 * @typedef {object} Track one thread's samples of one event, in order of time
 * @property {number} event
 * @property {number} thread
 * @property {boolean} offCpu each sample is a wait, which lasts for as long as its weight
 * @property {Float64Array} times
 * @property {Int32Array} stacks
 * @property {Float64Array} weights
 *
 * @typedef {object} Stacks a tree in columns. Stack 0 is the empty one, and callers come first
 * @property {Int32Array} caller
 * @property {Int32Array} frame
 * @property {Int32Array} func
 * @property {Int32Array} firstCallee 0 if there is none
 * @property {Int32Array} nextSibling 0 if there is none
 * @property {Uint8Array} isRecursive whether its function is also among its callers
 *
 * @typedef {Omit<Header, "tracks"> & {tracks: Track[], stacks: Stacks}} Profile
 */

/** The kinds of code, each of which has a colour. */
export const KINDS = [
  { id: "app", label: "Native" },
  { id: "java", label: "Java, Kotlin" },
  { id: "system", label: "System" },
  { id: "kernel", label: "Kernel" },
  { id: "unknown", label: "Unknown" },
];

/** @returns {Promise<Profile>} */
export async function loadProfile() {
  const textOf = (/** @type {string} */ id) => document.getElementById(id)?.textContent ?? "";
  /** @type {Header} */
  const header = JSON.parse(textOf("header"));
  const next = columnsIn(await inflate(textOf("columns")));
  const stacks = readStacks(header, next);
  const tracks = header.tracks.map(({ length, ...track }) => {
    const times = next(length);
    for (let i = 0, ticks = 0; i < length; i++) times[i] = (ticks += times[i]) * header.tick;
    return { ...track, times, stacks: new Int32Array(next(length)), weights: next(length) };
  });
  return { ...header, stacks, tracks };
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
 * @param {(length: number) => Float64Array} next
 * @returns {Stacks}
 */
function readStacks({ frameCount, stackCount, functions }, next) {
  const column = () => new Int32Array(stackCount);
  const [caller, frame, func, firstCallee, nextSibling] = Array.from({ length: 5 }, column);
  const functionOfFrame = next(frameCount);
  const stepsBack = next(stackCount - 1);
  frame.set(next(stackCount - 1), 1);
  for (let stack = 1; stack < stackCount; stack++) {
    caller[stack] = stack - stepsBack[stack - 1];
    func[stack] = functionOfFrame[frame[stack]];
    nextSibling[stack] = firstCallee[caller[stack]];
    firstCallee[caller[stack]] = stack;
  }

  // Depth first, without recursion: a stack may be thousands of frames deep.
  const isRecursive = new Uint8Array(stackCount);
  const timesOnPath = new Int32Array(functions.length);
  for (let stack = firstCallee[0]; stack;) {
    isRecursive[stack] = Number(timesOnPath[func[stack]]++ > 0);
    let following = firstCallee[stack];
    for (; stack && !following; stack = caller[stack]) {
      timesOnPath[func[stack]]--;
      following = nextSibling[stack];
    }
    stack = following;
  }
  return { caller, frame, func, firstCallee, nextSibling, isRecursive };
}
