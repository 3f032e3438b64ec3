// The master broadcasts a model, and the receivers' acknowledgements are reduced. With
//
//   lockstep run examples/broadcast.ts --containers 4 --partitions 4 --chaos 0.4
//
// each receiver crashes with probability 0.4 in each round, and the result is that of a run without --chaos.
import { iterative } from "lockstep";

const rounds = 10;

export default iterative({
  init: () => ({ model: new Float64Array(1000).fill(1), state: { acknowledgements: 0, checksum: 0 } }),

  compute(_data, model, ctx) {
    ctx.count("received");
    return { acknowledgements: 1, checksum: model.reduce((sum, weight) => sum + weight) };
  },

  combine: (a, b) => ({ acknowledgements: a.acknowledgements + b.acknowledgements, checksum: a.checksum + b.checksum }),

  update(total, { model, state }, ctx) {
    const next = {
      acknowledgements: state.acknowledgements + total.acknowledgements,
      checksum: state.checksum + total.checksum,
    };
    if (ctx.superstep + 1 === rounds || ctx.isLast) return { result: next };
    return { model: model.map((weight) => weight + ctx.random()), state: next };
  },
});
