// One number out to every partition, and their answers summed.
import { iterative } from "lockstep";
import { stopwatch } from "./stopwatch.js";

let lap;

export default iterative({
  init: () => ({ model: 1 }),
  compute: (_data, model) => model + 1,
  combine: (a, b) => a + b,
  update(total, { model }, ctx) {
    if (total !== 2 * ctx.partitions) throw new Error("The sum is wrong.");
    const medianMs = (lap ??= stopwatch({ warmUp: 200, rounds: ctx.params.rounds ?? 2_000 }))();
    return medianMs === undefined ? { model } : { result: { medianMs } };
  },
});
