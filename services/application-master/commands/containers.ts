// Gives each instance a container, and tells an instance's own end from the loss of its container.
import type { Demand, Exit, Grant } from "../../../proto/generated/index.js";
import { containerIdFor, instanceOf } from "../../../sdk/commands/names.js";
import { formatSize } from "../../../sdk/quantities.js";
import {
  extendStreak,
  failureTable,
  isExhausted,
  lossAdvice,
  retryLimits,
  suspectAfterLosses,
} from "../../common/failure-table.js";
import { fail, instancesOf, type CommandLife, type Effect, type Instance } from "./state.js";

const described = ({ name, container }: Instance): string =>
  container?.worker ? `Instance ${name} on ${container.worker}` : `Instance ${name}`;

/** The instance that this container runs, unless the job has gone on without it. */
export function holderOf(life: CommandLife, container: string): Instance | undefined {
  const instance = life.instances.get(instanceOf(container));
  return instance?.container?.id === container ? instance : undefined;
}

/** Takes over the containers of an earlier owner. */
export function inherit(life: CommandLife, grants: readonly Grant[]): void {
  for (const { containerId: id } of grants) {
    const instance = life.instances.get(instanceOf(id));
    if (instance && !life.ledger!.interrupted.has(id))
      instance.container ??= { id, isGranted: life.reports.has(id), worker: "" };
  }
}

function interrupt(life: CommandLife, instance: Instance, what: string): Effect[] {
  const message = `${described(instance)} ${what}. It will run again.`;
  const { id } = instance.container!;
  life.unstored.interrupted.add(id);
  instance.container = undefined;
  return [
    { kind: "dismiss", container: id },
    { kind: "notice", instance: instance.name, message },
  ];
}

/** A command's own failure ends its instance. After any other, the instance runs again for as long as the table allows. */
function noteExit(life: CommandLife, instance: Instance, exit: Exit, nowMs: number): Effect[] {
  const { cause, code, lastLogLines, hasFiles } = exit;
  const { name, group, streaks } = instance;
  const { owner, limit } = failureTable[code];
  if (code === "FAILURE_CODE_UNSPECIFIED") instance.end = { instance: name, failure: "", lastLogLines: [] };
  else if (limit === retryLimits.none) fail(life, `${described(instance)} ${cause}.`);
  else if (owner === "job") {
    const isOverLimit = code === "FAILURE_CODE_OUT_OF_MEMORY" && group.memoryBytes > 0;
    const memory = isOverLimit ? ` Its memory limit was ${formatSize(group.memoryBytes)}.` : "";
    instance.end = { instance: name, failure: `${described(instance)} ${cause}.${memory}`, lastLogLines };
  } else {
    if (limit) streaks.set(limit, extendStreak(streaks.get(limit), nowMs));
    if (!limit || !isExhausted(streaks.get(limit)!, limit, life.options.leaseMs, nowMs))
      return interrupt(life, instance, `lost its container, which ${cause}`);
    const advice = code === "FAILURE_CODE_LOST" ? ` ${lossAdvice("the group's memory")}` : "";
    const lost = `${described(instance)} lost its container ${streaks.get(limit)!.count} times in a row.`;
    instance.end = { instance: name, failure: `${lost} The last one ${cause}.${advice}`, lastLogLines };
  }
  if (instance.end && hasFiles) instance.end.filesContainer = instance.container!.id;
  return [];
}

const lostWithWorker: Exit = { code: "FAILURE_CODE_LOST", cause: "was lost with its worker", lastLogLines: [] };

export function noteGrant(
  life: CommandLife,
  { containerId, state, worker, exit, reclaimedFor }: Grant,
  nowMs: number,
): Effect[] {
  const instance = holderOf(life, containerId);
  if (!instance || instance.end) return [];
  const container = instance.container!;
  container.worker = worker || container.worker;
  container.isGranted ||= state !== "GRANT_STATE_WAITING";
  if (state === "GRANT_STATE_EXITED") return noteExit(life, instance, exit!, nowMs);
  if (reclaimedFor !== "") return interrupt(life, instance, `was stopped for ${reclaimedFor}`);
  return state === "GRANT_STATE_LOST" ? noteExit(life, instance, lostWithWorker, nowMs) : [];
}

/** The last leader may have granted a container unheard, so the next one is asked under a new name. */
export function forgetRequests(life: CommandLife): void {
  for (const instance of life.instances.values()) if (!instance.container?.isGranted) instance.container = undefined;
}

export function askForContainers(life: CommandLife): void {
  for (const instance of instancesOf(life, ({ container }) => !container))
    instance.container = { id: containerIdFor(instance.name, life.options.nonce()), isGranted: false, worker: "" };
}

const isSuspect = ({ streaks }: Instance): boolean =>
  (streaks.get(retryLimits.losses)?.count ?? 0) >= suspectAfterLosses;

export function demandOf({ instances }: CommandLife): Demand {
  return {
    minimum: instances.size,
    isRigid: true,
    isSuspect: [...instances.values()].some(isSuspect),
    containers: Array.from(instances.values(), ({ container, group: { cores, memoryBytes } }) => ({
      containerId: container!.id,
      resources: { cores, memoryBytes },
      wasGranted: container!.isGranted,
    })),
  };
}
