// The HTML report says what it shows: what is folded, filtered and selected, and whose it is.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { scratch, simpleperf } from "./browser.js";
import { MS, Recording } from "./recording.js";
import { app, boxAt, colourAt, ofStacks, open, openIn, waiting } from "./report.js";

/** Methods that are interpreted, compiled or both, with ART's frames between and beneath them. */
function java() {
  const recording = new Recording();
  const from = (path) => (name) => recording.function(name, path);
  const [art, dex] = ["/apex/art/lib64/libart.so", "/data/app/base.vdex"].map(from);
  const [jit, laterJit] = [1, 2].map((it) => from(`/data/local/tmp/TemporaryFile-${it}`));
  const [interpret, invoke] = [art("ExecuteMterpImpl"), art("art_quick_invoke_stub")];
  const main = ["start", invoke, interpret, dex("app.Main.main"), invoke];
  const stacks = [
    [1, ...main, interpret, dex("app.List.sum")],
    [2, ...main, interpret, dex("app.List.sum"), invoke, jit("app.List.sum")],
    [3, ...main, laterJit("app.List.sum")],
    [4, ...main, interpret, dex("app.List.sum"), art("AllocObject"), art("MatchesClass")],
    [5, ...main, jit("app.Proxy.call")],
    [6, ...main, laterJit("app.Proxy.call")],
    [9, "start", art("RunCollector")],
  ];
  return ofStacks(stacks, recording);
}

test("with folding off, the whole table is that of `report --children`", async (t) => {
  const { page, folder, keys, cells } = await open(t, java());
  const share = (cell) => cell.split(" ").at(-1) || "0.00%";
  const table = async (library) => {
    const paths = await page.$$eval(".scroller td.library", (all) => all.map((it) => it.title));
    const row = ([total, self, name], i) => [share(total), share(self), library(paths[i]), name];
    return (await cells(".scroller tbody tr")).map((it, i) => row(it, i).join(" ")).sort();
  };
  const report = () =>
    simpleperf(folder, "report", "-i", "0.data", "--children", "--sort", "dso,symbol")
      .match(/^[\d.]+%.*/gm)
      .map((row) => row.split(/ +/).join(" "))
      .sort();
  await keys("2");
  assert.deepEqual(await table((path) => path.split("/").at(-1)), [
    "100.00% 0.00% libapp.so start",
    "30.00% 30.00% libart.so RunCollector",
    "33.33% 33.33% base.vdex app.List.sum",
    "36.67% 36.67% [JIT cache] app.Proxy.call",
    "70.00% 0.00% base.vdex app.Main.main",
  ]);
  await page.getByLabel("Fold ART's frames into their callers").uncheck();
  assert.equal(report().length, 12);
  assert.deepEqual(await table(String), report());
});

test("there is no switch where nothing is folded", async (t) => {
  const { page } = await open(t, java(), ["--show-art-frames", "--no-merge-java-methods"]);
  assert.ok(await page.isHidden(".notes"));
  assert.equal(await boxAt(page, 2, 0.1), "art_quick_invoke_stub");
});

test("a recording that ends idle has its whole duration, its command and its time zone", async (t) => {
  const meta = { start_time: `${4500 * MS}`, end_time: `${7650 * MS}`, timestamp: "1700000000" };
  const command = ["simpleperf", "record", "sh", "-c", "sleep 1; ls"];
  const { page, keys, text, range } = await open(t, app({ meta, command }));
  assert.match(await text("header p"), / · Duration 3\.15 s$/);
  await range("0.5", "0.6");
  assert.equal(await text(".selected"), "200 samples · 200 ms");
  await page.click("h1");
  await keys("4");
  const facts = await page.innerText(".facts");
  assert.match(facts, /Recorded\s+.*2023.* (UTC|GMT\S*|[A-Z]{2,3}T)\s+Duration\s+3\.15 s/);
  assert.match(facts, /simpleperf record sh -c 'sleep 1; ls'/);
});

test("the axis counts as --time does, and the samples' span is called that", async (t) => {
  const { page, text, texts } = await open(t, app(), ["--time", "0.6,0.8"]);
  assert.match(await text("header p"), / · Samples span 199 ms$/);
  assert.deepEqual(await texts(".remarks span"), ["Time: from 0.6 s to 0.8 s"]);
  assert.equal(await page.getByLabel("From, in").inputValue(), "0.6");
});

