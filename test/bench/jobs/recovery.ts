// From the SIGKILL of a container, between two supersteps, to the end of the next new one. Its rows are made again.
import { iterative } from "lockstep";
import { gradientDescent, step } from "./gradient-descent.js";

/** Late enough that the worker has refilled its pool, as on a cluster that has been running for a while. */
const killAfterMs = 2_500;

let startedAt;
let kill;

export default iterative({
  ...gradientDescent,
  update(total, { model }, ctx) {
    const { superstep } = ctx;
    const now = performance.now();
    startedAt ??= now;
    if (kill && superstep > kill.superstep) return { result: { recoveryMs: now - kill.at } };
    if (!kill && now - startedAt > killAfterMs) {
      if (total.lastPid === process.pid) throw new Error("The master holds the last partition.");
      kill = { superstep, at: now };
      process.kill(total.lastPid, "SIGKILL");
    }
    return step(model, total, ctx);
  },
});
