// PageRank as a user would write it, timed. Give it --param iterations=N.
import { vertexProgram } from "lockstep";
import { timed } from "./pagerank-timing.js";

const add = (a, b) => a + b;

export default timed(
  vertexProgram({
    aggregators: { dangling: { initial: 0, combine: add }, highest: { initial: 0, combine: Math.max } },
    initial: (_vertex, ctx) => 1 / ctx.vertices,
    compute(vertex, [received = 0], ctx) {
      if (ctx.superstep > 0) vertex.value = (0.15 + 0.85 * ctx.aggregated.dangling) / ctx.vertices + 0.85 * received;
      if (ctx.superstep === ctx.params.iterations) {
        ctx.aggregate("highest", vertex.value);
        vertex.halt();
      } else if (vertex.edges.length === 0) ctx.aggregate("dangling", vertex.value);
      else vertex.sendToNeighbors(vertex.value / vertex.edges.length);
    },
    combine: add,
  }),
);
