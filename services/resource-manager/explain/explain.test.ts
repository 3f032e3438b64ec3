// Explanations of jobs on simulated time, where every saving is known exactly. planted.test.ts has real timings.
import fc from "fast-check";
import { expect, test } from "vitest";
import { describeExplanation } from "../../../cli/report.js";
import { toExplanation } from "../../../client/status.js";
import { firstProfile } from "../../../cluster/telemetry/profile.js";
import { evenly, Story } from "../../application-master/profile/fixtures.js";
import { explain } from "./explain.js";

const explained = (options, ending?, start?) => new Story().begin(evenly(2, 4), start).run(0, 20, options).end(ending);
const kindsOf = ({ findings }) => findings.map(({ kind }) => kind);
const even = { partitionMs: () => 50 };
const fifthIsSlow = { partitionMs: (partition) => (partition === 5 ? 405 : 5) };
const builtin = { spec: { builtin: "k-means" } };

test("a finding is printed below the phases, with its evidence, its remedy and its saving", () => {
  expect(describeExplanation(toExplanation(explained(fifthIsSlow))).split("\n")).toEqual([
    "The job took 8.5s. What stands out: a slow partition.",
    "",
    "  compute        4.4s  52%  ################",
    "  waiting          4s  47%  ##############",
    "",
    "1. A slow partition",
    "   Partition 5 takes 405ms in a superstep, and the others 5ms. It sits in container c1 on on-c1, for which the " +
      "other waits. Other partitions on the same worker are quick, so it follows the data.",
    "   Find out what compute does in that partition: making it as quick as the others would save about 8s. If that " +
      "work is needed, spreading it evenly, as by shuffling the input, would save about 4s.",
  ]);
});

