// A job of any kind: how it is recognised, imported and loaded, and which roles run it.
import { pathToFileURL } from "node:url";
import { systemClock } from "../base/clock.js";
import { LockstepError } from "../base/errors.js";
import { openPartition } from "../io/input/open-partition.js";
import type { Interceptor } from "./interceptors/definition.js";
import { runPartitionHooks } from "./interceptors/hooks.js";
import { masterHooksOn } from "./interceptors/master-hooks.js";
import { InterceptedMaster } from "./interceptors/master.js";
import { InterceptedPartitions } from "./interceptors/partitions.js";
import { supportOf } from "./interceptors/support.js";
import type { IterativeJob } from "./iterative/definition.js";
import { IterativeMaster, IterativePartitions } from "./iterative/roles.js";
import { countRows } from "./map/chunks.js";
import type { MapJob } from "./map/definition.js";
import type { PeersJob } from "./peers/definition.js";
import { PeersMaster, PeersPartitions } from "./peers/roles.js";
import { call, CallContext } from "./runtime/call.js";
import type { Host } from "./runtime/host.js";
import { describeThrown } from "./runtime/job-failure.js";
import { joinReports } from "./runtime/report.js";
import type { LoadedPartition, Master, MasterRole, PartitionRole } from "./runtime/roles.js";
import { shuffle, type Shuffled } from "./shuffle/shuffle.js";
import { PartitionPages } from "./spill/page-list.js";
import { withPages } from "./spill/paged-partition.js";

/** A job of any kind, with its own types erased. */
export type Job = SuperstepJob | MapJob;

/** A job whose own functions run in supersteps. */
export type SuperstepJob = IterativeJob | PeersJob;

/** Checks that the default export of a job file is a job. */
export function asJob(exported: unknown): Job {
  const kind = (exported as Partial<Job> | undefined)?.kind;
  if ((kind as string) === "interceptor") {
    throw new LockstepError("invalid", "This is an interceptor, not a job. Add it to one with --interceptor.");
  }
  if (kind === "iterative" || kind === "peers" || kind === "map") return exported as Job;
  throw new LockstepError(
    "invalid",
    "The job file must end in `export default iterative({ ... })`, or the same with `map`, `peers` or `vertexProgram`.",
  );
}

export function createPartitionRole(
  ...given: ConstructorParameters<typeof PartitionRole<SuperstepJob>>
): PartitionRole {
  const [job, host, ...rest] = given;
  const create = (own: Host): PartitionRole =>
    job.kind === "peers" ? new PeersPartitions(job, own, ...rest) : new IterativePartitions(job, own, ...rest);
  return host.interceptors ? new InterceptedPartitions(create, host, ...rest) : create(host);
}

export function createMasterRole(job: SuperstepJob, host: Host): Master {
  const create = (own: Host): MasterRole =>
    job.kind === "peers" ? new PeersMaster(job, own) : new IterativeMaster(job, own);
  if (!host.interceptors) return create(host);
  const ending = { from: Infinity };
  return new InterceptedMaster(create({ ...host, ending }), {
    ending,
    support: supportOf(job),
    hooks: masterHooksOn(host),
    hasAfterJobRound: host.interceptors.some(({ definition }) => definition.partition?.afterJob),
  });
}

/** Imports a bundle. Stack traces then name the user's own files and lines. */
async function importDefault(path: string, subject: string): Promise<unknown> {
  process.setSourceMapsEnabled(true);
  let module: { default?: unknown };
  try {
    module = (await import(pathToFileURL(path).href)) as typeof module;
  } catch (thrown) {
    throw new LockstepError("invalid", `${subject} failed as it was imported: ${describeThrown(thrown)}`, {
      cause: thrown,
    });
  }
  return module.default;
}

export const importJob = async (path: string): Promise<Job> => asJob(await importDefault(path, "The job file"));

/** `file` is the one that the bundle was made of. */
export async function importInterceptor(path: string, file: string): Promise<Interceptor> {
  const subject = `The interceptor ${file}`;
  const exported = (await importDefault(path, subject)) as Partial<Interceptor> | undefined;
  if (exported?.kind === "interceptor") return exported as Interceptor;
  throw new LockstepError("invalid", `${subject} must end in \`export default interceptor({ ... })\`.`);
}

