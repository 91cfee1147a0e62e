// Opens reports in headless Chromium, from a file, and watches what they do.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

/** Generous, for a loaded machine. */
const TIMEOUT = 60_000;

/** `graphics` are the flags that say how to draw. */
export function launch(graphics = ["--disable-gpu"]) {
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [...graphics, "--disable-quic"],
  });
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
  page.on("request", (it) => it.url() === url || faults.push(`request for ${it.url()}`));
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (it) => it.type() === "error" && faults.push(it.text()));
  page.on("dialog", (dialog) => {
    faults.push(`dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  await page.goto(url);
  const drawn = await page.waitForFunction(
    () => performance.getEntriesByName("drawn")[0]?.startTime,
  );
  const check = async () => {
    await page.close();
    assert.deepEqual(faults, []);
  };
  return { page, check, drawnAfter: await drawn.jsonValue() };
}
