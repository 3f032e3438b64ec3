// `runLocal` runs a whole job on the calling thread.
import { LockstepError } from "../base/errors.js";
import type { EarlyEnd, Interceptor } from "../engine/interceptors/definition.js";
import { addInterceptors, type GivenInterceptor } from "../engine/interceptors/support.js";
import { asJob, checkOptionsFit, type Job } from "../engine/job.js";
import { checkKeys } from "../engine/runtime/check-keys.js";
import type { Host } from "../engine/runtime/host.js";
import { FailureError, uncaughtFailure } from "../engine/runtime/job-failure.js";
import { recordsIn, type OutputPiece } from "../engine/runtime/output-buffer.js";
import { checkParams } from "../engine/runtime/params.js";
import { readTables } from "../engine/runtime/tables.js";
import { UnawaitedWork } from "../engine/runtime/unawaited-work.js";
import { toJson } from "../engine/values/json.js";
import { isPlainObject } from "../engine/values/plain-data.js";
import { checkRows } from "../engine/values/row-lines.js";
import { readingsOf, reconcileReadings } from "../io/input/files/readings.js";
import { defaultPartitionCount, splitInput } from "../io/input/files/split.js";
import type { Input } from "../io/input/records/file-reader.js";
import { checkInputOptions, type InputOptions } from "../io/input/records/options.js";
import { availableBytes } from "../io/storage/nameless-file.js";
import { loadAndRun, type LocalEnd } from "./local-epochs.js";
import { LocalFiles } from "./local-files.js";
import { withOwnRejections } from "./own-rejections.js";

/** What `interceptor()` returns, alone or with its parameters. */
export type LocalInterceptor =
  | { readonly kind: "interceptor" }
  | { readonly interceptor: { readonly kind: "interceptor" }; readonly params?: Record<string, unknown> };

export interface LocalOptions {
  /** Files, folders or globs. */
  inputs?: readonly string[];
  /** Rows in place of a file. */
  rows?: Iterable<unknown> | AsyncIterable<unknown>;
  inputOptions?: InputOptions;
  /** A column. All rows with one value in it go to one partition. */
  partitionBy?: string;
  /** Side files, by name. */
  files?: Record<string, string>;
  /** For `ctx.table`: a file, folder or glob, by name. */
  tables?: Record<string, string>;
  params?: Record<string, unknown>;
  interceptors?: readonly LocalInterceptor[];
  /** @default what a cluster would choose for this input */
  partitions?: number;
  /** @default 0 */
  seed?: number;
  /** @default Infinity */
  maxSupersteps?: number;
  /** As `--chaos`. Where that would end a container, the job goes back to its last commit. @default 0 */
  chaos?: number;
  /** As `--memory`, but it only decides when batches go to disk. @default half of what the process may have */
  memoryBytes?: number;
}

export interface LocalOutcome<Result = unknown> {
  /** The result as a cluster gives it: parsed from its JSON. */
  result: Result;
  supersteps: number;
  counters: Record<string, number>;
  metrics: Record<string, number>;
  warnings: string[];
  /** Present if an interceptor has ended the job early. */
  endedEarly?: EarlyEnd;
  /** What the job wrote, in the order of the output's files: the master's, then each partition's. */
  records: unknown[];
  /** What `ctx.save` got, by name, and a map job's `failures.jsonl`. */
  saved: Record<string, Uint8Array>;
}

const isTextRecord = (value: unknown): boolean =>
  isPlainObject(value) && Object.values(value).every((item) => typeof item === "string");
const isWholeFrom = (min: number) => (value: unknown) => Number.isSafeInteger(value) && (value as number) >= min;

const isInterceptor = (value: unknown): boolean => isPlainObject(value) && value.kind === "interceptor";

function isLocalInterceptor(value: unknown): boolean {
  if (isInterceptor(value) || !isPlainObject(value)) return isInterceptor(value);
  const { interceptor, params = {}, ...others } = value;
  return isInterceptor(interceptor) && isPlainObject(params) && Object.keys(others).length === 0;
}

function givenInterceptor(given: LocalInterceptor): GivenInterceptor {
  const { interceptor, params = {} } = "kind" in given ? { interceptor: given } : given;
  return { definition: interceptor as Interceptor, paramsJson: toJson(params, "params") };
}

const optionRules: Record<Exclude<keyof LocalOptions, "rows">, [takes: string, allows: (value: unknown) => boolean]> = {
  inputs: ["a list of paths", (value) => Array.isArray(value) && value.every((item) => typeof item === "string")],
  inputOptions: ["an object", isPlainObject],
  partitionBy: ["the name of a column", (value) => typeof value === "string" && value !== ""],
  files: ["an object of paths", isTextRecord],
  tables: ["an object of paths", isTextRecord],
  params: ["an object", (value) => typeof value === "object" && value !== null && !Array.isArray(value)],
  interceptors: [
    "a list of what interceptor() returns, each alone or as { interceptor, params }",
    (value) => Array.isArray(value) && value.every(isLocalInterceptor),
  ],
  partitions: ["a whole number from 1", isWholeFrom(1)],
  seed: ["a whole number from 0", isWholeFrom(0)],
  maxSupersteps: ["a whole number from 1", (value) => value === Infinity || isWholeFrom(1)(value)],
  chaos: ["a probability from 0 to 1", (value) => typeof value === "number" && value >= 0 && value <= 1],
  memoryBytes: ["a whole number from 1", isWholeFrom(1)],
};

