// The HTML report keeps the reader's view: across selections, reloads, links and the history.

import assert from "node:assert/strict";
import { test } from "node:test";

import { drawn } from "./browser.js";
import { app, boxAt, open, spot } from "./report.js";

test("the address has the whole view, and Back undoes a step", async (t) => {
  const { page, click, drag, keys, text, listed, current } = await open(t, app());
  const back = async () => {
    const before = await page.evaluate(() => location.hash);
    await page.evaluate(() => history.back());
    await page.waitForFunction((it) => location.hash !== it, before);
    await page.evaluate(() => new Promise(requestAnimationFrame));
  };
  await click("ui 10");
  await drag(0.5, 0.9);
  const selected = await text(".selected");
  await page.click(".viewport canvas", { position: await spot(page, 2, 0.5) });
  await keys("/ m e m Enter 2");

  await page.reload();
  await drawn(page);
  assert.deepEqual([await text(".selected"), await listed()], [selected, ["memcpy"]]);
  assert.equal(await page.inputValue("[type=search]"), "mem");
  await back();
  assert.deepEqual([(await current())[0], await boxAt(page, 2, 0.05)], ["draw", "draw"]);
  await back();
  assert.equal(await page.inputValue("[type=search]"), "");
  await back();
  assert.equal(await boxAt(page, 2, 0.05), "draw");
  assert.equal(await boxAt(page, 2, 0.95), "parse");
  await back();
  assert.equal(await text(".selected"), "1,000 samples · 1.00 s");
});

test("what a link has wrong, or has of another report, is ignored", async (t) => {
  const { page, text, listed } = await open(t, app());
  for (const hash of [
    "tab=functions&search=run&event=9&threads=7&range=5-1&zoom=1.x&section=0&function=-1&sort=0",
    "tab=functions&search=run&threads=0&report=other",
  ]) {
    await page.evaluate((it) => history.replaceState(null, "", `#${it}`), hash);
    await page.reload();
    await drawn(page);
    assert.deepEqual(
      [await text(".selected"), await listed()],
      ["1,250 samples · 1.25 s", ["run"]],
    );
  }
});

test("the zoom outlasts a drag, and a thread that lacks it", async (t) => {
  const { page, click, drag, text } = await open(t, app());
  await page.click(".viewport canvas", { position: await spot(page, 2, 0.7) });
  await drag(0.1, 0.7);
  assert.equal(await boxAt(page, 2, 0.05), "draw");
  await click("worker");
  assert.equal(await text(".flame .remark"), "The zoom, draw, has no samples here");
  await click("ui 10");
  assert.equal(await boxAt(page, 2, 0.05), "draw");
  assert.ok(await page.isHidden(".flame .remark"));
});
