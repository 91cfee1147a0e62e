// The views of the HTML report, and their figures.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { IS_FIREFOX, simpleperf } from "./browser.js";
import { Recording } from "./recording.js";
import { ROW_HEIGHT, app, boxAt, colourAt, ofStacks, open, spot } from "./report.js";

test("the facts and the lost samples are shown, whatever is filtered out", async (t) => {
  const recording = app();
  recording.lose(3750);
  const { page, text, keys } = await open(t, recording, ["--tid", "21"]);
  assert.equal(await page.title(), "org.example · simpleperf");
  assert.equal(await text(".warning"), "Lost samples: 3,750 (75.00%)");
  assert.equal(await text(".selected"), "250 samples · 250 ms");
  assert.equal(await text(".remarks span"), "Filtered by --include-tid 21");
  await keys("4");
  assert.match(await page.innerText(".facts"), /Samples\s+1,250[^]*Device\s+Acme Phone 1 \(p1\)/);
});

test("a click zooms the flame graph, and it can be undone", async (t) => {
  const { page, current, click } = await open(t, app());
  assert.deepEqual(
    [await boxAt(page, 2, 0.1), await boxAt(page, 2, 0.7), await boxAt(page, 2, 0.9)],
    ["parse", "draw", "decode"],
  );
  await page.click(".viewport canvas", { position: await spot(page, 2, 0.7) });
  assert.deepEqual(await current(), ["draw", "libapp.so", "32.00% total · 0.00% self · 400 ms"]);
  assert.deepEqual([await boxAt(page, 2, 0.1), await boxAt(page, 3, 0.95)], ["draw", "memcpy"]);
  await click("Reset zoom");
  assert.equal(await boxAt(page, 2, 0.1), "parse");
});

test("bottom up, the graph begins with the sampled functions", async (t) => {
  const { page, click } = await open(t, app());
  await click("Bottom up");
  const column = (share) =>
    [1, 2, 3].reduce(async (names, row) => [...(await names), await boxAt(page, row, share)], []);
  assert.deepEqual(await column(0.1), ["memcpy", "draw", "main"]);
  assert.deepEqual(await column(0.5), ["memcpy", "parse", "parse"]);
  assert.deepEqual(await column(0.9), ["decode", "run", null]);
});

test("a search marks boxes, counts each sample once, and narrows the table", async (t) => {
  const { page, text, keys, listed, current } = await open(t, app());
  const MATCH = [0xf5, 0x90, 0xdc, 0xff];
  await page.fill("[type=search]", "PARSE");
  assert.equal(await text(".found"), "1 function in 48.00%");
  assert.deepEqual(await colourAt(page, 2, 0.1), MATCH);
  assert.notDeepEqual(await colourAt(page, 2, 0.7), MATCH);
  await page.fill("[type=search]", "/^(draw|memcpy)$/");
  assert.equal(await text(".found"), "2 functions in 56.00%");
  await keys("Enter");
  assert.equal((await current())[0], "draw");
  await keys("2");
  assert.deepEqual(await listed(), ["memcpy", "draw"]);
  await page.fill("[type=search]", "(");
  assert.deepEqual([await text(".found"), await listed()], ["0 functions in 0.00%", []]);
});

test("a range that is dragged or typed selects its samples", async (t) => {
  const { page, text, click, drag, range } = await open(t, app());
  await drag(0.9, 0.7);
  assert.match(await text(".selected"), /^(19[89]|20[012]) samples/);
  assert.deepEqual([await boxAt(page, 2, 0.05), await boxAt(page, 2, 0.95)], ["draw", "draw"]);

  await range("0.2", "0.3");
  assert.equal(await text(".selected"), "150 samples · 150 ms");
  await click("Magnify");
  assert.equal(await text(".axis span"), "0.2 s");
  await click("worker");
  assert.equal(await text(".selected"), "50 samples · 50.0 ms");
  await click("Clear");
  assert.equal(await text(".selected"), "1,250 samples · 1.25 s");
});

