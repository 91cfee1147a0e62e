// Opens reports in headless Chromium or Firefox, from a file, and watches what they do.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium, firefox } from "playwright-core";

/** Generous, for a loaded machine. */
const TIMEOUT = 60_000;

export const IS_FIREFOX = process.env.ENGINE === "firefox";

/** `graphics` are the flags that tell Chromium how to draw. */
export function launch(graphics = ["--disable-gpu"]) {
  // This drives a stock Firefox, through WebDriver BiDi. Later releases of Playwright than ours
  // send commands that Firefox 153 lacks.
  if (IS_FIREFOX)
    return firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX });
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [...graphics, "--disable-quic"],
  });
}

/** Gives the one browser of a file of tests, which starts when it is first asked for. */
export function sharedBrowser() {
  let browser;
  after(async () => (await browser)?.close());
  return () => (browser ??= launch());
}

/** A folder that lasts as long as the test. */
export function scratch(test) {
  const folder = mkdtempSync(join(tmpdir(), "simpleperf-page-"));
  test.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

export function simpleperf(folder, ...args) {
  return execFileSync(process.env.SIMPLEPERF, args, {
    cwd: folder,
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: Infinity,
  });
}

/**
 * The page in `file`, once it is drawn. `check` closes it, and fails if it asked for anything but
 * itself, opened a dialog or logged an error, as a breach of its content policy would.
 */
export async function load(browser, file, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  page.setDefaultTimeout(TIMEOUT);
  const url = pathToFileURL(file).href;
  const faults = [];
  page.on(
    "request",
    (it) => it.url().split("#")[0] === url || faults.push(`request for ${it.url()}`),
  );
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (it) => it.type() === "error" && faults.push(it.text()));
  page.on("dialog", (dialog) => {
    faults.push(`dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  await page.goto(url);
  const drawnAfter = file.endsWith(".svg") ? 0 : await drawn(page);
  const check = async () => {
    await page.close();
    assert.deepEqual(faults, []);
  };
  return { page, check, drawnAfter };
}

/** Waits for a report to be drawn, and gives the milliseconds that that took. */
export async function drawn(page) {
  const time = await page.waitForFunction(
    () => performance.getEntriesByName("drawn")[0]?.startTime,
  );
  return time.jsonValue();
}
