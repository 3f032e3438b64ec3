// npx tsx test/formats/record.ts FOLDER: stores one of everything with this version, for all later ones to open.
// A folder that has been released is never written again. A new format gets a new one.
import { Redis } from "ioredis";
import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pino } from "pino";
import { loadModel } from "../../dist/index.js";
import { openStore } from "../../services/sync-barrier/store/open-store.js";
import { allKeys } from "../../services/sync-barrier/store/redis/scripts.js";
import { inCheckout } from "../support/command.js";
import { startRedis } from "../support/redis.js";
import { startLocalCluster } from "./local-cluster.js";

const target = resolve(process.argv[2]);
/** Paths are stored, and must say nothing of the machine that recorded them. */
const folder = "/tmp/lockstep-formats";
const files = {
  "edges.txt": "1 2\n2 3\n3 1\n3 4\n",
  "table.csv": "x,kind,y\n1,a,0\n2,b,0\n3,a,1\n4,b,0\n5,a,1\n6,b,1\n",
  "commands.yaml": "groups: [{ name: say, command: [sh, -c, 'echo Hello.; exit 3'] }]\n",
  "rows.ts": `import { map } from "lockstep";
    export default map({ toleratedFailures: 1, each(row, ctx) {
      if (row.a === "2" || (row.b === "4" && !process.env.MENDED)) throw new Error("No.");
      ctx.count("calls");
      return row;
    } });`,
  "ranks.ts": `import { peers, sum } from "lockstep";
    export default peers({ async run(peer) {
      let { round, total, seen } = peer.restored ?? { round: 0, total: 0, seen: new Map([[1n, new Date(0)]]) };
      for (; round < 6; round++) {
        if (round === 3 && !peer.restored) await peer.checkpoint({ round, total, seen });
        total = await peer.allReduce(total + peer.random(), sum);
      }
      return { total, seen };
    } });`,
  "tally.ts": `import { interceptor } from "lockstep";
    export default interceptor({ name: "tally", master: {
      afterSuperstep: ({ state }) => void (state.seen = (state.seen ?? 0) + 1),
      afterJob: ({ state, count }) => count("seen", state.seen),
    } });`,
  "caterpillar.ts": `import { vertexProgram } from "lockstep";
    export default vertexProgram({ initial: () => 0, compute(vertex, _messages, ctx) {
      if (ctx.superstep === 1_900 && !process.env.MENDED) throw new Error("No.");
      if (ctx.superstep % 100 === 0) ctx.count("edges", vertex.edges.length);
      if (ctx.superstep % 100 === 0 && vertex.id === 3) ctx.addEdge(3, 100 + ctx.superstep);
      if (ctx.superstep === 0 && vertex.id === 3) ctx.removeVertex(4);
      if (ctx.superstep >= 2_000) vertex.halt();
    } });`,
};