test("the table has the shares that `report` prints, and sorts", async (t) => {
  const { folder, cells, click, listed } = await open(t, app());
  await click("Functions");
  const share = (cell) => cell.split(" ").at(-1) || "0.00%";
  const ours = (await cells(".scroller tbody tr")).map(
    ([total, self, name]) => `${share(total)} ${share(self)} ${name}`,
  );
  const report = simpleperf(folder, "report", "-i", "0.data", "--children", "--sort", "symbol");
  const theirs = report.match(/^[\d.]+%.*/gm).map((row) => row.split(/ +/).join(" "));
  assert.equal(ours.length, 6);
  assert.deepEqual(ours.sort(), theirs.sort());

  assert.deepEqual(await listed(), ["memcpy", "parse", "decode", "main", "draw", "run"]);
  await click(/^Function$/);
  assert.deepEqual(await listed(), ["decode", "draw", "main", "memcpy", "parse", "run"]);
  await click(/^Total/);
  await click(/^Total/);
  assert.equal((await listed()).at(-1), "main");
});

test("a function's callers and callees count a recursion once", async (t) => {
  const { page, keys, bars, click, current } = await open(t, app());
  await keys("2");
  assert.deepEqual(await bars("Callers"), ["draw libapp.so 57.14%", "parse libapp.so 42.86%"]);
  await click(/^parse/);
  assert.deepEqual(await bars("Callers"), ["main libapp.so 100.00%", "parse libapp.so 50.00%"]);
  assert.deepEqual((await bars("Callees")).sort(), [
    "memcpy libc.so 50.00%",
    "parse libapp.so 50.00%",
  ]);
  await click("Graph of callees");
  assert.deepEqual(await current(), ["parse", "libapp.so", "48.00% total · 24.00% self · 600 ms"]);
  assert.equal(await boxAt(page, 2, 0.25), "memcpy");
});

test("the breakdown narrows from process to function", async (t) => {
  const { page, keys, bars } = await open(t, app());
  await keys("3");
  assert.deepEqual(await bars("Processes"), ["ui 10 80.00%", "service 20 20.00%"]);
  await page.click("[aria-label=Processes] button");
  assert.deepEqual(await bars("Threads"), ["ui 10 100.00%"]);
  assert.deepEqual(await bars("Libraries"), [
    "libc.so /system/lib64/ 70.00%",
    "libapp.so /data/app/ 30.00%",
  ]);
  await page.click("[aria-label=Libraries] button:last-child");
  assert.deepEqual(await bars("Functions"), ["parse libapp.so 30.00%"]);
});

test("the keyboard is enough", async (t) => {
  const { page, keys, current, text } = await open(t, app());
  await keys("1 ArrowDown ArrowDown ArrowRight Enter ArrowDown");
  assert.deepEqual(await current(), ["memcpy", "libc.so", "32.00% total · 32.00% self · 400 ms"]);
  await keys("Escape ArrowDown ArrowRight d");
  assert.equal(await text(".details h2"), "run");
  await keys("ArrowUp");
  assert.equal(await text(".details h2"), "draw");
  await keys("t ArrowDown ArrowDown Enter");
  assert.equal(await text(".selected"), "250 samples · 250 ms");
  await keys("ArrowRight Shift+ArrowRight");
  assert.equal(await text(".selected"), "120 samples · 120 ms");
  await keys("Escape / r u n");
  assert.equal(await text(".found"), "1 function in 20.00%");
  await keys("Escape ?");
  assert.ok(await page.isVisible("dialog"));
  await keys("Escape");
  assert.ok(await page.isHidden("dialog"));
});

test("names stay text, whatever they hold", async (t) => {
  const name = "</script><img src=x onerror=alert(1)>";
  const odd = "<!--<script>\"'\\\u2028&lt;${1}";
  const recording = new Recording({
    events: [name],
    meta: { app_package_name: name, kernel_version: odd },
  });
  const stack = [recording.function(odd, `/${odd}`), recording.function(name, name)];
  recording.sample(recording.thread(1, 1, name), 1, 1, stack);
  const { page, keys, listed, text, bars } = await open(t, recording);
  assert.equal(await boxAt(page, 2, 0.5), name);
  await keys("2");
  // What looks like template arguments is left out of a short name.
  assert.deepEqual(await listed(), ["</script>", odd.replace("<script>", "")]);
  await page.fill("[type=search]", name);
  assert.equal(await text(".details .signature"), name);
  await keys("Escape 3");
  assert.deepEqual(await bars("Threads"), [`${name} 1 100.00%`]);
  await keys("4");
  assert.ok((await text(".facts")).includes(odd));
  assert.equal(await text("h1"), name);
  assert.equal(await page.locator("img").count(), 0);
});

