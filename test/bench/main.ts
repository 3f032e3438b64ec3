// npm run bench -- [WORKLOAD...] [--runs N]: Lockstep and its peers in turn, on the same work.
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { crowd } from "./crowd.js";
import { explainSavings } from "./explain.js";
import { flood } from "./flood.js";
import { graphRaces } from "./graphs.js";
import { growthRaces } from "./growth.js";
import { hosts } from "./hosts.js";
import { loadingRaces } from "./loading.js";
import { modelRaces } from "./models.js";
import { byKey, map, mapStretch } from "./pipelines.js";
import { history, queue } from "./queue.js";
import { spill } from "./spill.js";
import { startRaces } from "./starts.js";
import { superstepRaces } from "./supersteps.js";
import { trees, treesGrowth } from "./trees.js";

/** Each measures once, and returns a row for each figure. `target` is the most that `ours / theirs` should be. */
const workloads = {
  ...superstepRaces,
  ...startRaces,
  ...graphRaces,
  ...loadingRaces,
  ...modelRaces,
  trees,
  "trees-growth": treesGrowth,
  spill,
  map,
  "map-stretch": mapStretch,
  "by-key": byKey,
  ...growthRaces,
  hosts,
  crowd,
  queue,
  history,
  flood,
  explain: explainSavings,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { runs: { type: "string", default: "3" } },
});
const names = positionals.length > 0 ? positionals : Object.keys(workloads);
const runs = Number(values.runs);
if (!(Number.isInteger(runs) && runs > 0) || names.some((name) => !Object.hasOwn(workloads, name))) {
  console.error(`Usage: npm run bench -- [${Object.keys(workloads).join(" ")}] [--runs N]`);
  process.exit(2);
}

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const short = (number, digits = 3) => String(Number(number.toPrecision(digits)));

function spread(numbers, digits) {
  const [middle, least, most] = [median(numbers), Math.min(...numbers), Math.max(...numbers)];
  return `${short(middle, digits)} (${short(least, digits)}-${short(most, digits)})`;
}

/** One figure, over all runs. Each ratio is taken within a run, since the machine's speed drifts between them. */
function summary(rows) {
  const [{ name, peer, target, digits }] = rows;
  const ratios = rows.map(({ ours, theirs }) => ours / theirs);
  const [ours, theirs] = ["ours", "theirs"].map((side) =>
    spread(
      rows.map((row) => row[side]),
      digits,
    ),
  );
  const verdict = target ? `${short(target)} ${median(ratios) <= target ? "met" : "MISSED"}` : "";
  return [name, ours, peer, theirs, spread(ratios, digits), verdict];
}

const table = [["figure", "Lockstep", "beside", "theirs", "ratio", "target"]];
for (const name of names) {
  const measured = [];
  for (let run = 1; run <= runs; run++) {
    console.error(`${name}: run ${run} of ${runs}`);
    measured.push(await workloads[name]());
  }
  table.push(...measured[0].map((_, figure) => summary(measured.map((rows) => rows[figure]))));
}
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}. Medians (least-most) of ${runs} runs.\n`);
const widths = table[0].map((_, column) => Math.max(...table.map((row) => row[column].length)));
const aligned = (cell, column) => (column === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[column]));
for (const row of table) console.log(row.map(aligned).join("  "));
