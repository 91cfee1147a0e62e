// How a figure moved between two builds, and whether chance could have moved it so. The statistics
// are those of `../../diff/statistics.rs`, which explains them.

import { amount } from "./format.js";

/** @import { Comparison, Unit } from "./data.js" */
/** @import { Figure, Measure, Sums } from "./selection.js" */

/**
 * @typedef {object} Run what is selected of one recording
 * @property {number} side
 * @property {number} scale turns its weights into costs
 * @property {number} samples
 * @property {Sums} weights
 * @property {Sums} squares
 */

const TRUSTED_FREEDOM = 8;

/** @param {number[]} numbers */
export function sumOf(numbers) {
  return numbers.reduce((sum, it) => sum + it, 0);
}

/** @implements {Figure} */
export class Change {
  #comparison;
  #unit;
  /** What counts as 100%. */
  #whole;

  /**
   * @param {Comparison} comparison
   * @param {Run[]} allRuns
   * @param {Unit} unit
   * @param {{part: Measure, whole: Measure, criticals: number[]}} asked
   */
  constructor(comparison, allRuns, unit, { part, whole, criticals }) {
    const { byShares, isMemory } = comparison;
    const runs = allRuns.filter((run) => !byShares || whole(run.weights));
    const weightOf = (/** @type {Measure} */ measure) => runs.map((run) => measure(run.weights));
    const [parts, wholes] = [weightOf(part), weightOf(whole)];
    const usual = sumOf(parts) / (sumOf(wholes) || 1);
    const points = runs.map(({ side, scale, samples, squares }, i) => {
      if (byShares) scale = 1 / wholes[i];
      const [inside, all, p] = [part(squares), whole(squares), parts[i] / (wholes[i] || 1)];
      const observed = inside * (1 - p) ** 2 + Math.max(0, all - inside) * p ** 2;
      const least = Math.max(usual * (1 - usual) * all, (usual * all) / (samples || 1));
      const variance = (isMemory ? inside : Math.max(observed, least)) * scale ** 2;
      return { side, cost: parts[i] * scale, total: wholes[i] * scale, variance };
    });
    const [base, changed] = [0, 1].map((side) => {
      const own = points.filter((it) => it.side === side);
      const mean = sumOf(own.map((it) => it.cost)) / (own.length || 1);
      const total = sumOf(own.map((it) => it.total)) / (own.length || 1);
      const scatter = sumOf(own.map((it) => (it.cost - mean) ** 2));
      return { runs: own.length || 1, mean, total, scatter };
    });

    const count = base.runs + changed.runs;
    const [freedom, scatter] = [count - 2, base.scatter + changed.scatter];
    const isTrusted = freedom >= TRUSTED_FREEDOM && scatter > 0;
    const floor = isTrusted ? 0 : sumOf(points.map((it) => it.variance)) / count;
    const variance = Math.max(freedom && scatter / freedom, floor);
    this.before = base.mean;
    this.after = changed.mean;
    /** Half the width of the confidence interval of the difference. */
    this.noise = criticals[freedom] * Math.sqrt((variance * count) / base.runs / changed.runs);
    this.#whole = isMemory ? Math.max(base.total, changed.total) : base.total;
    this.#comparison = comparison;
    this.#unit = unit;
  }

  get isZero() {
    return !this.before && !this.after;
  }

  get trend() {
    if (Math.abs(this.after - this.before) <= this.noise) return "";
    return this.after > this.before ? "grown" : "shrunk";
  }

  get fraction() {
    return Math.abs(this.after - this.before) / (this.#whole || this.after || 1);
  }

  /** Real changes come before those within noise. */
  get rank() {
    return this.trend ? 1 + this.fraction : this.fraction / (1 + this.fraction);
  }

  get #sign() {
    return this.after < this.before ? "-" : "+";
  }

  get amount() {
    if (this.#comparison.byShares) return "";
    return this.#sign + this.#cost(Math.abs(this.after - this.before));
  }

  get percent() {
    const change = this.#whole ? `${this.#sign}${(100 * this.fraction).toFixed(2)}%` : "new";
    return this.trend || this.isZero ? change : `${change} ~`;
  }

  get title() {
    const noise = this.#whole ? ` ± ${((100 * this.noise) / this.#whole).toFixed(2)}%` : "";
    const change = this.percent.replace(" ~", "") + noise + (this.trend ? "" : ", within noise");
    return `${this.#cost(this.before)} to ${this.#cost(this.after)} (${change})`;
  }

  get text() {
    return this.title;
  }

  /** @param {number} cost */
  #cost(cost) {
    const { byShares, isPerSecond } = this.#comparison;
    if (byShares) return `${(100 * cost).toFixed(2)}%`;
    return amount(cost, this.#unit) + (isPerSecond ? "/s" : "");
  }
}
