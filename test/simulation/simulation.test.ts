import { beforeAll, describe, expect, test } from "vitest";
import { faults } from "./faults.js";
import { tempers } from "./job.js";
import { simulate, sweep } from "./simulate.js";

const replayed = process.env.SIMULATION_SEED;

const recoveries = [
  "barrier lost",
  "commit rolled back",
  "container drained",
  "container without a barrier replaced",
  "failing launch",
  "job cancelled",
  "job grew",
  "job shrank",
  "late message",
  "lost lease",
  "lost message",
  "new leader over running containers",
  "partial superstep",
  "preemption",
  "repeated message",
  "resumed from a commit",
  "running epoch adopted",
  "silent container replaced",
  "slow launch",
  "stale epoch refused by the store",
  "stuck launch",
  "survivors kept their data",
  "worker lost",
  "worker rested",
];

test(`seed ${replayed ?? 0} keeps every promise`, () => {
  const { failure, transcript } = simulate(Number(replayed ?? 0), { isTranscribed: true });
  if (replayed) process.stdout.write(`${transcript}\n`);
  expect(failure).toBeUndefined();
});

describe.skipIf(replayed)("the simulator", () => {
  let tally: Map<string, number>;
  beforeAll(() => void (tally = sweep(1, 1_000)));

  test("keeps every promise over 1,000 seeds, in which each kind of fault lands in mid-job", () => {
    expect(Object.keys(faults).filter((kind) => !tally.has(kind))).toEqual([]);
  });

  test.each([
    [9338, "a fallen leader ends a container that the new one still plans"],
    [40425, "a new leader freezes while its workers look for it"],
  ])("keeps every promise in seed %i, where %s", (seed) => expect(simulate(seed).failure).toBeUndefined());

  test("comes to each kind of recovery", () => {
    expect(recoveries.filter((kind) => !tally.has(kind))).toEqual([]);
  });

  test("brings each kind of job to its own end", () => {
    expect(tempers.filter((temper) => !tally.has(`${temper} job ended`))).toEqual([]);
  });

  test("gives each seed its own transcript, the same every time", () => {
    const seeds = Array.from({ length: 20 }, (_, index) => index + 1);
    const transcribe = () => seeds.map((seed) => simulate(seed, { isTranscribed: true }).transcript);
    const transcripts = transcribe();
    expect(transcribe()).toEqual(transcripts);
    expect(new Set(transcripts).size).toBe(seeds.length);
    expect(transcripts[0]).toMatch(/client +submits job-1/);
  });

  test("takes the same course whether or not it is transcribed", () => {
    for (let seed = 1; seed <= 20; seed++) {
      expect([...simulate(seed, { isTranscribed: true }).reached]).toEqual([...simulate(seed).reached]);
    }
  });
});
