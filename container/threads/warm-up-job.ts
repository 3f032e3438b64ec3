// The made-up job of a pooled container. It is a program of its own, so that it is imported as a job's bundle is.
import { iterative, sum } from "../../library/index.js";

export default iterative({
  load: () => 0,
  init: () => ({ model: { weights: new Float64Array(1) } }),
  compute: () => ({ loss: 0 }),
  combine: sum,
  update: (_total, { model }) => ({ model }),
});
