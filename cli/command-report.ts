// How the status of a job of command groups reads.
import type { CommandStatus } from "../sdk/client/job-status.js";
import { counted } from "../sdk/wording.js";

export function commandSummary({ instances, failures, toleratedFailures }: CommandStatus): string[] {
  return [
    `${instances.finished} of ${counted(instances.requested, "instance")} finished`,
    counted(failures, "failure") + (toleratedFailures > 0 ? ` (${toleratedFailures} tolerated)` : ""),
    ...(instances.restarts > 0 ? [counted(instances.restarts, "restart")] : []),
  ];
}

/** The rows of `lockstep status`. */
export function commandRows({ instances, failures, toleratedFailures, groups }: CommandStatus): Record<string, string> {
  return {
    finished: `${instances.finished} of ${instances.requested}`,
    failures: `${failures} (${toleratedFailures} tolerated)`,
    restarts: String(instances.restarts),
    groups: groups
      .map(
        (group) =>
          `${group.name}: ${group.finished} of ${group.requested} finished, ${counted(group.failures, "failure")}`,
      )
      .join("\n"),
  };
}
