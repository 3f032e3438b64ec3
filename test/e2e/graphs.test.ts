import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inCheckout } from "../support/command.js";
import { filesIn } from "../support/probe.js";
import { lacksPython, python } from "../support/python.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [4] });

const lines = (length, line) => Array.from({ length }, (_, at) => `${line(at)}\n`).join("");
const edgeList = (text) => join(scratch({ "edges.txt": text }), "edges.txt");

/** Large enough for its messages to go from container to container. */
const tangle = lines(20_000, (at) => `${(at * at) % 4001} ${(at * 7919 + (at >> 6)) % 4003} ${(at % 17) / 10}`);

async function run(job, input, options) {
  const output = join(scratch(), "out");
  const status = await cluster.run(job, { inputs: [input], output, ...options });
  const { state, error, epochs, result, supersteps, counters } = status;
  expect({ state, error }).toEqual({ state: "SUCCEEDED" });
  return { epochs, bits: { result, supersteps, counters, files: filesIn(output) } };
}

describe("the same bytes on 1 and 4 containers, and after a kill in the middle of an exchange", () => {
  test.for([
    { name: "lcc", params: {}, crashAt: 4, when: "as edges go to their owners" },
    { name: "pagerank", params: { iterations: 12 }, crashAt: 17, when: "after a checkpoint" },
    { name: "program", params: { iterations: 12 }, crashAt: 18, when: "after a checkpoint" },
    { name: "changing", params: {}, crashAt: 18, when: "after a checkpoint" },
  ])("$name, killed $when", async ({ name, params, crashAt, when }) => {
    const input = edgeList(tangle);
    const folder = scratch();
    const job = inCheckout("test/e2e/jobs/graph-crash.ts");
    const on = (containers, env) => run(job, input, { containers, params, env: { GRAPH_JOB: name, ...env } });

    const { bits } = await on(1);
    expect(Object.keys(bits.files).filter((file) => file.endsWith(".tsv"))).toHaveLength(8);
    expect(await on(4)).toEqual({ epochs: 1, bits });
    expect(await on(4, { CRASH_FOLDER: folder, CRASH_AT: String(crashAt) })).toEqual({ epochs: 2, bits });
    const [, restart] = readFileSync(join(folder, "starts"), "utf8").split("\n");
    expect(Number(restart) > 0).toBe(when === "after a checkpoint");
  });
});

describe("a star with a million leaves fits in 512Mi", () => {
  const leaves = 1_000_000;
  const onStar = async (job, params) => {
    const input = edgeList(lines(leaves, (at) => `0 ${at + 1}`));
    const { epochs, bits } = await run(job, input, { containers: 1, memoryBytes: 512 * 2 ** 20, params });
    expect(epochs).toBe(1);
    return bits.result;
  };

  test.for([
    ["pagerank", { iterations: 3 }, { top: expect.arrayContaining([{ id: 0, rank: expect.closeTo(0.742, 3) }]) }],
    ["wcc", {}, { components: 1, largest: leaves + 1 }],
    ["lcc", {}, { mean: 0 }],
  ])("%s", async ([name, params, result]) => {
    expect(await onStar(name, { directed: false, ...params })).toMatchObject({ vertices: leaves + 1, ...result });
  });

  test("a vertex program whose hub gets a message from every leaf", async () => {
    const source = `import { vertexProgram } from "lockstep";
      export default vertexProgram({
        edges: { directed: false },
        aggregators: { most: { initial: 0, combine: Math.max } },
        initial: () => 0,
        compute(vertex, messages, ctx) {
          if (ctx.superstep === 0) vertex.sendToNeighbors({ from: vertex.id });
          ctx.aggregate("most", messages.length);
          vertex.halt();
        },
      });`;
    expect(await onStar(join(scratch({ "job.ts": source }), "job.ts"))).toMatchObject({ aggregated: { most: leaves } });
  });
});

