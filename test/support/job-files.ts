import { join } from "node:path";
import { scratch } from "./scratch.js";

/** A job file with the given functions in place of those of a job that does nothing three times. */
export const jobWith = (functions, preamble = "") =>
  join(
    scratch({
      "job.ts": `import * as fs from "node:fs";
import { iterative, RetryableError } from "lockstep"; ${preamble}
export default iterative({ ...{ init: () => ({ model: 0 }), compute: () => 1, combine: (a, b) => a + b,
  update: (total, { model }, ctx) => (ctx.superstep === 2 ? { result: model + total } : { model: model + total }) },
  ${functions}
});`,
    }),
    "job.ts",
  );
