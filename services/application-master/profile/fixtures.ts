import { expect } from "vitest";
import { systemRandom } from "../../../base/random.js";
import { records } from "../../../cluster/records.js";
import { newProfile } from "../../../cluster/telemetry/profile.js";
import { encodeOwnSpans } from "../../../cluster/telemetry/spans.js";
import { TimingRecorder } from "../../../container/superstep/timings.js";
import { explain } from "../../resource-manager/explain/explain.js";
import { Profiler } from "./profiler.js";

export const job = `00-${"1".repeat(32)}-${"2".repeat(16)}-01`;
const rootOf = (spans) => spans.filter(({ parent }) => parent === job);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** A job on simulated time, from its master's clock to its explanation. Each container has its own worker. */
export class Story {
  nowMs = 0;
  spans = [];
  profiler = new Profiler(newProfile(0), job, systemRandom);
  private ids = 0;
  private epoch = { number: 0 };
  private recorder;
  private toldAtMs = 0;

  /** `shares` gives the partitions of each worker's container. */
  begin(shares, { rows = () => 0, loadMs = () => 5, jobKind = "iterative" } = {}) {
    const placements = Object.entries(shares).map(([containerId, partitions]) => ({ containerId, partitions }));
    this.epoch = { number: this.epoch.number + 1, master: placements[0].containerId, placements };
    this.profiler.noteRoom(true, (this.nowMs += 10));
    this.profiler.epochBegan(this.epoch, false, (this.nowMs += 20));
    this.profiler.nameWorkers((id) => `on-${id}`);
    this.recorder = new TimingRecorder(this.epoch);
    this.step(-1, { partitionMs: loadMs, rows, timing: { jobKind } });
    return this;
  }

  step(
    superstep,
    {
      partitionMs = () => 1,
      transferMs = () => 0.5,
      updateMs = 0.25,
      rows = () => 0,
      hasSpans = false,
      timing: more = {},
    },
  ) {
    const ownSpan = () => ({ name: "own", id: String(++this.ids).padStart(16, "0"), startMs: -1, endMs: 0 });
    const timings = this.epoch.placements.map(({ containerId, partitions }, placement) => {
      const times = partitions.map((partition) => partitionMs(partition, containerId, superstep));
      const timing = {
        ...{ computeMs: sum(times), processorMs: sum(times), partitionMs: times, partitionRows: partitions.map(rows) },
        spans: hasSpans ? encodeOwnSpans(partitions.map(ownSpan)) : "",
        ...more,
      };
      return { placement, arrivedMs: sum(times) + transferMs(containerId), timing };
    });
    const deliveredMs = this.nowMs + Math.max(...timings.map(({ arrivedMs }) => arrivedMs));
    const endMs = (this.nowMs = deliveredMs + updateMs);
    const [own, metrics] = [{ computeMs: updateMs, pulledBytes: 0, spans: "" }, new Map([["loss", this.epoch.number]])];
    this.recorder.record({ superstep, timings }, own, { deliveredMs, updatedMs: endMs, endMs }, () => metrics);
    if (this.nowMs > this.toldAtMs + 100) this.tell();
  }

  run(from, to, options = {}) {
    for (let superstep = from; superstep < to; superstep++) this.step(superstep, options);
    return this.tell();
  }

  tell() {
    const timings = this.recorder.take();
    if (timings) this.profiler.addTimings(timings);
    this.spans.push(...this.profiler.spans.splice(0));
    this.toldAtMs = this.nowMs;
    return this;
  }

  fail(afterMs) {
    this.profiler.epochEnded(this.epoch.number, "A container died.", true, (this.nowMs += afterMs));
    return this;
  }

  preempt(forMs) {
    this.profiler.epochEnded(this.epoch.number, "Preempted.", false, this.nowMs, "job-2, which has a higher priority");
    return this.wait(forMs, { reason: "Preempted for job-2." });
  }

  /** Queues the job. `allocation` says why. */
  wait(forMs, allocation) {
    this.profiler.noteRoom(false, this.nowMs);
    this.profiler.noteShortage(allocation, (this.nowMs += 1));
    this.profiler.noteShortage({ reason: "" }, (this.nowMs += forMs));
    return this;
  }

  changeOwner() {
    this.profiler.handOver();
    this.spans.push(...this.profiler.spans);
    this.profiler = new Profiler(
      records.profile.decode(records.profile.encode(this.profiler.profile)),
      job,
      systemRandom,
    );
    this.profiler.epochBegan(this.epoch, true, this.nowMs);
    return this;
  }

  /** `job`, `spec` and `inputs` go before those of an ordinary job of the user's that has succeeded. */
  end({ job = {}, spec = {}, inputs = [] } = {}) {
    const partitions = sum(this.epoch.placements.map((placement) => placement.partitions.length));
    this.profiler.jobEnded(true, (this.nowMs += 3));
    this.spans.push(...this.profiler.spans);
    return explain(
      { jobId: "job-1", state: "JOB_STATE_SUCCEEDED", endedAtMs: this.nowMs, reason: "", partitions, ...job },
      { spec: { threads: 1, containers: 0, memoryBytes: 0, interceptors: [], ...spec }, inputs },
      this.profiler.profile,
      0,
    );
  }

  shown() {
    return this.spans
      .filter(({ name }) => name === "superstep")
      .map(({ attributes }) => attributes["lockstep.superstep"]);
  }
}

export const evenly = (containers, each) =>
  Object.fromEntries(
    Array.from({ length: containers }, (_, at) => [
      `c${at}`,
      Array.from({ length: each }, (_, offset) => at * each + offset),
    ]),
  );

/** A long job, whose owner changes on the way, must give a short and whole trace. */
export function checkLongTrace({ supersteps, containers, each }) {
  const slowest = Math.floor(0.77777 * supersteps);
  // Every fiftieth is slow, and one far slower than those.
  const partitionMs = (partition, _container, superstep) =>
    partition > 0 ? 1 : superstep === slowest ? 5_000 : superstep % 50 === 0 ? 40 : 1;
  const story = new Story().begin(evenly(containers, each));
  story.run(0, 0.6 * supersteps, { partitionMs, hasSpans: true }).changeOwner();
  story.run(0.6 * supersteps, supersteps, { partitionMs, hasSpans: true }).end();

  const { spans, profiler } = story;
  expect(spans.length + 2 * containers + 3).toBeLessThanOrEqual(5_000);
  const known = new Set([job]);
  const orphans = spans.filter(({ parent, identity }) => !known.add(identity).has(parent));
  expect(orphans).toEqual([]);
  const top = rootOf(spans);
  expect(top.map(({ startMs }) => startMs)).toEqual([0, ...top.slice(0, -1).map(({ endMs }) => endMs)]);
  expect(top.at(-1).endMs).toBe(story.nowMs);
  expect(story.shown()).toEqual(expect.arrayContaining([0, 9, slowest, supersteps - 1]));
  expect(profiler.profile.series[0].values.length).toBeLessThanOrEqual(512);
  expect(records.profile.encode(profiler.profile).length).toBeLessThan(500_000);
}
