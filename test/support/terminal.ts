// A shell that a test types into, as a user would.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { onTestFinished } from "vitest";
import { descendantsOf, signal, untilGone } from "./processes.js";

/** Opens a shell that keeps its folder and variables between commands, and ends at the first command that fails. */
export function openTerminal(cwd, env) {
  const shell = spawn("bash", ["-e", "-o", "pipefail"], { cwd, env, stdio: ["pipe", "pipe", "inherit"] });
  const events = new EventEmitter();
  let commands = "";
  let output = "";
  let isClosed = false;
  shell.stdout.setEncoding("utf8").on("data", (text) => {
    output += text;
    events.emit("change");
  });
  shell.on("close", () => {
    isClosed = true;
    events.emit("change");
  });
  onTestFinished(async () => {
    if (isClosed) return;
    const family = [shell.pid, ...descendantsOf(shell.pid)];
    for (const pid of family) signal(pid, "SIGKILL");
    await untilGone(family);
  });

  /** Starts the commands, with standard error joined to their output. */
  function type(text) {
    commands = text;
    output = "";
    shell.stdin.write(`{\n${text}\n} < /dev/null 2>&1\n`);
  }

  /** Waits until `isReady` holds for the output of the latest commands, and returns that output. */
  async function until(isReady) {
    while (!isReady(output)) {
      if (isClosed) throw new Error(`These commands failed:\n${commands}\nThey printed:\n${output}`);
      await once(events, "change");
    }
    return output;
  }

  /** Runs the commands to their end, and returns their output. */
  async function run(text) {
    const endMark = randomUUID();
    type(text);
    shell.stdin.write(`echo ${endMark}\n`);
    const printed = await until((sofar) => sofar.endsWith(`${endMark}\n`));
    return printed.slice(0, printed.indexOf(endMark));
  }

  return { type, until, run };
}
