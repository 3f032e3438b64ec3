import { LockstepError } from "../errors.js";
import type { Job } from "../job.js";
import { CallContext } from "./call-context.js";
import { call } from "./call.js";
import type { Host } from "./host.js";
import type { Report } from "./report.js";
import type { LoadedPartition } from "./roles.js";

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

export function checkHasRows(loadReports: readonly Report[]): void {
  if (loadReports.length > 0 && loadReports.every((report) => report.recordsRead === 0)) {
    throw new LockstepError("invalid", "The input has no rows.");
  }
}
