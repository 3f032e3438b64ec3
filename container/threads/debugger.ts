// Lets a debugger into a thread that runs the job's code. The thread opens an inspector of its own, since Chrome's
// DevTools does not look into the threads of a process. The main thread is never paused, and keeps the container's lease.
import { readFile, realpath } from "node:fs/promises";
import inspector from "node:inspector";
import { setTimeout as delay } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import type { Job } from "../../engine/job.js";
import type { Debugging } from "../assignment.js";
import { writeLog } from "../job-log.js";

/** Whoever reaches the inspector can run code, so no setting chooses another host. */
const loopback = "127.0.0.1";

/** A debugger sets its breakpoints once it has read the source map. Nothing tells when, and a job would outrun it. */
const sourceMapMs = 1_000;

/** Node prints the address, or why it cannot listen, and that reaches the job's log. */
function openInspector(port: number): void {
  inspector.open(port, loopback);
  if (inspector.url() === undefined) inspector.open(0, loopback);
  // After `process.exit`, a thread would wait in silence for its debugger to leave, and the job would seem to hang.
  process.once("exit", () => inspector.close());
}

/** Pauses at the statement that makes the job: esbuild writes `export default` as a variable, and exports that. */
async function pauseAtDefaultExport(bundlePath: string): Promise<void> {
  const code = await readFile(bundlePath, "utf8");
  const name = /^ {2}([\w$]+) as default,?$/m.exec(code)?.[1];
  const lineNumber = code.split("\n").findIndex((line) => line.startsWith(`var ${name} = `));
  if (lineNumber < 0) return;
  const url = pathToFileURL(await realpath(bundlePath)).href;
  const session = new inspector.Session();
  session.connect();
  // If this session stayed, a `debugger` statement would pause the job even after the user's debugger has left.
  session.once("Debugger.paused", () => session.disconnect());
  session.post("Debugger.enable");
  session.post("Debugger.setBreakpointByUrl", { url, lineNumber });
}

/** Runs `load`, which imports the job's code, in sight of a debugger. A built-in has no `bundlePath`. */
export async function importForDebugger<Code extends { job: Job }>(
  debugging: Debugging,
  bundlePath: string | undefined,
  load: () => Promise<Code>,
): Promise<Code> {
  if (debugging.kind === "port") openInspector(debugging.port);
  if (debugging.kind === "port" && debugging.waits) {
    const hint = `In Chrome, open chrome://inspect. In VS Code, attach to port ${new URL(inspector.url()!).port}.`;
    writeLog("info", `Waiting for a debugger. ${hint}`, undefined);
    inspector.waitForDebugger();
    if (bundlePath) await pauseAtDefaultExport(bundlePath);
  }
  const code = await load();
  await delay(sourceMapMs);
  // A pause would count against a call's timeout.
  return code.job.kind === "map" ? { ...code, job: { ...code.job, timeoutMs: undefined } } : code;
}
