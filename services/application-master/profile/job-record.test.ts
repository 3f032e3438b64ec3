import { expect, test } from "vitest";
import { encodeOwnSpans } from "../../common/own-spans.js";
import { records } from "../../common/records.js";
import { newProfile } from "../../common/stored-profile.js";
import { explain } from "../../resource-manager/explain/explain.js";
import { Timekeeper } from "../../worker/container/timekeeper.js";
import { JobRecord } from "./job-record.js";

const job = `00-${"1".repeat(32)}-${"2".repeat(16)}-01`;
const rootOf = (spans) => spans.filter(({ parent }) => parent === job);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** A job on simulated time, from its master's clock to its explanation. Each container has its own worker. */
class Story {
  nowMs = 0;
  spans = [];
  record = new JobRecord(newProfile(0), job);
  private ids = 0;
  private epoch = { number: 0 };
  private keeper;
  private toldAtMs = 0;

  /** `shares` gives the partitions of each worker's container. */
  begin(shares, { rows = () => 0 } = {}) {
    const placements = Object.entries(shares).map(([containerId, partitions]) => ({ containerId, partitions }));
    this.epoch = { number: this.epoch.number + 1, master: placements[0].containerId, placements };
    this.record.noteRoom(true, (this.nowMs += 10));
    this.record.epochBegan(this.epoch, false, (this.nowMs += 20));
    this.record.nameWorkers((id) => `on-${id}`);
    this.keeper = new Timekeeper(this.epoch);
    this.step(-1, { partitionMs: () => 5, rows });
    return this;
  }

  step(
    superstep,
    { partitionMs = () => 1, transferMs = () => 0.5, updateMs = 0.25, rows = () => 0, hasSpans = false },
  ) {
    const ownSpan = () => ({ name: "own", id: String(++this.ids).padStart(16, "0"), startMs: -1, endMs: 0 });
    const laps = this.epoch.placements.map(({ containerId, partitions }, placement) => {
      const times = partitions.map((partition) => partitionMs(partition, containerId, superstep));
      return {
        ...{ placement, arrivedMs: sum(times) + transferMs(containerId), computeMs: sum(times) },
        ...{ processorMs: sum(times), pulledBytes: 0, partitionMs: times, partitionRows: partitions.map(rows) },
        spans: hasSpans ? encodeOwnSpans(partitions.map(ownSpan)) : "",
      };
    });
    const deliveredMs = this.nowMs + Math.max(...laps.map(({ arrivedMs }) => arrivedMs));
    const endMs = (this.nowMs = deliveredMs + updateMs);
    const [own, metrics] = [{ computeMs: updateMs, pulledBytes: 0, spans: "" }, new Map([["loss", this.epoch.number]])];
    this.keeper.record({ superstep, laps }, own, { deliveredMs, updatedMs: endMs, endMs }, metrics);
    if (this.nowMs > this.toldAtMs + 100) this.tell();
  }

  run(from, to, options = {}) {
    for (let superstep = from; superstep < to; superstep++) this.step(superstep, options);
    return this.tell();
  }

  tell() {
    const timings = this.keeper.take();
    if (timings) this.record.addTimings(timings);
    this.spans.push(...this.record.spans.splice(0));
    this.toldAtMs = this.nowMs;
    return this;
  }

  fail(afterMs) {
    this.record.epochEnded(this.epoch.number, "A container died.", true, (this.nowMs += afterMs));
    return this;
  }

  changeOwner() {
    this.record.handOver();
    this.spans.push(...this.record.spans);
    this.record = new JobRecord(records.profile.decode(records.profile.encode(this.record.profile)), job);
    this.record.epochBegan(this.epoch, true, this.nowMs);
    return this;
  }

  end() {
    this.record.jobEnded(true, (this.nowMs += 3));
    this.spans.push(...this.record.spans);
    return explain({ state: "JOB_STATE_SUCCEEDED", endedAtMs: this.nowMs, reason: "" }, this.record.profile, 0);
  }

  shown() {
    return this.spans
      .filter(({ name }) => name === "superstep")
      .map(({ attributes }) => attributes["lockstep.superstep"]);
  }
}

const evenly = (containers, each) =>
  Object.fromEntries(
    Array.from({ length: containers }, (_, at) => [
      `c${at}`,
      Array.from({ length: each }, (_, offset) => at * each + offset),
    ]),
  );

