// The distance from one vertex to every other, and the vertex before each on its shortest path.
//   lockstep run examples/shortest-paths.ts --input roads.csv --param source=Utrecht --output paths
import { vertexProgram, type VertexId } from "lockstep";

type Path = { distance: number; via?: VertexId };

export default vertexProgram({
  edges: { allowNegative: false },

  initial: (): Path => ({ distance: Infinity }),

  compute(vertex, [offer]: Path[], ctx) {
    const isSource = ctx.superstep === 0 && String(vertex.id) === String(ctx.params.source);
    const path = isSource ? { distance: 0 } : offer;
    if (path && path.distance < vertex.value.distance) {
      vertex.value = path;
      for (const { target, weight } of vertex.edges) {
        vertex.send(target, { distance: path.distance + weight, via: vertex.id });
      }
    }
    vertex.halt();
  },

  combine: (a, b) => (b.distance < a.distance ? b : a),
});
