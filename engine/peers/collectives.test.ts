import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { sum } from "../runtime/combiners.js";
import { peers, type Group, type Peer } from "./definition.js";
import { runPlaced } from "./fixtures.js";
import { sparseAllToAll } from "./internals.js";

/** `text` shows where a value came from and how it was combined. `padding` decides which way it travels. */
type Item = { text: string; padding: Uint8Array };

const join = (a: Item, b: Item): Item => ({ ...a, text: `(${a.text} ${b.text})` });

/** The one tree: the left half is the largest power of two that leaves something over. */
function tree(texts: string[]): string {
  if (texts.length === 1) return texts[0]!;
  const half = 2 ** Math.ceil(Math.log2(texts.length) - 1);
  return `(${tree(texts.slice(0, half))} ${tree(texts.slice(half))})`;
}

const cases = fc.integer({ min: 1, max: 11 }).chain((size) => {
  const all = Array.from({ length: size }, (_, rank) => rank);
  const each = <Value>(item: fc.Arbitrary<Value>) => fc.array(item, { minLength: size, maxLength: size });
  return fc.record({
    threads: each(fc.nat(7)),
    paddings: fc.oneof(each(fc.constant(0)), each(fc.constantFrom(0, 9_000, 70_000))),
    group: fc.option(fc.shuffledSubarray(all, { minLength: 1 }), { freq: 2 }),
    rootAt: fc.nat(),
  });
});

interface Scene {
  ranks: number[];
  root: number;
  rank: number;
}

type Actual = (on: Peer | Group, root: number, one: Item | undefined, many: Item[] | undefined) => Promise<unknown>;

const everyOne = ({ ranks }: Scene) => ranks.map(String);
const allFor = ({ ranks, rank }: Scene) => ranks.map((from) => `${from}>${rank}`);

const table: Record<string, [Actual, (scene: Scene) => unknown]> = {
  broadcast: [(on, root, one) => on.broadcast(root, one), ({ root }) => `${root}`],
  scatter: [(on, root, _, many) => on.scatter(root, many), ({ root, rank }) => `${root}>${rank}`],
  gather: [(on, root, one) => on.gather(root, one), (scene) => (scene.rank === scene.root ? everyOne(scene) : null)],
  allGather: [(on, _, one) => on.allGather(one), everyOne],
  reduce: [
    (on, root, one) => on.reduce(root, one!, join),
    (scene) => (scene.rank === scene.root ? tree(everyOne(scene)) : null),
  ],
  allReduce: [(on, _, one) => on.allReduce(one!, join), (scene) => tree(everyOne(scene))],
  reduceScatter: [(on, _, __, many) => on.reduceScatter(many!, join), (scene) => tree(allFor(scene))],
  allToAll: [(on, _, __, many) => on.allToAll(many!), allFor],
};

const textOf = (result: unknown): unknown =>
  Array.isArray(result) ? result.map(textOf) : ((result as Item | undefined)?.text ?? null);

describe("each collective equals its sequential definition, under any placement", () => {
  it.each(Object.keys(table))("%s", async (name) => {
    const [actual, expected] = table[name]!;
    const property = fc.asyncProperty(cases, async ({ threads, paddings, group, rootAt }) => {
      const ranks = group ?? threads.map((_, rank) => rank);
      const root = ranks[rootAt % ranks.length]!;
      const job = peers({
        async run(peer) {
          const item = (text: string) => ({ text, padding: new Uint8Array(paddings[peer.rank]!) });
          const isMember = ranks.includes(peer.rank);
          const one = isMember ? item(`${peer.rank}`) : undefined;
          const many = isMember ? ranks.map((to) => item(`${peer.rank}>${to}`)) : undefined;
          const result = await actual(group ? peer.group("some", group) : peer, root, one, many);
          return peer.gather(0, textOf(result));
        },
      });
      const { json, supersteps } = await runPlaced(job, [threads]);
      expect(JSON.parse(json)).toEqual(
        threads.map((_, rank) => (ranks.includes(rank) ? expected({ ranks, root, rank }) : null)),
      );
      expect(supersteps).toBe(3);
    });
    await fc.assert(property, { seed: 4, numRuns: 60 });
  });
});

it("orders messages by sender and then by sending order, across a collective", async () => {
  const sends = fc.array(fc.tuple(fc.nat(), fc.nat(), fc.constantFrom(0, 9_000, 70_000)), { maxLength: 40 });
  const property = fc.asyncProperty(cases, sends, async ({ threads }, drawn) => {
    const size = threads.length;
    const plan = drawn.map(([from, to, padding], id) => ({ from: from % size, to: to % size, padding, id }));
    const job = peers({
      async run(peer) {
        for (const half of [plan.slice(0, 5), plan.slice(5)]) {
          for (const { from, to, padding, id } of half)
            if (from === peer.rank) peer.send(to, new Uint8Array(padding + 1).fill(id));
          await peer.allGather(0);
        }
        const inbox = await peer.sync<Uint8Array>();
        expect(await peer.sync()).toEqual([]);
        return peer.gather(
          0,
          inbox.map(({ from, value }) => ({ from, to: peer.rank, padding: value.length - 1, id: value.at(-1) })),
        );
      },
    });
    expect(JSON.parse((await runPlaced(job, [threads])).json)).toEqual(
      threads.map((_, rank) => plan.filter(({ to }) => to === rank).sort((a, b) => a.from - b.from)),
    );
  });
  await fc.assert(property, { seed: 4, numRuns: 60 });
});

