import type { Credentials } from "../../../../sdk/rpc/credentials.js";
import type { Rehearsal } from "../../assignment.js";
import { rehearseLine } from "../rehearse-line.js";

/** Has V8 compile what the first superstep of most jobs runs. */
export async function rehearseThread(rehearsal: Rehearsal, credentials: Credentials): Promise<void> {
  // A job may be next in the thread's queue, and must not wait for the network.
  void rehearseLine(rehearsal, credentials);
  const { iterative, runLocal, sum } = await import("../../../../sdk/index.js");
  const job = iterative({
    load: () => 0,
    init: () => ({ model: { weights: new Float64Array(1) } }),
    compute: () => ({ loss: 0 }),
    combine: sum,
    update: (total, { model }, { superstep }) => (superstep === 0 ? { model } : { result: total }),
  });
  await runLocal(job, { partitions: 2 });
}
