import { sparseAllToAllKey as exchange } from "../../../engine/peers/internals.js";

/** The exchanges that build the graph, and the first iterations, in which the loops are still being compiled. */
const skipped = 9;

/** A graph job whose result also has `medianMs`, the time from one iteration's exchange to the next on rank 0. */
export const timed = (job) => ({
  ...job,
  async run(peer) {
    const times = [];
    const noted = (outgoing) => (times.push(performance.now()), peer[exchange](outgoing));
    const result = await job.run(Object.create(peer, { [exchange]: { value: noted } }));
    const gaps = times.slice(1).map((time, at) => time - times[at]);
    const sorted = gaps.slice(skipped).sort((a, b) => a - b);
    return { ...result, medianMs: sorted[sorted.length >> 1] };
  },
});
