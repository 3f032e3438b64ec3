// Runs many seeds on one core, and prints each that fails: npx tsx test/simulation/sweep.ts FIRST COUNT
// With a COUNT of 1 it prints the seed's transcript.
import { runSeeds, sweep } from "./launcher.js";

const [firstSeed, count] = process.argv.slice(2).map(Number);
if (!Number.isInteger(firstSeed) || !Number.isInteger(count) || count < 1) {
  console.error("Usage: npx tsx test/simulation/sweep.ts FIRST COUNT");
  process.exitCode = 2;
} else if (count === 1) {
  await runSeeds({ firstSeed, count, isTranscribed: true }, ({ transcript, failure }) => {
    console.log(`${transcript}\n${failure ?? "The seed keeps every promise."}`);
    process.exitCode = failure ? 1 : 0;
  });
} else {
  let usedMs = 0;
  let simulatedMs = 0;
  const { failures, tally } = await sweep(firstSeed, count, ({ seed, failure, endMs, processorMs }) => {
    usedMs += processorMs;
    simulatedMs += endMs;
    if (failure) console.log(`Seed ${seed}: ${failure}`);
  });
  for (const kind of [...tally.keys()].sort()) console.log(`${String(tally.get(kind)).padStart(7)} ${kind}`);
  const each = (totalMs: number): string => (totalMs / count).toFixed(0);
  const pace = `${each(usedMs)} ms of processor time for ${each(simulatedMs)} simulated ms`;
  console.log(`${failures.length} of ${count} seeds have failed. A seed took ${pace}.`);
  process.exitCode = failures.length > 0 ? 1 : 0;
}
