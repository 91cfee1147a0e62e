// `diff --html`, held against what `diff` prints.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { scratch, simpleperf } from "./browser.js";
import { Recording } from "./recording.js";
import { boxAt, colourAt, ofStacks, openFile } from "./report.js";

/** Two folders of `runs`. `encode` doubles, `legacy` goes, and the app lies in another folder. */
function builds(t, runs) {
  const folder = scratch(t);
  ["base", "new"].forEach((side, isNew) => {
    mkdirSync(join(folder, side));
    for (let run = 0; run < runs; run++) {
      const meta = { start_time: "0", end_time: `${2 + isNew + run}000000000` };
      const recording = new Recording({ meta });
      const at = (name) => recording.function(name, `/data/app/${side}/libapp.so`);
      const stacks = [
        [300 + 7 * run + 3 * isNew, at("main"), at("parse")],
        [isNew ? 800 - run : 400 + run, at("main"), at("encode")],
        [isNew ? 0 : 300, at("main"), at("legacy")],
      ];
      ofStacks(stacks, recording).save(join(folder, side, `${run}.data`));
    }
  });
  return folder;
}

/** Fails unless each row has the change, the noise and the place that `diff --json` gives it. */
async function compare(t, folder, args) {
  const printed = JSON.parse(simpleperf(folder, "diff", "--json", "--html", "diff.html", ...args));
  const report = await openFile(t, folder, "diff.html");
  await report.keys("2");
  const column = args.includes("--children") ? 0 : 1;
  if (column === 0) await report.click("Total change");
  const rows = await report.page.$$eval(".scroller tbody tr", (all) =>
    all.map(({ cells }) => [cells[0].title, cells[1].title, cells[2].textContent]),
  );
  const theirs = printed.events[0].rows.map((row) => {
    const { cost, symbol } = row;
    const [change, noise, isNoise] = args.includes("--shares")
      ? [row.change, row.noise, row.within_noise]
      : [cost.percent, cost.interval[1] - cost.percent, cost.within_noise];
    const remark = isNoise ? ", within noise" : "";
    return `${symbol} (${change < 0 ? "" : "+"}${change.toFixed(2)}% ± ${noise.toFixed(2)}%${remark})`;
  });
  const ours = rows.map((row) => `${row[2]} ${/\(.*/.exec(row[column])}`);
  assert.ok(theirs.length > 0);
  assert.deepEqual(ours.slice(0, theirs.length), theirs);
  return report;
}

test("a comparison has the changes and the noise that `diff` prints", async (t) => {
  await compare(t, builds(t, 1), ["base", "new", "--shares"]);
  await compare(t, builds(t, 3), ["base", "new", "--children"]);
  await compare(t, builds(t, 6), ["base", "new", "--per", "second"]);
});

test("a comparison of heaps has them too", async (t) => {
  if (process.getuid() !== 0) return t.skip("recording the heap needs root");
  const folder = scratch(t);
  const source = fileURLToPath(new URL("../programs/heap_user.c", import.meta.url));
  execFileSync("cc", ["-O2", "-pthread", source, "-o", join(folder, "heap_user")]);
  for (const [file, steps] of Object.entries({ base: "leak", new: "leak leak" })) {
    const record = `heap record --sampling-interval 256 --stack-size 1K -o ${file} ./heap_user`;
    simpleperf(folder, ...`${record} ${steps}`.split(" "));
  }
  const { text } = await compare(t, folder, ["base", "new"]);
  assert.match(await text(".selected"), / KiB to .* KiB \(\+[\d.]+% ± [\d.]+%\)$/);
});

test("every view of a comparison follows the selection", async (t) => {
  const report = await compare(t, builds(t, 1), ["base", "new"]);
  const { page, text, texts, keys, bars, search, range, click } = report;
  assert.match(await text(".selected"), /^2,103 samples · 1\.00 s to 1\.10 s \(\+10\.30% ± /);
  assert.match(await text(".remarks"), /^Basis: cost per run; one run a side/);
  assert.deepEqual(await bars("Callers"), ["main libapp.so +40.00%"]);
  await keys("1");
  assert.deepEqual(await texts(".legend span"), ["Grew", "Shrank", "Within noise"]);
  const looks = [];
  for (const share of [0.3, 0.7, 0.95]) {
    const [red, , blue] = await colourAt(page, 2, share);
    looks.push(`${await boxAt(page, 2, share)} ${Math.sign(Math.trunc((red - blue) / 50)) + 0}`);
  }
  assert.deepEqual(looks, ["encode 1", "parse 0", "legacy -1"]);
  assert.match(await text(".tooltip .number"), /^300 ms to 0 ns \(-30\.00% ± /);
  await search("/parse|legacy/");
  assert.match(await text(".found"), /^2 functions: 600 ms to 303 ms \(-29\.70% ± /);
  await search("");

  // Each run counts from its own start.
  await range("0.501", "0.901");
  await click("Breakdown");
  assert.deepEqual((await bars("Functions")).sort(), [
    "encode libapp.so +50.00%",
    "legacy libapp.so -50.00%",
  ]);
});
