// An iterative job whose parameters say where its time goes. `computeMs` and `loadMs` are by partition.
import { iterative } from "lockstep";
import { pause, ways } from "./work.js";

const valueOf = ({ doubles = 0, objects = 0 }, pauseMs = 0) => ({
  pauseMs,
  doubles: new Float64Array(doubles),
  objects: Array.from({ length: objects }, (_, id) => ({ id, weight: id / 2 })),
});

/** Points that outlive the superstep, as a Map each or in one typed array. */
function keepPoints({ points, isTyped }, cache, superstep) {
  if (isTyped) return cache.set("points", (cache.get("points") ?? new Float64Array(2 * points)).fill(superstep));
  const made = Array.from({ length: points }, (_, at) => new Map([[at, superstep]]));
  return cache.set("points", made);
}

export default iterative({
  async load(partition, { params, partition: index }) {
    pause(params.loadMs?.[index]);
    if (params.spills) return partition.batches({ numbers: [..."abcdefgh"] });
    return params.rowMs ? (await partition.columns(["amount"])).amount.length : 0;
  },
  init: ({ params }) => ({ model: valueOf(params) }),
  async compute(data, model, { params, partition, superstep, partitions, cache }) {
    const { computeMs, way = "wait", rowMs, wanderingMs, failsAt } = params;
    if (superstep === failsAt) throw new Error("The job was told to fail here.");
    ways[way](computeMs?.[partition] ?? 0);
    if (rowMs) pause(data * rowMs);
    if (partition === (3 * superstep) % partitions) pause(wanderingMs);
    if (params.points) keepPoints(params, cache, superstep);
    if (params.spills) for await (const batch of data) cache.set("first", batch.numbers[0][0]);
    return { ...model, pauseMs: params.combineMs ?? 0 };
  },
  combine(a) {
    pause(a.pauseMs);
    return a;
  },
  update(_total, { model }, { params, superstep }) {
    pause(params.updateMs);
    return superstep + 1 < params.supersteps ? { model } : { result: superstep };
  },
});
