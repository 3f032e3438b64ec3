import { describe, expect, test } from "vitest";
import * as z from "zod";
import { iterative, peers, RetryableError, runLocal, sum } from "../sdk/index.js";
import { runPlaced } from "./peers/fixtures.js";

const placements = [
  [0, 0, 0, 0],
  [0, 0, 1, 1],
  [0, 2, 2, 4],
  [0, 2, 4, 6],
];

/** The one result that the job gives in `runLocal` and under every placement. */
async function resultOf(makeJob) {
  const { result } = await runLocal(makeJob(), { partitions: 4 });
  for (const threads of placements) expect(JSON.parse((await runPlaced(makeJob(), [threads])).json)).toEqual(result);
  return result;
}

/** A value with all that encoding does not keep as it is. */
function awkward(length) {
  const shared = { n: 1 };
  const value = {
    buffer: Buffer.from("ab"),
    view: new Float64Array(new SharedArrayBuffer(8 * (length + 2)), 8, length),
    whole: new Float64Array(length),
    bare: Object.create(null),
    frozen: Object.freeze({}),
    sparse: new Array(2),
    twice: [shared, shared],
    nan: new Float64Array(BigUint64Array.of(0x7ff8_0000_0000_0001n).buffer)[0],
    get computed() {
      return 1;
    },
  };
  return Object.defineProperty(value, "hidden", { value: 1 });
}

const traitsOf = (value) =>
  JSON.stringify([
    value.buffer.toString(),
    [value.view, value.whole].map(({ buffer, byteOffset }) => [buffer.constructor.name, buffer.byteLength, byteOffset]),
    Object.getPrototypeOf(value.bare),
    Object.isFrozen(value.frozen),
    0 in value.sparse,
    value.twice[0] === value.twice[1],
    new Uint8Array(Float64Array.of(value.nan).buffer)[0],
    Object.getOwnPropertyDescriptor(value, "computed"),
    value.hidden,
  ]);

describe.for([4, 20_000])("with typed arrays of %i elements", (length) => {
  const traced = (...operands) =>
    Object.assign(awkward(length), { seen: operands.flatMap((each) => [...(each.seen ?? []), traitsOf(each)]) });

  test("compute, combine and update get the same under every placement", async () => {
    const seen = await resultOf(() =>
      iterative({
        init: () => ({ model: awkward(length) }),
        compute: (_data, model) => traced(model),
        combine: traced,
        update: (total) => ({ result: traced(total).seen }),
      }),
    );
    expect(seen.map((traits) => JSON.parse(traits)[0])).toEqual(Array(11).fill("ab"));
  });

  test("ranks get the same from collectives, and it is their own", async () => {
    async function run(peer) {
      const first = await peer.broadcast(0, awkward(length));
      first.whole[0] += 1;
      peer.send(0, awkward(length));
      const messages = (await peer.sync()).map(({ value }) => value);
      const total = await peer.allReduce(awkward(length), traced);
      return peer.allGather([first.whole[0], traced(first, total, ...messages).seen]);
    }
    expect((await resultOf(() => peers({ run }))).map(([changed]) => changed)).toEqual([1, 1, 1, 1]);
  });

  test("update gets the same state with and without a recovery", async () => {
    const jobThatFails = (failures) =>
      iterative({
        init: () => ({ model: 0, state: awkward(length) }),
        compute: () => 1,
        combine(a, b) {
          if (failures-- > 0) throw new RetryableError("Back to the commit.");
          return a + b;
        },
        update: (_total, { state }) => ({ result: traitsOf(state) }),
      });
    const [plain, recovered] = [
      await runPlaced(jobThatFails(0), placements),
      await runPlaced(jobThatFails(1), placements),
    ];
    expect(recovered).toMatchObject({ epochs: 2, json: plain.json });
  });

  test.for([
    ["a property", (model) => ++model.steps],
    ["an array", (model) => model.list.push(0)],
    ["a typed array", (model) => ++model.weights[length - 1]],
    ["a Map", (model) => model.map.set("n", model.map.get("n") + 1).get("n")],
    ["a Set", (model) => model.set.add(model.set.size).size],
    ["a Date", (model) => model.date.setTime(model.date.getTime() + 1)],
    ["a new name on an array", (model) => (model.list.n = (model.list.n ?? 0) + 1)],
  ])("a compute that changes %s in the model changes only its own, also when it is tried again", async ([, change]) => {
    const model = { steps: 0, list: [], weights: new Float64Array(length), padding: "x".repeat(2_000) };
    const makeJob = (failures = 1) =>
      iterative({
        init: () => ({ model: { ...model, map: new Map([["n", 0]]), set: new Set(), date: new Date(0) } }),
        compute(_data, own, { partition }) {
          const part = change(own);
          if (partition === 3 && failures-- > 0) throw new RetryableError("Again.");
          return part;
        },
        combine: sum,
        update: (total) => ({ result: total }),
      });
    expect(await resultOf(makeJob)).toBe(4);
  });
});

test("a checkpoint refuses what its state would lose in a recovery", async () => {
  const run = (state) => runLocal(peers({ run: (peer) => peer.checkpoint(state) }));
  await expect(run(awkward(1))).rejects.toThrow("checkpoint.state.computed is a getter");
  await expect(run(Object.defineProperty({}, "n", { value: 1 }))).rejects.toThrow("state.n is not enumerable");
});

test("a call that changes a Set in the parameters fails the job", async () => {
  const params = z.object({ words: z.array(z.string()).transform((words) => new Set(words)) });
  const job = peers({ params, run: (peer) => peer.params.words.add("b").size });
  await expect(runLocal(job, { params: { words: ["a"] } })).rejects.toThrow("It changed ctx.params");
});
