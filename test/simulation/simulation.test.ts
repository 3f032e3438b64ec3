import { beforeAll, describe, expect, test } from "vitest";
import { faults } from "./faults.js";
import { tempers } from "./jobs/tempers.js";
import { describeFailure, runSeeds, type Outcome } from "./launcher.js";

const replayed = process.env.SIMULATION_SEED;
const seeds = 300;
/** Any change to the shipped code changes what each seed comes to, so a rare kind of event may need more of them. */
const mostSeeds = 1_000;

const recoveries = [
  "barrier lost",
  "commit rolled back",
  "container drained",
  "container without a barrier replaced",
  "failing launch",
  "job cancelled",
  "job grew",
  "job resumed",
  "job shrank",
  "late message",
  "late request to storage",
  "lost answer",
  "lost lease",
  "lost message",
  "new leader over running containers",
  "partial superstep",
  "preemption",
  "repeated message",
  "request served after its caller gave up",
  "resumed from a commit",
  "running epoch adopted",
  "silent container replaced",
  "slow launch",
  "stale epoch refused by the store",
  "stop outlasted a recovery",
  "stuck launch",
  "survivors kept their data",
  "worker lost",
  "worker rested",
];

const features = [
  "arrival in frames",
  "arrival over gRPC",
  "job thread drives its supersteps",
  "checkpoint stored",
  "large value pulled",
  "output kept",
  "output published to a folder",
  "iterative job succeeded",
  "peers job succeeded",
  "commands job succeeded",
  "map job succeeded",
  "graph job succeeded",
  "changed graph restored",
  "rows loaded by key",
  "iterative job intercepted",
  "peers job intercepted",
  "map job intercepted",
  "page read from disk",
  "command barrier opened",
  "job succeeded in Pods",
  "wait for a job ended",
  "output of a job pinned",
  "job failed with its dependency",
  "retention has passed",
];

const teamEvents = [
  "cores lent",
  "loan taken back by shrinking",
  "loan taken back by stopping",
  "wait at the ceiling",
  "lowered ceiling enforced",
  "job refused at the ceiling",
  "job refused at its team's limit",
  "another team's job not found",
  "job in the backlog",
  "backlog taken over by a new leader",
  "history read by a new leader",
  "WatchJobs resumed",
];

async function outcomesOf(firstSeed: number, count: number, isTranscribed: boolean): Promise<Outcome[]> {
  const outcomes = [];
  await runSeeds({ firstSeed, count, isTranscribed }, (outcome) => outcomes.push(outcome));
  return outcomes;
}

test.runIf(replayed)("the seed in SIMULATION_SEED keeps every promise", async () => {
  const [{ failure, transcript }] = await outcomesOf(Number(replayed), 1, true);
  process.stdout.write(`${transcript}\n`);
  expect(failure).toBeUndefined();
});

describe.skipIf(replayed)("the simulator", () => {
  const endings = tempers.map((temper) => `${temper} job ended`);
  let swept: Outcome[];
  let transcribed: Outcome[];
  const missing = (kinds: string[]) => kinds.filter((kind) => !swept.some(({ reached }) => reached.includes(kind)));

  beforeAll(async () => {
    swept = await outcomesOf(1, seeds, false);
    const wanted = [...Object.keys(faults), ...recoveries, ...features, ...teamEvents, ...endings];
    while (missing(wanted).length > 0 && swept.length < mostSeeds) {
      swept.push(...(await outcomesOf(1 + swept.length, 100, false)));
    }
    transcribed = await outcomesOf(1, 12, true);
  });

  test(`keeps every promise over ${seeds} seeds`, () => {
    expect(swept.filter(({ failure }) => failure).map(describeFailure)).toEqual([]);
  });

  test("lands each kind of fault in mid-job", () => expect(missing(Object.keys(faults))).toEqual([]));

  test("comes to each kind of recovery", () => expect(missing(recoveries)).toEqual([]));

  test("runs each feature", () => expect(missing(features)).toEqual([]));

  test("comes to each kind of event among teams", () => expect(missing(teamEvents)).toEqual([]));

  test("brings each kind of job to its own end", () => expect(missing(endings)).toEqual([]));

  test("gives each seed its own transcript, the same every time and whichever seeds have run before it", async () => {
    const transcripts = transcribed.map(({ transcript }) => transcript);
    expect((await outcomesOf(5, 8, true)).map(({ transcript }) => transcript)).toEqual(transcripts.slice(4));
    expect(new Set(transcripts).size).toBe(transcripts.length);
    expect(transcripts[0]).toMatch(/client +submits job-1/);
  });

  test("takes the same course whether or not it is transcribed", () => {
    const course = ({ reached, endMs }: Outcome) => ({ reached, endMs });
    expect(swept.slice(0, transcribed.length).map(course)).toEqual(transcribed.map(course));
  });
});
