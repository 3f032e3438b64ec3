// Its result says when its first superstep ended.
import { iterative } from "lockstep";

export default iterative({
  init: () => ({ model: 1 }),
  compute: (_data, model) => model + 1,
  combine: (a, b) => a + b,
  update: (total) => ({ result: { total, finishedAt: Date.now() } }),
});