test("each event has its own weights and unit", async (t) => {
  const recording = new Recording({ events: ["held-bytes", "unused", "held-blocks"] });
  const thread = recording.thread(1, 1, "app");
  recording.sample(thread, 0, 5 * 2 ** 30 + 1, ["load"], 0);
  recording.sample(thread, 0, 1500, ["main"], 2);
  const { page, text, keys, listed } = await open(t, recording);
  assert.equal(await text(".selected"), "1 sample · 5.00 GiB");
  assert.equal(await page.getAttribute(".selected", "title"), "5,368,709,121");
  await keys("2 e");
  assert.deepEqual(
    [await text(".selected"), await listed()],
    ["1 sample · 1.50 k events", ["main"]],
  );
});

test("several recordings lie end to end, and their threads can be joined by name", async (t) => {
  const runs = [app(), app({ pid: 50, start: 9e14 })];
  const apart = await open(t, runs);
  assert.match(await apart.text("header p"), /^2 recordings .* 2\.00 s$/);
  assert.equal(await apart.page.locator(".lanes button").count(), 1 + 4);
  const joined = await open(t, runs, ["--aggregate-by-thread-name"]);
  assert.deepEqual((await joined.cells(".lanes button")).slice(1), [
    ["ui ×2", "80.00%"],
    ["worker ×2", "20.00%"],
  ]);
});

test("small functions and chains can be left out", async (t) => {
  const args = ["--min_func_percent", "30", "--min_callchain_percent", "30"];
  const { page, keys, listed, text } = await open(t, app(), args);
  assert.deepEqual([await boxAt(page, 2, 0.7), await boxAt(page, 1, 0.9)], ["draw", null]);
  await keys("2");
  assert.deepEqual(await listed(), ["memcpy", "parse", "main", "draw"]);
  assert.equal(await text(".table .status"), "4 functions, and 2 below 30.00%");
});

test("a report without samples says so in every view", async (t) => {
  const { page, keys, text } = await open(t, app(), ["--pid", "99"]);
  assert.equal(await page.innerText("body > .empty"), "There are no samples of cpu-clock.");
  await keys("1 ArrowDown Enter n b 2 ArrowDown 3 4 t ArrowRight");
  assert.equal(await text(".selected"), "0 samples · 0 ns");
});

test("a stack thousands deep can be followed to its end", async (t) => {
  const recording = new Recording();
  recording.sample(recording.thread(1, 1, "app"), 0, 1, [...Array(5000).fill("again"), "leaf"]);
  const { page, keys } = await open(t, recording);
  await page.fill("[type=search]", "leaf");
  await keys("Enter");
  assert.ok((await page.$eval(".viewport", (it) => it.scrollTop)) > 4900 * ROW_HEIGHT);
});

