import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { loadModel } from "../../dist/index.js";
import { seededRandom } from "../../engine/runtime/random.js";
import { lacks } from "../support/availability.js";
import { browserFlags, findChromium } from "../support/browser.js";
import { inCheckout } from "../support/command.js";
import { csvFile, textFile } from "../support/datasets.js";
import { customers, learning } from "../support/models.js";
import { filesIn } from "../support/probe.js";
import { lacksPython, python } from "../support/python.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [6], pool: 2 });

async function run(job, options) {
  const output = join(scratch(), "out");
  const { state, error, epochs, result, supersteps } = await cluster.run(job, { output, ...options });
  expect({ state, error }).toEqual({ state: "SUCCEEDED" });
  return { output, epochs, bits: { result, supersteps, files: filesIn(output) } };
}

/** Too large to be gathered, and with histograms that go from container to container. */
function largeTable() {
  const random = seededRandom(1);
  const lines = Array.from({ length: 110_000 }, () => {
    const x = Array.from({ length: 20 }, () => Math.floor(1000 * random()));
    return `${x.join()},${Number(x[0] * x[1] + 300 * x[2] > 8e5 * random())}\n`;
  });
  return textFile("table.csv", `${Array.from({ length: 20 }, (_, at) => `x${at}`).join()},y\n${lines.join("")}`);
}

test.for([
  ["a large table", largeTable, { label: "y", trees: 8, depth: 4 }, 0.002],
  ["a gathered one", () => csvFile(customers(3_000)), { ...learning("tier"), trees: 30 }, 0.002],
])("%s gives the same bytes at any number of partitions, and through crashes", async ([, input, params, chaos]) => {
  const job = { inputs: [input()], params };
  const { bits } = await run("boosted-trees", { ...job, partitions: 1, containers: 1 });
  expect((await run("boosted-trees", { ...job, partitions: 7, containers: 2, threads: 2 })).bits).toEqual(bits);
  const stormy = await run("boosted-trees", { ...job, partitions: 12, containers: 3, chaos });
  expect(stormy.epochs).toBeGreaterThan(1);
  expect(stormy.bits).toEqual(bits);
});

test("LIBSVM with a hundred thousand features trains in 512Mi", async () => {
  const random = seededRandom(2);
  const lines = Array.from({ length: 80_000 }, () => {
    const features = [...new Set(Array.from({ length: 30 }, () => 1 + Math.floor(1e5 * random() ** 4)))].sort(
      (a, b) => a - b,
    );
    return `${Number(features.includes(2) || features.includes(5))} ${features.map((number) => `${number}:1`).join(" ")}\n`;
  });
  const job = {
    inputs: [textFile("wide.libsvm", lines.join(""))],
    params: { trees: 5, validation: 0.1 },
    containers: 2,
  };
  const { epochs, bits } = await run("boosted-trees", { ...job, memoryBytes: 512 * 2 ** 20 });
  expect(epochs).toBe(1);
  expect(bits.result.features.length).toBeGreaterThan(90_000);
  expect(bits.result.validation.auc).toBeGreaterThan(0.99);
});

test.skipIf(lacksPython())("Parquet and CSV train one model, and `keep` copies Parquet's types", async () => {
  const csv = csvFile(customers(600));
  const folder = scratch();
  python(
    folder,
    `
    duckdb.sql("""copy (select * replace (since::date as since, age::smallint as age), spend::decimal(20, 3) as paid, 9007199254740993 as big
                  from '${csv}') to 'table.parquet'""")`,
  );
  const params = { label: "tier", columns: "age,town,use,pays,since", categorical: "since,age", trees: 10 };
  const fromCsv = await run("boosted-trees", { inputs: [csv], params });
  const inputs = [join(folder, "table.parquet")];
  expect((await run("boosted-trees", { inputs, params })).bits.files).toEqual(fromCsv.bits.files);

  const keep = ["id", "age", "since", "pays", "use", "paid", "big"];
  const { output } = await run("predict", {
    inputs,
    files: { model: fromCsv.output },
    params: { keep },
    outputFormat: "parquet",
  });
  const [isSame, columns] = python(
    folder,
    `
    keep, scores = ${JSON.stringify(keep)}, pq.read_table("${output}")
    print(json.dumps([scores.select(keep).equals(pq.read_table("table.parquet", columns=keep)), scores.column_names]))`,
  );
  expect([isSame, columns]).toEqual([true, [...keep, "prediction", "probability", "probabilities"]]);
});

test("a training goes on from the output folder of another", async () => {
  const job = { inputs: [csvFile(customers(300))], params: { ...learning("left"), trees: 4, validation: 0 } };
  const { output } = await run("boosted-trees", job);
  expect((await run("boosted-trees", { ...job, files: { model: output } })).bits.result.trees).toBe(8);
});

const executablePath = findChromium();

test.skipIf(lacks("Chromium", executablePath))(
  "lockstep/model scores in a page that forbids eval and WebAssembly",
  async () => {
    const { output } = await run("boosted-trees", {
      inputs: [csvFile(customers(500))],
      params: { ...learning("spend"), trees: 20 },
    });
    const rows = customers(50, 2);
    const script = `
    import { loadModel } from "/model.js";
    const violations = [];
    document.addEventListener("securitypolicyviolation", (event) => violations.push(event.blockedURI));
    const { predict } = await loadModel(await (await fetch("/model.json")).json());
    const predictions = ${JSON.stringify(rows)}.map(predict);
    await fetch("/model.json");
    document.body.append(Object.assign(document.createElement("output"), { textContent: JSON.stringify({ predictions, violations }) }));`;
    const files = {
      "/": ["text/html", '<!doctype html><body><script type="module" src="/main.js"></script>'],
      "/main.js": ["text/javascript", script],
      "/model.js": ["text/javascript", readFileSync(inCheckout("dist/model.js"))],
      "/model.json": ["application/json", readFileSync(join(output, "model.json"))],
    };
    const server = createServer((request, response) => {
      const [type, body] = files[request.url] ?? ["text/plain", ""];
      response.writeHead(200, { "content-type": type, "content-security-policy": "default-src 'self'" }).end(body);
    });
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    onTestFinished(() => server.close());
    const browser = await chromium.launch({ executablePath, args: browserFlags });
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${server.address().port}/`);
    const { predict } = await loadModel(output);
    expect(JSON.parse(await page.textContent("output"))).toEqual({ predictions: rows.map(predict), violations: [] });
  },
);
