// The frame of the page: its header, tabs, search and keys.

import { helpDialog, losses, recordingFacts } from "./about.js";
import { Breakdown } from "./breakdown.js";
import { loadProfile } from "./data.js";
import { button, choice, h, onKeys } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { amount, counted, exact, percent } from "./format.js";
import { FunctionTable } from "./functions.js";
import { memoryPlot } from "./memory.js";
import { Store } from "./store.js";
import { Timeline } from "./timeline.js";

/** @import { Profile } from "./data.js" */
/** @import { State, View } from "./store.js" */

class Page {
  #store;
  #timeline;
  #events;
  #tabs;
  /** @type {{id: State["tab"], label: string, view: View}[]} */
  #panels;
  /** @type {View | undefined} */
  #visible;
  #help = helpDialog();
  #search = h("input", {
    type: "search",
    placeholder: "Search  /",
    ariaLabel: "Search",
    spellcheck: false,
  });
  #found = h("output", { className: "found" });
  #selected = h("output", { className: "selected" });

  /** @param {Profile} profile */
  constructor(profile) {
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    const store = (this.#store = new Store(profile, prefersDark.matches, () => this.#render()));
    this.#timeline = new Timeline(store);
    this.#panels = [
      { id: "flame", label: "Flame graph", view: new FlameGraph(store) },
      { id: "functions", label: "Functions", view: new FunctionTable(store) },
      { id: "breakdown", label: "Breakdown", view: new Breakdown(store) },
      { id: "recording", label: "Recording", view: recordingFacts(profile) },
    ];
    this.#events = choice(
      "Event",
      profile.events.map((it) => it.name),
      (event) => store.update({ event }),
    );
    this.#tabs = choice(
      "Tab",
      this.#panels.map((it) => it.label),
      (index) => store.update({ tab: this.#panels[index].id }),
    );

    const main = h("main", {}, ...this.#panels.map(({ view }) => view.element));
    document.title = `${profile.title} · simpleperf`;
    document.body.replaceChildren(
      this.#header(),
      ...[memoryPlot(profile) ?? []].flat(),
      this.#timeline.element,
      h("nav", {}, this.#tabs.element, this.#selected, this.#found, this.#search),
      main,
      this.#help,
    );
    this.#bindKeys();
    this.#search.oninput = () => store.update({ query: this.#search.value, func: null });
    prefersDark.onchange = () => store.update({ isDark: prefersDark.matches });
    this.#render();
    new ResizeObserver(() => requestAnimationFrame(() => this.#render())).observe(main);
  }

  #header() {
    const store = this.#store;
    const { title, recordings, duration } = store.profile;
    const facts = Object.fromEntries(recordings[0].facts);
    const summary = [
      recordings.length > 1 && counted(recordings.length, "recording"),
      facts.Device,
      facts.Android && `Android ${facts.Android}`,
      facts.Architecture,
      amount(duration, "nanoseconds"),
    ];
    const { lost, text } = losses(recordings);
    return h(
      "header",
      {},
      h("h1", { title }, title),
      h("p", {}, summary.filter(Boolean).join(" · ")),
      lost > 0 &&
        h(
          "strong",
          { className: "warning", title: "Busy stretches may be under-represented" },
          `Lost samples: ${text}`,
        ),
      ...recordings
        .flatMap(({ heap }) => heap?.warnings ?? [])
        .map((warning) => h("strong", { className: "warning" }, `Warning: ${warning}`)),
      this.#events.element,
      button("Theme", () => store.update({ isDark: !store.state.isDark }), {
        title: "Light or dark",
      }),
      button("Keys", () => this.#help.showModal()),
    );
  }

  #bindKeys() {
    const store = this.#store;
    const { state, profile } = store;
    const open = (/** @type {Partial<State>} */ change) => {
      store.update(change);
      this.#visible?.focus();
    };
    onKeys(document, {
      ...Object.fromEntries(
        this.#panels.map(({ id }, index) => [index + 1, () => open({ tab: id })]),
      ),
      "/": () => this.#search.select(),
      "?": () => this.#help.showModal(),
      b: () => open({ tab: "flame", isBottomUp: !state.isBottomUp }),
      e: () => store.update({ event: (state.event + 1) % profile.events.length }),
      t: () => this.#timeline.focus(),
    });
    onKeys(this.#search, {
      Enter: () => open({}),
      Escape: () => open({ query: (this.#search.value = "") }),
    });
  }

  #render() {
    const { state, weights, matches } = this.#store;
    document.documentElement.dataset.theme = state.isDark ? "dark" : "light";
    this.#events.show(state.event);
    this.#tabs.show(this.#panels.findIndex(({ id }) => id === state.tab));
    this.#selected.textContent = `${counted(weights.samples, "sample")} · ${amount(weights.total, weights.unit)}`;
    if (weights.waiting)
      this.#selected.append(`, of which ${amount(weights.waiting, weights.unit)} off the CPU`);
    this.#selected.title = exact(weights.total);
    const count =
      matches?.reduce((sum, isMatch, func) => sum + (weights.functionTotal[func] && isMatch), 0) ??
      0;
    this.#found.textContent =
      matches &&
      `${counted(count, "function")} in ${percent(weights.ofAny(matches), weights.total)}`;
    this.#timeline.render();

    // The focus must not be left behind in a view that goes out of sight.
    const hadFocus = this.#visible?.element.contains(document.activeElement);
    const before = this.#visible;
    for (const { id, view } of this.#panels) {
      view.element.hidden = id !== state.tab;
      if (id === state.tab) this.#visible = view;
    }
    this.#visible?.render();
    if (hadFocus && this.#visible !== before) this.#visible?.focus();
  }
}

try {
  new Page(await loadProfile());
  requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
} catch (error) {
  document.body.replaceChildren(
    h("p", { className: "empty" }, `This report cannot be shown: ${error}`),
  );
  throw error;
}
