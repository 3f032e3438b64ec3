// The simulator's program. It runs the seeds that its arguments name, and sends the outcome of each to launcher.ts.
import { retryLimits } from "../../cluster/failure-table.js";
import { findUnremoved, findUnrest } from "./checks/at-rest.js";
import type { Check } from "./checks/referee.js";
import { Client } from "./client.js";
import { Cluster } from "./cluster.js";
import { planEndlessFaults, planFaults } from "./fault-plan.js";
import { Job } from "./jobs/job.js";
import type { Outcome } from "./launcher.js";
import { installStandIns } from "./world/stand-ins.js";
import { leaseMs } from "./world/timeline.js";

const lookEveryMs = 250;
/** How long after the last fault began all must be over. */
const patienceMs = 50 * leaseMs;

let cluster: Cluster;

/** Runs until `findObstacle` finds none. One that is still there at the deadline fails the seed. */
function runUntilClear(deadlineMs: number, findObstacle: () => [Check, string] | undefined): void {
  const { timeline, referee } = cluster;
  while (!referee.failure) {
    timeline.runUntil(timeline.nowMs + lookEveryMs);
    referee.look();
    const obstacle = findObstacle();
    // A process that is frozen or cut off may still do harm when it comes back.
    if (!obstacle && timeline.nowMs > referee.faultsEndAtMs + lookEveryMs) return;
    if (obstacle && timeline.nowMs > deadlineMs)
      referee.fail(obstacle[0], `${obstacle[1]}, long after the last fault.`);
  }
}

/** Replaces every resource-manager, so that the teams' last listings come from what is stored. */
function listAfterRestart(client: Client): void {
  cluster.referee.noteDisturbance(0);
  for (const replica of cluster.living("resource-manager")) replica.process.kill();
  client.asEachTeam((team) => team.checkListing({ isLeaderNew: true }));
  runUntilClear(cluster.timeline.nowMs + patienceMs, () => findBusyTeam(client));
}

const findBusyTeam = ({ busyTeams }: Client): [Check, string] | undefined =>
  busyTeams > 0 ? ["an end", "A team still waits for its watch or its listing"] : undefined;

function run(): void {
  const { timeline, random, transcript, teams } = cluster;
  const client = new Client(cluster);
  if (teams) transcript.say?.("operator", `has the teams ${teams}`);
  const jobs = random.pick(teams ? [3, 3, 4, 4, 5, 8] : [1, 1, 2, 2, 3]);
  for (let number = 1; number <= jobs; number++) {
    const job = new Job(cluster, `job-${number}`);
    cluster.chains.draw(job);
    client.run(job, random.between(1, teams && random.chance(0.6) ? 300 : 1_200));
  }
  teams?.planChanges();
  if (teams) client.asEachTeam((team) => team.follow());
  planEndlessFaults(cluster, client);
  const strandedMs =
    cluster.jobs.filter(({ temper }) => temper === "stranded").length * retryLimits.outages.leases * leaseMs;
  runUntilClear(
    planFaults(cluster, client) + strandedMs + patienceMs,
    () => findUnrest(cluster) ?? findBusyTeam(client),
  );
  if (teams && random.chance(0.3)) listAfterRestart(client);
  if (!random.chance(0.025)) return;
  transcript.reach("retention has passed");
  runUntilClear(timeline.nowMs + patienceMs, () => {
    timeline.startUnixMs += 3_600_000;
    return findUnremoved(cluster);
  });
}

function simulate(seed: number, isTranscribed: boolean): Outcome {
  const usedBefore = process.cpuUsage();
  cluster = new Cluster(seed, isTranscribed);
  const { referee, transcript, timeline } = cluster;
  installStandIns(timeline);
  try {
    run();
  } catch (error) {
    referee.fail("no exception", `${timeline.running?.name}: ${error.stack}`);
  }
  const { user, system } = process.cpuUsage(usedBefore);
  return {
    seed,
    failure: referee.failure,
    processorMs: (user + system) / 1000,
    reached: [...transcript.reached],
    endMs: timeline.nowMs,
    transcript: transcript.lines.join("\n"),
  };
}

process.on("unhandledRejection", (reason: Error) =>
  cluster.referee.fail("no exception", `${cluster.timeline.running.name}, unhandled: ${reason?.stack ?? reason}`),
);

const { firstSeed, count, isTranscribed } = JSON.parse(process.argv[2]);
// Stack traces would be a good part of a sweep's time.
Error.stackTraceLimit = isTranscribed ? 20 : 0;

/** Each seed starts in a callback of the event loop, since a timeline cannot run inside a promise callback. */
function next(seed: number): void {
  if (seed === firstSeed + count) return process.disconnect();
  setImmediate(() => process.send(simulate(seed, isTranscribed), () => next(seed + 1)));
}
next(firstSeed);