/** The options that only some kinds of job take. Zero and the empty text are none. */
export interface KindOptions {
  readonly quorum?: number;
  readonly maxSupersteps?: number;
  readonly superstepTimeoutMs?: number;
  readonly partitionBy?: string;
}

export function checkOptionsFit({ kind }: Job, options: KindOptions): void {
  const refusals: Record<Job["kind"], { [Name in keyof KindOptions]: string }> = {
    iterative: {},
    peers: { quorum: "--quorum is for iterative jobs. Every rank takes part in each superstep of this one." },
    map: {
      quorum: "--quorum is for iterative jobs. To go on past rows that fail, set toleratedFailures.",
      maxSupersteps: "--max-supersteps is not for a map job, which ends with its last row.",
      superstepTimeoutMs: "--superstep-timeout is not for a map job. Set its timeoutMs, or pass --timeout.",
      partitionBy: "--partition-by is for iterative and peers jobs. A map job sees one row at a time.",
    },
  };
  for (const [name, refusal] of Object.entries(refusals[kind])) {
    if (options[name as keyof KindOptions]) throw new LockstepError("invalid", refusal);
  }
}

/** Does what `--partition-by` needs before these partitions can load. Undefined if there is nothing to do. */
export async function shuffleFor(host: Host, wanted: readonly number[]): Promise<Shuffled | undefined> {
  const { input, partitionBy: column, partitions, prepared: files, clock = systemClock } = host;
  if (!column || wanted.length === 0) return undefined;
  return shuffle({ input, column, partitions, files }, wanted, clock);
}

/** Runs one partition's `beforeJob` hooks, and loads it. */
export async function loadPartition(
  job: Job,
  host: Host,
  index: number,
  shuffled?: Shuffled,
): Promise<LoadedPartition> {
  const partition = { index, cache: new Map<unknown, unknown>() };
  const reports = host.interceptors ? await runPartitionHooks(host, "beforeJob", partition, 0) : [];
  const loaded = await loadData(job, host, partition, shuffled);
  return reports.length > 0 ? { ...loaded, loadReport: joinReports([...reports, loaded.loadReport ?? {}]) } : loaded;
}

/** Runs the job's `load`, if it has one, for one partition. For a map job it counts the partition's rows. */
async function loadData(
  job: Job,
  host: Host,
  { index, cache }: Pick<LoadedPartition, "index" | "cache">,
  shuffled: Shuffled | undefined,
): Promise<LoadedPartition> {
  // What concerns the whole job is reported once, by the first partition.
  const warnings = index === 0 ? [...(host.tableWarnings ?? []), ...(shuffled?.warnings ?? [])] : [];
  const largeKey = index === 0 ? shuffled?.largeKey : undefined;
  if (job.kind !== "map" && !job.load) {
    return {
      index,
      data: undefined,
      cache,
      loadReport: warnings.length > 0 ? { partition: index, warnings } : undefined,
    };
  }
  const site = { fn: "load", partition: index, superstep: 0 } as const;
  const pages = new PartitionPages(host.paging);
  const { value, report } = await call(host, site, { cache }, async (ctx, isRepeat) => {
    // The job may have kept the batches of an earlier try, as in its cache.
    if (isRepeat) pages.cool();
    const slices = shuffled?.slices.get(index) ?? host.slicesOf(index);
    const input = { ...host.input, slices, countRows: ctx.count, warn: (text: string) => ctx.log.warn(text) };
    warnings.forEach(input.warn);
    if (job.kind === "map") return { data: undefined, found: await countRows(input, index, host.prepared) };
    const onRead = (): void => CallContext.checkOpen(ctx, "The partition was read");
    const partition = openPartition({ ...input, index, count: host.partitions, onRead });
    const data = await job.load!(withPages(partition, pages), ctx);
    partition.checkIdle();
    return { data, found: { recordsRead: partition.recordsRead, largeKey } };
  }).catch((error: unknown) => {
    pages.free();
    throw error;
  });
  return { index, data: value.data, cache, pages, loadReport: { ...report, ...value.found, partition: index } };
}
