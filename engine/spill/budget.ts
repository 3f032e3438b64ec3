// How much of a container's memory its threads may fill with data.
const mebibyte = 2 ** 20;

/** What Node and Lockstep take themselves. */
const processBytes = 96 * mebibyte;
/** What a thread takes beside its pages: its heap, a reader's buffers, and garbage that has not been collected yet. */
const threadBytes = 64 * mebibyte;
/** The rest is left for the model and the parts, whose size is not known when the data loads. */
const usableShare = 0.75;
/** Room for the page in use, the one that is being read ahead, and one that is being made. */
const minBudgetBytes = 16 * mebibyte;

/** The most that each thread keeps in memory. */
export const pageBudget = (memoryBytes: number, threads: number): number =>
  Math.max(minBudgetBytes, Math.floor((usableShare * memoryBytes - processBytes) / threads - threadBytes));

/** The memory, in steps of 64 MiB, at which each thread's budget is at least `budgetBytes`. */
export function memoryFor(budgetBytes: number, threads: number): number {
  const step = 64 * mebibyte;
  return step * Math.ceil((processBytes + threads * (budgetBytes + threadBytes)) / usableShare / step);
}
