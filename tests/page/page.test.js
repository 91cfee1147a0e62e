import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";

import { abbreviations } from "../../src/views/html/page/format.js";
import { launch, load, scratch, simpleperf } from "./browser.js";
import { MS, Recording } from "./recording.js";

const ROW_HEIGHT = 19;

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

/**
 * One second, with a sample for each millisecond of each thread.
 *
 *     ui      0 to 600 ms     main > parse > parse > memcpy    (300), main > parse (300), in turn
 *     ui      600 to 1000 ms  main > draw > memcpy             (400)
 *     worker  0 to 250 ms     run > decode                     (250), in another process
 */
function app({ pid = 10, start = 5000 * MS } = {}) {
  const meta = { app_package_name: "org.example", product_props: "Acme:Phone 1:p1" };
  const recording = new Recording({ meta });
  const ui = recording.thread(pid, pid, "ui");
  recording.thread(pid + 10, pid + 10, "service");
  const worker = recording.thread(pid + 10, pid + 11, "worker");
  const memcpy = recording.function("memcpy", "/system/lib64/libc.so");
  for (let ms = 0; ms < 1000; ms++) {
    const parsing = ms % 2 ? ["parse", "parse", memcpy] : ["parse"];
    recording.sample(ui, start + ms * MS, MS, ["main", ...(ms < 600 ? parsing : ["draw", memcpy])]);
    if (ms < 250) recording.sample(worker, start + ms * MS, MS, ["run", "decode"]);
  }
  return recording;
}

/** The report on `recordings`, which must have behaved by the end of the test. */
async function open(t, recordings, args = [], options = {}) {
  const folder = scratch(t);
  const names = [recordings].flat().map((recording, index) => {
    recording.save(join(folder, `${index}.data`));
    return `${index}.data`;
  });
  return openIn(t, folder, ["-i", ...names, ...args], options);
}

async function openIn(t, folder, args, options) {
  simpleperf(folder, "report-html", "--no_browser", ...args);
  const { page, check, drawnAfter } = await load(browser, join(folder, "report.html"), options);
  t.after(check);
  const cells = (selector) =>
    page.$$eval(selector, (rows) =>
      rows.map((row) => [...row.children].map((it) => it.textContent.trim())),
    );
  return {
    page,
    folder,
    drawnAfter,
    cells,
    text: (selector) => page.textContent(selector),
    click: (name) => page.getByRole("button", { name }).first().click(),
    async keys(keys) {
      for (const key of keys.split(" ")) await page.keyboard.press(key);
    },
    /** The name, library and figures of the flame graph's current box. */
    current: async () => (await cells(".flame .status"))[0],
    /** The names in the function table. */
    listed: async () => (await cells(".scroller tbody tr")).map((row) => row[2]),
    /** The name and share of each bar in a list. */
    bars: async (title) =>
      (await cells(`[aria-label=${title}].bars button`)).map((row) => `${row[0]} ${row[2]}`),
  };
}

/** Where `share` of the way across a row of the flame graph is. */
async function spot(page, row, share) {
  const { width } = await page.locator(".viewport canvas").boundingBox();
  return { x: width * share, y: (row + 0.5) * ROW_HEIGHT };
}

/** The name of the box there, by its tooltip. */
async function boxAt(page, row, share) {
  await page.hover(".viewport", { position: await spot(page, row, share) });
  return (await page.isVisible(".tooltip")) ? page.textContent(".tooltip .name") : null;
}

async function colourAt(page, row, share) {
  return page.$eval(
    ".viewport canvas",
    (canvas, { x, y }) => [...canvas.getContext("2d").getImageData(x, y - 8, 1, 1).data],
    await spot(page, row, share),
  );
}

test("the facts and the lost samples are shown, whatever is filtered out", async (t) => {
  const recording = app();
  recording.lose(3750);
  const { page, text, keys } = await open(t, recording, ["--tid", "21"]);
  assert.equal(await page.title(), "org.example · simpleperf");
  assert.equal(await text(".warning"), "Lost samples: 3,750 (75.00%)");
  assert.equal(await text(".selected"), "250 samples · 250 ms");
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
  await keys("Enter n");
  assert.equal((await current())[0], "draw");
  await keys("2");
  assert.deepEqual(await listed(), ["memcpy", "draw"]);
  await page.fill("[type=search]", "/(/");
  assert.deepEqual([await text(".found"), await listed()], ["0 functions in 0.00%", []]);
});

test("a range that is dragged or typed selects its samples", async (t) => {
  const { page, text, click } = await open(t, app());
  const { x, y, width } = await page.locator(".lanes canvas").first().boundingBox();
  await page.mouse.move(x + 0.9 * width, y + 5);
  await page.mouse.down();
  await page.mouse.move(x + 0.7 * width, y + 5, { steps: 3 });
  await page.mouse.up();
  assert.match(await text(".selected"), /^(19[89]|20[012]) samples/);
  assert.deepEqual([await boxAt(page, 2, 0.05), await boxAt(page, 2, 0.95)], ["draw", "draw"]);

  await page.getByLabel("From").fill("0.2");
  await page.getByLabel("To, in").fill("0.3");
  await page.keyboard.press("Enter");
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
  assert.deepEqual(await bars("Callers"), ["main libapp.so 100.00%"]);
  assert.deepEqual(await bars("Callees"), ["parse libapp.so 50.00%"]);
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
  assert.deepEqual(await listed(), [name, odd]);
  await page.fill("[type=search]", name);
  assert.equal(await text(".details h2"), name);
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
  assert.deepEqual([await text(".selected"), await listed()], ["1 sample · 1.50 k", ["main"]]);
});

