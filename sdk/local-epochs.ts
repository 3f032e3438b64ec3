// The epochs of a job that runs on the calling thread, through the same roles that a cluster's containers run.
import { limits } from "../base/limits.js";
import { systemClock } from "../base/clock.js";
import { childScope } from "../base/scope.js";
import { masterHooksOn, startOfJob } from "../engine/interceptors/master-hooks.js";
import { createMasterRole, createPartitionRole, loadPartition, shuffleFor, type Job } from "../engine/job.js";
import { MapThread } from "../engine/map/map-thread.js";
import { createMapMaster } from "../engine/map/master.js";
import { Rounds } from "../engine/map/rounds.js";
import { injectChaos } from "../engine/runtime/chaos.js";
import type { Host } from "../engine/runtime/host.js";
import { abandoned, FailureError } from "../engine/runtime/job-failure.js";
import type { OutputPiece } from "../engine/runtime/output-buffer.js";
import type { Report, Tally } from "../engine/runtime/report.js";
import type { LoadedPartition, Master, MasterAnswer, PartitionRole } from "../engine/runtime/roles.js";

interface LocalCommit {
  readonly supersteps: number;
  readonly snapshot: Uint8Array;
  readonly tally: Tally;
  /** How many pieces of output had been written. */
  readonly pieces: number;
}

/** The roles of one epoch, whose `step` runs all of the job's partitions. */
interface LocalEpoch {
  readonly master: Master;
  readonly step: PartitionRole["step"];
  readonly close?: () => void;
}

export interface LocalEnd {
  readonly answer: MasterAnswer & { kind: "result" };
  readonly output: OutputPiece[];
}

const hasCode = (error: unknown, code: FailureError["code"]): boolean =>
  error instanceof FailureError && error.code === code;

/**
 * Runs a job to its end in this process. As on a cluster, a retryable failure or a crash by `chaos` starts a new epoch
 * from the last commit. `openEpoch` is given the highest superstep of the epochs before.
 */
export async function runEpochs(
  loadReports: readonly Report[],
  openEpoch: (reached: number) => LocalEpoch,
): Promise<LocalEnd> {
  const output: OutputPiece[] = [];
  let commit: LocalCommit | undefined;
  let reached = -1;
  for (let failures = 1; ; failures++) {
    const epoch = openEpoch(reached);
    output.length = commit?.pieces ?? 0;
    try {
      let answer = await (commit
        ? epoch.master.resume(commit.supersteps, commit.snapshot, structuredClone(commit.tally))
        : epoch.master.start(loadReports));
      for (;;) {
        for (const piece of answer.output) output.push(piece);
        if (answer.kind === "result") return { answer, output };
        const { supersteps, snapshot, tally, release, flags } = answer;
        if (snapshot) commit = { supersteps, snapshot, tally: structuredClone(tally), pieces: output.length };
        if (supersteps > reached) {
          reached = supersteps;
          failures = 1;
        }
        answer = await epoch.master.update(supersteps, await epoch.step(supersteps, release, flags), false);
      }
    } catch (error) {
      const mayGoOn = hasCode(error, "FAILURE_CODE_RETRY_REQUESTED") || hasCode(error, "FAILURE_CODE_STOPPED");
      if (!mayGoOn || failures === limits.consecutiveFailures) throw error;
    } finally {
      epoch.close?.();
    }
  }
}

/** One container with one thread. */
function mapEpoch(
  thread: MapThread,
  host: Host,
  epoch: { chaos: number; reached: number; loadReports: Report[] },
): LocalEpoch {
  const scope = childScope();
  const rounds = new Rounds(systemClock, 0, 1, [(order) => thread.take(order)]);
  const size = { containers: 1, threads: 1 };
  const link = { ...size, signal: scope.signal, tell: rounds.hear.bind(rounds, 0), noteWait: () => undefined };
  let failure: { thrown: unknown } | undefined;
  thread.run(link, (work) => work()).catch((thrown: unknown) => (failure = { thrown }));
  const { seed, maxSupersteps } = host;
  const placement = { containers: ["local"], threads: 1, crashes: [], isPausing: () => false };
  const masterHost = { ...epoch, ...placement, seed, maxSupersteps, clock: systemClock };
  return {
    master: createMapMaster(thread.settings, masterHost, host.interceptors && masterHooksOn(host)).master,
    async step(_superstep, release) {
      const parts = await rounds.step(release);
      if (failure) throw failure.thrown;
      return { parts, reports: [] };
    },
    close: () => scope.abort(),
  };
}

/** `afterLoad` and `beforeStep` may throw to fail the job. */
export async function loadAndRun(
  job: Job,
  given: Omit<Host, "crash">,
  { chaos, afterLoad, beforeStep }: { chaos: number; afterLoad: () => Promise<unknown>; beforeStep: () => void },
): Promise<LocalEnd> {
  const task = { epochNumber: 1, reached: -1 };
  function crash(): never {
    task.epochNumber++;
    throw abandoned();
  }
  const host: Host = {
    ...given,
    crash,
    beforeCall: (site) => injectChaos(site, { chaos, seed: host.seed }, task, crash),
  };
  const all = Array.from({ length: host.partitions }, (_, index) => index);
  if (host.interceptors) await startOfJob(host);
  const shuffled = await shuffleFor(host, all);
  const loaded: LoadedPartition[] = [];
  for (const index of all) {
    const load = (): Promise<LoadedPartition> => loadPartition(job, host, index, shuffled);
    loaded.push(
      await load().catch((error: Error) => (hasCode(error, "FAILURE_CODE_STOPPED") ? load() : Promise.reject(error))),
    );
  }
  await afterLoad();
  const loadReports = loaded.flatMap(({ loadReport }) => loadReport ?? []);
  const run = (openEpoch: (reached: number) => LocalEpoch): Promise<LocalEnd> =>
    runEpochs(loadReports, (reached) => {
      task.reached = reached;
      const epoch = openEpoch(reached);
      const step: LocalEpoch["step"] = (...given) => {
        beforeStep();
        return epoch.step(...given);
      };
      return { ...epoch, step };
    });

  if (job.kind !== "map") {
    return run((reached) => {
      // As on a container that takes over, the partitions start with nothing in their caches.
      if (reached >= 0 && chaos > 0) for (const { cache } of loaded) cache.clear();
      const partitions = createPartitionRole(job, host, loaded, () => true);
      return { master: createMasterRole(job, host), step: partitions.step.bind(partitions) };
    });
  }
  const thread = new MapThread(job, host);
  loadReports.push(...(await thread.setUp()));
  try {
    return await run((reached) => mapEpoch(thread, host, { chaos, reached, loadReports }));
  } catch (error) {
    // What `setup` has opened would keep the caller's process alive.
    await thread.tearDown().catch(() => undefined);
    throw error;
  }
}
