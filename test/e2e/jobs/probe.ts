// A job whose result, output and counters show any change of order or any repeat.
import { iterative } from "lockstep";
import { enter } from "./journal.js";

export default iterative({
  async load(partition, ctx) {
    await enter("load", ctx);
    ctx.count("loaded");
    ctx.write({ loaded: partition.index });
    const numbers = ctx.params.column ? (await partition.columns([ctx.params.column]))[ctx.params.column] : [];
    return numbers.reduce((sum, number) => sum + number, ctx.random());
  },

  // `ballast` makes the state large enough to need a checkpoint.
  init: (ctx) => ({ model: ctx.random(), state: { orders: [], ballast: new Float64Array(ctx.params.ballast ?? 0) } }),

  async compute(data, model, ctx) {
    await enter("compute", ctx);
    const sum = Math.sin(data * model + ctx.random());
    ctx.count("computed");
    ctx.count("sum", sum);
    ctx.write({ superstep: ctx.superstep, sum });
    return { sum, order: `${ctx.partition}` };
  },

  combine: (a, b) => ({ sum: a.sum + b.sum, order: `(${a.order} ${b.order})` }),

  async update(total, { model, state }, ctx) {
    await enter("update", ctx);
    const next = model + total.sum * ctx.random();
    if (!state.orders.includes(total.order)) state.orders.push(total.order);
    state.ballast[ctx.superstep] = next;
    ctx.metric("model", next);
    ctx.write({ model: next });
    if (ctx.superstep + 1 < (ctx.params.supersteps ?? 10)) return { model: next, state };
    ctx.save("models/final.txt", `${next}\n`);
    return {
      result: { model: next, orders: state.orders, ballast: state.ballast.reduce((sum, value) => sum + value, 0) },
    };
  },
});