test("a heap has its four metrics, under a plot of held memory", async (t) => {
  if (process.getuid() !== 0) return t.skip("recording the heap needs root");
  const folder = scratch(t);
  const source = fileURLToPath(new URL("../programs/heap_user.c", import.meta.url));
  execFileSync("cc", ["-O2", "-pthread", source, "-o", join(folder, "heap_user")]);
  const record = "heap record --sampling-interval 1 --stack-size 1K --mark-file marks ./heap_user";
  simpleperf(folder, ...`${record} leak @first churn @ leak churn @last`.split(" "));
  const { page, text, click, drag } = await openIn(t, folder, [
    "-i",
    "heap.data",
    "--dump",
    "last",
  ]);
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

  // The plot is magnified with the lanes beneath it.
  const { x, width } = await page.locator(".memory > div").boundingBox();
  await drag((first.x + second.x - 2 * x) / 2 / width, 0.999);
  await click("Magnify");
  assert.deepEqual(await page.locator(".memory span").allTextContents(), ["2"]);
});

test("a heap counts each sample once, and says how it was sampled and chosen", async (t) => {
  if (process.getuid() !== 0) return t.skip("recording the heap needs root");
  const folder = scratch(t);
  const source = fileURLToPath(new URL("../programs/heap_user.c", import.meta.url));
  execFileSync("cc", ["-O2", "-pthread", source, "-o", join(folder, "heap_user")]);
  const record = "heap record --sampling-interval 64 --stack-size 1K --mark-file marks ./heap_user";
  simpleperf(folder, ...`${record} leak @a leak @b leak churn @c`.split(" "));
  const all = simpleperf(
    folder,
    ..."export -i heap.data --format jsonl --metric total-size".split(" "),
  );
  const chosen = ["-i", "heap.data", "--between", "a,c", "--suspects"];
  const { page, text, texts, click } = await openIn(t, folder, chosen);
  const notes = (await texts(".remarks span")).join("\n");
  assert.match(notes, /figures are estimates\n[^]*Allocated between: [^]*Suspects: /);
  await click("unreleased-count");
  assert.match(await text(".selected"), /^\d+ samples · \d+ blocks$/);
  await click("Recording");
  const samples = /Samples\s+([\d,]+)/.exec(await page.innerText(".facts"))[1];
  assert.equal(Number(samples.replace(",", "")), all.trim().split("\n").length);
});

test("lanes, stretches, the header and losses say whose they are", async (t) => {
  const second = app({ meta: { product_props: "Zeta:Z9:z" } });
  second.lose(1250);
  const { page, text, texts, click } = await open(t, [app(), second]);
  assert.deepEqual((await texts(".lanes .name")).slice(1, 3), [
    "ui 10 in 0.data",
    "ui 10 in 1.data",
  ]);
  assert.match(await text("header p"), /^2 recordings · Acme Phone 1 \(p1\), Zeta Z9 \(z\) /);
  await page.click(".stretches button:first-child");
  assert.match(await text("header p"), /^0\.data · Acme Phone 1 \(p1\) · /);
  assert.deepEqual(
    [await text(".selected"), await texts(".warning")],
    ["1,250 samples · 1.25 s", []],
  );
  await click("Clear");
  await click("worker 21 in 1.data");
  assert.match(await text("header p"), /^1\.data · Zeta Z9 \(z\) · /);
  assert.deepEqual(await texts(".warning"), ["1.data: Lost samples: 1,250 (50.00%)"]);
});

test("a thread without the event stays in sight as the reason for an empty page", async (t) => {
  const recording = new Recording({ events: ["cpu-clock", "faults"] });
  recording.sample(recording.thread(1, 1, "ui"), 1, 1, ["draw"], 0);
  recording.sample(recording.thread(1, 2, "loader"), 2, 7, ["load"], 1);
  const { page, click, texts, text } = await open(t, recording);
  await click("ui 1");
  await click("faults");
  assert.deepEqual(await texts(".chips button"), ["ui"]);
  assert.deepEqual(await texts(".lanes [aria-pressed=true] .name"), ["ui 1"]);
  assert.match(await page.innerText("body > .empty"), /^There are no samples of faults in ui\./);
  await click("Select everything");
  assert.equal(await text(".selected"), "1 sample · 7 events");
});

