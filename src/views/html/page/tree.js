// Call trees over the selected samples. A node's children are found when they are first asked
// for, so a graph costs only as much as is visible of it.

import { ALL_SAMPLES, selfOf, totalOf } from "./selection.js";
import { leadingTo } from "./stacks.js";

/** @import { Figure, Measure, Weights } from "./selection.js" */

/** The `func` of a root that stands for all samples. */
export const EVERYTHING = -1;

export class CallNode {
  /** @type {CallNode[] | undefined} */
  #children;
  /** @type {Figure | undefined} */
  #figure;
  /** For each of `stacks`, the one whose weight it brings. @type {number[]} */
  #origins = [];
  /** Whether that weight is without its callees'. @type {boolean} */
  #isOfLeaves;

  /**
   * @param {Weights} weights
   * @param {boolean} isBottomUp whether its children are its callers, and not its callees
   * @param {number} func
   * @param {CallNode | null} parent
   */
  constructor(weights, isBottomUp, func, parent) {
    this.weights = weights;
    this.isBottomUp = isBottomUp;
    this.func = func;
    this.parent = parent;
    this.#isOfLeaves = !!parent && isBottomUp && (parent.func === EVERYTHING || parent.#isOfLeaves);
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.total = 0;
    /** The part of `total` that was spent off the CPU. */
    this.waiting = 0;
    /** The stacks that are merged in this node. @type {number[]} */
    this.stacks = [];
  }

  /**
   * The tree of everything, or of the callees or callers of one function.
   * @param {Weights} weights
   * @param {boolean} isBottomUp
   * @param {number} func
   */
  static root(weights, isBottomUp, func) {
    const { stacks, stackCount } = weights.profile;
    const root = new CallNode(weights, isBottomUp, func, null);
    if (func === EVERYTHING) return root.#add(0, 0);
    for (let stack = 1; stack < stackCount; stack++) {
      // Of a recursion only the outermost call, or its samples would count more than once.
      if (stacks.func[stack] === func && !stacks.isRecursive[stack]) root.#add(stack, stack);
    }
    return root;
  }

  /**
   * @param {number} stack
   * @param {number} origin
   */
  #add(stack, origin) {
    const { sums, waiting } = this.weights;
    const column = this.#isOfLeaves ? "stackSelf" : "stackTotal";
    this.stacks.push(stack);
    this.#origins.push(origin);
    this.total += sums[column][origin];
    this.waiting += waiting?.[column][origin] ?? 0;
    return this;
  }

  /** Of its total. */
  get figure() {
    const measure = this.#isOfLeaves ? selfOf(this.#origins) : totalOf(this.#origins);
    return (this.#figure ??= this.#weigh(measure));
  }

  /** Of the samples that end in it, which only a tree of callees has. */
  get selfFigure() {
    return this.#weigh(selfOf(this.stacks));
  }

  /** @param {Measure} measure */
  #weigh(measure) {
    return this.weights.figure(measure, ALL_SAMPLES, this.func === EVERYTHING ? "total" : "frame");
  }

  /** Heaviest first. */
  get children() {
    return (this.#children ??= this.#findChildren());
  }

  #findChildren() {
    const { weights, isBottomUp } = this;
    const { caller, func, firstCallee, nextSibling } = weights.profile.stacks;
    /** @type {Map<number, CallNode>} */
    const children = new Map();
    const add = (/** @type {number} */ stack, origin = stack) => {
      if (!stack || !weights.sums.stackTotal[origin]) return;
      let child = children.get(func[stack]);
      if (!child) {
        child = new CallNode(weights, isBottomUp, func[stack], this);
        children.set(child.func, child);
      }
      child.#add(stack, origin);
    };
    if (!isBottomUp) {
      for (const stack of this.stacks) {
        for (let it = firstCallee[stack]; it; it = nextSibling[it]) add(it);
      }
    } else if (this.func === EVERYTHING) {
      weights.sums.stackSelf.forEach((weight, stack) => weight && add(stack));
    } else {
      this.stacks.forEach((stack, i) => add(caller[stack], this.#origins[i]));
    }
    return [...children.values()].sort((a, b) => b.total - a.total || a.func - b.func);
  }

  /** The nodes from the root to this one. */
  get path() {
    const path = [];
    for (let /** @type {CallNode | null} */ it = this; it; it = it.parent) path.push(it);
    return path.reverse();
  }

  /** The functions that lead from the root to this node. */
  get route() {
    return this.path.slice(1).map((node) => node.func);
  }

  /**
   * The node that `route` leads to, or the last on the way that has samples.
   * @param {number[]} route
   */
  follow(route) {
    /** @type {CallNode} */
    let node = this;
    for (const func of route) {
      const child = node.children.find((it) => it.func === func);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /**
   * The nodes of the wanted functions, heaviest first.
   * @param {Uint8Array} isWanted by function
   * @param {number} least weight
   */
  *find(isWanted, least) {
    const leads = leadingTo(this.weights.profile.stacks, isWanted, this.isBottomUp);
    /** Heaviest last. @type {CallNode[]} */
    const pending = [this];
    for (let node; (node = pending.pop());) {
      if (isWanted[node.func]) yield node;
      const next = node.children.filter(
        (it) => it.total >= least && it.stacks.some((it) => leads[it]),
      );
      for (const child of next.reverse()) pending.push(child);
      if (next.length) pending.sort((a, b) => a.total - b.total);
    }
  }
}
