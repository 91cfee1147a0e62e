// A lane for each thread, on which threads, sections and a range of time are selected.

import { Bins } from "./bins.js";
import { arrowsMoveFocus, button, changeDetector, h, onKeys } from "./dom.js";
import { SECOND, amount, clamp, memberId, recordingName } from "./format.js";
import { RangeControls } from "./range.js";
import { SectionRows } from "./sections.js";
import { Weights, isMixed } from "./selection.js";

/** @import { Section } from "./data.js" */
/** @import { Measure } from "./selection.js" */
/** @import { Store } from "./store.js" */
/** @typedef {{thread?: number, label: HTMLButtonElement, figure: HTMLElement, canvas: HTMLCanvasElement}} Lane */

export class Timeline {
  #store;
  #controls;
  /** The first is that of all threads. @type {Lane[]} */
  #lanes = [];
  /** By the profile's lane of sections. @type {SectionRows[]} */
  #sections;
  /** What to draw on each canvas, once it is scrolled to. @type {Map<Element, () => void>} */
  #undrawn = new Map();
  #observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting) this.#draw(target);
  });
  #lanesChanged = changeDetector();
  #pictureChanged = changeDetector();
  #sectionChanged = changeDetector();

  #axis = h("div", { className: "axis", ariaHidden: "true" });
  #stretches = h("div", { className: "stretches", role: "group", ariaLabel: "Recordings" });
  #rows = arrowsMoveFocus(h("div", { className: "lanes", role: "group", ariaLabel: "Threads" }));
  #marker = h("div", { className: "marker" });

  /** @param {Store} store */
  constructor(store) {
    const { recordings, comparison, sectionLanes, sections } = store.profile;
    this.#store = store;
    this.#controls = new RangeControls(store);
    /** @type {Section[][]} */
    const byLane = sectionLanes.map(() => []);
    for (const section of sections) byLane[section.lane].push(section);
    this.#sections = byLane.map((own, lane) => new SectionRows(store, lane, own));
    if (recordings.length > 1 && !comparison) {
      const stretches = recordings.map(({ name, start, end }, index) =>
        button(recordingName(store.profile, index), () => this.#select(start, end), {
          title: name,
        }),
      );
      this.#stretches.append(...stretches);
    }
    this.element = h(
      "section",
      {
        className: `timeline ${comparison ? "compared" : sections.length ? "tall" : ""}`,
        ariaLabel: "Timeline",
      },
      h("div", { className: "ruler" }, this.#controls.element, this.#axis, this.#stretches),
      this.#controls.fault,
      h("div", { className: "area" }, this.#rows, h("div", { className: "overlay" }, this.#marker)),
    );
    this.#rows.onpointerdown = this.#axis.onpointerdown = (event) => this.#drag(event);
    onKeys(this.element, {
      ArrowLeft: (event) => this.#nudge(-1, event.shiftKey),
      ArrowRight: (event) => this.#nudge(1, event.shiftKey),
      Escape: () => this.#controls.clear(),
      m: () => this.#controls.magnify(),
    });
  }

  focus() {
    this.#lanes[0].label.focus();
  }

  /** The stretch of time that is on the screen. */
  get #shown() {
    return this.#store.state.magnified ?? this.#store.profile.whole;
  }

  render() {
    const { state, isDark, profile } = this.#store;
    const { event, time, isFolded, threads, range, section } = state;
    if (this.#lanesChanged(event, time)) this.#buildLanes();
    const width = this.#lanes[0].canvas.clientWidth;
    this.element.style.setProperty("--lane-width", `${width}px`);
    const isNewPicture = this.#pictureChanged(this.#lanes, isFolded, this.#shown, width, isDark);
    if (isNewPicture) {
      this.#drawAxis(width);
      const bins = new Bins(profile, state, this.#shown, width);
      for (const { thread, canvas } of this.#lanes)
        this.#drawLater(canvas, () => bins.draw(canvas, thread));
      // The observer would get to these a frame late.
      this.#lanes.slice(0, 10).forEach(({ canvas }) => this.#draw(canvas));
    }
    const isNewSection = this.#sectionChanged(section);
    if (isNewSection || isNewPicture) {
      for (const rows of this.#sections) this.#drawLater(rows.canvas, () => rows.draw(this.#shown));
    }
    if (isNewSection && section !== null) {
      this.#sections[profile.sections[section].lane].element.scrollIntoView({ block: "nearest" });
    }

    this.#showFigures();
    this.#rows.classList.toggle("filtered", threads.size > 0);
    this.#controls.render();
    this.#marker.hidden = !range;
    if (range) this.#place(this.#marker, range.start, range.end);
  }

  /** Whether waits are shown too, which make every thread as long as the next. */
  get #showsRunningTime() {
    const { profile, state } = this.#store;
    return state.time === "all" && isMixed(profile, state.event) && !profile.comparison;
  }

  #showFigures() {
    const { weights, state, profile } = this.#store;
    /** @type {Measure} */
    const ofAll = ({ ofThread }) => ofThread.reduce((sum, it) => sum + it, 0);
    const { sums, waiting, unit } = weights;
    const showsRunningTime = this.#showsRunningTime;
    const total = ofAll(sums);
    for (const { thread, label, figure } of this.#lanes) {
      const isAll = thread === undefined;
      label.ariaPressed = String(isAll ? !state.threads.size : state.threads.has(thread));
      /** @type {Measure} */
      const own = isAll ? ofAll : (it) => it.ofThread[thread];
      if (showsRunningTime && waiting) {
        figure.replaceChildren(amount(own(sums) - own(waiting), unit), h("small", {}, " running"));
      } else if (profile.comparison) {
        const change = weights.figure(own, ofAll, isAll ? "total" : "row");
        Object.assign(figure, { textContent: change.percent, title: change.title });
        figure.className = `number ${change.trend}`;
      } else {
        figure.textContent = isAll ? amount(total, unit) : weights.figure(own, () => total).percent;
      }
    }
  }

  #buildLanes() {
    const { profile, state, weights } = this.#store;
    const { tracks, sectionLanes, threads } = profile;
    const isWhole = !state.range && !state.threads.size;
    const { sums, waiting } = isWhole
      ? weights
      : new Weights(profile, { ...state, threads: new Set(), range: null });
    const idle = this.#showsRunningTime ? waiting : null;
    const busy = sums.ofThread.map((weight, thread) => weight - (idle?.ofThread[thread] ?? 0));
    /** @type {HTMLElement[][]} */
    const sectionsOf = threads.map(() => []);
    /** @type {HTMLElement[]} */
    const ofProcesses = [];
    sectionLanes.forEach(({ isAsync, owner }, lane) => {
      (isAsync ? ofProcesses : sectionsOf[owner]).push(this.#sections[lane].element);
    });
    const sampled = new Set(tracks.filter((it) => it.event === state.event).map((it) => it.thread));
    const present = [...threads.keys()]
      .filter((it) => sampled.has(it) || state.threads.has(it) || sectionsOf[it].length)
      .sort((a, b) => sectionsOf[b].length - sectionsOf[a].length || busy[b] - busy[a]);

    this.#lanes = [this.#lane(undefined, present.length), ...present.map((it) => this.#lane(it))];
    this.#observer.disconnect();
    this.#undrawn.clear();
    this.#rows.replaceChildren();
    for (const { thread, label, canvas } of this.#lanes) {
      const sections = thread === undefined ? ofProcesses : sectionsOf[thread];
      this.#rows.append(h("div", {}, label, canvas), ...sections);
    }
  }

  /**
   * @param {number | undefined} thread
   * @param {number} count of all threads
   * @returns {Lane}
   */
  #lane(thread, count = 0) {
    const store = this.#store;
    const { profile } = store;
    const member = thread === undefined ? null : profile.threads[thread];
    const process = member && profile.processes[member.process];
    const figure = h("span", { className: "number" });
    const id = member ? memberId(profile, member) : String(count);
    const label = h(
      "button",
      {
        onclick: (click) => store.toggleThreads(thread === undefined ? [] : [thread], click),
        title: process ? `${member.name} of ${process.name} ${memberId(profile, process)}` : "",
        tabIndex: member ? -1 : 0,
      },
      h(
        "span",
        { className: "name" },
        h("span", {}, member?.name ?? "All threads"),
        " ",
        h("small", {}, id),
      ),
      figure,
    );
    return {
      thread,
      label,
      figure,
      canvas: h("canvas", { title: "Drag to select a range" }),
    };
  }

  /**
   * @param {Element} canvas
   * @param {() => void} draw
   */
  #drawLater(canvas, draw) {
    this.#undrawn.set(canvas, draw);
    // Only a new observation is reported for what is in sight already.
    this.#observer.unobserve(canvas);
    this.#observer.observe(canvas);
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
    this.#axis.replaceChildren();
    for (
      let tick = Math.ceil(start / step);
      tick * step < end && this.#axis.children.length < 99;
      tick++
    ) {
      const time = tick * step;
      this.#place(this.#axis.appendChild(h("span", {}, `${time / SECOND} s`)), time, end);
    }
    this.#stretches.querySelectorAll("button").forEach((stretch, index) => {
      const recording = this.#store.profile.recordings[index];
      stretch.hidden = recording.end <= start || recording.start >= end;
      this.#place(stretch, recording.start, recording.end);
    });
  }

  /**
   * @param {HTMLElement} element
   * @param {number} from
   * @param {number} to
   */
  #place({ style }, from, to) {
    const { start, end } = this.#shown;
    const [left, right] = [from, to].map((it) => 100 * clamp((it - start) / (end - start), 0, 1));
    Object.assign(style, { left: `${left}%`, width: `${right - left}%` });
  }

  /**
   * @param {number} a
   * @param {number} b
   * @param {unknown} [gesture]
   */
  #select(a, b, gesture) {
    const { whole } = this.#store.profile;
    const [start, end] = [Math.min(a, b), Math.max(a, b)].map((it) =>
      clamp(Math.round(it), whole.start, whole.end),
    );
    this.#store.update({ range: start < end ? { start, end } : null }, gesture);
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
    if (!range) return this.#select(start, start + 5 * step, "nudge");
    const shift = clamp(
      direction * step,
      resizes ? -Infinity : start - range.start,
      end - range.end,
    );
    if (!resizes) return this.#select(range.start + shift, range.end + shift, "nudge");
    this.#select(range.start, Math.max(range.end + shift, range.start + step), "nudge");
  }

  /** @param {PointerEvent} press */
  #drag(press) {
    const box = this.#lanes[0].canvas.getBoundingClientRect();
    if (press.button || press.clientX < box.left || press.clientX > box.right) return;
    const { start, end } = this.#shown;
    const timeAt = (/** @type {PointerEvent} */ event) =>
      start + (end - start) * clamp((event.clientX - box.left) / box.width, 0, 1);
    const section = this.#sections.find((rows) => rows.canvas === press.target)?.at(press);
    let isDrag = false;
    const { element } = this;
    element.setPointerCapture(press.pointerId);
    element.onpointermove = (move) => {
      isDrag ||= Math.abs(move.clientX - press.clientX) > 2;
      if (isDrag) this.#select(timeAt(press), timeAt(move), press);
    };
    element.onpointerup = () => {
      if (isDrag) return;
      if (section) this.#store.selectSection(section);
      else this.#store.update({ range: null });
    };
    element.onlostpointercapture = () => (element.onpointermove = element.onpointerup = null);
  }
}
