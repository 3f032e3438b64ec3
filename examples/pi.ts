// Pi by Monte Carlo: every rank throws darts at a square, and the hits inside its circle are summed.
//
//   lockstep run examples/pi.ts --containers 2 --param darts=1000000
import { peers, sum } from "lockstep";

export default peers({
  async run(peer) {
    const darts = Number(peer.params.darts ?? 1_000_000);
    let hits = 0;
    for (let dart = 0; dart < darts; dart++) if (peer.random() ** 2 + peer.random() ** 2 < 1) hits++;
    return (4 * (await peer.allReduce(hits, sum))) / (darts * peer.size);
  },
});
