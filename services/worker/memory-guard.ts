// Ends a container when the worker's cgroup is about to run out of memory. The kernel would otherwise choose, and on
// Kubernetes it ends the worker with all its containers. `chooseVictim` is the pure decision, and `guardMemory` samples.
import type { Clock } from "../../base/clock.js";
import { formatSize } from "../../base/quantities.js";
import type { Failure } from "../../proto/generated/index.js";
import type { ContainerProcess } from "./container-process.js";
import type { MemoryCgroup } from "./machine.js";
import { reserveOf } from "./shares.js";

export interface Budget {
  /** What the container should stay within. */
  readonly memoryBytes: number;
  /** True if that is its --memory, and not a share. */
  readonly isReserved: boolean;
}

export type Usage = Budget & { readonly usedBytes: number };

export interface Pressure {
  readonly limitBytes: number;
  readonly heldBytes: number;
  /** For how long the cgroup has been close to its limit. */
  readonly lastedMs: number;
}

const minHeadroomBytes = 32 * 2 ** 20;
/** Several workers may be in one cgroup. This lets the one whose container is at fault act first. */
const graceMs = 250;
const sampleMs = { least: 10, most: 100 };
/** About as fast as a few threads can fill new pages. */
const fillBytesPerMs = 4 * 2 ** 20;
/** A process gives its memory back as it exits, which takes a while. */
const exitWaitMs = 1_000;

/** How close to its limit the cgroup may come: a quarter of what the worker has kept back from its offer. */
export function headroomOf(limitBytes: number, offerBytes: number): number {
  return Math.max(minHeadroomBytes, Math.min(reserveOf(limitBytes), limitBytes - offerBytes) / 4);
}

const excessOf = ({ usedBytes, memoryBytes }: Usage): number => usedBytes - memoryBytes;

/**
 * Whom to end in a cgroup that is close to its limit: the container that is furthest over its budget. If none is over,
 * the memory has gone elsewhere. One must go all the same, first one that has reserved nothing, and it counts as lost
 * with its worker, since it may have done nothing wrong.
 */
export function chooseVictim<Container extends Usage>(
  containers: readonly Container[],
  { limitBytes, heldBytes, lastedMs }: Pressure,
): { victim: Container; failure: Failure } | undefined {
  const byExcess = containers.toSorted((a, b) => excessOf(b) - excessOf(a));
  const [worst] = byExcess;
  if (!worst) return undefined;
  const total = `its worker's cgroup held ${formatSize(heldBytes)} of its ${formatSize(limitBytes)}`;
  if (excessOf(worst) > 0) {
    const budget = `${worst.isReserved ? "limit" : "share"} of ${formatSize(worst.memoryBytes)}`;
    const message = `ran out of memory at ${formatSize(worst.usedBytes)}, past its ${budget} while ${total}, and was ended by SIGKILL`;
    return { victim: worst, failure: { code: "FAILURE_CODE_OUT_OF_MEMORY", message } };
  }
  if (lastedMs < graceMs) return undefined;
  const victim = byExcess.find(({ isReserved }) => !isReserved) ?? worst;
  const message =
    `was ended by SIGKILL, since ${total}. It used only ${formatSize(victim.usedBytes)} itself, so look for files in ` +
    "a tmpfs or /dev/shm and for other processes there, or give the worker more memory";
  return { victim, failure: { code: "FAILURE_CODE_LOST", message } };
}

export interface GuardContext {
  readonly clock: Clock;
  readonly cgroup: MemoryCgroup;
  readonly offerBytes: number;
  /** Those that are running now. */
  readonly containers: () => (Budget & { readonly child: ContainerProcess })[];
}

/** Watches the cgroup until `signal` aborts, more often as it fills. It rejects if the cgroup cannot be read. */
export async function guardMemory(context: GuardContext, signal: AbortSignal): Promise<void> {
  const { clock, cgroup, offerBytes, containers } = context;
  let closeSinceMs: number | undefined;

  async function relieve(pressure: Pressure): Promise<void> {
    const measuring = containers().map(async (each) => ({ ...each, usedBytes: await each.child.residentBytes() }));
    const choice = chooseVictim(await Promise.all(measuring), pressure);
    if (!choice) return;
    choice.victim.child.kill(choice.failure);
    await clock.waitAtMost(exitWaitMs, choice.victim.child.ended);
    closeSinceMs = undefined;
  }

  while (!signal.aborted) {
    const [limitBytes, heldBytes] = [cgroup.limitBytes(), cgroup.heldBytes()];
    const roomBytes = limitBytes - headroomOf(limitBytes, offerBytes) - heldBytes;
    closeSinceMs = roomBytes < 0 ? (closeSinceMs ?? clock.now()) : undefined;
    if (closeSinceMs !== undefined) await relieve({ limitBytes, heldBytes, lastedMs: clock.now() - closeSinceMs });
    await clock.sleep(Math.min(Math.max(roomBytes / fillBytesPerMs, sampleMs.least), sampleMs.most), signal);
  }
}
