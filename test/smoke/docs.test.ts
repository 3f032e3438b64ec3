// The examples of the reference pages, and all links. test/install runs the README and the tutorial.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { loadModel } from "../../dist/index.js";
import { inCheckout, lockstep } from "../support/command.js";
import { scratch } from "../support/scratch.js";

const manual = readdirSync(inCheckout("docs"), { recursive: true }).filter((name) => name.endsWith(".md"));
const pages = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", ...manual.map((name) => `docs/${name}`)].map(inCheckout);
const textOf = (path) => readFileSync(path, "utf8");

/** A folder with each block of code whose first line is a comment that names its file. */
function examples(files = {}) {
  const blocks = pages.flatMap((page) => [...textOf(page).matchAll(/```ts\n\/\/ (\S+\.ts)\n(.*?)```/gs)]);
  return scratch({ ...Object.fromEntries(blocks.map(([, name, code]) => [name, code])), ...files });
}

async function run(cwd, command) {
  const { status, stderr, json } = await lockstep(["run", ...command.split(" "), "--json"], { cwd });
  expect(status, stderr).toBe(0);
  return json;
}

test("the model guide's commands score a table, and its row is scored in process", async () => {
  const guide = textOf(inCheckout("docs/models.md"));
  const table = (...args) => execFileSync(process.execPath, [inCheckout("examples/customers.js"), ...args]);
  const folder = scratch({ "customers.csv": table(), "new.csv": table("1000", "2") });
  const results = [];
  for (const [, command] of /```sh\n(.*?)```/s.exec(guide)[1].matchAll(/^lockstep run (.*)/gm)) {
    results.push((await run(folder, command)).result);
  }
  expect(results).toMatchObject([{ rows: 10_000 }, { accuracy: 0.87 }, { rows: 1_000 }]);
  const row = parse(/model\.predict\((\{.*?\})\)/s.exec(guide)[1]);
  expect((await loadModel(join(folder, "churn"))).predict(row).prediction).toBe("yes");
});

test("the job guide's example counts the rows above the mean", async () => {
  const folder = examples({ "sales.csv": "item,price\na,1\nb,2\nc,9\n" });
  const { result } = await run(folder, "above-mean.ts --input sales.csv --param column=price");
  expect(result).toEqual({ mean: 4, above: 1 });
});

test("the memory guide's example finds a mean and a variance", async () => {
  const folder = examples({ "sales.csv": "item,price\na,1\nb,2\nc,9\n" });
  expect((await run(folder, "spread.ts --input sales.csv")).result).toEqual({ mean: 4, variance: 38 / 3 });
});

test("the arithmetic guide's example finds the axis of a table", async () => {
  const folder = examples({ "centered.csv": "height,weight\n6,8\n-6,-8\n4,-3\n-4,3\n" });
  const { result } = await run(folder, "principal-axis.ts --input centered.csv");
  expect(result).toEqual([expect.closeTo(0.6, 6), expect.closeTo(0.8, 6)]);
});

test("the map guide's example totals its rows, and takes a mended failure in a second run", async () => {
  const folder = examples({ "orders.csv": "id,price,count\nA-1,2.5,4\nA-2,soon,3\n" });
  const words = "run totals.ts --input orders.csv --output totals --partitions 1 --json".split(" ");
  const { json, stderr } = await lockstep(words, { cwd: folder });
  expect(json.result).toEqual({ rows: 2, records: 1, failed: 1 });
  expect(stderr).toContain("Its failures.jsonl has each row that failed");
  expect(textOf(join(folder, "totals/part-00000.jsonl"))).toBe('{"id":"A-1","total":10}\n');
  writeFileSync(join(folder, "mended.jsonl"), textOf(join(folder, "totals/failures.jsonl")).replace('"soon"', "7"));
  await run(folder, "totals.ts --input mended.jsonl --output totals-2");
  expect(textOf(join(folder, "totals-2/part-00000.jsonl"))).toBe('{"id":"A-2","total":21}\n');
});

test("the graph guide's example spreads the greatest id", async () => {
  const folder = examples({ "edges.txt": "3 1\n1 2\n2 4\n" });
  await run(folder, "greatest.ts --input edges.txt --partitions 1 --output out");
  expect(textOf(join(folder, "out/part-00000.tsv"))).toBe("1\t3\n2\t3\n3\t3\n4\t4\n");
});

test("the interceptor guide's example ends a built-in once its loss is low", async () => {
  const folder = examples({ "rows.csv": "x,y\n1,no\n2,no\n3,no\n7,yes\n8,yes\n9,yes\n" });
  const flags = "--interceptor good-enough.ts --interceptor-param metric=loss --interceptor-param below=0.4";
  const { result, endedEarly } = await run(folder, `logistic-regression --input rows.csv --param label=y ${flags}`);
  expect([result.converged, endedEarly]).toEqual([false, { interceptor: "good-enough", reason: "loss is below 0.4." }]);
});

test("the interceptor guide's examples name a mistyped metric, and keep the least loss", async () => {
  const folder = examples({ "rows.csv": "x,y\n1,no\n2,no\n3,no\n7,yes\n8,yes\n9,yes\n" });
  const flags = "--interceptor good-enough.ts --interceptor-param metric=los --interceptor-param below=0.4";
  const job = "logistic-regression --input rows.csv --param label=y --output out --interceptor least-loss.ts";
  const { warnings } = await run(folder, `${job} ${flags}`);
  expect(warnings).toContainEqual(expect.stringMatching(/^The job has no metric "los"\. It has: .*loss/));
  expect(Number(textOf(join(folder, "out/least-loss.txt")))).toBeLessThan(0.4);
});

test("the graph guide's example of changes puts a vertex on each edge", async () => {
  const folder = examples({ "edges.csv": "from,to\na,b\nb,c\n" });
  const { result } = await run(folder, "subdivide.ts --input edges.csv --partitions 1 --output out");
  expect(result).toMatchObject({ vertices: 5, edges: 4 });
  expect(textOf(join(folder, "out/part-00000.tsv"))).toBe("a\told\na>b\tnew\nb\told\nb>c\tnew\nc\told\n");
});

test("every link leads to a file, and to a heading in it", () => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const anchorsIn = (path) => [...textOf(path).matchAll(/^#+ (.*)/gm)].map(([, heading]) => anchorOf(heading));
  const broken = pages.flatMap((page) =>
    [...textOf(page).matchAll(/\]\((?!https:)([^)#\s]*)(?:#([^)]+))?\)/g)]
      .filter(([, file, anchor]) => {
        const target = file === "" ? page : join(dirname(page), file);
        return !existsSync(target) || (anchor !== undefined && !anchorsIn(target).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

test("the README links to every page", () => {
  const readme = textOf(inCheckout("README.md"));
  expect(manual.filter((name) => !readme.includes(`](docs/${name})`))).toEqual([]);
});
