// How `lockstep run` prepares a job for a debugger. The job's code runs on a thread of a container's process, so a
// debugger of the command's own process would never see it.
import { LockstepError } from "../base/errors.js";
import type { JobOptions } from "../client/job-options.js";
import { isCommandsFile } from "../client/prepare.js";
import { inspectorOptionsIn } from "../cluster/job-environment.js";
import type { Debugging } from "../container/assignment.js";
import { builtinNames } from "../library/registry.js";
import type { InspectFlags } from "./inspect-flags.js";

/** `inspector.url()` is set by Node's own flags, and by VS Code when it attaches. A Node may be built without it. */
const isOwnProcessDebugged = (): boolean =>
  process.features.inspector && process.getBuiltinModule("node:inspector").url() !== undefined;

/** Undefined unless the flags ask for a debugger, or the command itself runs under one. */
export function chooseDebugging(job: string, options: JobOptions, flags: InspectFlags): Debugging | undefined {
  const askedPort = flags.inspectBrk ?? flags.inspect;
  if (askedPort !== undefined) {
    if (isCommandsFile(job)) {
      throw new LockstepError("invalid", "--inspect is for a job in TypeScript or JavaScript, and not for commands.");
    }
    return { kind: "port", port: askedPort, waits: flags.inspectBrk !== undefined };
  }

  const hasOwnCode = builtinNames.includes(job) ? options.interceptors !== undefined : !isCommandsFile(job);
  if (!hasOwnCode || !isOwnProcessDebugged()) return undefined;
  if (process.env.VSCODE_INSPECTOR_OPTIONS) return { kind: "auto-attach" };
  const nodeOptions = inspectorOptionsIn([...process.execArgv, process.env.NODE_OPTIONS].join(" "));
  // As in Node's `cluster`, the child takes the port after its parent's. 0 is any free one.
  const port = (process.debugPort + 1) % 2 ** 16;
  return { kind: "port", port, waits: nodeOptions.some((option) => /^--inspect[-_](brk|wait)/.test(option)) };
}

/** VS Code attaches to each process that has these. An option that opens a port was meant for this process alone. */
function autoAttachVariables(jobNodeOptions = ""): Record<string, string> {
  const { NODE_OPTIONS = "", VSCODE_INSPECTOR_OPTIONS = "" } = process.env;
  const inherited = NODE_OPTIONS.split(" ").filter((word) => inspectorOptionsIn(word).length === 0);
  return { NODE_OPTIONS: [...inherited, jobNodeOptions].join(" ").trim(), VSCODE_INSPECTOR_OPTIONS };
}

/** One thread runs all of the job, so that one debugger sees every call, and no deadline ends a pause. */
export function debuggableOptions(options: JobOptions, debugging: Debugging): JobOptions {
  const size = { containers: 1, minContainers: undefined, threads: 1 };
  const deadlines = { timeoutMs: undefined, superstepTimeoutMs: undefined, quorum: undefined, graceMs: undefined };
  const variables = debugging.kind === "auto-attach" && autoAttachVariables(options.env?.NODE_OPTIONS);
  return { ...options, ...size, ...deadlines, ...(variables && { env: { ...options.env, ...variables } }) };
}
