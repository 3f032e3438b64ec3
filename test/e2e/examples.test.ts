// The examples that fit Lockstep into a service or a pipeline, each as its header says to run it.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { DuckDBInstance } from "@duckdb/node-api";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadModel } from "../../dist/index.js";
import { seededRandom } from "../../engine/runtime/random.js";
import { collect } from "../../io/input/fixtures.js";
import { lacks } from "../support/availability.js";
import { cleanEnv, inCheckout } from "../support/command.js";
import { findPostgres, startPostgres } from "../support/postgres.js";
import { signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite, clusterForTest } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [3] });

async function runScript(name, args, cwd, env = cluster.clientEnv) {
  const options = { cwd, env: { ...cleanEnv(), ...env } };
  return (await promisify(execFile)(process.execPath, [inCheckout(`examples/${name}`), ...args], options)).stdout;
}

async function duckdb(query) {
  return (await (await (await DuckDBInstance.create()).connect()).runAndReadAll(query)).getRowObjectsJS();
}

const csvOf = (rows) => [Object.keys(rows[0]), ...rows.map(Object.values)].map((cells) => `${cells}\n`).join("");

test("raw events become features, then trees, then scores in Parquet, all submitted at once", async () => {
  const random = seededRandom(1);
  const events = [];
  for (let day = 0; day < 30; day++) {
    for (let user = 0; user < 400; user++) {
      const action = random() < (user % 4 === 0 ? 0.4 : 0.03) ? "ticket" : "visit";
      if (random() < 0.7) events.push({ user: `u${user}`, day, action, amount: Math.floor(10 * random()) });
      if (day === 29 && user % 4 === 0) events.push({ user: `u${user}`, day, action: "cancel", amount: 0 });
    }
  }
  const cwd = scratch({ "events.csv": csvOf(events) });
  const jobId = (await runScript("pipeline/submit.js", ["events.csv", "scores"], cwd)).trim();
  expect(await cluster.client.wait(jobId)).toMatchObject({ state: "SUCCEEDED" });

  const scores = await duckdb(`select "user", prediction from '${cwd}/scores/*.parquet'`);
  expect(new Set(scores.map(({ user }) => user)).size).toBe(400);
  expect(scores).toHaveLength(400);
  const wrong = scores.filter(({ user, prediction }) => String(prediction) !== String(user.slice(1) % 4 === 0));
  expect(wrong.length).toBeLessThan(20);
});

test("ALS gives one vector for each user, with the same bits on any containers and under chaos", async () => {
  const random = seededRandom(2);
  const vectors = (count) => Array.from({ length: count }, () => [random(), random()]);
  const [users, items] = [vectors(500), vectors(40)];
  const ratings = items.flatMap(([a, b], item) =>
    users.flatMap(([c, d], user) => (random() < 0.4 ? { user, item, rating: 2.5 * (a * c + b * d) } : [])),
  );
  const titles = items.map((_, item) => ({ item, title: `Film ${item}` }));
  const folder = scratch({ "ratings.csv": csvOf(ratings), "items.json": JSON.stringify(titles) });
  async function als(options) {
    const data = {
      inputs: [join(folder, "ratings.csv")],
      partitionBy: "user",
      tables: { items: join(folder, "items.json") },
    };
    const final = await cluster.run(inCheckout("examples/als.ts"), { ...data, ...options });
    return { ...final, records: await collect(cluster.client.records(final.jobId)) };
  }
  const { result, records } = await als({ containers: 1 });
  expect(result).toEqual({ users: 500, items: 40, rmse: expect.closeTo(0, 1) });
  expect(records.map(({ user }) => Number(user)).sort((a, b) => a - b)).toEqual([...users.keys()]);
  expect(records[0].picks[0]).toMatch(/^Film \d+$/);
  const chaotic = await als({ containers: 3, chaos: 0.02, seed: 0 });
  expect(chaotic.epochs).toBeGreaterThan(1);
  expect(chaotic.records).toEqual(records);
});

