// Removes what a `lockstep run` leaves behind when it is killed, or crashes.
import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { programPath } from "../base/package-files.js";

export interface Leftovers {
  readonly folder: string;
  readonly redis: string | undefined;
  readonly namespace: string;
}

/** It goes by a variable, since a Redis URL may hold a password. */
export const leftoversVariable = "LOCKSTEP_LEFTOVERS";

/**
 * A shell waits on a pipe from this process, and starts Node only if the pipe closes without a line. The kernel closes
 * it when this process dies, and never while it is only frozen. The shell is an orphan in a session of its own, so that
 * whatever kills this process with its group or its children spares it.
 */
const script = '{ read -r line <&3 || exec "$0" "$1"; } &';

/** Returns the way to call the reaper off, once this process has cleaned up by itself. */
export function startReaper(leftovers: Leftovers): () => void {
  const shell = spawn("/bin/sh", ["-c", script, process.execPath, programPath("reaper")], {
    cwd: "/",
    env: { ...process.env, NODE_OPTIONS: "", [leftoversVariable]: JSON.stringify(leftovers) },
    detached: true,
    stdio: ["ignore", "ignore", "ignore", "pipe"],
  });
  // Without a reaper, the next run removes the folder and the keys expire.
  shell.on("error", () => undefined).unref();
  const pipe = shell.stdio?.[3] as Socket | undefined;
  pipe?.on("error", () => undefined).unref();
  return () => pipe?.end("\n");
}
