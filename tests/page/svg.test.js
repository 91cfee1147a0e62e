// The flame graphs that `export` and `diff` draw.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { scratch, simpleperf } from "./browser.js";
import { ofStacks, open, openFile, waiting } from "./report.js";

const HOSTILE = '</text><img src=x onerror="alert(1)">]]>';

async function openSvg(t, recordings, command = "export -i 0.data -o a.svg") {
  const folder = scratch(t);
  [recordings].flat().forEach((it, index) => it.save(join(folder, `${index}.data`)));
  simpleperf(folder, ...command.split(" "));
  const svg = await openFile(t, folder, "a.svg");
  const { page } = svg;
  const frame = (name) => page.locator("#frames > svg", { hasText: `${name}\n` }).first();
  return {
    ...svg,
    frame,
    /** In percent, or null if it is hidden. */
    width: (name) =>
      frame(name).evaluate((it) =>
        getComputedStyle(it).display === "none" ? null : parseInt(it.getAttribute("width")),
      ),
    async search(query) {
      await page.fill("#search", query);
      return page.textContent("#matched");
    },
  };
}

test("an SVG zooms and searches, by pointer or keys, and says what a share is of", async (t) => {
  const stacks = [
    [3, "main", "int ns::parse<int>(char)"],
    [1, "main", HOSTILE],
    [6, "work"],
  ];
  const { page, frame, width, search, keys, text } = await openSvg(t, ofStacks(stacks));
  assert.equal(await search(" NS::parse "), "Matched 30.00%");
  assert.equal(await search("alert(1"), "Matched 10.00%");
  assert.equal(await search("libapp.so"), "Matched 100.00%");
  assert.match(await search("/(/"), /^Bad regular expression: unterminated/);
  await frame("main").locator("rect").click();
  assert.deepEqual([await width("(char)"), await width("work")], [75, null]);
  assert.equal(await search("/work|parse/"), "Matched 75.00% of main; 90.00% of all");
  await page.click("#reset");
  assert.deepEqual([await width("work"), await text("#matched")], [60, "Matched 90.00%"]);

  await keys("/ Escape ArrowDown ArrowDown ArrowLeft Enter");
  assert.equal(await text("#details"), "40.00%, 4.00 ms, 4 samples in libapp.so: main");
  assert.equal(await width("work"), null);
  await keys("/ w o r k Enter");
  assert.deepEqual([await width("work"), await width("main")], [60, 40]);
  assert.match(await text("#details"), /: work$/);
  assert.equal(await page.locator("img").count(), 0);
});

test("a deep graph keeps its search in sight", async (t) => {
  const deep = Array.from({ length: 200 }, (_, i) => `level${i}`);
  const { page, search, keys } = await openSvg(
    t,
    ofStacks([[1, ...deep, "leaf"]]),
    "export -i 0.data -o a.svg --tid 1",
  );
  assert.match(await page.textContent(".note"), /; Filtered by --include-tid 1$/);
  await search("leaf");
  await keys("Enter");
  await page.waitForFunction(() => {
    const [box, leaf] = ["#search", ".match rect"].map((it) =>
      document.querySelector(it).getBoundingClientRect(),
    );
    return scrollY > 2000 && box.top > 0 && box.bottom < leaf.top && leaf.bottom < innerHeight;
  });
});

test("the key has the page's colours and words", async (t) => {
  const recording = waiting();
  const paths = ["/system/lib64/libc.so", "/data/app/base.vdex"];
  const stack = [...paths.map((path) => recording.function("f", path)), 1234];
  recording.sample({ pid: 1, tid: 1 }, 3e9, 1e6, stack);
  const svg = await openSvg(t, recording);
  const ours = await svg.page.$$eval("#key tspan", (all) =>
    all.map((it) => [it.nextSibling.textContent.trim(), it.getAttribute("fill")]),
  );
  const { page } = await open(t, recording);
  const theirs = await page.$$eval(".legend span", (all) =>
    all.map((it) => [
      it.textContent,
      getComputedStyle(it).getPropertyValue(`--${it.firstChild.classList[1]}`),
    ]),
  );
  assert.equal(ours.length, 5);
  assert.deepEqual(ours, theirs);
  assert.equal(await svg.frame("sleep").locator(".waiting").getAttribute("x"), "0.00%");
});

test("a search in a comparison gives both shares", async (t) => {
  const runs = [10, 30].map((count) =>
    ofStacks([
      [count, "slow"],
      [100 - count, "rest"],
    ]),
  );
  const { search, text } = await openSvg(t, runs, "diff 0.data 1.data --flamegraph a.svg");
  assert.equal(await search("slow"), "Matched 10.00% before and 30.00% after");
  assert.match(await text("#key"), /Grew.*Shrank.*Within noise/);
});
