// A peers job that sends small and large values in every way. Each passes through sums whose bits depend on their order.
import { createHash } from "node:crypto";
import { peers, sum } from "lockstep";
import { enter } from "./journal.js";

const length = 20_000;
const rounds = 3;

const mix = (own, others) =>
  own.map((value, at) => Math.sin(others.reduce((total, other) => 0.75 * total + (other[at] ?? other[0]), value)));

export default peers({
  async load(_partition, ctx) {
    await enter("load", ctx);
    return new Float64Array(length).map(() => ctx.random());
  },

  async run(peer) {
    const { rank, size, params } = peer;
    const odd = peer.group("odd", [7, 5, 3, 1]);
    let { round, vector } = peer.restored ?? { round: 0, vector: peer.data };
    await enter("run", { params, partition: rank, superstep: round });

    while (round < rounds) {
      const forEach = () => Array.from({ length: size }, (_, to) => vector.map((value) => value / (to + 1)));
      const add = async (a, b) => {
        // These two halves come from different containers.
        if (a.ranks === 2) await enter("combine", { params, partition: rank, superstep: round });
        return sum(a, b);
      };
      peer.send((rank + 3) % size, vector);
      for (let to = 0; to < size; to++) peer.send(to, [peer.random()]);
      const inbox = await peer.sync();
      const parts = [
        ...inbox.map(({ value }) => value),
        (await peer.allReduce({ ranks: 1, vector }, add)).vector,
        (await peer.reduce(5, vector, sum)) ?? [0],
        (await odd.allReduce(vector, sum)) ?? [0],
        await peer.broadcast(round, vector),
        await peer.scatter(6, forEach()),
        await peer.reduceScatter(forEach(), sum),
        ...((await peer.gather(3, vector)) ?? []),
        ...(await peer.allGather(vector)),
        ...(await peer.allToAll(forEach())),
      ];
      vector = mix(mix(vector, parts), [peer.data]);
      peer.count("sum", vector[0]);
      peer.write({ round, first: vector[0], messages: inbox.length });
      // This one is still pending at the checkpoint.
      if (++round < rounds) peer.send((rank + 1) % size, vector);
      await peer.checkpoint({ round, vector });
    }
    return peer.gather(0, createHash("sha256").update(vector).digest("hex"));
  },
});
