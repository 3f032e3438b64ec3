import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { listProcesses } from "../../container/process-tree.js";

/** For what no event announces, such as the death of another process's child. Returns what `probe` found. */
export async function eventually(what, probe, { patienceMs = 60_000, everyMs = 10 } = {}) {
  const giveUpAt = Date.now() + patienceMs;
  for (;;) {
    const found = await probe();
    if (found) return found;
    if (Date.now() > giveUpAt) throw new Error(`Gave up waiting for ${what}.`);
    await delay(everyMs);
  }
}

export function signal(pid, name) {
  if (!(pid > 0)) throw new Error(`${pid} is not a process id.`);
  try {
    process.kill(pid, name);
    return true;
  } catch {
    return false;
  }
}

/** An orphan that nobody reaps still takes signals, though it has ended. */
export function isAlive(pid) {
  try {
    return (
      signal(pid, 0) &&
      !(process.platform === "linux" && /^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, "latin1")))
    );
  } catch {
    return false;
  }
}

export const untilGone = (pids) => eventually(`processes ${pids} to end`, () => !pids.some(isAlive));

export function descendantsOf(pid) {
  const all = listProcesses();
  const found = new Set([pid]);
  for (const parent of found) for (const entry of all) if (entry.parent === parent) found.add(entry.pid);
  return [...found].slice(1);
}
