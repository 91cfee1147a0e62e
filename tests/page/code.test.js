// Source and assembly in the HTML report.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { scratch, simpleperf } from "./browser.js";
import { Recording } from "./recording.js";
import { ofStacks, openIn } from "./report.js";

const SOURCE = fileURLToPath(new URL("../programs/hot_lines.c", import.meta.url));

test("source and assembly have the counts that `annotate` prints", async (t) => {
  const folder = scratch(t);
  try {
    execFileSync("cc", ["-O1", "-g", SOURCE, "-o", join(folder, "hot_lines")]);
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
      assert.deepEqual(ours.sort(), theirs.sort());
    }
  }
  await click("Source");
  assert.match(await page.innerText(".code"), /descend\(depth - 1\); {2}\/\/ recurses/);
});

/** The report on an arm64 build, with 3 samples on the store in its first loop and 1 in its second. */
async function openArm64(t, args) {
  const folder = scratch(t);
  const program = join(folder, "hot_lines");
  let listing;
  try {
    execFileSync("aarch64-linux-gnu-gcc", ["-O1", "-g", "-pie", SOURCE, "-o", program]);
    listing = String(execFileSync("aarch64-linux-gnu-objdump", ["--disassemble=work", program]));
  } catch (error) {
    if (process.env.CI === "true") throw error;
    return t.skip(`cannot build for arm64: ${error.message}`);
  }
  const stores = listing.match(/^ *[\da-f]+(?=:.*\sstr\s)/gm).map((it) => it.trim());
  const recording = new Recording();
  const base = recording.file(program);
  const stacks = [3, 1].map((count, index) => [count, base + parseInt(stores[index], 16)]);
  ofStacks(stacks, recording).save(join(folder, "perf.data"));
  const report = await openIn(t, folder, ["--add-source-code", "--add-disassembly", ...args]);
  await report.keys("2");
  const hot = async () =>
    (await report.cells(".code tr.hot")).map((row) => row.join(" ").replace(/\s+/g, " ").trim());
  return { ...report, stores, hot };
}

test("an arm64 binary has its source and assembly, and an inlined line has its figures in place", async (t) => {
  const report = await openArm64(t, []);
  if (!report) return;
  const { page, click, hot, stores } = report;
  await click("Source");
  assert.deepEqual(await hot(), [
    "100.00% 100.00% 6 for (unsigned long i = 0; i < count; i++) sink += i; // spinsinlined",
    "75.00% 75.00% 10 spin(3 * count); // heavy",
    "25.00% 25.00% 11 spin(count); // light",
  ]);
  assert.equal(await page.locator(".code tr", { hasText: /\/\/ spins/ }).count(), 1);
  await click("Assembly");
  assert.deepEqual(
    (await hot()).map((row) => row.split(" x")[0]),
    [`75.00% 75.00% ${stores[0]} str`, `25.00% 25.00% ${stores[1]} str`],
  );
});

test("an inlined function's assembly leads to its host", async (t) => {
  const report = await openArm64(t, ["--inline"]);
  if (!report) return;
  const { page, click, text, hot, stores } = report;
  assert.equal(await text(".details h2"), "spin");
  await click("Assembly");
  assert.equal(await text(".code"), "It was inlined intowork");
  await page.click(".code button");
  assert.equal(await text(".details h2"), "work");
  assert.match((await hot())[0], new RegExp(`^75.00% ${stores[0]} str x`));
});