it.each([1, 20_000])("gives each rank its own copy of %i numbers, and leaves what it passed alone", async (length) => {
  const job = peers({
    async run(peer) {
      const own = new Float64Array(length).fill(1);
      const results = [await peer.broadcast(0, own), await peer.allReduce(own, sum), (await peer.allGather(own))[1]!];
      for (const result of results) result[0]! += 10;
      await peer.sync();
      return peer.gather(
        0,
        [own, ...results].map((array) => array[0]),
      );
    },
  });
  expect(JSON.parse((await runPlaced(job, [[0, 0, 2]])).json)).toEqual(Array(3).fill([1, 11, 13, 11]));
});

it("reduces large values along a tree, and keeps them off the barrier", async () => {
  const job = peers({ run: async (peer) => (await peer.reduce(5, new Float64Array(20_000).fill(1), sum))?.[0] });
  const { pulls, barrierBytes } = await runPlaced(job, [Array.from({ length: 16 }, (_, rank) => 2 * rank)]);
  expect(pulls.filter(({ from, by }) => by === 5 && from !== 5)).toHaveLength(4);
  expect(pulls.filter(({ from, by }) => from !== by)).toHaveLength(15);
  expect(barrierBytes).toBeLessThan(8_000);
});

it("sends in one batch for each pair of threads, however many ranks they have", async () => {
  const job = peers({
    async run(peer) {
      // Threads learn each other's ranks in the first superstep.
      await peer.sync();
      await peer.allToAll(Array.from({ length: peer.size }, () => "x".repeat(40)));
      await peer.allGather("x".repeat(1_000));
    },
  });
  const { pulls } = await runPlaced(job, [Array.from({ length: 90 }, (_, rank) => 2 * Math.floor(rank / 30))]);
  expect(pulls.filter(({ from, by }) => from !== by)).toHaveLength(2 * (3 * 2));
});

describe("a sparse all-to-all", () => {
  /** The values that one rank has for another. The longest fill a piece. */
  const runOf = (from: number, to: number, length: number) =>
    new Float64Array(length).map((_, at) => from + to / 16 + at);
  const digest = (values: Float64Array) =>
    values.reduce((hash, value) => (31 * hash + 16 * value) % 1_000_003, values.length);

  it("equals its sequential definition, before and after the threads know each other's ranks", async () => {
    const length = fc.oneof({ arbitrary: fc.constantFrom(0, 0, 0, 1, 5, 100, 9_000), weight: 60 }, fc.constant(70_000));
    const property = fc.asyncProperty(
      cases,
      fc.array(length, { minLength: 121, maxLength: 121 }),
      async ({ threads, paddings }, lengths) => {
        const all = threads.map((_, rank) => rank);
        const lengthOf = (from: number, to: number) => lengths[11 * from + to]!;
        const job = peers({
          async run(peer) {
            const { rank } = peer;
            const ranks = Uint32Array.from(all.filter((to) => lengthOf(rank, to) > 0));
            const starts = new Uint32Array(ranks.length + 1);
            ranks.forEach((to, run) => (starts[run + 1] = starts[run]! + lengthOf(rank, to)));
            const values = new Float64Array(starts.at(-1)!);
            ranks.forEach((to, run) => values.set(runOf(rank, to, lengthOf(rank, to)), starts[run]));
            const seen = [];
            for (let round = 0; round < 2; round++) {
              const { columns, messages, summary } = await sparseAllToAll(peer, {
                columns: { numbers: { ranks, starts, values } },
                messages: all.filter((to) => lengthOf(to, rank) === 0).map((to) => [to, `${rank}>${to}`]),
                note: rank % 3 === 1 ? undefined : { rank, padding: new Uint8Array(paddings[rank]!) },
                summarize: (notes) => notes.map((note) => note.rank),
              });
              const { ranks: senders, starts: at, values: got } = columns.numbers;
              const runs = Array.from(senders, (from, run) => [from, digest(got.subarray(at[run], at[run + 1]))]);
              seen.push({ runs, messages, summary });
            }
            return peer.gather(0, seen);
          },
        });
        const expected = (to: number) => ({
          runs: all
            .filter((from) => lengthOf(from, to) > 0)
            .map((from) => [from, digest(runOf(from, to, lengthOf(from, to)))]),
          messages: all.filter((from) => lengthOf(to, from) === 0).map((from) => ({ from, value: `${from}>${to}` })),
          summary: all.filter((rank) => rank % 3 !== 1),
        });
        expect(JSON.parse((await runPlaced(job, [threads])).json)).toEqual(
          all.map((to) => [expected(to), expected(to)]),
        );
      },
    );
    await fc.assert(property, { seed: 4, numRuns: 12 });
  });
});