for (const colorScheme of ["light", "dark"]) {
  test(`text has the contrast that WCAG AA asks for, in the ${colorScheme} theme`, async (t) => {
    const { page, click } = await open(t, app(), [], { colorScheme });
    // Firefox cannot be told what its user prefers.
    if (IS_FIREFOX && colorScheme === "dark") await click("Theme");
    const luminance = async (name) => {
      const colour = await page.evaluate((name) => {
        document.body.style.outlineColor = `var(--${name})`;
        return getComputedStyle(document.body).outlineColor;
      }, name);
      const linear = (it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
      const [r, g, b] = colour.match(/\d+/g).map((it) => linear(it / 255));
      return 0.2126 * r + 0.7152 * g + 0.0722 * b;
    };
    const plain = ["page", "panel", "picked"];
    const boxes = [
      "app",
      "java",
      "system",
      "kernel",
      "unknown",
      "match",
      "waiting",
      "section",
      "grown",
      "shrunk",
    ];
    const grounds = {
      ink: [...plain, ...boxes],
      faint: plain,
      accent: plain,
      warning: plain,
      "grown-ink": plain,
      "shrunk-ink": plain,
    };
    for (const [ink, ground] of Object.entries(grounds).flatMap(([ink, all]) =>
      all.map((it) => [ink, it]),
    )) {
      const pair = [(await luminance(ink)) + 0.05, (await luminance(ground)) + 0.05];
      assert.ok(Math.max(...pair) / Math.min(...pair) >= 4.5, `${ink} on ${ground}`);
    }
    assert.equal((await luminance("page")) < 0.5, colorScheme === "dark");
    const before = await colourAt(page, 1, 0.5);
    await click("Theme");
    assert.notDeepEqual(await colourAt(page, 1, 0.5), before);
  });
}

test("a million samples, no two alike, make a page of under 10 MB", async (t) => {
  let seed = 1;
  const random = (limit) => (seed = (seed * 48271) % 0x7fffffff) % limit;
  const recording = new Recording({ events: ["cycles"] });
  const threads = Array.from({ length: 40 }, (_, i) => recording.thread(1, 1 + i, `thread ${i}`));
  const functions = Array.from({ length: 10_000 }, (_, i) =>
    recording.function(`app::Module${i % 90}::method${i}(int)`),
  );
  const stacks = [[functions[0]]];
  while (stacks.length < 60_000)
    stacks.push([...stacks[random(stacks.length)], functions[random(10_000)]]);
  let total = 0;
  for (let i = 0, time = 0; i < 1e6; i++) {
    const weight = 100_000 + random(500_000);
    recording.sample(
      threads[random(1 + random(40))],
      (time += random(120_000)),
      weight,
      stacks[random(1 + random(60_000))],
    );
    total += weight;
  }
  const { page, folder, text, drawnAfter } = await open(t, recording);
  const { size } = statSync(join(folder, "report.html"));
  t.diagnostic(`${size} bytes, drawn after ${Math.round(drawnAfter)} ms`);
  assert.ok(size < 10e6);
  assert.match(await text(".selected"), /^1,000,000 samples/);
  assert.equal(await page.getAttribute(".selected", "title"), total.toLocaleString("en-US"));
});

test("what a recursion calls at its bottom is among its callees", async (t) => {
  const stacks = [
    [997, "main", "walk", "walk", "walk", "leaf_work"],
    [3, "main", "walk"],
  ];
  const { keys, bars, search } = await open(t, ofStacks(stacks));
  await keys("2");
  await search("walk");
  assert.deepEqual((await bars("Callees")).sort(), [
    "leaf_work libapp.so 99.70%",
    "walk libapp.so 99.70%",
  ]);
  assert.deepEqual(await bars("Callers"), ["main libapp.so 100.00%", "walk libapp.so 99.70%"]);
});

const LONG_NAMES = [
  [5, "gfx::draw(Mesh const&)"],
  [4, "gfx::draw(Sprite const&)"],
  [3, "decltype(auto) std::invoke<gfx::Task>(gfx::Task&&)"],
  [2, "non-virtual thunk to gfx::View::paint(int)"],
  [1, "gfx::View::paint(int)"],
  [1, "void gfx::Pool<int, 3>::grow(unsigned long)"],
];

test("short names tell functions apart, and the whole name can be copied", async (t) => {
  const { page, keys, listed, click } = await open(t, ofStacks(LONG_NAMES));
  await keys("2");
  assert.deepEqual(await listed(), [
    "gfx::draw(Mesh const&)",
    "gfx::draw(Sprite const&)",
    "std::invoke",
    "thunk to gfx::View::paint",
    "gfx::View::paint",
    "gfx::Pool::grow",
  ]);
  await keys("ArrowDown ArrowDown");
  await click("Copy name");
  await page.getByText("Copied").waitFor();
  await keys("/ Control+v");
  assert.equal(await page.inputValue("[type=search]"), LONG_NAMES[2][1]);
});

test("a label is found as it is drawn, and a broken pattern is explained", async (t) => {
  const { search, text, keys, listed } = await open(t, ofStacks(LONG_NAMES));
  for (const query of ["Pool::grow", "  gfx::Pool::grow ", "Pool::gr…", "/^Pool::grow$/"]) {
    await search(query);
    assert.equal(await text(".found"), "1 function in 6.25%", query);
  }
  await search("/(/");
  assert.match(await text(".found"), /^Bad regular expression: unterminated/);
  await keys("Enter 2");
  assert.equal((await listed()).length, LONG_NAMES.length);
});

test("Enter and n go to matches that are too narrow, or outside the zoom", async (t) => {
  const deep = Array.from({ length: 60 }, (_, i) => `level${i}`);
  const stacks = [
    [5000, "main", "busy"],
    [2, "main", ...deep, "needle"],
    [1, "other", "needle"],
  ];
  const { page, search, keys, current } = await open(t, ofStacks(stacks));
  await page.click(".viewport canvas", { position: await spot(page, 2, 0.5) });
  await search("needle");
  await keys("Enter");
  assert.match(String(await current()), /^needle,.* 2\.00 ms$/);
  const top = await page.$eval(".viewport", (it) => it.scrollTop);
  assert.equal(await boxAt(page, 62 - top / ROW_HEIGHT, 0.5), "needle");
  await keys("n");
  assert.match(String(await current()), /^needle,.* 1\.00 ms$/);
  assert.equal(await boxAt(page, 2, 0.5), "needle");
  await keys("N");
  assert.match(String(await current()), / 2\.00 ms$/);
});

const LEVELS = Array.from({ length: 80 }, (_, i) => `level${i + 1}`);

test("the tooltip follows a scroll", async (t) => {
  const { page } = await open(t, ofStacks([[1, ...LEVELS]]));
  assert.equal(await boxAt(page, 5, 0.5), "level5");
  await page.mouse.wheel(0, 10 * ROW_HEIGHT);
  await page.waitForFunction(
    () => document.querySelector(".tooltip .name").textContent !== "level5",
  );
  const [top, name] = await page.$eval(".viewport", async (it) => {
    for (let before; before !== it.scrollTop;) {
      before = it.scrollTop;
      await new Promise((done) => setTimeout(() => requestAnimationFrame(done), 100));
    }
    return [it.scrollTop, document.querySelector(".tooltip .name").textContent];
  });
  assert.equal(name, `level${Math.floor(5.5 + top / ROW_HEIGHT)}`);
});

test("a double click on the bottom row zooms once", async (t) => {
  if (IS_FIREFOX) return t.skip("Playwright gives Firefox two single clicks");
  const { page, text, current } = await open(t, ofStacks([[1, ...LEVELS]]));
  const { height } = await page.locator(".viewport").boundingBox();
  const position = await spot(page, height / ROW_HEIGHT - 1, 0.5);
  await page.hover(".viewport", { position });
  const pointedAt = await text(".tooltip .name");
  await page.dblclick(".viewport", { position });
  assert.equal((await current())[0], pointedAt);
});

test("details follow the table, and a link out of it ends the search", async (t) => {
  const { page, keys, text, click, search, listed } = await open(t, app());
  await keys("2 ArrowDown");
  assert.equal(await text(".details h2"), "parse");
  await click("worker");
  assert.equal(await text(".details h2"), "decode");
  await search("decode");
  await click(/^run/);
  assert.deepEqual([await text(".details h2"), await listed()], ["run", ["decode", "run"]]);
  assert.equal(await page.inputValue("[type=search]"), "");
});

test("no button drops the focus", async (t) => {
  const { page, keys, range, click } = await open(t, app());
  const focusAfter = async (name) => {
    await page.getByRole("button", { name }).first().focus();
    await keys("Enter");
    return page.evaluate(
      () => document.activeElement.ariaLabel ?? document.activeElement.textContent,
    );
  };
  await keys("1 ArrowDown Enter");
  await range("0.2", "0.3");
  for (const name of ["Reset zoom", "Magnify", "Clear"]) assert.equal(await focusAfter(name), name);
  await click("Functions");
  assert.match(await focusAfter("Graph of callers"), /^Flame graph/);
  assert.match(await focusAfter("Callers of"), /^Flame graph/);
  await range("0.2", "0.3");
  assert.match(await focusAfter("0.2 to 0.3 s"), /^Flame graph/);
});

test("a narrow window has every control, and room for names", async (t) => {
  const { page, keys, range, click, text } = await open(t, app());
  for (const [width, least] of [
    [400, 220],
    [960, 240],
  ]) {
    await page.setViewportSize({ width, height: 800 });
    await range("0.2", "0.3");
    const clear = await page.getByRole("button", { name: "Clear" }).boundingBox();
    await page.mouse.click(clear.x + clear.width - 3, clear.y + 5);
    assert.equal(await text(".selected"), "1,250 samples · 1.25 s");
    await click("Functions");
    assert.ok((await page.locator("th.function").boundingBox()).width >= least);
    for (const tab of "1234") {
      await keys(tab);
      assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, tab);
    }
  }
});
