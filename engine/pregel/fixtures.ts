// A plain model of vertex programs, and a program that changes its graph in every way. The simulator uses both too.

/**
 * A vertex program's definition, run on plain maps straight from the rules in docs/graphs.md. It has no combiner and no
 * aggregators, and its ids are all numbers or all ASCII text. It gives each vertex's value and the job's result.
 */
export function runByDefinition({ edges: { directed }, initial, compute }, input) {
  const graph = new Map();
  const ids = () => [...graph.keys()].sort((a, b) => (a < b ? -1 : 1));
  const addVertex = (id, value) => graph.has(id) || graph.set(id, { id, value, edges: [], isAwake: true });
  function addEdge(from, to, weight = 1) {
    for (const end of [from, to]) addVertex(end);
    graph.get(from).edges.push({ target: to, weight });
    if (!directed && from !== to) graph.get(to).edges.push({ target: from, weight });
  }
  function dropEdges(from, to) {
    if (graph.has(from)) graph.get(from).edges = graph.get(from).edges.filter(({ target }) => target !== to);
  }
  function removeEdges(from, to) {
    dropEdges(from, to);
    if (!directed) dropEdges(to, from);
  }
  function removeVertex(id) {
    graph.delete(id);
    for (const other of graph.keys()) dropEdges(other, id);
  }
  const changesInOrder = { removeEdges, removeVertex, addVertex, addEdge };

  for (const edge of input) addEdge(...edge);
  let superstep = 0;
  let changingRounds = 0;
  for (let mail = []; mail.length > 0 || [...graph.values()].some(({ isAwake }) => isAwake); superstep++) {
    const requests = [];
    const sent = [];
    const ctx = { superstep, vertices: graph.size };
    for (const name in changesInOrder) ctx[name] = (...args) => requests.push([name, args]);
    for (const vertex of ids().map((id) => graph.get(id))) {
      vertex.value ??= initial(vertex, ctx);
      const messages = mail.filter(([to]) => to === vertex.id).map(([, message]) => message);
      if (!vertex.isAwake && messages.length === 0) continue;
      vertex.isAwake = true;
      vertex.halt = () => (vertex.isAwake = false);
      vertex.send = (to, message) => sent.push([to, message]);
      vertex.sendToNeighbors = (message) => vertex.edges.forEach(({ target }) => vertex.send(target, message));
      compute(vertex, messages, ctx);
    }
    for (const [name, apply] of Object.entries(changesInOrder)) {
      for (const [kind, args] of requests) if (kind === name) apply(...args);
    }
    changingRounds += Number(requests.length > 0);
    mail = sent;
  }
  const isCounted = (id, { target }) => directed || id <= target;
  const edges = ids().flatMap((id) => graph.get(id).edges.filter((edge) => isCounted(id, edge))).length;
  return {
    pairs: ids().map((id) => [String(id), String(graph.get(id).value)]),
    result: { vertices: graph.size, edges, supersteps: superstep, aggregated: {} },
    changingRounds,
  };
}

/** A hash to which every item, and their order, makes a difference. */
function hashOf(...items) {
  let hash = 7;
  for (const character of items.join()) hash = Math.imul(hash ^ (hash >>> 13), 0x2c1b3c6d) + character.charCodeAt(0);
  return (hash ^ (hash >>> 11)) & 0xffffff;
}

/**
 * A program whose vertices hash all that they see, and let that hash choose their changes and messages for `rounds`
 * supersteps. Its ids are `idOf(n)` for `n` below `idCount`, which are so few that changes often conflict.
 */
export const restless = ({ directed, rounds, idCount, idOf = (n) => n }) => ({
  edges: { directed },
  initial: ({ id, edges }, ctx) => hashOf(id, edges.length, ctx.superstep, ctx.vertices),
  compute(vertex, messages, ctx) {
    const edges = [...vertex.edges];
    const seen = edges.flatMap(({ target, weight }) => [target, weight]);
    vertex.value = hashOf(vertex.value, ctx.superstep, ctx.vertices, ...messages, ...seen);
    let draws = 0;
    const draw = (count) => hashOf(vertex.value, draws++) % count;
    const anyId = () => idOf(draw(idCount));
    const nearId = () => edges[draw(edges.length + 1)]?.target ?? vertex.id;
    if (ctx.superstep >= rounds || draw(3) === 0) vertex.halt();
    if (ctx.superstep >= rounds) return;
    const actions = [
      () => ctx.removeEdges(vertex.id, nearId()),
      () => ctx.removeEdges(anyId(), anyId()),
      () => ctx.removeVertex(draw(2) === 0 ? anyId() : nearId()),
      () => ctx.addVertex(anyId(), draw(2) === 0 ? undefined : draw(99)),
      () => ctx.addEdge(nearId(), anyId()),
      () => ctx.addEdge(anyId(), nearId(), draw(9)),
      () => vertex.sendToNeighbors(draw(99)),
      () => vertex.send(nearId(), draw(99)),
      () => {
        const id = anyId();
        ctx.addVertex(id);
        vertex.send(id, draw(99));
      },
    ];
    for (let left = draw(5); left > 0; left--) actions[draw(actions.length)]();
  },
});
