import type { Job } from "../job.js";
import { call, CallContext } from "./call.js";
import type { Host } from "./host.js";
import type { LoadedPartition } from "./roles.js";

/** Runs the job's `load`, if it has one, for one partition. */
export async function loadPartition(job: Job, host: Host, index: number): Promise<LoadedPartition> {
  const cache = new Map<unknown, unknown>();
  const { load } = job;
  if (load === undefined) return { index, data: undefined, cache, loadReport: undefined };
  const { value, report } = await call(host, { fn: "load", partition: index, superstep: 0 }, { cache }, async (ctx) => {
    const partition = host.openPartition(index, {
      countRows: ctx.count,
      warn: (text) => ctx.log.warn(text),
      onRead: () => CallContext.checkOpen(ctx, "The partition was read"),
    });
    const data = await load(partition, ctx);
    partition.checkIdle();
    return { data, recordsRead: partition.recordsRead };
  });
  const { data, recordsRead } = value;
  return { index, data, cache, loadReport: { ...report, partition: index, recordsRead } };
}