test.for([
  [4, 2],
  [24, 4],
])("100,000 supersteps on %i containers of %i partitions give a short, whole trace", ([containers, each]) => {
  // Every fiftieth is slow, and one far slower than those.
  const partitionMs = (partition, _container, superstep) =>
    partition > 0 ? 1 : superstep === 77_777 ? 5_000 : superstep % 50 === 0 ? 40 : 1;
  const story = new Story().begin(evenly(containers, each));
  story.run(0, 60_000, { partitionMs, hasSpans: true }).changeOwner();
  story.run(60_000, 100_000, { partitionMs, hasSpans: true }).end();

  const { spans, record } = story;
  expect(spans.length + 2 * containers + 3).toBeLessThanOrEqual(5_000);
  const known = new Set([job]);
  expect(spans.filter(({ parent, identity }) => (known.add(identity), !known.has(parent)))).toEqual([]);
  const top = rootOf(spans);
  expect(top.map(({ startMs }) => startMs)).toEqual([0, ...top.slice(0, -1).map(({ endMs }) => endMs)]);
  expect(top.at(-1).endMs).toBe(story.nowMs);
  expect(story.shown()).toEqual(expect.arrayContaining([0, 9, 77_777, 99_999]));
  expect(record.profile.series[0].values.length).toBeLessThanOrEqual(512);
  expect(records.profile.encode(record.profile).length).toBeLessThan(500_000);
});

test("a failure shows the supersteps around it, and what is repeated counts as recovery and is plotted once", () => {
  const story = new Story().begin(evenly(2, 1)).run(0, 201).fail(5_000).begin(evenly(2, 1)).run(150, 250);
  const { cause, totalMs, phasesMs, advice } = story.end();
  expect(story.shown()).toEqual(expect.arrayContaining([200, 150, 151]));
  expect(story.spans.filter(({ error }) => error)).toMatchObject([{ name: "recover", error: "A container died." }]);
  expect({ cause, totalMs }).toEqual({ cause: "recovery", totalMs: expect.closeTo(story.nowMs) });
  expect(advice).toContain("A container died.");
  const [loadingMs, repeatedMs] = [5.75, 51 * 1.75];
  expect(phasesMs).toContainEqual({ name: "recovery", value: expect.closeTo(5_030 + loadingMs + repeatedMs) });
  expect(story.record.profile.series[0].values).toEqual([...Array(150).fill(1), ...Array(100).fill(2)]);
});

test("time of which a lost owner stored nothing is not taken for queueing", () => {
  const story = new Story().begin(evenly(2, 1)).run(0, 1_000);
  story.record = new JobRecord(newProfile(0), job);
  const { cause, phasesMs } = story.changeOwner().run(1_000, 1_010).end();
  expect(cause).toBe("other");
  expect(phasesMs).toContainEqual({ name: "queue", value: 0 });
});

const slowIf = (test) => ({ partitionMs: (...call) => (test(...call) ? 100 : 10) });
const third = slowIf((partition) => partition === 2);

test.for([
  ["a partition beside normal ones", evenly(2, 2), third, { partition: 2, follows: "data" }],
  ["a partition in the only container", evenly(1, 4), third, { partition: 2, follows: "data" }],
  ["a partition alone on its worker", evenly(4, 1), third, { partition: 2, follows: "unknown" }],
  ["a whole worker", evenly(3, 2), slowIf((_, id) => id === "c1"), { worker: "on-c1", follows: "machine" }],
  [
    "a slow link",
    evenly(3, 2),
    { transferMs: (id) => (id === "c2" ? 80 : 1) },
    { containerId: "c2", follows: "machine" },
  ],
  [
    "an uneven placement",
    { a: [0, 1, 2], b: [3], c: [4] },
    slowIf(() => true),
    { containerId: "a", follows: "placement" },
  ],
])("explain finds %s", ([, shares, options, straggler]) => {
  expect(new Story().begin(shares).run(0, 50, options).end()).toMatchObject({ cause: "straggler", straggler });
});

test("a lone partition's rows, or a move, tell its data from its machine", () => {
  const rows = (partition) => (partition === 2 ? 9_000 : 1_000);
  const large = new Story().begin(evenly(4, 1), { rows }).run(0, 50, third).end();
  expect(large.straggler).toMatchObject({ follows: "data", description: expect.stringContaining("9000 rows") });
  const moved = (options) =>
    new Story()
      .begin(evenly(4, 1))
      .run(0, 50, options)
      .fail(1)
      .begin({ c0: [0], c1: [1], c4: [2], c3: [3] })
      .run(50, 60, options)
      .end();
  expect(moved(third).straggler).toMatchObject({ partition: 2, follows: "data" });
  expect(moved(slowIf((_, id) => id === "c2")).straggler).toMatchObject({ worker: "on-c2", follows: "machine" });
});

test.for([
  ["compute", { partitionMs: (partition) => 50 + partition }],
  ["update", { updateMs: 50 }],
  ["transfer", { transferMs: () => 50 }],
  ["waiting", { partitionMs: (partition, _id, superstep) => (partition === superstep % 8 ? 100 : 1) }],
])("with no steady straggler, explain names %s", ([cause, options]) => {
  expect(new Story().begin(evenly(4, 2)).run(0, 80, options).end()).toMatchObject({ cause, straggler: null });
});
