// A peers job in which each rank hashes all that it is sent. Its supersteps go through `exchanges` in turn.
import { peers, type Peer } from "../../../engine/peers/definition.js";
import { sum } from "../../../engine/runtime/combiners.js";
import type { JobKind } from "./job.js";
import { compute, ExpectedFiles, largeStateBytes, load, mix, pack, partitionedSpec, unpack } from "./partitioned.js";

interface Exchange {
  /** Resolves to what this rank gets. */
  run(peer: Peer, value: Int32Array): Promise<Int32Array[]>;
  /** The same, from the values of all ranks. */
  expected(values: number[], rank: number): number[];
}

const checkpoint = "checkpoint";

const exchanges: (Exchange | typeof checkpoint)[] = [
  {
    async run(peer, value) {
      peer.send((peer.rank + 1) % peer.size, value);
      return (await peer.sync<Int32Array>()).map((message) => message.value);
    },
    expected: (values, rank) => [values.at(rank - 1)],
  },
  checkpoint,
  {
    run: async (peer, value) => [await peer.allReduce(value, sum)],
    expected: (values) => [values.reduce((total, value) => total + value)],
  },
  {
    run: async (peer, value) => [await peer.broadcast(peer.size - 1, value)],
    expected: (values) => [values.at(-1)],
  },
  checkpoint,
  {
    run: (peer, value) => peer.allGather(value),
    expected: (values) => values,
  },
];

export const peersKind: JobKind = {
  name: "peers",
  tempers: ["flaky", "chaotic", "flaky", "crashing", "stillborn", "retrying", "throwing", "hanging"],
  specOf: partitionedSpec,

  define: (job, place) =>
    peers({
      load: (partition, ctx) => load(job, place, partition, ctx),
      async run(peer) {
        let hash = peer.restored ? unpack(job, peer.restored) : mix(peer.data);
        while (peer.superstep < job.supersteps) {
          await compute(job, place, peer, hash);
          const exchange = exchanges[peer.superstep % exchanges.length];
          if (exchange === checkpoint) {
            await peer.checkpoint(pack(hash, job.has.largeState, largeStateBytes));
          } else {
            const received = await exchange.run(peer, pack(hash, job.has.largeValues));
            hash = mix(hash, ...received.map((value) => unpack(job, value)));
          }
        }
        return peer.gather(0, hash);
      },
    }),

  answerOf(job) {
    const expected = new ExpectedFiles(job);
    let hashes = Array.from({ length: job.partitions }, (_, rank) => mix(rank));
    for (let superstep = 0; superstep < job.supersteps; superstep++) {
      hashes.forEach((hash, rank) => expected.write(rank, superstep, hash));
      const exchange = exchanges[superstep % exchanges.length];
      if (exchange !== checkpoint) hashes = hashes.map((hash, rank, all) => mix(hash, ...exchange.expected(all, rank)));
    }
    return { result: hashes, counters: { calls: job.partitions * (1 + job.supersteps) }, files: expected.files };
  },
};
