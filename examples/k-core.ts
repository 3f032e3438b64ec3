// The k-core of a graph: what is left once each vertex with fewer than k neighbours is removed, again and again. The
// output has the vertices of the core, each with its number of neighbours there.
//   lockstep run examples/k-core.ts --input friends.txt --param k=3 --output core
import { vertexProgram } from "lockstep";
import { z } from "zod";

export default vertexProgram({
  params: z.object({ k: z.int().min(0) }),
  edges: { directed: false, weight: false },

  initial: () => 0,

  compute(vertex, _messages: number[], ctx) {
    // A list may name an edge twice, and a vertex is not its own neighbour.
    const neighbors = new Set(Array.from(vertex.edges, ({ target }) => target));
    neighbors.delete(vertex.id);
    vertex.value = neighbors.size;
    if (neighbors.size < ctx.params.k) {
      ctx.removeVertex(vertex.id);
      // The neighbours lose their edges to it at the barrier. The message wakes them to count again.
      vertex.sendToNeighbors(0);
    }
    vertex.halt();
  },

  combine: (a) => a,
});
