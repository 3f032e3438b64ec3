import { symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { lockstep, startCommand } from "../support/command.js";
import { attachDebugger } from "../support/debugger.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const files = {
  "lib/draw.ts": `export function draw(random: () => number): number {
  const drawn = random();
  return drawn;
}`,
  "jobs/sum.ts": `import { iterative } from "lockstep";
import { draw } from "../lib/draw.js";
export default iterative({
  load(partition, ctx) {
    return ctx.partition + 10;
  },
  init: () => ({ model: 0 }),
  compute(data: number, model: number, ctx) {
    const part = data * draw(() => ctx.random());
    return part + model;
  },
  combine: (a, b) => a + b,
  update(total, _, ctx) {
    debugger;
    return ctx.superstep === 2 ? { result: total } : { model: total };
  },
});`,
  "rows.csv": "id\na\nb\n",
  "rows.ts": `import { map } from "lockstep";
export default map({
  timeoutMs: 200,
  retries: 0,
  async each(row) {
    debugger;
    await new Promise((resolve) => setTimeout(resolve, 1));
    return row;
  },
});`,
};

async function debug(cwd, words, env) {
  const run = startCommand(["run", ...words.split(" "), "--json"], { cwd, env });
  onTestFinished(() => run.child.kill("SIGKILL"));
  await run.printed(/Waiting for a debugger/);
  const [url] = run.output.stderr.match(/ws:\/\/127\.0\.0\.1:\S+/g).slice(-1);
  return { ...run, url, client: await attachDebugger(url) };
}

test("a debugger stops in each function by its file and line, outstays the lease, and changes no bit", async () => {
  const cwd = scratch(files);
  // The way from a linked folder to ../lib is not the one that its name suggests.
  const linked = join(scratch(), "linked");
  symlinkSync(join(cwd, "jobs"), linked);
  const job = `${linked}/sum.ts --partitions 2 --containers 2`;
  const limits = "--lease 2s --superstep-timeout 1s --timeout 2s";
  const { client, ended } = await debug(cwd, `${job} ${limits} --inspect-brk=0`);
  const [sum, draw] = [join(cwd, "jobs/sum.ts"), join(cwd, "lib/draw.ts")];

  expect((await client.paused()).place).toBe(`${sum}:3`);
  expect(client.sources()).toEqual([files["jobs/sum.ts"], files["lib/draw.ts"]]);
  for (const place of [`${sum}:5`, `${draw}:3`, `${sum}:10`]) await client.breakAt(place);
  async function next(expression) {
    await client.resume();
    const { place, evaluate } = await client.paused();
    return [place, await evaluate(expression)];
  }
  expect(await next("ctx.partition")).toEqual([`${sum}:5`, 0]);
  expect(await next("ctx.partition")).toEqual([`${sum}:5`, 1]);
  for (const data of [10, 11]) {
    const [place, drawn] = await next("drawn");
    expect(place).toBe(`${draw}:3`);
    expect(await next("({ data, part })")).toEqual([`${sum}:10`, { data, part: data * drawn }]);
  }
  const [plain] = await Promise.all([lockstep(["run", ...job.split(" "), "--json"], { cwd }), delay(5_000)]);
  expect(await next("ctx.superstep")).toEqual([`${sum}:14`, 0]);

  client.detach();
  expect((await ended).json).toMatchObject({ state: "SUCCEEDED", epochs: 1, result: plain.json.result });
});

test("a pause in a map job's call is no timeout, and a port that is taken gives way to a free one", async () => {
  const cwd = scratch(files);
  const taken = createServer();
  await new Promise((resolve) => taken.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => taken.close());
  const port = taken.address().port;
  const { client, ended, url } = await debug(cwd, `rows.ts --input rows.csv --inspect-brk=localhost:${port}`);
  expect(url).not.toContain(`:${port}/`);
  await client.paused();
  await client.resume();
  const { place, evaluate } = await client.paused();
  expect([place, await evaluate("row")]).toEqual([`${cwd}/rows.ts:6`, { id: "a" }]);
  // The watchdog would end the container 3 s past the timeout.
  await delay(4_000);
  client.detach();
  expect((await ended).json).toMatchObject({ epochs: 1, result: { rows: 2, records: 2, failed: 0 } });
});

test("Node's own --inspect-brk reaches the job, which goes on if the debugger leaves at the first pause", async () => {
  const cwd = scratch(files);
  const run = startCommand(["run", "jobs/sum.ts", "--json"], { cwd, env: { NODE_OPTIONS: "--inspect-brk=0" } });
  onTestFinished(() => run.child.kill("SIGKILL"));
  const [outerUrl] = await run.printed(/ws:\S+(?=\n)/);
  (await attachDebugger(outerUrl)).detach();
  await run.printed(/Waiting for a debugger/);
  const client = await attachDebugger(run.output.stderr.match(/ws:\S+/g).at(-1));
  expect((await client.paused()).place).toBe(`${cwd}/jobs/sum.ts:3`);
  client.detach();
  expect((await run.ended).json.state).toBe("SUCCEEDED");
});

test("a job that calls process.exit ends its container, and the next one waits for the debugger", async () => {
  const cwd = scratch({ "job.ts": files["rows.ts"].replace("debugger;", "process.exit(3);"), ...files });
  const { client, printed, child, ended } = await debug(cwd, "job.ts --input rows.csv --inspect-brk=0");
  await client.paused();
  await client.resume();
  await printed(/exited with status 3.*Waiting for a debugger/s);
  child.kill("SIGINT");
  expect((await ended).json.state).toBe("CANCELLED");
});

test("under VS Code's auto-attach, the job's container gets the variables by which it attaches", async () => {
  const cwd = scratch({
    "attach.cjs": `if (require("node:worker_threads").isMainThread) require("node:inspector").open(0, "127.0.0.1");`,
    "job.ts": `import { iterative } from "lockstep";
      const compute = () => [process.env.NODE_OPTIONS, process.env.VSCODE_INSPECTOR_OPTIONS];
      export default iterative({ init: () => ({ model: 0 }), compute, combine: (a) => a, update: (result) => ({ result }) });`,
  });
  const env = {
    NODE_OPTIONS: `--require ${cwd}/attach.cjs --inspect-publish-uid=http`,
    VSCODE_INSPECTOR_OPTIONS: "{}",
  };
  expect((await lockstep(["run", "job.ts", "--json"], { cwd, env })).json.result).toEqual(Object.values(env));
});

test.each([
  ["submit rows.ts --inspect", "unknown option '--inspect'"],
  ["run rows.ts --inspect=127.0.0.2:9229", "It must be a port on 127.0.0.1"],
  ["run rows.ts --inspect=70000", "It must be a whole number from 0 to 65535"],
  ["run --inspect job.yaml", "and not for commands"],
])("lockstep %s is refused", async (words, message) => {
  const { status, stderr } = await lockstep(words.split(" "), { cwd: scratch(files) });
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test("a cluster opens no debugger for a job that is submitted or resumed", async () => {
  const { client } = await clusterForTest({ workers: [] });
  const job = join(scratch(files), "jobs/sum.ts");
  const env = { NODE_OPTIONS: "--inspect=127.0.0.1:0" };
  await expect(client.submit(job, { inspect: 0 })).rejects.toMatchObject({ code: "invalid" });
  await expect(client.submit(job, { env })).rejects.toThrow("NODE_OPTIONS cannot open an inspector");
  const { jobId } = await client.cancel((await client.submit(job)).jobId);
  await expect(client.resume(jobId, { env })).rejects.toThrow("NODE_OPTIONS cannot open an inspector");
});
