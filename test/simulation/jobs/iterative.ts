// An iterative job whose model is a hash of all the parts that it has been given.
import { iterative } from "../../../engine/iterative/definition.js";
import { isStopped } from "./interceptors.js";
import type { Job, JobKind } from "./job.js";
import { compute, ExpectedFiles, largeStateBytes, load, mix, pack, partitionedSpec, unpack } from "./partitioned.js";

const partOf = (hash: number, superstep: number, partition: number): number => mix(hash, superstep, partition);

/** In every other superstep it is too large to travel inline. */
const savedText = (hash: number, superstep: number): string => `${hash} `.repeat(superstep % 2 === 0 ? 1 : 2_000);

/** Also under a partial barrier, an update gets a quorum of this superstep's parts, each once and in order. */
function checkParts(job: Job, total, hash: number, { superstep, arrived }): void {
  const expected = arrived.map((partition) => partOf(hash, superstep, partition));
  const isSound =
    arrived.length >= (job.spec.quorum || 1) * job.partitions - 1e-9 &&
    arrived.every((partition, at) => partition > (arrived[at - 1] ?? -1)) &&
    total.parts.join() === expected.join() &&
    unpack(job, total.sum) === expected.reduce((sum, part) => sum + part, 0);
  const { referee, transcript } = job.cluster;
  if (arrived.length < job.partitions) transcript.reach("partial superstep");
  if (isSound) return;
  referee.fail("same bits", `In superstep ${superstep}, ${job.name} got partitions ${arrived}, or a stale part.`);
}

export const iterativeKind: JobKind = {
  name: "iterative",
  tempers: [
    ...["partial", "flaky", "partial", "chaotic", "crashing", "greedy", "ruinous", "stillborn"],
    ...["retrying", "throwing", "hanging", "misconfigured", "oversized"],
    ...["verbose", "unpublishable", "stranded"],
  ],
  specOf: partitionedSpec,

  define(job, place) {
    const { has } = job;
    const positionOf = (hash: number, arrivals: number[][]) => ({
      model: pack(hash, has.largeValues),
      state: { arrivals, copy: pack(hash, has.largeState, largeStateBytes) },
    });
    return iterative({
      load: (partition, ctx) => load(job, place, partition, ctx),
      init: () => positionOf(1, []),
      async compute(partition, model, ctx) {
        const part = partOf(unpack(job, model), ctx.superstep, partition);
        await compute(job, place, ctx, part);
        return { parts: [part], sum: pack(part, has.largeValues) };
      },
      combine: (a, b) => ({
        parts: [...a.parts, ...b.parts],
        sum: pack(unpack(job, a.sum) + unpack(job, b.sum), has.largeValues),
      }),
      update(total, { state }, ctx) {
        const { superstep } = ctx;
        const before = unpack(job, state.copy);
        checkParts(job, total, before, ctx);
        const hash = mix(before, ...total.parts);
        const arrivals = [...state.arrivals, [...ctx.arrived]];
        ctx.metric("hash", hash);
        if (has.output) {
          ctx.write({ superstep, hash });
          ctx.save("model.txt", savedText(hash, superstep));
        }
        const isDone = isStopped(job) ? ctx.isLast || superstep > job.supersteps : superstep + 1 >= job.supersteps;
        return isDone ? { result: { hash, arrivals } } : positionOf(hash, arrivals);
      },
    });
  },

  answerOf(job, result) {
    const all = Array.from({ length: job.partitions }, (_, partition) => partition);
    const expected = new ExpectedFiles(job);
    const arrivals = [];
    let hash = 1;
    for (let superstep = 0; superstep < job.supersteps; superstep++) {
      const arrived = job.temper === "partial" ? (result.arrivals[superstep] ?? []) : all;
      const parts = arrived.map((partition) => partOf(hash, superstep, partition));
      arrived.forEach((partition, at) => expected.write(partition, superstep, parts[at]));
      arrivals.push(arrived);
      hash = mix(hash, ...parts);
      expected.write(undefined, superstep, hash);
      if (job.has.output) expected.files["model.txt"] = savedText(hash, superstep);
    }
    return {
      result: { hash, arrivals },
      counters: { calls: all.length + arrivals.flat().length },
      files: expected.files,
    };
  },
};
