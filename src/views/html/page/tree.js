// Call trees over the selected samples. A node's children are found when they are first asked
// for, so a graph costs only as much as is visible of it.

/** @import { Weights } from "./selection.js" */

/** The `func` of a root that stands for all samples. */
export const EVERYTHING = -1;

export class CallNode {
  /** @type {CallNode[] | undefined} */
  #children;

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
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.total = 0;
    /** The stacks that are merged in this node. @type {number[]} */
    this.stacks = [];
    /** What each of them adds to `total`. @type {number[]} */
    this.parts = [];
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
    if (func === EVERYTHING) return root.#add(0, weights.total);
    for (let stack = 1; stack < stackCount; stack++) {
      // Of a recursion only the outermost call, or its samples would count more than once.
      if (stacks.func[stack] === func && !stacks.isRecursive[stack]) {
        root.#add(stack, weights.stackTotal[stack]);
      }
    }
    return root;
  }

  /**
   * @param {number} stack
   * @param {number} weight
   */
  #add(stack, weight) {
    this.stacks.push(stack);
    this.parts.push(weight);
    this.total += weight;
    return this;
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
    const add = (/** @type {number} */ stack, /** @type {number} */ weight) => {
      if (!stack || !weight) return;
      let child = children.get(func[stack]);
      if (!child) {
        child = new CallNode(weights, isBottomUp, func[stack], this);
        children.set(child.func, child);
      }
      child.#add(stack, weight);
    };
    if (!isBottomUp) {
      for (const stack of this.stacks) {
        for (let it = firstCallee[stack]; it; it = nextSibling[it]) add(it, weights.stackTotal[it]);
      }
    } else if (this.func === EVERYTHING) {
      weights.stackSelf.forEach((weight, stack) => add(stack, weight));
    } else {
      this.stacks.forEach((stack, i) => add(caller[stack], this.parts[i]));
    }
    return [...children.values()].sort((a, b) => b.total - a.total || a.func - b.func);
  }

  /** The nodes from the root to this one. */
  get path() {
    const path = [];
    for (let /** @type {CallNode | null} */ it = this; it; it = it.parent) path.push(it);
    return path.reverse();
  }

  /**
   * The node of this tree that is where `other` is in its own, or the nearest above.
   * @param {CallNode} other
   */
  counterpartOf(other) {
    /** @type {CallNode} */
    let node = this;
    for (const { func } of other.path.slice(1)) {
      const child = node.children.find((it) => it.func === func);
      if (!child) break;
      node = child;
    }
    return node;
  }
}
