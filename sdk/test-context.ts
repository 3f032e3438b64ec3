// `testContext` lets a unit test call one function of a job without running the job.
import { resolve } from "node:path";
import { CallContext, checkSave } from "../engine/runtime/call.js";
import { checkKeys } from "../engine/runtime/check-keys.js";
import type { PartitionContext, UpdateContext } from "../engine/runtime/context.js";
import type { Host, LogLevel } from "../engine/runtime/host.js";
import { toRecordJson } from "../engine/values/json.js";
import type { Row } from "../io/input/records/partition.js";
import { parseExactJson } from "../io/types/exact-json.js";

export interface TestContextOptions<Params> {
  /** The parameters, which no schema checks. @default {} */
  params?: Params;
  /** The function whose random numbers it gives. @default "compute" */
  fn?: "load" | "init" | "compute" | "update";
  /** @default 0 */
  partition?: number;
  /** @default 8 */
  partitions?: number;
  /** @default 0 */
  superstep?: number;
  /** @default false */
  isLast?: boolean;
  /** @default 0 */
  seed?: number;
  /** Side files, by name. */
  files?: Record<string, string>;
  /** The rows of each table, by name. */
  tables?: Record<string, readonly Row[]>;
}

/** What has been reported through a test's `ctx`. */
export interface Reported {
  readonly counters: Record<string, number>;
  readonly metrics: Record<string, number>;
  /** The written records, as they would be read back from the output. */
  readonly records: unknown[];
  readonly saved: Record<string, Uint8Array | string>;
  readonly logs: { level: LogLevel; message: string }[];
}

export type TestContext<Params> = PartitionContext<Params> & UpdateContext<Params> & { readonly reported: Reported };

/** A `ctx` for calling one of a job's functions in a unit test. It has a cluster's checks and random numbers. */
export function testContext<Params = Record<string, unknown>>(
  options: TestContextOptions<Params> = {},
): TestContext<Params> {
  checkKeys("testContext()", options, [
    "params",
    "fn",
    "partition",
    "partitions",
    "superstep",
    "isLast",
    "seed",
    "files",
    "tables",
  ]);
  const { params = {}, fn = "compute", partition = 0, partitions = 8, superstep = 0, seed = 0 } = options;
  const reported: Reported = { counters: {}, metrics: {}, records: [], saved: {}, logs: [] };
  const files = new Map(Object.entries(options.files ?? {}).map(([name, path]) => [name, resolve(path)]));
  const host: Partial<Host> = {
    jobId: "test",
    seed,
    params,
    partitions,
    files,
    tables: new Map(Object.entries(options.tables ?? {})),
    maxSupersteps: options.isLast ? superstep + 1 : Infinity,
    log: (level, message) => reported.logs.push({ level, message }),
  };
  const site = { fn, superstep, partition: fn === "load" || fn === "compute" ? partition : undefined };
  const arrived = Array.from({ length: partitions }, (_, index) => index);
  const real = new CallContext(host as Host, site, { cache: new Map(), arrived });
  return {
    ...real,
    params: params as Params,
    log: real.log,
    reported,
    count(name, n = 1) {
      real.count(name, n);
      reported.counters[name] = (Object.hasOwn(reported.counters, name) ? reported.counters[name]! : 0) + n;
    },
    metric(name, value) {
      real.metric(name, value);
      reported.metrics[name] = value;
    },
    write(record) {
      reported.records.push(parseExactJson(toRecordJson(record), true));
    },
    save(name, bytes) {
      checkSave(name, bytes);
      reported.saved[name] = bytes;
    },
  };
}
