import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { LockstepError, RetryableError } from "../../base/errors.js";
import { runLocal } from "../../sdk/run-local.js";
import { sum } from "../runtime/combiners.js";
import { peers, type Peer } from "./definition.js";
import { runPlaced } from "./fixtures.js";

/** Passes numbers round a ring, with a message pending at each checkpoint. `trip` may throw. */
const ring = (length: number, trip: (peer: Peer) => void = () => undefined) =>
  peers({
    async run(peer: Peer<unknown, undefined, { round: number; cells: Float64Array }>) {
      const state = peer.restored ?? { round: 0, cells: new Float64Array(length) };
      const pass = () =>
        peer.send(
          (peer.rank + 1) % peer.size,
          state.cells.map((cell) => cell + peer.random()),
        );
      if (!peer.restored) pass();
      while (state.round < 6) {
        trip(peer as Peer);
        peer.count("rounds");
        peer.write({ rank: peer.rank, superstep: peer.superstep });
        state.cells = (await peer.sync<Float64Array>())[0]!.value;
        if (++state.round < 6) pass();
        if (state.round % 2 === 0) await peer.checkpoint(state);
      }
      return peer.allReduce(state.cells.at(-1)!, sum);
    },
  });

function once(rank: number, superstep: number) {
  let hasTripped = false;
  return (peer: Peer) => {
    if (hasTripped || peer.rank !== rank || peer.superstep < superstep) return;
    hasTripped = true;
    throw new RetryableError("Tripped.");
  };
}

describe("checkpoints", () => {
  it("give the same result, counters and output after going back", async () => {
    const clean = await runLocal(ring(2), { partitions: 3 });
    expect(clean).toMatchObject({ supersteps: 11, counters: { rounds: 18 }, warnings: [] });
    expect(clean.records).toHaveLength(18);
    for (const superstep of [0, 1, 3, 4, 7])
      expect(await runLocal(ring(2, once(1, superstep)), { partitions: 3 })).toEqual(clean);
  });

  it("restore state and pending messages under another placement", async () => {
    const placement = fc.array(fc.nat(5), { minLength: 5, maxLength: 5 });
    const property = fc.asyncProperty(
      fc.tuple(placement, placement),
      fc.constantFrom(1, 10_000),
      fc.nat(7),
      async (placements, length, superstep) => {
        const { json, counters, supersteps } = await runPlaced(ring(length), [[0, 0, 0, 0, 0]]);
        const tripped = await runPlaced(ring(length, once(2, superstep)), placements);
        expect(tripped).toMatchObject({ json, counters, supersteps, epochs: 2 });
      },
    );
    await fc.assert(property, { seed: 4, numRuns: 20 });
  });

  it("cost an epoch, and not the job, if one turns out to be damaged as its rank reads it", async () => {
    const { json } = await runPlaced(ring(100_000), [[0, 0]]);
    const beforeRead = vi.fn().mockImplementationOnce(() => {
      throw new LockstepError("damaged", "It is damaged.");
    });
    expect(await runPlaced(ring(100_000, once(1, 4)), [[0, 0]], { beforeRead })).toMatchObject({ json, epochs: 3 });
  });

  it("never settle the calls of a run that was abandoned", async () => {
    const events: string[] = [];
    const trip = once(1, 1);
    const job = peers({
      async run(peer) {
        if (peer.rank === 0) events.push(`start at ${peer.superstep} with ${String(peer.restored)}`);
        if (!peer.restored) await peer.checkpoint("saved");
        trip(peer);
        await peer.sync().finally(() => peer.rank === 0 && events.push("settled"));
      },
    });
    await runLocal(job, { partitions: 2 });
    expect(events).toEqual(["start at 0 with undefined", "start at 1 with saved", "settled"]);
  });

  it("are not tried for ever", async () => {
    let runs = 0;
    const job = peers({ run: () => Promise.reject(new RetryableError(`Run ${++runs}.`)) });
    await expect(runLocal(job, { partitions: 1 })).rejects.toThrow("Run 4.");
  });
});

describe("mistakes end the job at once", () => {
  const mistakes: [string, (peer: Peer) => unknown][] = [
    [
      "The ranks disagree in superstep 0: ranks 0-1, 3 called sync(); rank 2 called allGather().",
      (peer) => (peer.rank === 2 ? peer.allGather(1) : peer.sync()),
    ],
    [
      "ranks 0, 2 called broadcast(root 0); ranks 1, 3 called broadcast(root 1).",
      (peer) => peer.broadcast(peer.rank % 2, 1),
    ],
    ["rank 0 returned; ranks 1-3 called checkpoint().", (peer) => peer.rank > 0 && peer.checkpoint(1)],
    [
      'ranks 0-2 called allGather() in group "g" (ranks 0-1); rank 3 called allGather() in group "g" (rank 3).',
      (peer) => peer.group("g", peer.rank < 3 ? [0, 1] : [3]).allGather(1),
    ],
    [
      "Rank 3 called send() to rank 4, but the job has ranks 0-3.",
      (peer) => [peer.send(peer.rank + 1, 1), peer.sync()][1],
    ],
    ["called send() to rank '1', but", (peer) => peer.send("1" as never, 1)],
    ["called gather with root -1, which is not among ranks 0-3.", (peer) => peer.gather(-1, 1)],
    ["with root 0, which is not among ranks 1-2.", (peer) => peer.group("g", [1, 2]).broadcast(0, 1)],
    ["Rank 1 called scatter with an array of 2. It needs an array of 4", (peer) => peer.scatter(1, [1, 2])],
    ["called allReduce without a function to combine.", (peer) => peer.allReduce(1, undefined as never)],
    ["peer.group('g') lists rank 1 twice.", (peer) => peer.group("g", [1, 1])],
    ["peer.group('g') lists 4, but the job has ranks 0-3.", (peer) => peer.group("g", [4])],
    ["returned right after it called sync(). Await each call", (peer) => void peer.sync()],
    ["called sync() right after it called sync().", (peer) => Promise.all([peer.sync(), peer.sync()])],
    ["message.f is a function", (peer) => peer.send(0, { f: () => 1 })],
    ["combine failed in superstep 0: sum cannot combine a string", (peer) => peer.allReduce("a", sum)],
  ];

  it.each(mistakes)("%s", async (message, run) => {
    for (const threads of [
      [0, 0, 0, 0],
      [0, 2, 4, 6],
    ])
      await expect(runPlaced(peers({ run }), [threads])).rejects.toThrow(message);
  });
});

it("returns rank 0's result in the last superstep that is allowed, and fails past it", async () => {
  const job = peers({
    load: (partition) => partition.index + 10,
    async run(peer) {
      while (!peer.isLast || peer.params.overrun) await peer.sync();
      return [peer.data, peer.superstep];
    },
  });
  expect(await runLocal(job, { maxSupersteps: 3 })).toMatchObject({ result: [10, 2], supersteps: 3 });
  await expect(runLocal(job, { maxSupersteps: 3, params: { overrun: true } })).rejects.toThrow("--max-supersteps 3");
});

it("fails a rank that returns with messages that were never synced", async () => {
  const job = peers({ run: ({ rank, send }) => rank === 3 && [0, 1].forEach((to) => send(to, 1)) });
  await expect(runLocal(job)).rejects.toThrow("Rank 3 returned with messages to ranks 0-1 undelivered.");
});