function checkOptions(options: LocalOptions): void {
  const names = Object.keys(optionRules) as (keyof typeof optionRules)[];
  checkKeys("runLocal()", options, [...names, "rows"]);
  if (options.rows !== undefined) checkRows(options.rows);
  for (const name of names) {
    const [takes, allows] = optionRules[name];
    if (options[name] === undefined || allows(options[name])) continue;
    throw new LockstepError("invalid", `runLocal() needs "${name}" to be ${takes}.`);
  }
}

function outcomeOf({ answer, output }: LocalEnd, stored: readonly Uint8Array[]): LocalOutcome {
  const bytesOf = ({ content }: OutputPiece): Uint8Array =>
    content instanceof Uint8Array ? content : stored[Number(content.key)]!;
  const pieces = output.toSorted((a, b) => (a.row ?? 0) - (b.row ?? 0));
  const saved = new Map<string, Uint8Array[]>();
  for (const piece of pieces) {
    if (piece.name === undefined) continue;
    if (piece.row === undefined || !saved.has(piece.name)) saved.set(piece.name, []);
    saved.get(piece.name)!.push(bytesOf(piece));
  }
  return {
    result: JSON.parse(answer.json),
    supersteps: answer.supersteps,
    counters: Object.fromEntries(answer.tally.counters),
    metrics: Object.fromEntries(answer.tally.metrics),
    warnings: answer.tally.warnings,
    ...(answer.tally.endedEarly && { endedEarly: answer.tally.endedEarly }),
    records: pieces
      .filter((piece) => piece.name === undefined)
      .sort((a, b) => (a.partition ?? -1) - (b.partition ?? -1))
      .flatMap((piece) => Array.from(recordsIn(bytesOf(piece), "jsonl"), ([record]) => record)),
    saved: Object.fromEntries(Array.from(saved, ([name, parts]) => [name, new Uint8Array(Buffer.concat(parts))])),
  };
}

/** What a built-in checks before it is submitted. */
type BuiltinCheck = (
  params: unknown,
  submission: { input: Input; files: ReadonlyMap<string, string> },
) => Promise<void>;

async function runWith(
  job: Job,
  options: LocalOptions,
  local: LocalFiles,
  checkBuiltin?: BuiltinCheck,
): Promise<LocalOutcome> {
  const { partitionBy, maxSupersteps = Infinity, chaos = 0 } = options;
  if (checkBuiltin && (partitionBy || options.tables)) {
    throw new LockstepError("invalid", "A built-in job takes neither partitionBy nor tables.");
  }
  checkOptionsFit(job, { partitionBy, maxSupersteps: maxSupersteps === Infinity ? 0 : maxSupersteps });
  const params = await checkParams(job.params, toJson(options.params ?? {}, "params"));
  const interceptors = await addInterceptors(job, (options.interceptors ?? []).map(givenInterceptor));
  const inputOptions = checkInputOptions(options.inputOptions ?? {});
  const input = { files: await local.inputs(options.inputs ?? [], options.rows), options: inputOptions };
  const files = await local.sideFiles(options.files ?? {}, checkBuiltin !== undefined);
  await checkBuiltin?.(params, { input, files });
  const partitions = options.partitions ?? defaultPartitionCount(input.files);
  const slices = splitInput(input.files, partitions);
  const stored: Uint8Array[] = [];
  const strayWork = new UnawaitedWork();
  let hasSucceeded = false;
  const host: Omit<Host, "crash"> = {
    jobId: "local",
    seed: options.seed ?? 0,
    params,
    partitions,
    partitionBy,
    maxSupersteps,
    isBuiltin: checkBuiltin !== undefined,
    interceptors,
    input,
    files,
    ...(await readTables(await local.tables(options.tables ?? {}))),
    prepared: local.prepared,
    paging: local.paging(options.memoryBytes ?? availableBytes() / 2),
    slicesOf: (index) => slices[index]!,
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
  };

  const checkFiles = (): Promise<unknown> => reconcileReadings(input.files, readingsOf(input.files));
  const hooks = { chaos, afterLoad: checkFiles, beforeStep: () => strayWork.check() };
  const end = await withOwnRejections(
    (reason) => strayWork.fail(uncaughtFailure(reason)),
    () => strayWork.after(() => loadAndRun(job, host, hooks)),
  );
  hasSucceeded = true;
  return outcomeOf(end, stored);
}

/** The package's own `runLocal` is in library/index.ts, which knows the built-ins by name. */
export async function runLocal(
  job: unknown,
  options: LocalOptions = {},
  checkBuiltin?: BuiltinCheck,
): Promise<LocalOutcome> {
  checkOptions(options);
  const local = new LocalFiles();
  try {
    return await runWith(asJob(job), options, local, checkBuiltin);
  } catch (error) {
    throw error instanceof FailureError ? new LockstepError("invalid", error.message, { cause: error.cause }) : error;
  } finally {
    await local.remove();
  }
}
