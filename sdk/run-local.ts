// `runLocal` runs a whole job on the calling thread, through the same roles that a cluster's containers run.
import { AsyncLocalStorage } from "node:async_hooks";
import { resolve } from "node:path";
import { limits } from "../base/limits.js";
import { asJob, createMasterRole, createPartitionRole, loadPartition } from "../engine/job.js";
import { checkKeys } from "../engine/runtime/check-keys.js";
import type { Host } from "../engine/runtime/host.js";
import { FailureError, uncaughtFailure } from "../engine/runtime/job-failure.js";
import { checkParams } from "../engine/runtime/params.js";
import { recordsIn, type OutputPiece } from "../engine/runtime/output-buffer.js";
import type { Tally } from "../engine/runtime/report.js";
import type { LoadedPartition, MasterAnswer, MasterRole, PartitionRole } from "../engine/runtime/roles.js";
import { UnawaitedWork } from "../engine/runtime/unawaited-work.js";
import { toJson } from "../engine/values/json.js";
import { pinInputs } from "../io/input/files/pin.js";
import { readingsOf, reconcileReadings, recordingReads } from "../io/input/files/readings.js";
import { defaultPartitionCount, splitInput } from "../io/input/files/split.js";
import { openPartition } from "../io/input/open-partition.js";
import { checkInputOptions, type InputOptions } from "../io/input/records/options.js";
import { toLocation } from "../io/storage/location.js";
import type { StoredBytes } from "../io/storage/storage.js";

interface LocalCommit {
  readonly supersteps: number;
  readonly snapshot: Uint8Array;
  readonly tally: Tally;
  /** How many pieces of output had been written. */
  readonly pieces: number;
}

/**
 * Runs a job to its end in this process. As on a cluster, a retryable failure starts a new epoch from the last commit.
 * `openEpoch` gives the roles of one epoch, whose `step` runs all of the job's partitions.
 */
export async function runEpochs(
  loaded: readonly LoadedPartition[],
  openEpoch: () => { master: MasterRole; step: PartitionRole["step"] },
): Promise<{ answer: MasterAnswer & { kind: "result" }; output: OutputPiece[] }> {
  const output: OutputPiece[] = [];
  let commit: LocalCommit | undefined;
  let reached = -1;
  for (let failures = 1; ; failures++) {
    const epoch = openEpoch();
    output.length = commit?.pieces ?? 0;
    try {
      let answer = await (commit
        ? epoch.master.resume(commit.supersteps, commit.snapshot, structuredClone(commit.tally))
        : epoch.master.start(loaded.flatMap(({ loadReport }) => loadReport ?? [])));
      for (;;) {
        for (const piece of answer.output) output.push(piece);
        if (answer.kind === "result") return { answer, output };
        const { supersteps, snapshot, tally, release } = answer;
        if (snapshot) commit = { supersteps, snapshot, tally: structuredClone(tally), pieces: output.length };
        if (supersteps > reached) {
          reached = supersteps;
          failures = 1;
        }
        answer = await epoch.master.update(supersteps, await epoch.step(supersteps, release), false);
      }
    } catch (error) {
      const asksForRetry = error instanceof FailureError && error.code === "FAILURE_CODE_RETRY_REQUESTED";
      if (!asksForRetry || failures === limits.consecutiveFailures) throw error;
    }
  }
}

const rejectionHandlers = new AsyncLocalStorage<{ rejected: ((reason: unknown) => void) | undefined }>();
let activeRuns = 0;

/** Node calls this in the asynchronous context of the promise that was rejected. */
function onUnhandledRejection(reason: unknown): void {
  const rejected = rejectionHandlers.getStore()?.rejected;
  if (rejected) return rejected(reason);
  // Adding a listener turns off Node's default of crashing, so it is restored here for the rest of the process.
  if (process.listenerCount("unhandledRejection") === 1) throw reason;
}

/** Runs `work`, and gives `rejected` the unhandled rejections of the promises that it makes, but no others. */
async function withOwnRejections<Value>(
  rejected: (reason: unknown) => void,
  work: () => Promise<Value>,
): Promise<Value> {
  const store: { rejected: typeof rejected | undefined } = { rejected };
  activeRuns++;
  if (activeRuns === 1) process.on("unhandledRejection", onUnhandledRejection);
  try {
    return await rejectionHandlers.run(store, work);
  } finally {
    store.rejected = undefined;
    activeRuns--;
    if (activeRuns === 0) {
      process.off("unhandledRejection", onUnhandledRejection);
      rejectionHandlers.disable();
    }
  }
}

