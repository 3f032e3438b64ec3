// Each kind of graph job, with parameters for a graph that has the vertex 0.
import { restless } from "../../engine/pregel/fixtures.js";
import { vertexProgram } from "../../engine/pregel/vertex-program.js";
import { loadBuiltin } from "../registry.js";

/** Any change in the order of its messages or aggregates shows in its values. Odd vertices send objects. */
const ordered = vertexProgram({
  aggregators: { total: { initial: 0, combine: (a, b) => a + b } },
  initial: ({ id }) => id / 7,
  compute(vertex, messages, ctx) {
    const start = vertex.value + ctx.aggregated.total;
    vertex.value = messages.reduce((value, message) => (3.1 * value + (message.value ?? message)) % 10, start);
    ctx.aggregate("total", vertex.value);
    if (ctx.superstep === 3) vertex.halt();
    else vertex.sendToNeighbors(vertex.id % 2 === 1 && ctx.superstep > 0 ? { value: vertex.value } : vertex.value);
  },
});

const builtin = async (name, params = {}) => ({ name, job: (await loadBuiltin(name)).job, params });

export const graphJobs = [
  await builtin("pagerank", { iterations: 3 }),
  await builtin("bfs", { source: 0 }),
  await builtin("sssp", { source: 0 }),
  await builtin("wcc"),
  await builtin("cdlp", { iterations: 3 }),
  await builtin("lcc"),
  { name: "a vertex program", job: ordered, params: {} },
  { name: "a changing graph", job: vertexProgram(restless({ directed: true, rounds: 2, idCount: 50 })), params: {} },
];

/** Three weighted edges from each vertex, which lead all over the graph. */
export const tangle = (vertices) =>
  Array.from({ length: 3 * vertices }, (_, at) => [
    at % vertices,
    (at * at + 7 * Math.floor(at / vertices) + 1) % vertices,
    1 + (at % 7) / 10,
  ]);
