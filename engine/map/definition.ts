// The public definition of a map job, which calls a function on every row of its input.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import type { Row } from "../../io/input/records/partition.js";
import { checkKeys, checkSchema } from "../runtime/check-keys.js";
import type { Context } from "../runtime/context.js";
import type { MapSettings } from "./messages.js";

/** The context of `setup`. */
export type SetupContext<Params = Record<string, unknown>> = Pick<
  Context<Params>,
  "jobId" | "params" | "file" | "table" | "log"
>;

/** The context of `each`. What a try that fails has counted is dropped. */
export interface RowContext<Params = Record<string, unknown>>
  extends SetupContext<Params>, Pick<Context<Params>, "count" | "metric"> {
  /**
   * Names the row, in 32 hexadecimal digits. It is the same whenever the call is repeated, so a server can tell a repeat
   * from a new request.
   */
  readonly key: string;
  /** Aborts at `timeoutMs`, and when the call's result is no longer wanted. */
  readonly signal: AbortSignal;
  /** A number in [0, 1), from a sequence fixed by the seed and the row's place. */
  random(): number;
}

/** The context of `batch`, whose `key` names all of its rows together. */
export interface BatchContext<Params = Record<string, unknown>> extends RowContext<Params> {
  /** The key of each row. */
  readonly keys: readonly string[];
}

export interface MapOptions<Params, Input, Resource> {
  /** A Standard Schema, such as zod's, that checks the parameters before the job starts. */
  params?: StandardSchemaV1<unknown, Params>;
  /** A Standard Schema that checks each row. Cells are converted to the types that it takes. */
  row?: StandardSchemaV1<unknown, Input>;
  /** Runs once on each thread. It makes what the calls share, such as a model or a pool of connections. */
  setup?: (ctx: SetupContext<Params>) => Resource | Promise<Resource>;
  /** Runs on each thread after its last call, unless its container is stopped first. */
  teardown?: (resource: Resource) => unknown;
  /** Calls in flight on each thread. @default 1 */
  concurrency?: number;
  /** Over the whole job, retries included. @default no limit */
  callsPerSecond?: number;
  /** For each call. @default no limit */
  timeoutMs?: number;
  /** How often a call is made again after a `RetryableError` or a timeout. @default 4 */
  retries?: number;
  /** How many rows may fail for good, and go to `failures.jsonl`. It may be Infinity. @default 0 */
  toleratedFailures?: number;
}

export interface EachDefinition<Params, Input, Resource, Output> extends MapOptions<Params, Input, Resource> {
  /** Returns a record, a list of records, or nothing. */
  each: (row: Input, ctx: RowContext<Params>, resource: Resource) => Output;
  batch?: never;
  batchSize?: never;
}

export interface BatchDefinition<Params, Input, Resource, Output> extends MapOptions<Params, Input, Resource> {
  /** Returns a list, each item of which is what `each` may return. It may also return nothing. */
  batch: (rows: Input[], ctx: BatchContext<Params>, resource: Resource) => Output;
  /** The most rows in a call. @default 100 */
  batchSize?: number;
  each?: never;
}

export type MapDefinition<Params, Input, Resource, Output> =
  EachDefinition<Params, Input, Resource, Output> | BatchDefinition<Params, Input, Resource, Output>;

export type MapJob<Params = unknown, Input = unknown, Resource = unknown, Output = unknown> = MapDefinition<
  Params,
  Input,
  Resource,
  Output
> & { readonly kind: "map" };

/** The result of a map job. */
export interface MapResult {
  /** How many rows the input has, those that failed included. */
  rows: number;
  records: number;
  failed: number;
  /** Present if an interceptor has ended the job early: how many rows are not done. */
  rowsLeft?: number;
}

const isWhole = (min: number, max: number) => (value: number) =>
  Number.isInteger(value) && value >= min && value <= max;

const numberRules = {
  concurrency: [`a whole number from 1 to ${limits.concurrency}`, isWhole(1, limits.concurrency)],
  batchSize: [`a whole number from 1 to ${limits.batchRows}`, isWhole(1, limits.batchRows)],
  callsPerSecond: ["a number above 0", (value) => value > 0],
  timeoutMs: ["a number above 0", (value) => value > 0],
  retries: [`a whole number from 0 to ${limits.rowRetries}`, isWhole(0, limits.rowRetries)],
  toleratedFailures: [
    "a whole number from 0, or Infinity",
    (value) => value === Infinity || isWhole(0, Infinity)(value),
  ],
} satisfies Record<string, [takes: string, allows: (value: number) => boolean]>;

const functionNames = ["each", "batch", "setup", "teardown"] as const;

function checkMap(given: Record<string, unknown>): void {
  function refuse(need: string): never {
    throw new LockstepError("invalid", `map() needs ${need}.`);
  }
  checkKeys("map()", given, ["params", "row", ...functionNames, ...Object.keys(numberRules)]);
  for (const name of ["params", "row"]) checkSchema("map", name, given[name]);
  for (const name of functionNames) {
    if (given[name] !== undefined && typeof given[name] !== "function") refuse(`"${name}" to be a function`);
  }
  if ((given.each === undefined) === (given.batch === undefined)) refuse('either "each" or "batch"');
  if (given.each && given.batchSize !== undefined) refuse('"batch" in place of "each" to use "batchSize"');
  for (const [name, [takes, allows]] of Object.entries(numberRules)) {
    const value = given[name];
    if (value !== undefined && !(typeof value === "number" && allows(value))) refuse(`"${name}" to be ${takes}`);
  }
}

/** Declares a job that calls a function on every row, on whichever thread is free, and keeps the records in order. */
export function map<Params = Record<string, unknown>, Input = Row, Resource = undefined, Output = unknown>(
  definition: EachDefinition<Params, Input, Resource, Output>,
): EachDefinition<Params, Input, Resource, Output> & { readonly kind: "map" };
export function map<Params = Record<string, unknown>, Input = Row, Resource = undefined, Output = unknown>(
  definition: BatchDefinition<Params, Input, Resource, Output>,
): BatchDefinition<Params, Input, Resource, Output> & { readonly kind: "map" };
export function map(definition: MapDefinition<unknown, unknown, unknown, unknown>): MapJob {
  checkMap({ ...definition });
  return { ...definition, kind: "map" };
}

export function settingsOf(job: MapJob): MapSettings {
  const { concurrency = 1, callsPerSecond = Infinity, timeoutMs = Infinity, retries = 4, toleratedFailures = 0 } = job;
  const batchSize = job.batch ? (job.batchSize ?? 100) : 1;
  return { concurrency, batchSize, callsPerSecond, timeoutMs, retries, toleratedFailures };
}