export interface LocalOptions {
  /** Files, folders or globs. */
  inputs?: readonly string[];
  inputOptions?: InputOptions;
  /** Side files, by name. */
  files?: Record<string, string>;
  params?: Record<string, unknown>;
  /** @default what a cluster would choose for this input */
  partitions?: number;
  /** @default 0 */
  seed?: number;
  /** @default Infinity */
  maxSupersteps?: number;
}

export interface LocalOutcome {
  /** The result as a cluster gives it: parsed from its JSON. */
  result: unknown;
  supersteps: number;
  counters: Record<string, number>;
  metrics: Record<string, number>;
  warnings: string[];
  /** What `ctx.write` got, in the order of the output's files: the master's, then each partition's. */
  records: unknown[];
  /** What `ctx.save` got, by name. */
  saved: Record<string, Uint8Array>;
}

/** Runs a job in this process, on one thread, with exactly the result that a cluster gives. */
export async function runLocal(job: { readonly kind: string }, options: LocalOptions = {}): Promise<LocalOutcome> {
  checkKeys("runLocal()", options, [
    "inputs",
    "inputOptions",
    "files",
    "params",
    "partitions",
    "seed",
    "maxSupersteps",
  ]);
  const checked = asJob(job);
  const files = recordingReads(await pinInputs((options.inputs ?? []).map(toLocation)));
  const count = options.partitions ?? defaultPartitionCount(files);
  const slices = splitInput(files, count);
  const inputOptions = checkInputOptions(options.inputOptions ?? {});
  const stored: Uint8Array[] = [];
  const strayWork = new UnawaitedWork();
  let hasSucceeded = false;
  const host: Host = {
    jobId: "local",
    seed: options.seed ?? 0,
    params: await checkParams(checked.params, toJson(options.params ?? {}, "params")),
    partitions: count,
    maxSupersteps: options.maxSupersteps ?? Infinity,
    files: new Map(Object.entries(options.files ?? {}).map(([name, path]) => [name, resolve(path)])),
    log: () => undefined,
    fail(failure) {
      // After runLocal has returned, the only way to report a failure is to throw it at the code that caused it.
      if (hasSucceeded) throw failure;
      strayWork.fail(failure);
    },
    store(bytes) {
      stored.push(bytes);
      return Promise.resolve({ key: String(stored.length - 1), sizeBytes: bytes.length, sha256: "" });
    },
    read: ({ key }) => Promise.resolve(stored[Number(key)]!.slice()),
    openPartition: (index, reporter) =>
      openPartition({ index, count, files, slices: slices[index]!, options: inputOptions, ...reporter }),
  };

  async function loadAndRun(): ReturnType<typeof runEpochs> {
    const loaded: LoadedPartition[] = [];
    for (let index = 0; index < host.partitions; index++) loaded.push(await loadPartition(checked, host, index));
    await reconcileReadings(files, readingsOf(files));
    return runEpochs(loaded, () => {
      const partitions = createPartitionRole(checked, host, loaded, () => true);
      return {
        master: createMasterRole(checked, host),
        step(superstep, release) {
          strayWork.check();
          return partitions.step(superstep, release);
        },
      };
    });
  }

  const { answer, output: pieces } = await withOwnRejections(
    (reason) => strayWork.fail(uncaughtFailure(reason)),
    () => strayWork.after(loadAndRun),
  );
  hasSucceeded = true;

  const bytesOf = (content: Uint8Array | StoredBytes): Uint8Array =>
    content instanceof Uint8Array ? content : stored[Number(content.key)]!;
  return {
    result: JSON.parse(answer.json),
    supersteps: answer.supersteps,
    counters: Object.fromEntries(answer.tally.counters),
    metrics: Object.fromEntries(answer.tally.metrics),
    warnings: answer.tally.warnings,
    records: pieces
      .filter((piece) => piece.name === undefined)
      .sort((a, b) => (a.partition ?? -1) - (b.partition ?? -1))
      .flatMap((piece) => Array.from(recordsIn(bytesOf(piece.content), "jsonl"), ([record]) => record)),
    saved: Object.fromEntries(
      pieces.flatMap(({ name, content }) => (name === undefined ? [] : [[name, bytesOf(content)]])),
    ),
  };
}