test("the figures are of the stretch that is magnified, and a bad range is refused", async (t) => {
  const { page, text, click, range } = await open(t, app());
  await range("0.2", "0.3");
  await click("Magnify");
  await page.locator(".lanes canvas").first().click();
  assert.deepEqual(
    [await text(".axis span"), await text(".selected")],
    ["0.2 s", "150 samples · 150 ms"],
  );
  for (const [from, to, fault] of [
    ["0.5", "0.4", "A range must end after it begins"],
    ["0.5", "7", "The timeline only runs from 0 to 0.999 s"],
    ["0.5", "soon", "A range takes seconds, such as 1.5"],
  ]) {
    await range(from, to);
    assert.equal(await text(".fault"), `${fault}, so the selection is as it was.`);
    assert.equal(await page.getByLabel("To, in").inputValue(), to);
    assert.equal(await text(".selected"), "150 samples · 150 ms");
  }
  await range("0.5", "0.9");
  assert.deepEqual([await text(".fault"), await text(".selected")], ["", "400 samples · 400 ms"]);
  assert.equal(await text(".axis span:last-child"), "0.8 s");
});

test("waiting is told from running, and counts for as much of it as is in the range", async (t) => {
  const { page, text, texts, cells, click, range } = await open(t, waiting());
  assert.deepEqual((await cells(".lanes button")).slice(1), [
    ["ui 1", "2.00 ms running"],
    ["idler 2", "0 ns running"],
  ]);
  await click("ui 1");
  assert.equal(await text(".selected"), "3 samples · 802 ms, of which 800 ms off the CPU");
  assert.deepEqual(await texts(".legend span"), ["Native", "Off the CPU"]);
  assert.deepEqual(await colourAt(page, 2, 0.5), [0xe4, 0xe7, 0xf3, 0xff]);
  assert.equal(await boxAt(page, 1, 0.5), "main");
  assert.match(await text(".tooltip .number"), / 2\.00 ms running, 800 ms off the CPU$/);
  await range("0.6", "");
  assert.equal(await text(".selected"), "2 samples · 301 ms, of which 300 ms off the CPU");
  await click("On the CPU");
  assert.deepEqual(
    [await text(".selected"), await boxAt(page, 2, 0.5)],
    ["1 sample · 1.00 ms", "work"],
  );
  await click("Off the CPU");
  assert.equal(await text(".selected"), "1 sample · 300 ms, of which 300 ms off the CPU");
});

test("the timeline has sections, and a click or a key selects one", async (t) => {
  const recording = app();
  const [ui, worker] = [
    { pid: 10, tid: 10 },
    { pid: 20, tid: 21 },
  ];
  const section = (thread, title, from, to, isAsync) =>
    recording.section(thread, title, (5000 + from) * MS, (5000 + to) * MS, isAsync);
  section(ui, "frame 1", 0, 100);
  section(worker, "download", 50, 200, true);
  section(ui, "layout", 400, 500);
  section(ui, "frame 2", 300, 700);
  section(ui, "frame 3", 800, 950);
  const { page, folder, text, texts, keys, click } = await open(t, recording);
  const clickAt = async (lane, row, share) => {
    const canvas = page.locator(".sections canvas").nth(lane);
    await canvas.click({
      position: { x: (await canvas.boundingBox()).width * share, y: 16 * row + 8 },
    });
    return [await text(".chips button"), await text(".selected")];
  };
  assert.deepEqual(await texts(".sections .name"), ["1 async section of service", "4 sections"]);
  assert.deepEqual(await clickAt(0, 0, 0.1), ["download, 150 ms", "150 samples · 150 ms"]);
  assert.deepEqual(await clickAt(1, 1, 0.45), ["layout, 100 ms", "100 samples · 100 ms"]);
  assert.deepEqual(await clickAt(1, 0, 0.45), ["frame 2, 400 ms", "400 samples · 400 ms"]);
  assert.match(simpleperf(folder, "report", "-i", "0.data", "--slowest", "1"), /^Samples: 400$/m);
  assert.deepEqual([await boxAt(page, 2, 0.7), await boxAt(page, 2, 0.8)], ["parse", "draw"]);
  await keys("s");
  assert.equal(await text(".chips button"), "frame 3, 150 ms");
  await click("Clear");
  await click("4 sections");
  assert.equal(await text(".chips button"), "frame 2, 400 ms");
});