describe.skipIf(lacksPython())("the examples that change their graph agree with NetworkX, also under chaos", () => {
  /** Several components, with repeated edges, self-loops and equal weights. `answer` is an expression in Python. */
  function graphAnd(answer, idOf) {
    const folder = scratch();
    const expected = python(
      folder,
      `
      import networkx as nx, random
      random.seed(3)
      pairs = [(random.randrange(400), random.randrange(400)) for _ in range(1000)]
      pairs += pairs[:40] + [(5, 5), (999, 999)] + [(at, at + 1) for at in range(500, 560) if at % 20]
      edges = sorted((*sorted([${idOf}(a), ${idOf}(b)]), random.randrange(-3, 30)) for a, b in pairs)
      pd.DataFrame(edges, columns=["source", "target", "weight"]).to_csv("edges.csv", index=False)
      multigraph = nx.MultiGraph()
      multigraph.add_weighted_edges_from(edges)
      graph = nx.Graph(multigraph)
      graph.remove_edges_from(list(nx.selfloop_edges(graph)))
      print(json.dumps(${answer}))`,
    );
    return { input: join(folder, "edges.csv"), expected };
  }

  async function runExample(name, input, params) {
    const on = (options) => run(inCheckout(`examples/${name}`), input, { params, partitions: 4, ...options });
    const { bits } = await on({ containers: 1, threads: 2 });
    const chaotic = await on({ containers: 3, chaos: 0.03 });
    expect(chaotic).toEqual({ bits, epochs: expect.toSatisfy((epochs) => epochs > 1) });
    const parts = Object.entries(bits.files).filter(([file]) => file.startsWith("part-"));
    return { ...bits, lines: parts.flatMap(([, text]) => text.trimEnd().split("\n")) };
  }

  test.for(["int", '"v{}".format'])("k-core, with ids from %s", async (idOf) => {
    const { input, expected } = graphAnd("sorted(nx.k_core(graph, 3).degree)", idOf);
    const { lines, result } = await runExample("k-core.ts", input, { k: 3 });
    expect(lines).toEqual(expected.map((pair) => pair.join("\t")));
    expect(result.vertices).toBe(expected.length);
  });

  test.for(["int", '"v{}".format'])("a minimum spanning forest, with ids from %s", async (idOf) => {
    // NetworkX breaks ties by the order of the edges, which these weights make the order of their ids.
    const ranked = `nx.MultiGraph([(a, b, {"weight": w, "rank": w + at / 4096}) for at, (a, b, w) in enumerate(edges)])`;
    const links = `nx.minimum_spanning_edges(${ranked}, weight="rank", keys=False)`;
    const answer = `[[[*sorted([a, b]), data["weight"]] for a, b, data in ${links}], nx.number_connected_components(graph), nx.minimum_spanning_tree(multigraph).size("weight")]`;
    const { input, expected } = graphAnd(answer, idOf);
    const [forest, trees, weight] = expected;
    const { lines, counters } = await runExample("spanning-forest.ts", input);
    expect(lines.map((line) => Object.values(JSON.parse(line))).sort()).toEqual(forest.sort());
    expect(counters).toEqual({ trees, weight });
  });
});

describe("from the command line", () => {
  const roads = "from,to,km\r\nUtrecht,Gouda,35\r\nGouda,Den Haag,30\r\nUtrecht,Den Haag,70\r\nBreda,Gouda,60\r\n";
  const submit = (...args) => cluster.lockstep(["submit", ...args, "--wait"]);

  test("the example finds shortest paths", async () => {
    const output = join(scratch(), "paths");
    const example = inCheckout("examples/shortest-paths.ts");
    const flags = ["--input", edgeList(roads), "--param", "source=Utrecht", "--output", output];
    expect(await submit(example, ...flags)).toMatchObject({ status: 0 });
    expect(Object.values(filesIn(output)).join("")).toContain('Den Haag\t{"distance":65,"via":"Gouda"}\n');
  });

  test("a source of 64 bits is not rounded", async () => {
    const input = edgeList("9007199254740993 1\n1 9007199254740992\n");
    const { json } = await submit("bfs", "--input", input, "--param", "source=9007199254740993", "--json");
    expect(json.result).toEqual({ vertices: 3, edges: 2, reached: 3, maxDistance: 2 });
  });

  test("a malformed line is named", async () => {
    const { status, stderr } = await submit("wcc", "--input", edgeList("# a graph\n1 2\n3\n4 5\n"));
    expect(status).toBe(1);
    expect(stderr).toContain("edges.txt line 3: the row has 1 cell, where 2 are expected.");
  });
});
