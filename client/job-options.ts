// The options of a job as a client gives them, and their conversion to the spec that is submitted.
import { LockstepError } from "../base/errors.js";
import { ownRegionalSettings } from "../cluster/job-environment.js";
import { parseJobPath } from "../cluster/submission.js";
import { toJson } from "../engine/values/json.js";
import type { InputOptions } from "../io/input/records/options.js";
import type { OutputFormat } from "../io/output/listing.js";
import { toLocation } from "../io/storage/location.js";
import type { JobSpec, JobSpecInit, NamedText, ResumeJobRequestInit } from "../proto/generated/index.js";

/** What can change when a job is resumed. Whatever is left out keeps the old job's value. */
export interface ResumeOptions {
  /** @default as many as the largest worker holds, and at most one for each partition */
  containers?: number;
  /** For each container. @default 1 */
  threads?: number;
  /** For each container. @default no limit */
  memoryBytes?: number;
  /** @default no limit */
  maxSupersteps?: number;
  /** Counted from the submission. @default no limit */
  timeoutMs?: number;
  /** @default no limit */
  superstepTimeoutMs?: number;
  env?: Record<string, string>;
  /** Makes the request safe to repeat: the same id gives the same job. @default a random one */
  requestId?: string;
  /** The W3C identity of the span under which the job's trace goes on. */
  traceparent?: string;
  signal?: AbortSignal;
}

/** The path of an interceptor's file, alone or with its parameters. */
export type InterceptorOption = string | { file: string; params?: Record<string, unknown> };

/** The job options of the command line. Relative paths start from the current folder. */
export interface JobOptions extends ResumeOptions {
  /** @default the name of the built-in or of the job's file */
  name?: string;
  /** For finding the job again. */
  labels?: Record<string, string>;
  params?: Record<string, unknown>;
  /** Hooks around the job and its supersteps. The first runs first before, and last after. */
  interceptors?: readonly InterceptorOption[];
  /**
   * Files, folders or globs, as paths or `s3://` URLs. Those that the cluster cannot see are uploaded, as side files are.
   * "-" is standard input. Here and in `tables` and `files`, `job:JOB_ID` is another job's output, and `job:JOB_ID/NAME`
   * one file of it. The job then waits for that one.
   */
  inputs?: readonly string[];
  /** Input that is in no file, after any `inputs`. It is walked once, and no faster than the cluster takes it. */
  rows?: Iterable<unknown> | AsyncIterable<unknown>;
  inputOptions?: InputOptions;
  /** A column. All rows with one value in it go to one partition, in input order. For `iterative` and `peers` jobs. */
  partitionBy?: string;
  /** Small inputs that any function can read whole with `ctx.table`, by name. Each is a file, a folder or a glob. */
  tables?: Record<string, string>;
  /** Side files, by name. */
  files?: Record<string, string>;
  /** The ids of jobs that must succeed before this one starts. It fails if one of them does not. */
  after?: readonly string[];
  /** If the cluster cannot write there, `wait` fetches the files. */
  output?: string;
  /** @default false */
  overwrite?: boolean;
  /** @default "jsonl" */
  outputFormat?: OutputFormat;
  /** @default `containers` where that is given, and otherwise 1 */
  minContainers?: number;
  /** @default from the input's size, and at least 8 */
  partitions?: number;
  /** @default 0 */
  seed?: number;
  /** @default 0 */
  priority?: number;
  /** Runs each container in a Kubernetes Pod of its own, made from this template. @default the cluster's choice */
  podTemplate?: string;
  /** Variables that each worker copies from its own environment. */
  secrets?: readonly string[];
  /** Packages that are left out of the bundle. */
  externals?: readonly string[];
  /** The probability that a partition's call is made to crash. @default 0 */
  chaos?: number;
  /** The share of partitions with which a superstep may end. @default all */
  quorum?: number;
  /** How long a superstep waits for the rest once it has its quorum. @default 0 */
  graceMs?: number;
}

const int32 = 2 ** 31 - 1;
const uint32 = 2 ** 32 - 1;
const safe = Number.MAX_SAFE_INTEGER;

