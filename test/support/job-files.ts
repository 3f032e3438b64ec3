import { join } from "node:path";
import { scratch } from "./scratch.js";

/**
 * A job file with the given functions in place of those of a job that does nothing three times. They may call
 * `waitWhile` to hold the job until the test lets it go on, usually by a file.
 */
export const jobWith = (functions, preamble = "") =>
  join(
    scratch({
      "job.ts": `import * as fs from "node:fs";
import { iterative, RetryableError } from "lockstep"; ${preamble}
export default iterative({ ...{ init: () => ({ model: 0 }), compute: () => 1, combine: (a, b) => a + b,
  update: (total, { model }, ctx) => (ctx.superstep === 2 ? { result: model + total } : { model: model + total }) },
  ${functions}
});
async function waitWhile(isHeld) {
  while (isHeld()) await new Promise((resolve) => setTimeout(resolve, 5));
}`,
    }),
    "job.ts",
  );
