// A minimum spanning forest, by Boruvka's algorithm. Every vertex starts as a tree of its own, and in each round every
// tree joins the one at the end of its lightest edge. Edges inside a tree are removed, and so are vertices that have no
// part left to play, until the graph is empty. The output has a record for each edge of the forest.
//   lockstep run examples/spanning-forest.ts --input roads.csv --output forest
import { vertexProgram, type ComputeContext, type Vertex, type VertexId } from "lockstep";

/** An edge, with the lesser id first. */
type Link = { from: VertexId; to: VertexId; weight: number };
type Phase = "announce" | "offer" | "join" | "answer" | "jump";
/** `root` names the vertex's tree. A root has `link` while it is joining another tree. */
type Member = { phase: Phase; root: VertexId; link?: Link };
type Message = { sender: VertexId; root: VertexId; link?: Link };

/** Does a vertex's work in one phase, and returns the next. All vertices are always in the same phase. */
type Step = (
  vertex: Vertex<Member, Message>,
  messages: Message[],
  ctx: ComputeContext<unknown, { hasJumped: boolean }, Member>,
) => Phase;

/** Ties go by the ids. Without one order of all edges, those that the trees choose could form a cycle. */
function isLighter(a: Link, b: Link): boolean {
  if (a.weight !== b.weight) return a.weight < b.weight;
  return a.from !== b.from ? a.from < b.from : a.to < b.to;
}

const steps: Record<Phase, Step> = {
  announce({ id, value, sendToNeighbors }) {
    sendToNeighbors({ sender: id, root: value.root });
    return "offer";
  },

  /** Each vertex drops its edges inside the tree, and offers its root the lightest of the others. */
  offer({ id, value, edges, send }, messages, ctx) {
    const rootOf = new Map(messages.map(({ sender, root }) => [sender, root]));
    let best: Message | undefined;
    for (const { target, weight } of edges) {
      const root = rootOf.get(target)!;
      const link = id < target ? { from: id, to: target, weight } : { from: target, to: id, weight };
      if (root === value.root) ctx.removeEdges(id, target);
      else if (best === undefined || isLighter(link, best.link!)) best = { sender: id, root, link };
    }
    if (best) send(value.root, best);
    else if (value.root !== id) ctx.removeVertex(id);
    return "join";
  },

  /** Each root points to the tree of its best offer. A tree without offers is complete. */
  join({ id, value, send }, offers, ctx) {
    if (offers.length > 0) {
      const best = offers.reduce((a, b) => (isLighter(b.link!, a.link!) ? b : a));
      value.root = best.root;
      value.link = best.link;
    } else if (value.root === id) {
      ctx.count("trees");
      ctx.removeVertex(id);
    }
    ctx.aggregate("hasJumped", true);
    send(value.root, { sender: id, root: value.root });
    return "answer";
  },

  /** The pointers now form chains. Each vertex asks for its root's root and jumps there, until none gets further. */
  answer(vertex, questions, ctx) {
    if (!ctx.aggregated.hasJumped) return steps.announce(vertex, [], ctx);
    for (const { sender } of questions) vertex.send(sender, { sender: vertex.id, root: vertex.value.root });
    return "jump";
  },

  jump({ id, value, send }, [answer], ctx) {
    const { root, link } = value;
    // A chain ends in two roots that have chosen the same edge, and so point to each other. The lesser stays a root.
    value.root = answer!.root === id && root < id ? root : answer!.root;
    value.link = undefined;
    if (link && value.root !== id) {
      ctx.write(link);
      ctx.count("weight", link.weight);
    }
    if (value.root !== root) ctx.aggregate("hasJumped", true);
    send(value.root, { sender: id, root: value.root });
    return "answer";
  },
};

export default vertexProgram({
  edges: { directed: false },
  aggregators: { hasJumped: { initial: false, combine: (a: boolean, b: boolean) => a || b } },
  initial: ({ id }): Member => ({ phase: "announce", root: id }),
  compute(vertex, messages: Message[], ctx) {
    vertex.value.phase = steps[vertex.value.phase](vertex, messages, ctx);
  },
});
