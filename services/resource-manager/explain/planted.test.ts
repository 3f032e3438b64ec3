// `explain` on the records of real runs, each with a planted cause or with none. test/explain has the cases and the script
// that records them.
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { parseDuration } from "../../../base/quantities.js";
import { explainRecording, judge, readRecordings } from "../../../test/explain/recordings.js";

const read = (name) =>
  readRecordings(fileURLToPath(new URL(`../../../test/explain/recorded/${name}`, import.meta.url)));
const recordings = read("seed-1.json.br");
const explained = (name) => explainRecording(recordings.find((recording) => recording.name === name));

test("the recordings have at least twenty planted causes, and jobs with none", () => {
  expect(recordings.filter(({ truth }) => truth.length > 0).length).toBeGreaterThanOrEqual(20);
  expect(recordings.filter(({ truth }) => truth.length === 0).length).toBeGreaterThanOrEqual(10);
});

test.for(recordings)("$name gets its true causes and no other, each with its saving in words", (recording) => {
  expect(judge(recording)).toMatchObject({ missed: [], invented: [] });
  const { verdict, findings, notes, totalMs } = explainRecording(recording);
  expect(verdict.includes("Nothing stands out")).toBe(recording.truth.length === 0);
  for (const { advice, savingMs } of findings) {
    expect(savingMs).toBeLessThan(totalMs);
    expect(parseDuration(/save about ([\d.]+[a-z]+)/.exec(advice)[1]) / savingMs).toBeCloseTo(1, 1);
  }
  expect(JSON.stringify([verdict, findings, notes])).not.toMatch(/NaN|undefined|Infinity|false/);
});

test.for(recordings.filter(({ job }) => job.builtin))("$name gets no advice on code", (recording) => {
  expect(explainRecording(recording).advice).not.toMatch(/\b(compute|combine)\b|job's code|\(\)|ctx\./);
});

test("commands that were preempted are told for whom, and not that they computed", () => {
  const { advice } = explained("commands that are preempted");
  expect(advice).toMatch(/^Group sleeper had 4 restarts and lost \S+ Instance .* was preempted for job-\w+, which has/);
  expect(advice).not.toMatch(/comput/i);
});

test("a profile that lacks what later versions measure is explained by what it has", () => {
  const withoutNewFields = ({
    profile: { phases, untilMs, currentPhase, timeline, epochs, partitionRows },
    ...rest
  }) => ({
    ...rest,
    profile: {
      ...{ phases, untilMs, currentPhase, timeline, partitionRows },
      epochs: epochs.map((epoch) => ({ ...epoch, partitionLoadMs: [] })),
    },
  });
  const stillKnown = ["one slow partition", "a slow host", "a slow load", "a slow update", "a full cluster"];
  for (const recording of recordings.map(withoutNewFields)) {
    expect(explainRecording(recording).advice).not.toMatch(/NaN|undefined|Infinity/);
    if (stillKnown.includes(recording.name)) expect(judge(recording)).toMatchObject({ missed: [], invented: [] });
  }
});
