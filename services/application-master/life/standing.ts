import type { StatusReport } from "../../../proto/generated/index.js";
import { ranges } from "../../../sdk/ranges.js";
import { someOf } from "../../../sdk/wording.js";
import { isUsable, membersOf, placeOf, type CurrentEpoch, type JobLife, type Member } from "./state.js";

/** A superstep has to take this long before its wait is worth a word. */
const noticeMs = 1_000;

export const nameOf = ({ id, worker }: Pick<Member, "id" | "worker">): string =>
  worker === "" ? `container ${id}` : `container ${id} on ${worker}`;

export const partitionsNamed = (partitions: readonly number[]): string =>
  `${partitions.length === 1 ? "partition" : "partitions"} ${ranges(partitions)}`;

/** Who holds up the current superstep: "partitions 6-7 (container 3-9f2a on worker-b)". */
export function whoIsMissing(life: JobLife, { record, status }: CurrentEpoch): string {
  const named = (id: string): string => nameOf(life.members.get(id) ?? { id, worker: "" });
  const missing = status?.missing ?? [];
  if (missing.length === 0) return `the master (${named(record.master)})`;
  return someOf(missing.map((id) => `${partitionsNamed(placeOf(life, id) ?? [])} (${named(id)})`));
}

function reasonOf(life: JobLife, nowMs: number): string {
  const { epoch, failures, market } = life;
  if (life.ending) return "Waiting for the resource-manager to store the job's end.";
  if (epoch?.status) {
    const { superstep, waitedMs } = epoch.status;
    const [own] = membersOf(life, ({ report }) => report?.epochId === epoch.record.id && report.reason !== "");
    if (own) return own.report!.reason;
    if (waitedMs < noticeMs) return "";
    return `${superstep < 0 ? "Loading" : `Superstep ${superstep}`} is waiting for ${whoIsMissing(life, epoch)}.`;
  }
  if (epoch) return `Waiting for the sync-barrier to open epoch ${epoch.record.number}. ${epoch.obstacle}`.trim();
  const usable = membersOf(life, isUsable);
  if (usable.length === 0) return market?.reason || "Waiting for the resource-manager to grant containers.";
  const starting = usable.filter(({ report }) => !report);
  if (starting.length > 0) return `Waiting for ${someOf(starting.map(nameOf))} to report.`;
  if (nowMs < failures.retryAtMs) return `Pausing before another try. ${failures.cause}`;
  return "Waiting for the resource-manager to answer.";
}

export function standingOf(life: JobLife, nowMs: number): StatusReport {
  return {
    progress: life.progress,
    epochs: life.epochs,
    reason: reasonOf(life, nowMs),
    containers: membersOf(life, ({ grant }) => grant === "granted").map(({ id, worker, report, partitions }) => ({
      containerId: id,
      worker,
      pid: report?.pid ?? 0,
      partitions: ranges(partitions),
      isMaster: life.epoch?.record.master === id,
    })),
  };
}
