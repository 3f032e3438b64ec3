// One gradient over 400,000 x 50 doubles held in memory.
import { iterative } from "lockstep";
import { gradientDescent, step } from "./gradient-descent.js";
import { stopwatch } from "./stopwatch.js";

const lap = stopwatch({ warmUp: 3, rounds: 50 });

export default iterative({
  ...gradientDescent,
  update(total, { model }, ctx) {
    const medianMs = lap();
    return medianMs === undefined ? step(model, total, ctx) : { result: { medianMs } };
  },
});
