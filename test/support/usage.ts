// What processes use, from Linux's /proc. One that has ended counts as nothing.
import { readFileSync } from "node:fs";

function total(pids, file, figureIn) {
  let sum = 0;
  for (const pid of pids) {
    try {
      sum += figureIn(readFileSync(`/proc/${pid}/${file}`, "latin1"));
    } catch (error) {
      if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
    }
  }
  return sum;
}

/** Resident memory, with each shared page divided among those who share it. */
export const memoryBytes = (pids) =>
  total(pids, "smaps_rollup", (text) => 1024 * Number(/^Pss:\s+(\d+)/m.exec(text)?.[1] ?? 0));

/** Processor time, in hundredths of a second. */
export const cpuTicks = (pids) =>
  total(pids, "stat", (text) => {
    const [user, system] = text.split(") ").at(-1).split(" ").slice(11);
    return Number(user) + Number(system);
  });

/** What `work` gives, and by how much the memory of `pids()` rose at most while it ran. */
export async function peakGrowth(pids, work) {
  const idleBytes = memoryBytes(pids());
  let peakBytes = idleBytes;
  const timer = setInterval(() => (peakBytes = Math.max(peakBytes, memoryBytes(pids()))), 25);
  const value = await work().finally(() => clearInterval(timer));
  return { value, growthBytes: peakBytes - idleBytes };
}
