import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { IS_FIREFOX, launch, scratch, simpleperf } from "./browser.js";

const APP = new URL("node_modules/speedscope/dist/release/index.html", import.meta.url);
const RECORDING = fileURLToPath(new URL("../recordings/arm64.data", import.meta.url));

test("speedscope opens our export, and sums it as report does", async (t) => {
  if (IS_FIREFOX) return t.skip("one browser is enough for another program's page");
  const folder = scratch(t);
  simpleperf(folder, "export", "--format", "speedscope", "-i", RECORDING, "-o", "shop.json");
  // As speedscope's own command hands a file to its page.
  const contents = readFileSync(join(folder, "shop.json")).toString("base64");
  const loader = join(folder, "load.js");
  writeFileSync(loader, `speedscope.loadFileFromBase64("shop.json", "${contents}")`);

  const browser = await launch(["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]);
  t.after(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  await page.goto(`${APP}#localProfilePath=${loader}`);
  await page.getByText("Sandwich").click();
  const row = (name) => page.getByRole("row").filter({ hasText: name }).innerText();
  // The main thread has 19 samples of 4 ms, and 15 are under `stock`.
  assert.match(await row("stock"), /^\s*60\.00ms \(79%\)\s+0\.00ns/);
  assert.match(await row("count"), /^\s*76\.00ms \(100%\)\s+76\.00ms \(100%\)/);
});
