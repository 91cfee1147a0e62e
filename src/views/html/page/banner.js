// Saying what is shown: whose samples they are, and what was folded, filtered, selected or lost.

import { losses } from "./about.js";
import { sumOf } from "./change.js";
import { button, changeDetector, choice, h } from "./dom.js";
import { amount, counted, inSeconds, recordingName } from "./format.js";
import { describeSection } from "./sections.js";
import { ALL_SAMPLES, isMixed } from "./selection.js";

/** @import { Recording } from "./data.js" */
/** @import { State, Store } from "./store.js" */

export const TIMES = /** @type {const} */ (["all", "running", "waiting"]);

/** More threads than this are counted, and not named. */
const MOST_NAMED = 3;

export class Banner {
  #store;
  #recordingsChanged = changeDetector();
  #selectionChanged = changeDetector();
  #folding = h("input", { type: "checkbox" });
  #times = choice("Time", ["All time", "On the CPU", "Off the CPU"], (index) =>
    this.#store.update({ time: TIMES[index] }),
  );
  #remarks = h("div", { className: "remarks" });
  #chips = h("div", { className: "chips", role: "group", ariaLabel: "Selection" });
  #total = h("output", { className: "selected" });
  /** The devices and the duration. */
  summary = h("p");
  /** What is selected, and what that comes to. */
  selection = h("div", { className: "selection" }, this.#total, this.#chips);
  /** Stands in for the views when there is nothing to show. */
  empty = h("p", { className: "empty" });

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
    const { folding } = store.profile;
    this.#folding.onchange = () => store.update({ isFolded: this.#folding.checked });
    const title = "Without this, every frame is as it was sampled, and as `report` shows it";
    /** The switches, notes and warnings. */
    this.notes = h(
      "section",
      { className: "notes", ariaLabel: "Notes" },
      this.#times.element,
      folding && h("label", { title }, this.#folding, folding),
      this.#remarks,
    );
  }

  render() {
    const { profile, state, weights } = this.#store;
    this.#folding.checked = state.isFolded;
    this.#times.show(TIMES.indexOf(state.time));
    this.#times.element.hidden = !isMixed(profile, state.event);
    if (!this.#selectionChanged(weights, state.section)) return;
    this.#showSelection();
    // One without any samples may have lost them all, and must still say so.
    const hasTracks = new Set(profile.tracks.map((track) => track.recording));
    const all = [...profile.recordings.keys()];
    const sampled = all.filter((it) => weights.samples[it] || !hasTracks.has(it));
    const shown = sampled.length && !profile.comparison ? sampled : all;
    if (this.#recordingsChanged(String(shown))) this.#showRecordings(shown);
    const hasSwitch = profile.folding || !this.#times.element.hidden;
    this.notes.hidden = !hasSwitch && !this.#remarks.hasChildNodes();
  }

  #showSelection() {
    const store = this.#store;
    const { profile, state, weights } = store;
    const samples = sumOf(weights.samples);
    const total = weights.figure(ALL_SAMPLES, ALL_SAMPLES, "total");
    const parts = [counted(samples, "sample")];
    if (!profile.comparison?.byShares) parts.push(profile.comparison ? total.text : total.amount);
    this.#total.textContent = parts.join(" · ");
    if (weights.waiting?.total) {
      this.#total.append(`, of which ${amount(weights.waiting.total, weights.unit)} off the CPU`);
    }
    this.#total.title = total.title;

    /** @type {[label: string, undo: Partial<State>][]} */
    const chips = [];
    const noThreads = { threads: new Set() };
    const noRange = { range: null, magnified: null };
    const names = [...state.threads].map((it) => profile.threads[it].name);
    const threads = names.length > MOST_NAMED ? counted(names.length, "thread") : names.join(", ");
    if (state.section !== null) {
      chips.push([describeSection(profile.sections[state.section]), { ...noThreads, range: null }]);
    } else {
      if (names.length) chips.push([threads, noThreads]);
      if (state.range) chips.push([`${inSeconds(state.range).join(" to ")} s`, noRange]);
    }
    this.#chips.replaceChildren(
      ...chips.map(([label, undo]) =>
        button(label, () => store.update(undo), { className: "chip", title: "Unselect" }),
      ),
    );

    const isNarrowed = chips.length > 0 || state.time !== "all";
    this.empty.hidden = samples > 0;
    this.empty.replaceChildren(`There are no samples of ${profile.events[state.event].name}`);
    if (!isNarrowed) return this.empty.append(".");
    const where = chips.length ? chips.map(([label]) => label).join(", ") : "this selection";
    this.empty.append(
      ` in ${where}. `,
      button("Select everything", () => store.clearSelection()),
    );
  }

  /** @param {number[]} shown the recordings that have selected samples */
  #showRecordings(shown) {
    const { profile } = this.#store;
    const recordings = shown.map((it) => profile.recordings[it]);
    const isSeveral = profile.recordings.length > 1;
    const fact = (/** @type {string} */ label) => {
      const values = recordings.flatMap(
        ({ facts }) => facts.find((it) => it[0] === label)?.[1] ?? [],
      );
      return [...new Set(values)].join(", ");
    };
    const isTimed = recordings.every((it) => it.duration !== null);
    const time = sumOf(recordings.map((it) => it.duration ?? it.end - it.start));
    const summary = [
      isSeveral &&
        (shown.length > 1 ? counted(shown.length, "recording") : recordingName(profile, shown[0])),
      fact("Device"),
      fact("Android") && `Android ${fact("Android")}`,
      fact("Architecture"),
      !profile.comparison &&
        `${isTimed ? "Duration" : "Samples span"} ${amount(time, "nanoseconds")}`,
    ];
    this.summary.textContent = this.summary.title = summary.filter(Boolean).join(" · ");

    // What holds for all of them is said once, and the rest with whose it is.
    const sentences = (/** @type {(recording: Recording) => string[]} */ of) => {
      const isCommon = (/** @type {string} */ text) =>
        profile.recordings.every((it) => of(it).includes(text));
      const named = shown.flatMap((it) =>
        of(profile.recordings[it]).map((text) =>
          isCommon(text) ? text : `${recordingName(profile, it)}: ${text}`,
        ),
      );
      return [...new Set(named)];
    };
    const warnings = sentences((it) => [
      ...(it.lost ? [`Lost samples: ${losses(it)}`] : []),
      ...it.warnings.map((warning) => `Warning: ${warning}`),
    ]);
    this.#remarks.replaceChildren(
      ...warnings.map((text) => h("strong", { className: "warning" }, text)),
      ...[...profile.notes, ...sentences((it) => it.notes)].map((text) => h("span", {}, text)),
    );
  }
}
