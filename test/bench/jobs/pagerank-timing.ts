/** The exchanges that build the graph, and the first iterations, in which the loops are still being compiled. */
const skipped = 8;

/** A graph job whose result also has `medianMs`, the time from one iteration's exchange to the next on rank 0. */
export const timed = (job) => ({
  ...job,
  async run(peer) {
    const times = [];
    const allToAll = (values) => (times.push(performance.now()), peer.allToAll(values));
    const result = await job.run(Object.create(peer, { allToAll: { value: allToAll } }));
    const gaps = times.slice(1).map((time, at) => time - times[at]);
    const sorted = gaps.slice(skipped).sort((a, b) => a - b);
    return { ...result, medianMs: sorted[sorted.length >> 1] };
  },
});
