import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { pairsIn, runGraph } from "../../engine/graph/fixtures.js";
import { runLocal } from "../../sdk/run-local.js";
import { lacksSharedData, sharedData } from "../../test/support/availability.js";
import { loadBuiltin } from "../registry.js";

const linesOf = (path) =>
  readFileSync(sharedData(`ldbc/${path}`), "utf8")
    .trim()
    .split("\n")
    .map((line) => line.trim().split(" "));

const folders = { pagerank: "pr", bfs: "bfs", sssp: "sssp", wcc: "wcc", cdlp: "cdlp", lcc: "lcc" };
const graphs = {
  dir: { directed: true, source: 1, pagerank: 14, cdlp: 5 },
  undir: { directed: false, source: 1, pagerank: 26, cdlp: 5 },
  "example-directed": { directed: true, source: 1, pagerank: 2, cdlp: 2 },
  "example-undirected": { directed: false, source: 2, pagerank: 2, cdlp: 2 },
};
const tolerances = { pagerank: 1e-4, sssp: 1e-4, lcc: 1e-6 };
const cases = Object.keys(folders).flatMap((name) => Object.keys(graphs).map((graph) => ({ name, graph })));

async function runCase(name, graph, partitions) {
  const { directed, source, [name]: iterations } = graphs[graph];
  const params = { directed, iterations, source: ["bfs", "sssp"].includes(name) ? source : undefined };
  const { job } = await loadBuiltin(name);
  const isExample = graph.startsWith("example");
  const stem = isExample ? `example/${graph}` : `${folders[name]}/${graph}-input`;
  if (isExample || name === "sssp") {
    const [edges, vertices] = ["e", "v"].map((extension) => sharedData(`ldbc/${stem}.${extension}`));
    return pairsIn((await runLocal(job, { inputs: [edges], files: { vertices }, params, partitions })).saved);
  }
  // An undirected adjacency list has each edge at both of its ends.
  const lists = linesOf(stem);
  const edges = lists.flatMap(([from, ...targets]) =>
    targets.filter((to) => directed || Number(from) < Number(to)).map((to) => [from, to]),
  );
  return (await runGraph(job, edges, { vertices: lists.map(([id]) => id), params, partitions })).pairs;
}

describe.skipIf(lacksSharedData())("public graphs", () => {
  test.for(cases)("$name matches Graphalytics on $graph", async ({ name, graph }) => {
    const folder = folders[name];
    const path = graph.startsWith("example") ? `example/${graph}-${folder.toUpperCase()}` : `${folder}/${graph}-output`;
    const expected = linesOf(path).map(([id, value]) => [id, value === "9223372036854775807" ? "Infinity" : value]);
    for (const partitions of [1, 3, 8]) {
      const pairs = await runCase(name, graph, partitions);
      expect(pairs.map(([id]) => id)).toEqual(expected.map(([id]) => id));
      expected.forEach(([, wanted], at) => {
        const [, value] = pairs[at];
        if (!(name in tolerances) || wanted === "Infinity") expect(value).toBe(wanted);
        else expect(Math.abs(value - wanted)).toBeLessThanOrEqual(tolerances[name] * wanted);
      });
    }
  });

  test("wcc finds the components of wiki-Vote", async () => {
    const { job } = await loadBuiltin("wcc");
    const { result, saved } = await runLocal(job, { inputs: [sharedData("snap/wiki-vote.txt")] });
    expect(result).toEqual({ vertices: 7115, edges: 103_689, components: 24, largest: 7066 });
    expect(new Set(pairsIn(saved).map(([, label]) => label)).size).toBe(24);
  });

  test("lcc gives the published mean clustering of wiki-Vote", async () => {
    const { job } = await loadBuiltin("lcc");
    const { result } = await runLocal(job, { inputs: [sharedData("snap/wiki-vote.txt")], params: { directed: false } });
    expect(result.mean).toBeCloseTo(0.1409, 4);
  });
});
