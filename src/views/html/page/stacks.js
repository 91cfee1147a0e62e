// The tree of all call stacks, and searches in it.

/**
 * @typedef {object} Stacks a tree in columns. Stack 0 is the empty one, and callers come first
 * @property {Int32Array} caller
 * @property {Int32Array} frame
 * @property {Int32Array} func
 * @property {Int32Array} firstCallee 0 if there is none
 * @property {Int32Array} nextSibling 0 if there is none
 * @property {Uint8Array} isRecursive whether its function is also among its callers
 */

/**
 * @param {Int32Array} caller
 * @param {Int32Array} frame
 * @param {Float64Array} functionOfFrame
 * @returns {Stacks}
 */
export function linkStacks(caller, frame, functionOfFrame) {
  const [func, firstCallee, nextSibling] = [0, 1, 2].map(() => new Int32Array(caller.length));
  for (let stack = 1; stack < caller.length; stack++) {
    func[stack] = functionOfFrame[frame[stack]];
    nextSibling[stack] = firstCallee[caller[stack]];
    firstCallee[caller[stack]] = stack;
  }
  const isRecursive = new Uint8Array(caller.length);
  const stacks = { caller, frame, func, firstCallee, nextSibling, isRecursive };
  const timesOnPath = new Int32Array(functionOfFrame.length);
  depthFirst(
    stacks,
    (stack) => (isRecursive[stack] = Number(timesOnPath[func[stack]]++ > 0)),
    (stack) => timesOnPath[func[stack]]--,
  );
  return stacks;
}

/**
 * It does not recurse, since a stack may be thousands of frames deep.
 * @param {Stacks} stacks
 * @param {(stack: number) => void} enter
 * @param {(stack: number) => void} leave
 */
function depthFirst({ caller, firstCallee, nextSibling }, enter, leave) {
  for (let stack = firstCallee[0]; stack;) {
    enter(stack);
    let following = firstCallee[stack];
    for (; stack && !following; stack = caller[stack]) {
      leave(stack);
      following = nextSibling[stack];
    }
    stack = following;
  }
}

/**
 * For each key, the stacks that have it and whose callers do not. Their totals then count each
 * sample once, however often it recurses.
 * @param {Stacks} stacks
 * @param {(stack: number) => number[] | undefined} keysOf
 */
export function outermost(stacks, keysOf) {
  /** @type {number[][]} */
  const found = [];
  /** @type {number[]} */
  const timesOnPath = [];
  depthFirst(
    stacks,
    (stack) =>
      keysOf(stack)?.forEach((key) => {
        timesOnPath[key] ??= 0;
        if (!timesOnPath[key]++) (found[key] ??= []).push(stack);
      }),
    (stack) => keysOf(stack)?.forEach((key) => timesOnPath[key]--),
  );
  return found;
}

/**
 * By stack, whether it or one of its callees has a wanted function; or else one of its callers.
 * @param {Stacks} stacks
 * @param {Uint8Array} isWanted by function
 * @param {boolean} isBottomUp
 */
export function leadingTo({ caller, func }, isWanted, isBottomUp) {
  const leads = Uint8Array.from(func, (it, stack) => stack && isWanted[it]);
  for (let i = 1; i < leads.length; i++) {
    if (isBottomUp) leads[i] |= leads[caller[i]];
    else leads[caller[leads.length - i]] |= leads[leads.length - i];
  }
  return leads;
}