async function recordCluster() {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(join(folder, "data"), { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  for (const name of ["probe.ts", "journal.ts"]) cpSync(inCheckout(`test/e2e/jobs/${name}`), join(folder, name));
  const ports = { "resource-manager": 0, "sync-barrier": 0, "application-master": 0, page: 0 };
  const tokens = { token: "the-fixture's-client-token", serviceToken: "the-fixture's-service-token" };
  const record = { formatVersion: 1, ...tokens, namespace: "fixture", ports, processes: [] };
  writeFileSync(join(folder, "data/cluster.json"), JSON.stringify(record));

  const { client, kill } = await startLocalCluster(join(folder, "data"));
  process.once("exit", kill);
  const submit = async (job, options) => (await client.submit(/\./.test(job) ? join(folder, job) : job, options)).jobId;
  const run = async (job, options) => client.wait(await submit(job, { containers: 1, partitions: 2, ...options }));
  const expected = { ended: [], stopped: [], running: [], models: {} };

  const interruptible = [
    ["probe.ts", { params: { supersteps: 8 } }, 5],
    ["probe.ts", { params: { supersteps: 8, ballast: 17_000 } }, 5],
    ["ranks.ts", {}, 6],
    ["probe.ts", { params: { supersteps: 8 }, interceptors: [join(folder, "tally.ts")] }, 5],
  ];
  for (const [job, options, maxSupersteps] of interruptible) {
    const [whole, stopped] = [await run(job, options), await run(job, { ...options, maxSupersteps })];
    if (stopped.state !== "FAILED") throw new Error(`${job} did not stop.`);
    expected.ended.push(whole);
    expected.stopped.push({ jobId: stopped.jobId, like: whole.jobId });
  }

  // A built-in ends in good order at a limit, so this one is cancelled after its first checkpoint.
  const ranking = { inputs: [join(folder, "edges.txt")], params: { iterations: 3_000 }, containers: 1, partitions: 2 };
  const [whole, jobId] = [await run("pagerank", ranking), await submit("pagerank", ranking)];
  for await (const { supersteps } of client.watch(jobId)) if (supersteps > 0) break;
  if ((await client.cancel(jobId)).state !== "CANCELLED") throw new Error("pagerank ended too soon.");
  expected.ended.push(whole);
  expected.stopped.push({ jobId, like: whole.jobId });

  const rows = { inputs: ranking.inputs, inputOptions: { columnNames: "a,b", delimiter: "space" } };
  const mended = { env: { MENDED: "yes" } };
  const [mapped, failed] = [await run("rows.ts", { ...rows, ...mended }), await run("rows.ts", rows)];
  if (!(failed.state === "FAILED" && failed.rows.done > 0)) throw new Error("rows.ts did not stop halfway.");
  expected.ended.push(mapped);
  expected.stopped.push({ jobId: failed.jobId, like: mapped.jobId, options: mended });

  const graph = { inputs: ranking.inputs };
  const [grown, halfGrown] = [await run("caterpillar.ts", { ...graph, ...mended }), await run("caterpillar.ts", graph)];
  if (!(halfGrown.state === "FAILED" && halfGrown.supersteps > 0)) throw new Error("caterpillar.ts has no checkpoint.");
  expected.ended.push(grown);
  expected.stopped.push({ jobId: halfGrown.jobId, like: grown.jobId, options: mended });

  const table = { inputs: [join(folder, "table.csv")], params: { label: "y", categorical: ["kind"] } };
  const own = { "neural-network": { hidden: [2] }, "boosted-trees": { trees: 3, validation: 0, minChildWeight: 0 } };
  for (const kind of ["logistic-regression", "linear-regression", "k-means", "neural-network", "boosted-trees"]) {
    const params = kind === "k-means" ? { k: 2, columns: ["x"] } : { ...table.params, ...own[kind] };
    const { error } = await run(kind, { ...table, params, output: join(folder, kind) });
    if (error) throw new Error(error);
    cpSync(join(folder, kind), join(target, "models", kind), { recursive: true });
    expected.models[kind] = (await loadModel(join(folder, kind))).predict({ x: 3.5, kind: "b" });
  }

  const commands = await client.wait(await submit("commands.yaml", {}));
  expected.ended.push(commands);

  mkdirSync(join(folder, "steering"));
  writeFileSync(join(folder, "steering/hold-compute-5"), "");
  const held = { containers: 1, partitions: 2, params: { supersteps: 8, folder: join(folder, "steering") } };
  expected.running.push({ jobId: await submit("probe.ts", held), like: expected.ended[0].jobId });
  for await (const { supersteps } of client.watch(expected.running[0].jobId)) if (supersteps === 5) break;
  const waiting = { containers: 1, partitions: 2, params: { supersteps: 8 }, after: [expected.running[0].jobId] };
  expected.running.push({ jobId: await submit("probe.ts", waiting), like: expected.ended[0].jobId });
  await kill();
  process.off("exit", kill);

  for (const name of ["cluster.json", "store/znodes.journal", "storage"]) {
    cpSync(join(folder, "data", name), join(target, "data", name), { recursive: true });
  }
  cpSync(join(folder, "edges.txt"), join(target, "edges.txt"));
  rmSync(folder, { recursive: true });
  return expected;
}

/** The commands that rebuild a namespace. A dump would tie the fixture to one version of Redis. */
async function recordRedis() {
  const server = await startRedis();
  const store = await openStore({ redis: server.url, namespace: "fixture", log: pino({ enabled: false }) });
  await store.grantLease("lease", 600_000);
  const create = (path, more) => ({ kind: "create", path, data: Buffer.from(`in ${path}`), ...more });
  await store.transact({ id: "a", operations: [create("/a"), create("/a/b"), create("/held", { lease: "lease" })] });
  await store.close();
  const redis = new Redis(server.url);
  const commands = [];
  for (const key of allKeys("fixture")) {
    const text = (list) => list.map((bytes) => bytes.toString("latin1"));
    const type = await redis.type(key);
    const flat = async (...words) => text((await redis.callBuffer(...words)).flat());
    if (type === "hash")
      commands.push([
        "HSET",
        key,
        ...Object.entries(await redis.hgetallBuffer(key)).flatMap(([field, value]) => [field, ...text([value])]),
      ]);
    else if (type === "list") commands.push(["RPUSH", key, ...(await flat("LRANGE", key, 0, -1))]);
    else if (type === "zset") {
      for (const member of await flat("ZRANGE", key, 0, -1))
        commands.push(["ZADD", key, String(await redis.zscore(key, member)), member]);
    } else if (!["none", "stream"].includes(type)) throw new Error(`${key} is a ${type}.`);
  }
  redis.disconnect();
  await server.stop();
  return commands;
}

mkdirSync(target);
const expected = await recordCluster();
writeFileSync(join(target, "expected.json"), `${JSON.stringify(expected)}\n`);
writeFileSync(join(target, "redis.json"), `${JSON.stringify(await recordRedis())}\n`);
