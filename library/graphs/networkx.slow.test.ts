// One graph as NetworkX, pandas and SciPy write it gives the distances that NetworkX finds, and PageRank its ranks.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pairsIn } from "../../engine/graph/fixtures.js";
import { runLocal } from "../../sdk/run-local.js";
import { lacksPython, python } from "../../test/support/python.js";
import { scratch } from "../../test/support/scratch.js";
import { loadBuiltin } from "../registry.js";

async function distancesIn(path, params) {
  const { saved } = await runLocal((await loadBuiltin("sssp")).job, {
    inputs: [path],
    params: { source: 1, ...params },
  });
  const lines = Buffer.concat(Object.values(saved)).toString().trimEnd().split("\n");
  return Object.fromEntries(lines.map((line) => line.split("\t")).map(([id, value]) => [id, Number(value)]));
}

const reached = (distances) => Object.fromEntries(Object.entries(distances).filter(([, value]) => value < Infinity));

const graphOf = (isDirected) => `
      import networkx as nx, scipy.io
      graph = nx.relabel_nodes(nx.gnm_random_graph(300, 700, seed=14, directed=${isDirected}), lambda node: node + 1)
      graph.add_node(301)
      for at, (_, _, data) in enumerate(graph.edges(data=True)): data.update(year=2000 + at % 20, weight=np.float64(at % 7 / 4 + 1), note="a, {b}")
      print(json.dumps(nx.single_source_dijkstra_path_length(graph, 1)))
      scipy.io.mmwrite("graph.mtx", nx.to_scipy_sparse_array(graph, sorted(graph)), symmetry="general" if graph.is_directed() else "symmetric")`;

describe.skipIf(lacksPython())("NetworkX", () => {
  test("a directed graph", async () => {
    const folder = scratch();
    const expected = python(
      folder,
      `${graphOf("True")}
      nx.write_edgelist(graph, "attributes.edgelist"); nx.write_edgelist(graph, "commas.gz", delimiter=",")
      nx.write_weighted_edgelist(graph, "weighted.edgelist")
      frame = nx.to_pandas_edgelist(graph)[["year", "target", "note", "weight", "source"]].sample(frac=1, random_state=1)
      frame.to_csv("index.csv"); frame.astype({"target": float}).to_csv("doubles.csv", sep=";", decimal=",")
      frame.set_index(["source", "target"]).to_parquet("index.parquet"); frame.to_feather("index.feather"); frame.to_json("array.json", orient="records")
      np.savetxt("numpy.txt", frame[["target", "source", "weight"]], header="target source weight")`,
    );
    expect(readdirSync(folder)).toHaveLength(10);
    for (const name of readdirSync(folder))
      expect(reached(await distancesIn(join(folder, name))), name).toEqual(expected);
  });

  test("an undirected graph, whose matrix says so and has its lone vertices", async () => {
    const folder = scratch();
    const expected = python(
      folder,
      `${graphOf("False")}
      nx.write_edgelist(graph, "graph.edgelist")`,
    );
    const distances = await distancesIn(join(folder, "graph.mtx"));
    expect([reached(distances), Object.keys(distances).length]).toEqual([expected, 301]);
    expect(reached(await distancesIn(join(folder, "graph.edgelist"), { directed: false }))).toEqual(expected);
  });

  test.for([true, false])("pagerank with weights and seeds is within 1e-9 (directed: %s)", async (directed) => {
    const folder = scratch();
    const variants = [false, true].flatMap((weighted) => [{ weighted }, { weighted, seeds: [3, 77, 299] }]);
    // It has parallel edges, self-loops, vertices without edges out, and some whose edges all weigh 0.
    const expected = python(
      folder,
      `
      import networkx as nx, random
      random.seed(5)
      edges = [(random.randrange(250), random.randrange(300), random.choice([0, 0, 0.5, 1, 40])) for _ in range(700)]
      edges += edges[:50] + [(7, 7, 3), (3, 299, 0), (77, 1, 2)]
      pd.DataFrame(edges, columns=["source", "target", "weight"]).to_csv("edges.csv", index=False)
      graph = nx.${directed ? "MultiDiGraph" : "MultiGraph"}()
      graph.add_weighted_edges_from(edges)
      def ranks(weighted, seeds=None):
        start = seeds and dict.fromkeys(seeds, 1)
        return nx.pagerank(graph, weight="weight" if weighted else None, personalization=start, tol=1e-16, max_iter=2000)
      print(json.dumps([ranks(**variant) for variant in json.loads('${JSON.stringify(variants)}')]))`,
    );
    const { job } = await loadBuiltin("pagerank");
    for (const [at, variant] of variants.entries()) {
      const { saved } = await runLocal(job, { inputs: [join(folder, "edges.csv")], params: { directed, ...variant } });
      const pairs = pairsIn(saved);
      expect(pairs.map(([id]) => id)).toEqual(Object.keys(expected[at]));
      for (const [id, rank] of pairs) expect(Math.abs(rank - expected[at][id])).toBeLessThan(1e-9);
    }
  });
});
