// Runs the built `lockstep` command.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const program = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
export const inCheckout = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** A developer's own settings must not reach the tests. Extra authorities would add 0.2 s to each process's start. */
export const cleanEnv = () =>
  Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(LOCKSTEP_|OTEL_|AWS_|KUBE|TRACEPARENT|NODE_EXTRA_CA_CERTS)/.test(name),
    ),
  );

/**
 * Starts the command. `printed(pattern)` waits for its output, and `ended` for `{ status, stdout, stderr, json }`.
 * `launcher` holds the words of a program that sets something up and then becomes the command, as `prlimit` does.
 */
export function startCommand(args, { env = {}, launcher = [], ...options } = {}) {
  // `run` leaves its output in the current folder, which must not be the checkout.
  const ownFolder = args[0] === "run" && !options.cwd ? mkdtempSync(join(tmpdir(), "lockstep-test-")) : undefined;
  const [file, ...words] = [...launcher, process.execPath, program, ...args.map(String)];
  const child = spawn(file, words, {
    env: { ...cleanEnv(), ...env },
    ...options,
    cwd: options.cwd ?? ownFolder,
  });
  const output = { stdout: "", stderr: "" };
  const events = new EventEmitter().setMaxListeners(0);
  let isOver = false;
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
      events.emit("change");
    });
  }
  const ended = once(child, "close").then(([status, signal]) => {
    isOver = true;
    if (ownFolder) rmSync(ownFolder, { recursive: true, force: true });
    events.emit("change");
    return {
      status,
      signal,
      ...output,
      json: args.includes("--json") && output.stdout ? JSON.parse(output.stdout) : undefined,
    };
  });
  async function printed(pattern) {
    for (;;) {
      const match = pattern.exec(output.stdout) ?? pattern.exec(output.stderr);
      if (match) return match;
      if (isOver) throw new Error(`lockstep ended without printing ${pattern}:\n${output.stdout}${output.stderr}`);
      await once(events, "change");
    }
  }
  return { child, pid: child.pid, output, printed, ended };
}

export const lockstep = (args, options) => startCommand(args, options).ended;
