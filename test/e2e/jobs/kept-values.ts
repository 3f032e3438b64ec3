// An iterative job that does all it may with large values: it keeps its models and totals, changes the model that it is
// given, returns one buffer again and again, and has calls tried again. It fails if anything that it has kept changes.
import { readFileSync } from "node:fs";
import { crc32 } from "node:zlib";
import { iterative, RetryableError, sum } from "lockstep";
import { enter } from "./journal.js";

const length = 2 ** 19;
const supersteps = 16;
const kept = [];

function keep(array) {
  kept.push({ array, checksum: crc32(array) });
  if (kept.length > 6) kept.shift();
  if (kept.some((each) => crc32(each.array) !== each.checksum)) throw new Error("A kept value has changed.");
}

export default iterative({
  init: () => ({ model: new Float64Array(length).map((_, at) => Math.sin(at)) }),

  async compute(_data, model, ctx) {
    await enter("compute", ctx);
    const { cache, superstep, partition } = ctx;
    const part = cache.get("part") ?? cache.set("part", new Float64Array(length)).get("part");
    for (let at = 0; at < length; at++) part[at] = model[at] / (partition + 2);
    model.fill(superstep + partition);
    keep(model);
    if (superstep % 5 === partition && !cache.has(superstep)) {
      cache.set(superstep, "tried");
      throw new RetryableError("Once more.");
    }
    if (superstep === supersteps - 1) {
      ctx.count("mapping", Number(readFileSync("/proc/self/maps", "utf8").includes("/dev/shm/lockstep-")));
    }
    return part;
  },

  combine: sum,

  update(total, _position, { superstep }) {
    keep(total);
    return superstep < supersteps - 1 ? { model: total } : { result: crc32(total) };
  },
});
