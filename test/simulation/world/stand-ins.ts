// The few things of Node's that shipped code uses without being given them, and that would take real time.
import { createHash } from "node:crypto";
import type { Timeline } from "./timeline.js";

/** It changes them for the whole process, which is why seeds run in a process of their own. */
export function installStandIns(timeline: Timeline): void {
  // For the hashes of stored bytes.
  crypto.subtle.digest = async (_algorithm, bytes) => createHash("sha256").update(bytes).digest();
  // For the log, which repeats a warning only now and then.
  Date.now = () => timeline.running.clock.unixMs();
}
