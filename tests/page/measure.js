// Prints a report's size, and how long it takes to draw and to answer. `run --measure` starts it.

import { statSync } from "node:fs";

import { launch, load } from "./browser.js";

const RUNS = 5;
const file = process.argv[2];
const times = {};

for (let run = 0; run < RUNS; run++) {
  // A new browser each time, so that nothing is compiled or cached yet.
  const browser = await launch();
  const { page, check, drawnAfter } = await load(browser, file);
  (times["first drawn"] ??= []).push(drawnAfter);
  // Unlike the clock, this hardly depends on what else the machine is doing.
  const session = await browser.newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  const renderers = processInfo.filter((it) => it.type === "renderer");
  (times["CPU time of the page's process until then"] ??= []).push(
    1000 * Math.max(...renderers.map((it) => it.cpuTime)),
  );
  const steps = {
    "select a range": "t ArrowRight",
    "clear it": "Escape",
    "bottom up": "b",
    "function table": "2",
  };
  for (const [name, keys] of Object.entries(steps)) {
    const start = performance.now();
    for (const key of keys.split(" ")) await page.keyboard.press(key);
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    (times[name] ??= []).push(performance.now() - start);
  }
  await check();
  await browser.close();
}

console.log(`${statSync(file).size} bytes`);
for (const [name, all] of Object.entries(times)) {
  const sorted = all.map(Math.round).sort((a, b) => a - b);
  console.log(`${name}: ${sorted[RUNS >> 1]} ms (${sorted[0]} to ${sorted.at(-1)})`);
}
