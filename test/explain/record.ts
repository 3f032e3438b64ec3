// npx tsx test/explain/record.ts SEED FILE [CASE...]: runs the planted cases on a real cluster, stores their records in
// FILE, and scores `explain` on them. It needs a build.
import { casesOf } from "./cases.js";
import { withRig } from "./rig.js";
import { judge, writeRecordings } from "./recordings.js";

const [seed, path, ...names] = process.argv.slice(2);
const cases = casesOf(Number(seed)).filter(({ name }) => names.length === 0 || names.includes(name));
if (!/^\d+$/.test(seed) || path === undefined || cases.length < new Set(names).size) {
  console.error("Usage: npx tsx test/explain/record.ts SEED FILE [CASE...], where each CASE is a name in cases.ts.");
  process.exit(2);
}

const recordings = [];
await withRig(async (rig) => {
  for (const planted of cases) {
    recordings.push({ name: planted.name, truth: planted.truth, ...(await rig.record(planted)) });
    const { name, missed, invented } = judge(recordings.at(-1));
    console.log(`${missed.length + invented.length === 0 ? "right" : "WRONG"}  ${name}`);
    for (const cause of missed) console.log(`       Missed: ${JSON.stringify(cause)}`);
    for (const { evidence } of invented) console.log(`       Invented: ${evidence}`);
  }
});
writeRecordings(path, recordings);

const planted = recordings.filter(({ truth }) => truth.length > 0);
const named = planted.map(judge).filter(({ missed }) => missed.length === 0).length;
const inventions = recordings.flatMap((recording) => judge(recording).invented).length;
console.log(
  `Named the cause in ${named} of ${planted.length} jobs. Invented ${inventions} in all ${recordings.length}.`,
);
