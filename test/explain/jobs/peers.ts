// Ranks that work and add up, and may checkpoint. `computeMs` is by rank.
import { peers, sum } from "lockstep";
import { pause } from "./work.js";

export default peers({
  async run(peer) {
    const { steps, computeMs, checkpointEvery = Infinity, doubles = 0 } = peer.params;
    const cells = new Float64Array(doubles).map(Math.random);
    for (let step = 1; step <= steps; step++) {
      pause(computeMs[peer.rank]);
      await peer.allReduce(1, sum);
      if (step % checkpointEvery === 0) await peer.checkpoint({ step, cells });
    }
    return steps;
  },
});