/** Unchecked, protobuf would turn -1 into 4294967295 and 1.5 into 1, and would read 0 as "the default". */
const ranges = {
  containers: [1, uint32],
  minContainers: [1, uint32],
  threads: [1, uint32],
  partitions: [1, uint32],
  memoryBytes: [1, safe],
  maxSupersteps: [1, safe],
  timeoutMs: [1, safe],
  superstepTimeoutMs: [1, safe],
  graceMs: [0, int32],
  seed: [0, safe],
  priority: [-int32, int32],
} as const;

function checkIntegers(options: JobOptions): void {
  for (const [name, [min, max]] of Object.entries(ranges)) {
    const value = options[name as keyof typeof ranges];
    if (value === undefined || (Number.isInteger(value) && value >= min && value <= max)) continue;
    throw new LockstepError("invalid", `${name} must be a whole number from ${min} to ${max}, and is ${value}.`);
  }
}

export const toNamedText = (record: object = {}, convert: (value: string) => string = String): NamedText[] =>
  Object.entries(record).flatMap(([name, value]) =>
    value === undefined ? [] : { name, value: convert(value as string) },
  );

/** The fields in which a resumed job may differ from the old one, besides its variables. */
export const resumableFields = [
  "containers",
  "threads",
  "memoryBytes",
  "maxSupersteps",
  "timeoutMs",
  "superstepTimeoutMs",
] as const;

export function toResumeRequest(options: ResumeOptions): ResumeJobRequestInit {
  checkIntegers(options);
  return {
    ...Object.fromEntries(resumableFields.map((field) => [field, options[field]])),
    env: toNamedText(options.env),
  };
}

/** A parameter from the command line. Only the job's schema can tell whether `text` or its JSON `value` is meant. */
export class TypedParam {
  constructor(
    readonly text: string,
    readonly value: unknown,
  ) {}
}

export type SpecParams = Pick<JobSpec, "paramsJson" | "paramTexts">;

export function toSpecParams(params: Record<string, unknown>): SpecParams {
  const typed = Object.entries(params).filter((entry): entry is [string, TypedParam] => entry[1] instanceof TypedParam);
  const values = Object.fromEntries(typed.map(([name, { value }]) => [name, value]));
  return {
    paramsJson: toJson(typed.length > 0 ? { ...params, ...values } : params, "params"),
    paramTexts: typed.flatMap(([name, { text, value }]) => (typeof value === "string" ? [] : { name, value: text })),
  };
}

/** The input that stands for standard input. */
export const standardInput = "-";

const toReadPath = (path: string): string => (parseJobPath(path) ? path : toLocation(path));

function toInputs(given: readonly string[]): string[] {
  if (given.indexOf(standardInput) !== given.lastIndexOf(standardInput)) {
    throw new LockstepError("invalid", "--input - is given twice, and standard input can be read only once.");
  }
  return given.map((input) => (input === standardInput ? input : toReadPath(input)));
}

/** Builds all of a spec but the job's code. */
export function toSpec(options: JobOptions): JobSpecInit & SpecParams {
  const { name, overwrite, outputFormat, minContainers, partitions, seed, priority, chaos, quorum, graceMs } = options;
  if (options.partitionBy === "") throw new LockstepError("invalid", "--partition-by needs the name of a column.");
  return {
    ...(toResumeRequest(options) as JobSpecInit),
    ...{ name, overwrite, outputFormat, minContainers, partitions, seed, priority, chaos, quorum, graceMs },
    podTemplate: options.podTemplate,
    ...toSpecParams(options.params ?? {}),
    ...ownRegionalSettings(),
    labels: toNamedText(options.labels),
    inputs: options.inputs && toInputs(options.inputs),
    inputOptions: toNamedText(options.inputOptions),
    partitionBy: options.partitionBy,
    tables: toNamedText(options.tables, toReadPath),
    files: toNamedText(options.files, toReadPath),
    output: options.output === undefined ? "" : toLocation(options.output),
    after: [...new Set(options.after)],
    secrets: [...new Set(options.secrets)],
    externals: [...new Set(options.externals)],
  };
}

export interface PreparedInterceptor extends SpecParams {
  /** An absolute path. */
  readonly file: string;
  readonly bundle: Uint8Array;
}

/** A job that has passed every check that needs no cluster. */
export interface PreparedJob {
  readonly spec: JobSpecInit;
  readonly bundle?: Uint8Array;
  readonly interceptors?: readonly PreparedInterceptor[];
  /** The files of command groups, which the spec names by their hashes. */
  readonly uploads?: readonly Uint8Array[];
}
