import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { inCheckout, lockstep, startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { freePort } from "../support/ports.js";
import { createProbe, probeJob } from "../support/probe.js";
import { descendantsOf, isAlive, signal, untilGone } from "../support/processes.js";
import { scratch } from "../support/scratch.js";

const dozenLines = `import { iterative } from "lockstep";

export default iterative({
  init: () => ({ model: { inside: 0, throws: 0 } }),
  compute: (_data, _model, ctx) => Array.from({ length: 1000 }).filter(() => Math.hypot(ctx.random(), ctx.random()) < 1).length,
  combine: (a, b) => a + b,
  update(total, { model }, ctx) {
    const next = { inside: model.inside + total, throws: model.throws + 1000 * ctx.partitions };
    return ctx.superstep === 9 ? { result: (4 * next.inside) / next.throws } : { model: next };
  },
});
`;

test("a job outside the checkout runs through `cluster` and `submit`, with each service in its own process", async () => {
  const cwd = scratch({ "pi.ts": dozenLines });
  const temporary = scratch();
  const cluster = startCommand(["cluster", "--workers", 2, "--cores", 1, "--json"], {
    env: { TMPDIR: temporary, XDG_STATE_HOME: scratch() },
  });
  onTestFinished(() => void signal(cluster.pid, "SIGKILL"));
  const { address, token, processes } = JSON.parse((await cluster.printed(/^\{"address.*\n/))[0]);
  expect(processes.map(({ service }) => service)).toEqual([
    "sync-barrier",
    "resource-manager",
    "application-master",
    "worker",
    "worker",
  ]);
  expect(new Set(processes.map(({ pid }) => pid).filter(isAlive)).size).toBe(5);

  const env = { LOCKSTEP_ADDRESS: address, LOCKSTEP_TOKEN: token };
  const jobId = (await lockstep(["submit", "pi.ts", "--containers", 2], { cwd, env })).stdout.trim();
  const watched = await lockstep(["watch", jobId], { env });
  expect(Number(watched.stdout)).toBeCloseTo(Math.PI, 1);
  expect((await lockstep(["run", "pi.ts"], { cwd })).stdout).toBe(watched.stdout);
  expect((await lockstep(["status", jobId], { env })).stdout).toMatch(/^name +pi\nstate +SUCCEEDED\nsupersteps +10$/m);
  expect(await lockstep(["status", "job-none"], { env })).toMatchObject({
    status: 2,
    stderr: "There is no job job-none.\n",
  });
  expect(await lockstep(["status", jobId], { env: { ...env, LOCKSTEP_TOKEN: "wrong" } })).toMatchObject({
    status: 2,
    stderr: "The token is wrong.\n",
  });

  const family = descendantsOf(cluster.pid);
  signal(cluster.pid, "SIGINT");
  expect((await cluster.ended).status).toBe(0);
  await untilGone(family);
  expect(readdirSync(temporary)).toEqual([]);
});

describe("`run`", () => {
  test("trains the example, on more cores than the machine has, and leaves no file", async () => {
    const temporary = scratch();
    const { status, json } = await lockstep(
      ["run", inCheckout("examples/line-fit.ts"), "--containers", 2, "--threads", 64, "--json"],
      { env: { TMPDIR: temporary } },
    );
    expect(status).toBe(0);
    expect(json.result).toEqual({ slope: expect.closeTo(3, 2), intercept: expect.closeTo(2, 2) });
    expect(readdirSync(temporary)).toEqual([]);
  });

  test("shows the superstep, the latest metrics and who is missing, on standard error", async () => {
    const probe = createProbe({ holds: ["compute-5-0"] });
    const run = startCommand(["run", probeJob, "--containers", 2, "--param", `folder=${probe.folder}`]);
    await run.printed(/^superstep 5 .*model -?[\d.]+ +Superstep 5 is waiting for partitions 0-3 /m);
    expect(run.output.stdout).toBe("");
    probe.release("compute-5-0");
    expect((await run.ended).stderr).toMatch(/succeeded after 10 supersteps\./);
  });

  test("logs pino JSON with the job and trace ids from all four services", async () => {
    const { stderr, json } = await lockstep(["run", jobWith(""), "--containers", 1, "--log-level", "debug", "--json"]);
    const entries = stderr
      .split("\n")
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line));
    const authors = entries
      .filter(({ jobId, traceId }) => jobId === json.jobId && traceId === json.traceId)
      .map(({ service }) => service);
    expect(new Set(authors)).toEqual(new Set(["sync-barrier", "resource-manager", "application-master", "worker"]));
  });
});

describe("a wrong request exits with 2 and the cause", () => {
  const files = {
    "table.csv": "a,b,target\n1,2,0\n3,4,1\n",
    "broken.ts": "export default {\n  init: (,\n};",
    "shapeless.ts": "export const job = 1;",
    "misspelt.ts": 'import { iterative } from "lockstep";\nexport default iterative({ int() {} });',
  };
  const train = ["run", "logistic-regression", "--input", "table.csv", "--param", "label=target"];

  test.for([
    [
      ["run", "absent.ts"],
      /^absent\.ts is neither a file nor a built-in job\. The built-ins are .*logistic-regression/,
    ],
    [["run", "broken.ts"], /does not compile\.\n\S+broken\.ts:2:10: Unexpected ","/],
    [["run", "shapeless.ts"], /must end in `export default /],
    [["run", "misspelt.ts"], /does not take "int"[^]*misspelt\.ts:2:/],
    [["run", "logistic-regression", "--input", "absent.csv", "--param", "label=target"], /absent\.csv/],
    [["run", "logistic-regression", "--input", "table.csv", "--param", "label=class"], /"class".*"?a"?, "?b"?/],
    [["run", "logistic-regression", "--input", "table.csv"], /--param label=/],
    [[...train, "--param", "lambda=1"], /^Unknown parameter "lambda"\. The job takes .*l2/],
    [[...train, "--file", "side=absent.txt"], /absent\.txt/],
    [[...train, "--output", ".", "--overwrite"], /holds the current folder/],
    [
      [...train, "--containers", "0"],
      /--containers <n>' argument '0' is invalid\. It must be a whole number of at least 1/,
    ],
    [[...train, "--partitions", "100000"], /at most 16384 partitions/],
    [[...train, "--memory", "512"], /--memory must be at least 128Mi/],
    [[...train, "--timeout", "10"], /a time with its unit/],
    [[...train, "--contaners", "2"], /unknown option '--contaners'\n\(Did you mean --containers\?\)/],
    [[...train, "--redis", "localhost"], /redis:\/\//],
    [["submit", "logistic-regression"], /^Set LOCKSTEP_ADDRESS/],
    [["serve", "worker", "--storage", "."], /^Set LOCKSTEP_SERVICE_TOKEN/],
  ])("%j", async ([args, message]) => {
    expect(await lockstep(args, { cwd: scratch(files) })).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringMatching(message),
    });
  });

  test("a Redis that is not there", async () => {
    const { status, stderr } = await lockstep([...train, "--redis", `redis://:secret@127.0.0.1:${await freePort()}`], {
      cwd: scratch(files),
    });
    expect([status, /Redis/.test(stderr), stderr.includes("secret")]).toEqual([2, true, false]);
  });
});

describe("bad data fails the job with its place", () => {
  const train = (text) => {
    const input = join(scratch({ "sales.csv": text }), "sales.csv");
    return lockstep([
      "run",
      "logistic-regression",
      "--input",
      input,
      "--param",
      "label=sold",
      "--containers",
      2,
      "--json",
    ]);
  };

  test("a bad cell far down the file", async () => {
    const { status, json } = await train(`price,sold\n${"1.5,0\n2.5,1\n".repeat(20_000)}cheap,1\n3,0\n`);
    expect(status).toBe(1);
    expect(json.error).toContain('sales.csv line 40002, column "price": "cheap" is not a number.');
  });

  test("an input with no rows", async () => {
    expect((await train("price,sold\n")).stderr).toContain("The input has no rows.");
  });
});