test("any few slow partitions are named, wherever they lie, and the saving is what their cure gives", () => {
  const slowSets = fc.uniqueArray(fc.nat(47), { minLength: 1, maxLength: 20 });
  const property = fc.property(slowSets, fc.constantFrom(1, 2, 4), (slow, containers) => {
    const run = (slowMs) =>
      new Story()
        .begin(evenly(containers, 48 / containers))
        .run(0, 5, { partitionMs: (partition) => (slow.includes(partition) ? slowMs : 2) })
        .end();
    const [before, after] = [run(400), run(2)];
    const partitions = slow.toSorted((a, b) => a - b);
    const savingMs = expect.closeTo(before.totalMs - after.totalMs);
    expect(before.findings).toMatchObject([{ kind: "skew", partitions, savingMs }]);
    expect(after.findings).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test("a slow worker and a slow partition elsewhere are told apart", () => {
  const partitionMs = (partition, containerId) => (containerId === "c1" ? 200 : partition === 9 ? 500 : 20);
  const { findings } = new Story().begin(evenly(3, 4)).run(0, 20, { partitionMs }).end();
  expect(findings).toMatchObject([
    { kind: "skew", partitions: [9] },
    { kind: "slow-host", workers: ["on-c1"], advice: expect.stringContaining("lockstep drain on-c1") },
  ]);
});

test("a worker is not blamed for partitions that have more rows", () => {
  const partitionMs = (partition) => (partition < 4 ? 100 : 20);
  const explanation = explained({ partitionMs }, {}, { rows: (partition) => 10 * partitionMs(partition) });
  expect(explanation.findings).toMatchObject([{ kind: "skew", partitions: [0, 1, 2, 3], savingMs: 3_200 }]);
});

test("one quick partition does not make the others slow", () => {
  expect(explained({ partitionMs: (partition) => (partition === 7 ? 35 : 60) }).findings).toEqual([]);
});

test("a long wait in the queue does not hide a straggler, and the greater saving comes first", () => {
  const story = new Story().wait(3_600_000, { reason: "Team a uses 8 cores.", isAtCeiling: true });
  expect(kindsOf(story.begin(evenly(2, 4)).run(0, 20, fifthIsSlow).end())).toEqual(["quota", "skew"]);
});

test("the wait after a preemption, and the time on fewer containers, belong to the preemption", () => {
  const story = new Story().begin(evenly(2, 4)).run(0, 10, even).preempt(5_000).begin(evenly(1, 8)).run(10, 20, even);
  const { findings } = story.end({ spec: { containers: 2 } });
  expect(findings).toMatchObject([{ kind: "preemption", savingMs: expect.closeTo(5_070 + 2_000, -1) }]);
  expect(findings[0].evidence).toContain("preempted once, for job-2, which has a higher priority");
});

test("a built-in is advised on its parameters and its input, and a job of the user's on its code", () => {
  expect(explained({ updateMs: 400 }).advice).toContain("Move that work from update to compute");
  expect(explained({ updateMs: 400 }, builtin).advice).toContain("Halve --param k");
  expect(explained(fifthIsSlow, builtin).findings[0].advice).toMatch(/^Shuffle the input/);
});

test("a spill that has cost little is a note, with a --memory that is rounded up", () => {
  const spill = { spilledBytes: 900 * 2 ** 20, neededMemoryBytes: 1.21 * 2 ** 30 };
  const explanation = explained({ updateMs: 400 }, { job: { progress: { spill } } });
  expect(kindsOf(explanation)).toEqual(["update"]);
  expect(explanation.spill).toEqual(spill);
  expect(explanation.notes).toEqual(["The job spilled 900Mi to disk. --memory 1.3Gi would keep its data in memory."]);
});

test.for([
  ["load", (ending) => explained({}, ending, { loadMs: () => 1_000 })],
  ["compute", (ending) => explained(even, ending)],
])("more threads are advised for %s only where memory allows", ([, run]) => {
  const spill = { spilledBytes: 1, neededMemoryBytes: 2 ** 30 };
  expect(run({}).advice).toContain("--containers or --threads");
  expect(run({ spec: { memoryBytes: 2 ** 30 } }).advice).toContain("--containers or --threads");
  expect(run({ spec: { memoryBytes: 2 ** 28 } }).advice).toMatch(/--containers\./);
  expect(run({ job: { progress: { spill } } }).advice).toMatch(/--containers\./);
});

test("the advice on loading fits the job's code and its files", () => {
  const adviceOn = (ending) => explained({}, ending, { loadMs: () => 1_000 }).advice;
  expect(adviceOn(builtin)).toMatch(/would save about 2s of the loading\.$/);
  expect(adviceOn({})).toMatch(/columns\(\) is far faster\.$/);
  expect(adviceOn({ inputs: [{ path: "rows.csv.gz" }] })).toContain("One thread reads the whole of a gzip file");
});

test("a job that has failed or was cancelled is told what to do about that", () => {
  const ended = (state, errorCode, more?) =>
    explained(even, { job: { state, errorCode, progress: { supersteps: 20 } }, ...more });
  const resume = "`lockstep resume job-1` goes on from its last commit.";
  expect(ended("JOB_STATE_FAILED", "JOB_ERROR_CODE_OUT_OF_MEMORY")).toMatchObject({
    verdict: expect.stringMatching(/^The job failed after 4.1s\./),
    notes: [`It ran out of memory. Raise --memory or --containers. ${resume}`],
  });
  expect(ended("JOB_STATE_FAILED", "JOB_ERROR_CODE_JOB_ERROR", builtin).advice).toContain("parameter, input or limit");
  expect(ended("JOB_STATE_CANCELLED").notes[0]).toBe(resume);
});

function explainedAt(nowMs, job, spec, profile) {
  const first = firstProfile({ submittedAtMs: 0, waitedUntilMs: 0 });
  const running = { jobId: "job-1", state: "JOB_STATE_RUNNING", endedAtMs: 0, reason: "", waitingFor: [], ...job };
  const phases = { ...first.phases, ...profile.phases };
  return explain(running, { spec, inputs: [] }, { ...first, ...profile, phases }, nowMs);
}

test("commands that have lost a worker are told of their restarts, and are not told to resume", () => {
  const restartCause = "Instance a-0 on w lost its container, which went down with its worker.";
  const groups = [
    { name: "a", restarts: 1, lostMs: 6_000, restartCause },
    { name: "b", restarts: 0, lostMs: 0 },
  ];
  const job = { state: "JOB_STATE_CANCELLED", endedAtMs: 10_000, progress: { supersteps: 0, commands: { groups } } };
  const profile = { phases: { queue: 3_000, recovery: 3_000, compute: 4_000 }, untilMs: 10_000 };
  expect(explainedAt(0, job, { commands: {} }, profile)).toMatchObject({
    findings: [{ kind: "recovery", savingMs: 6_000, evidence: `Group a had 1 restart and lost 6s. ${restartCause}` }],
    notes: [],
  });
});

test("a job that is held up now is told by what, however short the wait has been", () => {
  const queued = explainedAt(50, { state: "JOB_STATE_PENDING", reason: "Free now: 0 cores." }, {}, {});
  expect(queued.findings).toMatchObject([{ kind: "cores", evidence: expect.stringContaining("Free now: 0 cores.") }]);
  const reason = "Superstep 3 is waiting for partition 2.";
  expect(explainedAt(60_000, { reason }, {}, { currentPhase: "other" })).toMatchObject({
    verdict: "The job has taken 1m so far. Most of that went to a superstep that has not ended.",
    notes: [reason],
  });
});
