import type { StatusReport } from "../../../proto/generated/index.js";
import { statusReportFrom } from "../../common/command-ledger.js";
import { arrivalsOf, named } from "./barriers.js";
import { instancesOf, reportOf, type CommandLife, type Instance } from "./state.js";

const shownBarriers = 3;

const isPlaced = ({ container }: Instance): boolean => container?.isGranted ?? false;

export function reasonOf(life: CommandLife): string {
  if (life.storageObstacle) return `Waiting for storage. ${life.storageObstacle}`;
  if (life.ending) return "Waiting for the resource-manager to store the job's end.";
  if (!life.ledger) return "Waiting for storage.";
  if (!life.isOriented) return "Waiting for the resource-manager to answer.";
  const barriers = [...arrivalsOf(life)].slice(0, shownBarriers).map(([barrier, arrived]) => {
    const missing = instancesOf(life, (instance) => !arrived.has(instance));
    return `The barrier "${barrier}" is waiting for ${named(missing)}.`;
  });
  const unplaced = instancesOf(life, (instance) => !isPlaced(instance));
  if (unplaced.length > 0) {
    const market = life.allocation!.reason || "Waiting for the resource-manager to grant containers.";
    return life.ledger.length === 0 ? market : [...barriers, `To run again: ${named(unplaced)}.`, market].join(" ");
  }
  const silent = instancesOf(life, (instance) => !instance.end && !reportOf(life, instance));
  return [...barriers, ...(silent.length > 0 ? [`Waiting for ${named(silent)} to report.`] : [])].join(" ");
}

export function standingOf(life: CommandLife): StatusReport {
  const { progress, epochs } = statusReportFrom(life.options.commands, life.ledger);
  return {
    progress: life.ledger ? progress : null,
    epochs,
    reason: reasonOf(life),
    containers: instancesOf(life, isPlaced).map((instance) => ({
      containerId: instance.container!.id,
      worker: instance.container!.worker,
      pid: reportOf(life, instance)?.pid ?? 0,
      partitions: "",
      isMaster: false,
    })),
  };
}