test("rows pass through a flaky HTTP server while containers are killed, and each has one effect", async () => {
  const rows = Array.from({ length: 1_200 }, (_, id) => ({
    id,
    address: id === 600 ? "nowhere" : `${id} High Street`,
  }));
  const effects = new Map();
  const asked = new Set();
  const killAt = [300, 800];
  const server = createServer(async (request, response) => {
    const { id, address } = await json(request).catch(() => ({}));
    if (id === undefined) return;
    if (address === "nowhere") return response.writeHead(422).end("No such place.");
    const isFirst = !asked.has(id);
    asked.add(id);
    if (isFirst && id % 17 === 0) return response.writeHead(503).end();
    if (isFirst && id % 101 === 0) return response.writeHead(429, { "retry-after": "1" }).end();
    effects.set(request.headers["idempotency-key"], id);
    if (isFirst && id % 23 === 0) return request.socket.destroy();
    if (effects.size >= killAt[0]) {
      killAt.shift();
      const { containers } = await cluster.client.status(await jobId);
      signal(containers.find(({ isMaster, pid }) => pid > 0 && isMaster === (killAt.length === 0)).pid, "SIGKILL");
    }
    response.end(JSON.stringify({ length: address.length }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());

  const output = join(scratch(), "located");
  const params = { url: `http://127.0.0.1:${server.address().port}/` };
  const inputs = [join(scratch({ "addresses.csv": csvOf(rows) }), "addresses.csv")];
  const jobId = cluster.client
    .submit(inCheckout("examples/enrich.ts"), { inputs, params, output, containers: 3 })
    .then((job) => job.jobId);
  const final = await cluster.client.wait(await jobId);

  const sound = rows.filter(({ id }) => id !== 600);
  expect(final).toMatchObject({ result: { rows: 1_200, records: 1_199, failed: 1 } });
  expect(final.epochs).toBeGreaterThan(1);
  expect(await collect(cluster.client.records(final.jobId))).toEqual(
    sound.map((row) => ({ ...row, length: row.address.length })),
  );
  expect([...effects.values()].sort((a, b) => a - b)).toEqual(sound.map(({ id }) => id));
  expect(JSON.parse(readFileSync(join(output, "failures.jsonl")))).toMatchObject({
    id: "600",
    _failure: { file: "addresses.csv", row: 601, error: "Error: The server answered 422: No such place." },
  });
});

async function trainedOnCustomers() {
  const cwd = scratch();
  writeFileSync(join(cwd, "customers.csv"), await runScript("customers.js", ["3000"]));
  const query = "select * exclude (id) from read_csv('customers.csv', types = {'churned': 'text'}) where hours > 0";
  return { cwd, result: JSON.parse(await runScript("duckdb.js", [query, "churned", "churn"], cwd)) };
}

test("a DuckDB query feeds a model", async () => {
  const { cwd, result } = await trainedOnCustomers();
  const [{ count }] = await duckdb(`select count(*) as count from '${cwd}/customers.csv' where hours > 0`);
  expect(result).toMatchObject({ rows: Number(count), classes: ["no", "yes"] });
  expect(result.validation.auc).toBeGreaterThan(0.8);
});

describe.skipIf(lacks("PostgreSQL", findPostgres()))("PostgreSQL", () => {
  test("has a table scored and written back under chaos, with each row there once", async () => {
    const { cwd } = await trainedOnCustomers();
    const { url, query } = await startPostgres();
    const customers = await duckdb(
      `select * exclude (churned) replace (joined::text as joined, tickets::int as tickets, rating::int as rating) from '${cwd}/customers.csv'`,
    );
    await query(
      "create table customers (id text, plan text, town text, joined date, hours float8, tickets int, autopay bool, rating int)",
    );
    await query("insert into customers select * from json_populate_recordset(null::customers, $1)", [
      JSON.stringify(customers),
    ]);

    const own = await clusterForTest({ workers: [2], workerEnv: { DATABASE_URL: url } });
    const env = { ...own.clientEnv, DATABASE_URL: url, TZ: "UTC" };
    const outcome = JSON.parse(await runScript("postgres/submit.js", ["churn/model.json", "0.3"], cwd, env));
    expect(outcome).toMatchObject({ rows: 3_000, failed: 0 });
    expect(outcome.epochs).toBeGreaterThan(1);

    const model = await loadModel(join(cwd, "churn"));
    const expected = customers.map((row) => ({ id: row.id, ...model.predict(row) }));
    const byId = (a, b) => (a.id < b.id ? -1 : 1);
    expect((await query("select * from scores")).sort(byId)).toEqual(
      expected.map(({ id, prediction, probability }) => ({ id, prediction, probability })).sort(byId),
    );
  });
});
