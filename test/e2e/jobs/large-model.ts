// An iterative job with a model of `modelBytes` and parts of `partBytes`. Its result depends on every byte of both.
import { crc32 } from "node:zlib";
import { iterative, sum } from "lockstep";
import { enter } from "./journal.js";

export default iterative({
  init({ params }) {
    const model = new Uint32Array(params.modelBytes / 4);
    for (let at = 0; at < model.length; at++) model[at] = at;
    return { model };
  },

  async compute(_data, model, ctx) {
    await enter("compute", ctx);
    const { params, superstep, partition } = ctx;
    const checksum = crc32(model);
    ctx.count("shared", Number(model.buffer instanceof SharedArrayBuffer));
    const vector = new Float64Array(params.partBytes / 8).map(() => checksum * ctx.random());
    return { vector, partitions: 1, site: { params, superstep, partition } };
  },

  async combine(a, b) {
    if (a.partitions === 2) await enter("combine", a.site);
    return { ...a, vector: sum(a.vector, b.vector), partitions: a.partitions + b.partitions };
  },

  update({ vector }, { model }, { superstep }) {
    model[superstep] = crc32(vector);
    return superstep < 2 ? { model } : { result: [...model.subarray(0, 3)] };
  },
});
