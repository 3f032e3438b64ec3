// A million doubles out to every partition and back, summed. Run it with as many partitions as containers.
import { iterative, sum } from "lockstep";

const warmUp = 10;

/** Four at a time, which is as near to NumPy's SIMD multiply as a plain loop gets. */
function scale(vector, factor, into) {
  const { length } = vector;
  let at = 0;
  for (; at < length - 3; at += 4) {
    into[at] = vector[at] * factor;
    into[at + 1] = vector[at + 1] * factor;
    into[at + 2] = vector[at + 2] * factor;
    into[at + 3] = vector[at + 3] * factor;
  }
  for (; at < length; at++) into[at] = vector[at] * factor;
}

export default iterative({
  init: ({ params }) => ({ model: new Float64Array(params.n ?? 1_000_000).fill(1), state: { times: [] } }),

  compute(_data, model, { cache, partition }) {
    const scaled = cache.get("scaled") ?? cache.set("scaled", new Float64Array(model.length)).get("scaled");
    scale(model, partition + 1, scaled);
    return scaled;
  },

  combine: sum,

  update(total, { model, state: { times } }, { superstep, partitions, params }) {
    const expected = (partitions * (partitions + 1)) / 2;
    if (superstep === 0 && !total.every((value) => value === expected)) throw new Error("The sum is wrong.");
    times.push(performance.now());
    if (superstep < warmUp + (params.rounds ?? 50)) return { model, state: { times } };
    const gaps = times.slice(warmUp + 1).map((time, at) => time - times[warmUp + at]);
    return { result: { medianMs: gaps.sort((a, b) => a - b)[gaps.length >> 1] } };
  },
});
