// The frame of the page: its header, tabs, search and keys.

import { helpDialog, recordingFacts } from "./about.js";
import { Banner, TIMES } from "./banner.js";
import { Breakdown } from "./breakdown.js";
import { loadProfile } from "./data.js";
import { button, choice, h, onKeys } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { counted } from "./format.js";
import { FunctionTable } from "./functions.js";
import { memoryPlot } from "./memory.js";
import { selectSlowest } from "./sections.js";
import { Store } from "./store.js";
import { Timeline } from "./timeline.js";

/** @import { Profile } from "./data.js" */
/** @import { State, View } from "./store.js" */

class Page {
  #store;
  #banner;
  #memory;
  #timeline;
  #flame;
  #events;
  #tabs;
  /** @type {{id: State["tab"], label: string, view: View}[]} */
  #panels;
  #help = helpDialog();
  #search = h("input", {
    type: "search",
    placeholder: "Search  /",
    ariaLabel: "Search",
    spellcheck: false,
  });
  #found = h("output", { className: "found" });

  /** @param {Profile} profile */
  constructor(profile) {
    const store = (this.#store = new Store(profile, () => this.#render()));
    const banner = (this.#banner = new Banner(store));
    this.#memory = memoryPlot(profile);
    this.#timeline = new Timeline(store);
    this.#flame = new FlameGraph(store);
    this.#panels = [
      { id: "flame", label: "Flame graph", view: this.#flame },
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
      h(
        "header",
        {},
        h("h1", { title: profile.title }, profile.title),
        banner.summary,
        this.#events.element,
        button("Theme", () => store.setTheme(!store.isDark), { title: "Light or dark" }),
        button("Keys", () => this.#help.showModal()),
      ),
      this.#memory.element,
      this.#timeline.element,
      banner.notes,
      h("nav", {}, this.#tabs.element, banner.selection, this.#found, this.#search),
      banner.empty,
      main,
      this.#help,
    );
    this.#bindKeys();
    this.#search.oninput = () => store.update({ query: this.#search.value }, "search");
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    prefersDark.onchange = () => store.setTheme(prefersDark.matches);
    store.setTheme(prefersDark.matches);
    new ResizeObserver(() => requestAnimationFrame(() => this.#render())).observe(main);
  }

  get #visible() {
    return (this.#panels.find(({ id }) => id === this.#store.state.tab) ?? this.#panels[0]).view;
  }

  #bindKeys() {
    const store = this.#store;
    const { state, profile } = store;
    const open = (/** @type {Partial<State>} */ change) => {
      store.update(change);
      this.#visible.focus();
    };
    const moveToMatch = (/** @type {1 | -1} */ step) => {
      open({ tab: "flame" });
      this.#flame.moveToMatch(step);
    };
    onKeys(document, {
      ...Object.fromEntries(
        this.#panels.map(({ id }, index) => [index + 1, () => open({ tab: id })]),
      ),
      "/": () => {
        this.#search.focus();
        this.#search.select();
      },
      "?": () => this.#help.showModal(),
      b: () => open({ tab: "flame", isBottomUp: !state.isBottomUp }),
      e: () => store.update({ event: (state.event + 1) % profile.events.length }),
      f: () => profile.folding && store.update({ isFolded: !state.isFolded }),
      n: () => moveToMatch(1),
      N: () => moveToMatch(-1),
      s: () => selectSlowest(store, profile.sections),
      t: () => this.#timeline.focus(),
      w: () => store.update({ time: TIMES[(TIMES.indexOf(state.time) + 1) % TIMES.length] }),
    });
    onKeys(this.#search, {
      Enter: () => (state.tab === "flame" ? moveToMatch(1) : open({})),
      Escape: () => open({ query: "" }),
    });
  }

  #render() {
    const { state, isDark, profile } = this.#store;
    const focused = document.activeElement;
    const wasInTimeline = this.#timeline.element.contains(focused);
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    this.#events.show(state.event);
    this.#tabs.show(this.#panels.findIndex(({ id }) => id === state.tab));
    this.#showSearch();
    this.#banner.render();
    this.#memory.render(state.magnified ?? profile.whole);
    this.#timeline.render();
    for (const { id, view } of this.#panels) view.element.hidden = id !== state.tab;
    this.#visible.render();

    // The focus must not be left behind on something that has gone out of sight.
    const isGone = focused && (!focused.isConnected || focused.closest("[hidden]"));
    if (isGone && [focused, document.body].includes(document.activeElement ?? focused)) {
      (wasInTimeline ? this.#timeline : this.#visible).focus();
    }
  }

  #showSearch() {
    const { state, weights, matches, matched, searchFault, profile } = this.#store;
    if (this.#search.value !== state.query) this.#search.value = state.query;
    this.#search.ariaInvalid = String(!!searchFault);
    this.#found.classList.toggle("warning", !!searchFault);
    this.#found.textContent = searchFault ?? "";
    if (!matches) return;
    const count = matches.reduce(
      (sum, it, func) => sum + (weights.sums.functionTotal[func] && it),
      0,
    );
    const { text, percent } = weights.figure(matched);
    this.#found.append(
      counted(count, "function"),
      profile.comparison ? `: ${text}` : ` in ${percent}`,
    );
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
