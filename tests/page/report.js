// Recordings that several tests share, and ways to read and work a report.

import { join } from "node:path";

import { load, scratch, sharedBrowser, simpleperf } from "./browser.js";
import { MS, Recording } from "./recording.js";

export const ROW_HEIGHT = 19;

const browser = sharedBrowser();

/**
 * One second, with a sample for each millisecond of each thread.
 *
 *     ui      0 to 600 ms     main > parse > parse > memcpy    (300), main > parse (300), in turn
 *     ui      600 to 1000 ms  main > draw > memcpy             (400)
 *     worker  0 to 250 ms     run > decode                     (250), in another process
 */
export function app({ pid = 10, start = 5000 * MS, meta: more, command } = {}) {
  const meta = { app_package_name: "org.example", product_props: "Acme:Phone 1:p1", ...more };
  const recording = new Recording({ meta, command });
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

/** `ui` runs in `work` for 2 ms and waits in `sleep` for 800; `idler` waits for 1000. */
export function waiting() {
  const recording = new Recording({
    events: ["cpu-clock", "sched:sched_switch"],
    meta: { trace_offcpu: "true" },
  });
  const [idler, ui] = [recording.thread(1, 2, "idler"), recording.thread(1, 1, "ui")];
  recording.sample(idler, 1000 * MS, 1, ["idle"], 1);
  recording.sample(ui, 1000 * MS, MS, ["main", "work"]);
  recording.sample(ui, 1100 * MS, 1, ["main", "sleep"], 1);
  recording.switchIn(ui, 1900 * MS);
  recording.switchIn(idler, 2000 * MS);
  recording.sample(ui, 2000 * MS, MS, ["main", "work"]);
  return recording;
}

/** A sample of 1 ms for each of `count` in each `[count, ...stack]`, one after the other. */
export function ofStacks(stacks, recording = new Recording()) {
  const thread = recording.thread(1, 1, "app");
  let time = 0;
  for (const [count, ...stack] of stacks) {
    for (let i = 0; i < count; i++) recording.sample(thread, (time += MS), MS, stack);
  }
  return recording;
}

/** The report on `recordings`, which must have behaved by the end of the test. */
export async function open(t, recordings, args = [], options = {}) {
  const folder = scratch(t);
  const names = [recordings].flat().map((recording, index) => {
    recording.save(join(folder, `${index}.data`));
    return `${index}.data`;
  });
  return openIn(t, folder, ["-i", ...names, ...args], options);
}

export async function openIn(t, folder, args, options) {
  simpleperf(folder, "report-html", "--no_browser", ...args);
  return openFile(t, folder, "report.html", options);
}

/** A report or an SVG that has been written. */
export async function openFile(t, folder, name, options) {
  const { page, check, drawnAfter } = await load(await browser(), join(folder, name), options);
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
    texts: (selector) => page.locator(selector).allTextContents(),
    search: (query) => page.fill("[type=search]", query),
    /** Types a range in seconds. */
    async range(from, to) {
      await page.getByLabel("From, in").focus();
      for (const [text, key] of [
        [from, "Tab"],
        [to, "Enter"],
      ]) {
        await page.keyboard.press("Control+a");
        await page.keyboard.press("Delete");
        await page.keyboard.type(text);
        await page.keyboard.press(key);
      }
    },
    /** Drags between two shares of the timeline's width. */
    async drag(from, to) {
      const { x, y, width } = await page.locator(".lanes canvas").first().boundingBox();
      await page.mouse.move(x + from * width, y + 5);
      await page.mouse.down();
      await page.mouse.move(x + to * width, y + 5, { steps: 3 });
      await page.mouse.up();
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
export async function spot(page, row, share) {
  const { width } = await page.locator(".viewport canvas").boundingBox();
  return { x: width * share, y: (row + 0.5) * ROW_HEIGHT };
}

/** The name of the box there, by its tooltip. */
export async function boxAt(page, row, share) {
  await page.hover(".viewport", { position: await spot(page, row, share) });
  return (await page.isVisible(".tooltip")) ? page.textContent(".tooltip .name") : null;
}

export async function colourAt(page, row, share) {
  return page.$eval(
    ".viewport canvas",
    (canvas, { x, y }) => [...canvas.getContext("2d").getImageData(x, y - 8, 1, 1).data],
    await spot(page, row, share),
  );
}