test("a wait counts for as much of it as is in the range", async (t) => {
  const recording = new Recording({
    events: ["cpu-clock", "sched:sched_switch"],
    meta: { trace_offcpu: "true" },
  });
  const thread = recording.thread(1, 1, "app");
  recording.sample(thread, 1000 * MS, MS, ["main", "work"]);
  recording.sample(thread, 1100 * MS, 1, ["main", "sleep"], 1);
  recording.switchIn(thread, 1900 * MS);
  recording.sample(thread, 2000 * MS, MS, ["main", "work"]);
  const { page, text } = await open(t, recording);
  assert.equal(await text(".selected"), "3 samples · 802 ms, of which 800 ms off the CPU");
  await page.getByLabel("From").fill("0.6");
  await page.keyboard.press("Enter");
  assert.equal(await text(".selected"), "2 samples · 301 ms, of which 300 ms off the CPU");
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
  assert.ok(await page.isVisible(".flame .empty"));
  await keys("1 ArrowDown Enter n b 2 ArrowDown 3 4 t ArrowRight");
  assert.equal(await text(".selected"), "0 samples · 0 ns");
});

test("a stack thousands deep can be followed to its end", async (t) => {
  const recording = new Recording();
  recording.sample(recording.thread(1, 1, "app"), 0, 1, [...Array(5000).fill("again"), "leaf"]);
  const { page, keys } = await open(t, recording);
  await page.fill("[type=search]", "leaf");
  await keys("Enter n");
  assert.ok((await page.$eval(".viewport", (it) => it.scrollTop)) > 4900 * ROW_HEIGHT);
});

for (const colorScheme of ["light", "dark"]) {
  test(`text has the contrast that WCAG AA asks for, in the ${colorScheme} theme`, async (t) => {
    const { page, click } = await open(t, app(), [], { colorScheme });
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
    const boxes = ["app", "java", "system", "kernel", "unknown", "match"];
    const grounds = { ink: [...plain, ...boxes], faint: plain, accent: plain, warning: plain };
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

test("source and assembly have the counts that `annotate` prints", async (t) => {
  const folder = scratch(t);
  const source = fileURLToPath(new URL("../programs/hot_lines.c", import.meta.url));
  try {
    execFileSync("cc", ["-O1", "-g", source, "-o", join(folder, "hot_lines")]);
    simpleperf(folder, "record", "-e", "cpu-clock:u", "-f", "1000", "-g", "./hot_lines");
  } catch (error) {
    if (process.env.CI === "true") throw error;
    return t.skip(`cannot build and record a program: ${error.message}`);
  }
  const args = ["--add_source_code", "--add_disassembly", "--binary_filter", "hot_lines"];
  const { page, keys, click, cells } = await openIn(t, folder, args);
  await keys("2");
  for (const name of ["work", "descend"]) {
    await page.fill("[type=search]", `/^${name}$/`);
    for (const view of ["Source", "Assembly"]) {
      await click(view);
      const ours = (await cells(".code tr.hot")).map((row) =>
        row.slice(0, 3).filter(Boolean).join(" "),
      );
      const printed = simpleperf(folder, "annotate", "--symbols", name, `--${view.toLowerCase()}`);
      const theirs = printed
        .match(/^ *[\d.]+%[^|]* [\da-f]+(?= \|)/gm)
        .map((row) => row.trim().split(/ +/).join(" "));
      assert.deepEqual(ours, theirs);
    }
  }
  await click("Source");
  assert.match(await page.innerText(".code"), /descend\(depth - 1\); {2}\/\/ recurses/);
});

test("a heap has its four metrics, under a plot of held memory", async (t) => {
  if (process.getuid() !== 0) return t.skip("recording the heap needs root");
  const folder = scratch(t);
  const source = fileURLToPath(new URL("../programs/heap_user.c", import.meta.url));
  execFileSync("cc", ["-O2", "-pthread", source, "-o", join(folder, "heap_user")]);
  const record = "heap record --sampling-interval 1 --stack-size 1K --mark-file marks ./heap_user";
  simpleperf(folder, ...`${record} leak @first churn @ leak churn @last`.split(" "));
  const { page, text, click } = await openIn(t, folder, ["-i", "heap.data", "--dump", "last"]);
  assert.equal(await page.getAttribute(".selected", "title"), "200,000");
  await click("total-count");
  assert.equal(await page.getAttribute(".selected", "title"), "4,200");

  // Both leaks, and one block of the churn.
  assert.equal(await text(".memory output"), "at most 196 KiB");
  assert.deepEqual(await page.locator(".memory span").allTextContents(), ["first", "2"]);
  const [first, second] = await Promise.all(
    [0, 1].map((index) => page.locator(".memory span").nth(index).boundingBox()),
  );
  await page.mouse.move((first.x + second.x) / 2, first.y + 40);
  assert.match(await text(".memory output"), /^97\.[79] KiB at /);
});

test("long names are shortened to the part that tells them apart", () => {
  for (const [name, ...forms] of [
    ["void a::b::C<int, (a::E)0>::run<d<e>>(f const&) const", "a::b::C::run", "C::run"],
    ["v<float> m::operator*<float, (p)0>(v<float> const&)", "m::operator*", "m::operator*"],
    ["a::B::operator()(int)", "a::B::operator()", "B::operator()"],
    ["a::B::operator<(a::B const&)", "a::B::operator<", "B::operator<"],
    ["(anonymous namespace)::f(int)", "f", "f"],
    ["void android.os.Looper.loop()", "android.os.Looper.loop", "Looper.loop"],
    ["libc.so[+6a55c]", "libc.so[+6a55c]", "libc.so[+6a55c]"],
    ["a::f(int)::$_0::operator()() const", ...Array(2).fill("a::f(int)::$_0::operator()() const")],
  ]) {
    assert.deepEqual(abbreviations(name), [name, ...forms]);
  }
});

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
