import { groupAndIndexOf } from "../../../sdk/commands/names.js";
import { formatDuration } from "../../../sdk/quantities.js";
import { counted } from "../../../sdk/wording.js";
import { failuresIn } from "../../common/command-ledger.js";
import { named } from "./barriers.js";
import { reasonOf } from "./standing.js";
import { fail, type CommandLife } from "./state.js";

/** Ends the job if its ledger says so. */
export function judge(life: CommandLife): void {
  const ledger = life.ledger!;
  const { toleratedFailures } = life.options.commands;
  const failures = failuresIn(ledger);
  const fatal = failures[toleratedFailures];
  if (fatal) {
    const lines = fatal.lastLogLines.map((line) => `\n    ${line}`).join("");
    const count = `${counted(failures.length, "instance")} failed, and toleratedFailures is ${toleratedFailures}.`;
    return fail(life, `${count} ${fatal.failure}${lines && ` Its last log lines:${lines}`}`);
  }
  if (life.instances.size > 0) return;
  const failed = failures.map(({ instance, failure }) => ({ ...groupAndIndexOf(instance), error: failure }));
  const instances = ledger.ends.size;
  life.ending ??= { state: "JOB_STATE_SUCCEEDED", result: { instances, succeeded: instances - failed.length, failed } };
}

export function checkTimeout(life: CommandLife, unixMs: number): void {
  const { timeoutMs, submittedAtMs } = life.options;
  // An owner that has not yet heard what the last one left cannot tell whether the job has finished.
  if (timeoutMs === 0 || unixMs <= submittedAtMs + timeoutMs || !life.isOriented) return;
  const unfinished = [...life.instances.values()].filter(({ end }) => !end);
  if (unfinished.length === 0) return;
  const passed = `The job passed its ${formatDuration(timeoutMs)} deadline with ${named(unfinished)} unfinished.`;
  fail(life, [passed, reasonOf(life), "Raise its timeout if this is expected."].filter(Boolean).join(" "));
}
