// Gives each instance a container, and tells an instance's own end from the loss of its container.
import type { Demand, Exit, Grant } from "../../../proto/generated/index.js";
import { containerIdFor, instanceOf } from "../../../sdk/commands/names.js";
import { limits } from "../../../sdk/limits.js";
import { formatSize } from "../../../sdk/quantities.js";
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

function noteExit(life: CommandLife, instance: Instance, { cause, blame, lastLogLines }: Exit): Effect[] {
  const { name, group } = instance;
  if (blame === "BLAME_COMPLETED") instance.end = { instance: name, failure: "", lastLogLines: [] };
  else if (blame === "BLAME_REQUEST") fail(life, `${described(instance)} ${cause}.`);
  else if (blame === "BLAME_JOB") {
    const isMemory = cause.startsWith("ran out of memory");
    const limit = isMemory ? ` Its memory limit was ${formatSize(group.memoryBytes)}.` : "";
    instance.end = { instance: name, failure: `${described(instance)} ${cause}.${limit}`, lastLogLines };
  } else if (blame === "BLAME_NOBODY" && ++instance.keeperDeaths >= limits.consecutiveFailures) {
    // A command that kills its own parent would otherwise run for ever.
    const failure = `${described(instance)} lost its container ${instance.keeperDeaths} times. The last one ${cause}.`;
    instance.end = { instance: name, failure, lastLogLines };
  } else return interrupt(life, instance, `lost its container, which ${cause}`);
  return [];
}

export function noteGrant(life: CommandLife, { containerId, state, worker, exit, reclaimedFor }: Grant): Effect[] {
  const instance = holderOf(life, containerId);
  if (!instance || instance.end) return [];
  const container = instance.container!;
  container.worker = worker || container.worker;
  container.isGranted ||= state !== "GRANT_STATE_WAITING";
  if (state === "GRANT_STATE_EXITED") return noteExit(life, instance, exit!);
  if (reclaimedFor !== "") return interrupt(life, instance, `was stopped for ${reclaimedFor}`);
  return state === "GRANT_STATE_LOST" ? interrupt(life, instance, "was lost with its worker") : [];
}

/** The last leader may have granted a container unheard, so the next one is asked under a new name. */
export function forgetRequests(life: CommandLife): void {
  for (const instance of life.instances.values()) if (!instance.container?.isGranted) instance.container = undefined;
}

export function askForContainers(life: CommandLife): void {
  for (const instance of instancesOf(life, ({ container }) => !container))
    instance.container = { id: containerIdFor(instance.name, life.options.nonce()), isGranted: false, worker: "" };
}

export function demandOf({ instances }: CommandLife): Demand {
  return {
    minimum: instances.size,
    isRigid: true,
    containers: Array.from(instances.values(), ({ container, group: { cores, memoryBytes } }) => ({
      containerId: container!.id,
      resources: { cores, memoryBytes },
      wasGranted: container!.isGranted,
    })),
  };
}
